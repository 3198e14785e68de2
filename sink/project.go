package sink

import (
	"context"
	"errors"
	"regexp"
	"slices"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

// Projection is what an event means for its table, after the topic's settings. Its values are text, as a STRING
// column would hold them. Text that goes to a column of numbers is as the source has it.
type Projection struct {
	Table   databricks.Name // zero if the event is not applied
	Columns []schema.Column // with the table's names and types; later projections of the table only add to them
	Key     []int           // into Columns
	Cells   []schema.Cell   // none for a truncate; a delete has only its key
	Was     []schema.Cell   // set if an update changed the key, and has only that
	// Unsent is what each column holds in a row whose records lack it: its default, NULL, or Absent if nothing says.
	Unsent []schema.Cell
}

// Projector returns a function that says what each of a topic's events would write, and writes nothing. A projection
// is valid until the next. The errors are those of Batch.Add.
func (s *Sink) Projector(opts FeedOptions) func(context.Context, *Event) (Projection, error) {
	f := s.Feed(opts)
	f.targets, f.routes = map[databricks.Name]*target{}, map[schema.Source]*target{}
	return (&projector{batch: &Batch{feed: f}, spellings: map[*layout]*spelling{}}).project
}

type projector struct {
	batch     *Batch // lends its shaper, and is given no rows
	spellings map[*layout]*spelling
	text      []byte
	cells     []schema.Cell
}

// spelling turns the cells of one layout into text.
type spelling struct {
	columns []schema.Column
	convert []converter
	unsent  []schema.Cell
}

func (p *projector) project(ctx context.Context, e *Event) (Projection, error) {
	b := p.batch
	t, err := b.admit(ctx, e)
	if t == nil {
		return Projection{}, err
	}
	if e.Op == schema.Truncate {
		return Projection{Table: t.name}, nil
	}
	b.shaper.reset()
	m, r, err := b.rowOf(t, e)
	if err == nil && (m == nil || m.byRecord) {
		err = errors.New("the topic's deletes have no value for table.keys; compare with the database")
	}
	if err != nil {
		return Projection{Table: t.name}, err
	}
	var was []schema.Cell
	if e.Op == schema.Update {
		if was, err = b.shaper.oldKey(m, e, r.cells); err != nil {
			return Projection{Table: t.name}, err
		}
	}
	s := p.spellings[m.layout]
	if s == nil {
		s = spellingOf(m.layout)
		s.takeDefaults(m)
		p.spellings[m.layout] = s
	}
	p.text = p.text[:0]
	for _, cells := range [][]schema.Cell{r.cells, was} {
		for i, c := range cells {
			if c.State != schema.Present || s.convert[i] == nil {
				continue
			}
			from := len(p.text)
			if p.text, err = s.convert[i](p.text, c.Value); err != nil {
				return Projection{}, err
			}
			cells[i].Value = p.text[from:]
		}
	}
	if err := p.keepText(m, e, r.cells); err != nil {
		return Projection{}, err
	}
	return Projection{t.name, s.columns, m.layout.keys, r.cells, was, s.unsent}, nil
}

// keepText puts the source's own text in the cells of number columns, where it is more than a number. Whoever judges
// the table must not go by the converters that filled it.
func (p *projector) keepText(m *mapping, e *Event, cells []schema.Cell) error {
	for _, f := range m.fields {
		to := m.layout.columns[f.column].typ
		whole := slices.Contains(wholeKinds, to.Kind)
		if f.natural.Type.Kind != schema.String || f.added != nil || f.redacted != nil || cells[f.column].State != schema.Present ||
			!whole && !slices.Contains(fractionKinds, to.Kind) {
			continue
		}
		r, row := f.row, e.Row
		if f.key.at >= 0 && len(e.Key) > 0 && (!m.bare || r.at < 0 || len(row) == 0) {
			r, row = f.key, e.Key
		}
		toText, err := schema.Converter(r.source, text.Type)
		if p.cells = row.Cells(p.cells[:0]); err != nil || p.cells[r.at].State != schema.Present {
			continue
		}
		from := len(p.text)
		if p.text, err = toText(p.text, p.cells[r.at].Value); err != nil {
			return err
		}
		if sent := p.text[from:]; whole || !plainNumeral.Match(sent) {
			cells[f.column].Value = sent
		}
	}
	return nil
}

var (
	wholeKinds    = []schema.Kind{schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt}
	fractionKinds = []schema.Kind{schema.Float, schema.Double, schema.Decimal}
	plainNumeral  = regexp.MustCompile(`^-?((0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?|(?i:inf|infinity|nan))$`)
)

func spellingOf(l *layout) *spelling {
	s := &spelling{}
	for _, c := range l.columns {
		column := schema.Column{Name: c.name, Type: c.typ, Optional: !c.required}
		// Only the nested kinds and DECIMAL have no converter, and the nested ones are JSON already.
		convert, _ := schema.Converter(column, text.Type)
		if c.typ.Kind == schema.Decimal {
			convert = func(dst, value []byte) ([]byte, error) { return append(dst, decimalText(value, c.typ.Scale)...), nil }
		}
		s.columns, s.convert = append(s.columns, column), append(s.convert, convert)
	}
	return s
}

func (s *spelling) takeDefaults(m *mapping) {
	s.unsent = slices.Repeat([]schema.Cell{{State: schema.Null}}, len(s.columns))
	for _, f := range m.fields {
		source, cell := f.row.source, &s.unsent[f.column]
		if f.row.at < 0 || f.redacted != nil && !f.redacted.Mask || !source.HasDefault && (source.Optional || source.Inferred) {
			continue
		}
		if cell.State = schema.Absent; !source.HasDefault {
			continue
		}
		value, err := f.row.convert(nil, []byte(source.Default))
		if toText := s.convert[f.column]; err == nil && toText != nil {
			value, err = toText(nil, value)
		}
		if err == nil {
			*cell = schema.Cell{State: schema.Present, Value: value}
		}
	}
}

package sink

import (
	"context"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

// Projection is what an event means for its table, after the topic's settings. Its values are text, as a STRING
// column would hold them.
type Projection struct {
	Table   databricks.Name // zero if the event is not applied
	Columns []schema.Column // with the table's names and types; later projections of the table only add to them
	Key     []int           // into Columns
	Cells   []schema.Cell   // none for a truncate; a delete has only its key
	Was     []schema.Cell   // set if an update changed the key, and has only that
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
}

// spelling turns the cells of one layout into text.
type spelling struct {
	columns []schema.Column
	convert []converter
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
	return Projection{t.name, s.columns, m.layout.keys, r.cells, was}, nil
}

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

package batch

import (
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

// maxMappings bounds the cache for records without schemas, whose shapes can vary without end.
const maxMappings = 256

// mapping says how events of one shape fill a layout. Planning one is the slow path: it happens once for each schema.
type mapping struct {
	layout *Layout
	fields []*field
	keys   []*field // in the order of layout.Keys; none for a truncate
	fixed  []fixedCell
	filter *formula // or nil
	erased []*erasedInputs

	bare       bool // the record's key is a single value without a name, used only where the row lacks the column
	positional bool // it is bare, but can have several values; see schema.Shape
	ownKey     bool // the table's key is not the record's
	byRecord   bool // rows are found by the record's key in place of the table's own
	keyless    bool // see Layout

	retypes map[string]retypeCause // the columns whose types it changes, in lower case

	// It holds only for events that are older than the table's schema, or that lack these cells of their shape.
	older  bool
	unseen []int
	// beforeReturn says that it was planned for an event from before a dropped column was added again.
	beforeReturn bool
}

// fixedCell is the value of a column that the events do not have.
type fixedCell struct {
	column   int
	cell     schema.Cell
	onInsert bool // an update keeps what the row has
}

type mappingKey struct {
	row, key *schema.Shape
	role     role
	byRecord bool
}

func keyOf(e *Event, byRecord bool) mappingKey {
	key := mappingKey{e.Shape, e.KeyShape, roleOf(e.Op), byRecord}
	if e.Row == nil && key.role == deletesRow {
		key.row = nil
	}
	return key
}

// fix gives a column of the table a value in every row, while the mapping's layout is still being planned.
func (m *mapping) fix(t *target, name string, cell schema.Cell, onInsert bool) {
	c, ok := t.column(m.layout, name)
	if !ok || c.Type.Kind == 0 || findField(m.fields, name) != nil {
		return
	}
	if m.layout.index(name) < 0 {
		m.layout.Columns = append(m.layout.Columns, c)
	}
	m.fixed = append(m.fixed, fixedCell{m.layout.index(name), cell, onInsert})
}

// suits reports whether the mapping, which is for the event's shapes, is for the event too.
func (m *mapping) suits(s *sourceSchema, e *Event) bool {
	if len(m.unseen) > 0 {
		_, row := rowOrKey(e)
		cells := row.Cells(nil)
		return !slices.ContainsFunc(m.unseen, func(i int) bool { return mentions(e, cells, i) })
	}
	// Two columns that have had one name can only be told apart by each event's time.
	if s.isAfter(e) {
		return !s.returnedSince(e) || m.beforeReturn
	}
	return !m.older
}

// mappingFor returns the mapping for an event, and evolves the target's layout and schema if the event needs more.
// It returns nil for a delete that lacks a column of table.keys.
func (t *target) mappingFor(e *Event, byRecord bool) (*mapping, error) {
	key := keyOf(e, byRecord)
	if m := t.mappings[key]; m != nil && m.suits(t.schema, e) {
		return m, nil
	}
	m := &mapping{byRecord: byRecord, older: t.hasSchema(e) && t.schema.isAfter(e), retypes: map[string]retypeCause{}}
	m.keyless = t.topic.Mode != policy.Append && key.role != truncatesTable && t.mayBeKeyless(e)
	if m.older || e.Row == nil && key.role == deletesRow {
		e = t.underCurrentNames(e)
	}
	var g *migration
	if key.role != truncatesTable && !t.topic.Repair {
		g = newMigration(t, m, e)
		if err := g.checkHidden(); err != nil {
			return nil, err
		}
	}
	if hasKey, err := (mapper{t, m, keyOf(e, byRecord), t.isNewest(e), e.outline || key.role == truncatesTable}).plan(); !hasKey || err != nil {
		return nil, err
	}
	if err := checkLiftedRules(t, m); err != nil {
		return nil, err
	}
	// A delete without a schema may have any part of its row.
	if g != nil && e.Row != nil && (key.role == writesRow || !isInferred(key.row)) {
		if err := g.plan(); err != nil {
			return nil, err
		}
		t.migrate(g)
	}
	for name, cause := range m.retypes {
		t.retype(name, cause)
	}
	if len(m.layout.Columns) == len(t.layout.Columns) && m.layout.extends(t.layout) {
		m.layout = t.layout
	}
	if m.layout != t.layout || t.mappings == nil || len(t.mappings) >= maxMappings {
		t.layout, t.mappings = m.layout, map[mappingKey]*mapping{}
	}
	for _, f := range m.fields {
		f.plain = f.row.at >= 0 && f.key.at < 0 && f.added == nil && f.derived == nil && f.redacted == nil && !m.layout.IsKey(f.column)
	}
	t.mappings[key] = m
	return m, nil
}

// underCurrentNames returns an event from before a rename as it would be after it.
func (t *target) underCurrentNames(e *Event) *Event {
	shape, _ := rowOrKey(e)
	names, translated := namesOf(shape), *e
	if e.Row == nil { // a key alone does not show which names were in use
		names = nil
		if !slices.ContainsFunc(shape.Columns, func(c schema.Column) bool { return !t.schema.named(c.Name).current() }) {
			return e
		}
	}
	translated.Shape, translated.KeyShape = t.schema.underCurrentNames(e.Shape, names), t.schema.underCurrentNames(e.KeyShape, names)
	return &translated
}

// migrate takes on what a migration has planned, and warns of the columns that the topic no longer fills.
func (t *target) migrate(g *migration) {
	if g.next != nil {
		t.leftKey = append(t.leftKey, without(t.schema.Key, g.next.Key)...)
		t.keyRequired = !g.next.Keyless && !slices.ContainsFunc(g.mapping.keys, func(f *field) bool { return f.natural.Optional })
		t.setSchema(g.next)
	}
	t.pending.fills = append(t.pending.fills, g.fills...)
	t.mark(g.marks...)
	for name, value := range g.unconfirmed {
		t.unconfirmed[name] = value
		t.pending.marks = t.pending.marks.With(mark.New(mark.Default, []string{name},
			"older rows were given column %s's default of zero or empty, which is also how a sequence or a function arrives", name))
	}

	var dropped []string
	for _, c := range t.schema.Columns {
		if _, stored := t.column(t.layout, c.Into); c.Dropped && stored {
			dropped = append(dropped, c.Into)
		}
	}
	warning := ""
	if len(dropped) > 0 {
		warning = fmt.Sprintf("the topic no longer fills %s. Rows that have changed since have NULL there, and the others their last value. "+
			"Drop the column when you no longer need it", commas(dropped))
	}
	t.warn("dropped", warning)
}

// mappingForDelete is for a table.keys that is not the record's key. A delete then names its row only if the source sends
// whole before-images. Otherwise it has filler in those columns, which may be the key of another row.
// It returns the mapping by which the delete finds its row, or nil if the delete is to be left out.
func (t *target) mappingForDelete(e *Event, m *mapping) (*mapping, error) {
	switch {
	case m.namesItsRow(e):
		return m, nil
	case t.findsByRecord(e):
		t.warn("own key", "deletes have no value for table.keys, so they go by the record's key, in statements of their own. "+
			"To spare those, have the source send whole rows (REPLICA IDENTITY FULL)")
		return t.mappingFor(e, true)
	case t.empty():
		return nil, nil
	}
	reason := mark.New(mark.Deletes, nil, "a delete has no value for table.keys, and the table cannot be searched by the record's key, "+
		"so the deleted row stays")
	return nil, t.stop(reason, "Have the source send whole rows (REPLICA IDENTITY FULL), and keep the columns of the record's key")
}

// findsByRecord reports whether the record's key, with the table's added key columns, names one row of the table.
func (t *target) findsByRecord(e *Event) bool {
	toldApart := len(t.sources.rowsOf(t.topic.Topic, routerColumn(t.layout, t.found), *e.Source)) > 0
	return e.KeyShape != nil && (toldApart || !t.shared()) && !slices.ContainsFunc(e.KeyShape.Columns, func(c schema.Column) bool {
		rule := t.topic.Columns.Rule(c.Name)
		return rule.Name == "" || rule.Redact != nil || t.isMarked(rule.Name)
	})
}

// namesItsRow reports whether a delete has real values for the table's key, or shows that its before-image is whole.
// The mapping may be nil.
func (m *mapping) namesItsRow(e *Event) bool {
	if m == nil {
		return false
	}
	cells := e.Row.Cells(nil)
	isReal := func(f *field) bool {
		return f.row.at >= 0 && f.row.at < len(cells) && !isFiller(f.row.source, cells[f.row.at])
	}
	return !slices.ContainsFunc(m.keys, func(f *field) bool { return f.key.at < 0 && f.added == nil && !isReal(f) }) ||
		slices.ContainsFunc(m.fields, func(f *field) bool { return f.key.at < 0 && !f.row.source.Inferred && isReal(f) })
}

// isFiller reports whether a before-image's cell may stand for a value that the source did not send.
func isFiller(c schema.Column, cell schema.Cell) bool {
	if cell.State != schema.Present || c.HasDefault && c.Default == string(cell.Value) {
		return true
	}
	c.HasDefault, c.Default = true, string(cell.Value)
	return c.DefaultIsZero()
}

// isInferred reports whether a shape describes one record, and not every record of its table.
func isInferred(s *schema.Shape) bool {
	return s == nil || len(s.Columns) == 0 || s.Columns[0].Inferred
}

package sink

import (
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/schema"
)

// maxMappings bounds the cache for records without schemas, whose shapes can vary without end.
const maxMappings = 256

// mapping says how events of one shape fill a layout. Planning one is the slow path: it happens once a schema.
type mapping struct {
	layout *layout
	fields []*field
	keys   []*field // in the order of layout.keys; none for a truncate
	bare   bool     // the record's key is a single value without a name, used only where the row lacks the column
	ownKey bool     // the table's key is not the record's
	// byRecord says that rows are found by the record's key in place of the table's own.
	byRecord bool
	fixed    []fixedCell

	// It holds only for events that are older than the table's schema, or that lack these cells of their shape.
	older  bool
	unseen []int
	// beforeReturn says that it was planned for an event from before a column was added again.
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

// fix gives a column of the table a value in every row, while the mapping's layout is still being planned.
func (m *mapping) fix(t *target, name string, cell schema.Cell, onInsert bool) {
	c, ok := t.column(m.layout, name)
	if !ok || c.typ.Kind == 0 || findField(m.fields, name) != nil {
		return
	}
	if m.layout.index(name) < 0 {
		m.layout.columns = append(m.layout.columns, c)
	}
	m.fixed = append(m.fixed, fixedCell{m.layout.index(name), cell, onInsert})
}

// suits reports whether the mapping, which is for the event's shapes, is for the event too.
func (m *mapping) suits(t *target, e *Event) bool {
	if len(m.unseen) > 0 {
		_, row := namedCells(e)
		cells := row.Cells(nil)
		return !slices.ContainsFunc(m.unseen, func(i int) bool { return mentions(e, cells, i) })
	}
	// Two columns that have had one name can only be told apart by each event's time.
	if t.schema.follows(e) {
		return !t.schema.returnedSince(e) || m.beforeReturn
	}
	return !m.older
}

// role is what an event needs from its shapes.
type role uint8

const (
	writesRow role = iota
	namesRow
	namesTable
)

func roleOf(op schema.Op) role {
	switch op {
	case schema.Truncate:
		return namesTable
	case schema.Delete, schema.Tombstone:
		return namesRow
	default:
		return writesRow
	}
}

// planner is the part of a Feed that decides how events fill their table. It belongs to the building side.
type planner struct{ *Feed }

// mapping returns the mapping for an event, and evolves the target's layout and schema if the event needs more.
func (f planner) mapping(t *target, e *Event, byRecord bool) (*mapping, error) {
	key := mappingKey{e.Shape, e.KeyShape, roleOf(e.Op), byRecord}
	if e.Row == nil && key.role == namesRow {
		key.row = nil
	}
	if m := t.mappings[key]; m != nil && m.suits(t, e) {
		return m, nil
	}
	m := &mapping{byRecord: byRecord}
	var g *migration
	if key.role != namesTable && !f.mends {
		g = newMigration(f.topic, t, m, e, f.shared(t))
		if err := g.checkHidden(); err != nil {
			return nil, err
		}
	}
	if err := f.plan(t, m, key); err != nil {
		return nil, err
	}
	if err := checkLifted(f.topic, t, m); err != nil {
		return nil, err
	}
	// A delete without a schema may have any part of its row.
	if g != nil && e.Row != nil && (key.role == writesRow || !isInferred(key.row)) {
		if err := g.plan(); err != nil {
			return nil, err
		}
		t.migrate(g)
		f.reportDropped(t)
	}
	if len(m.layout.columns) == len(t.layout.columns) && m.layout.extends(t.layout) {
		m.layout = t.layout
	}
	if m.layout != t.layout || t.mappings == nil || len(t.mappings) >= maxMappings {
		t.layout, t.mappings = m.layout, map[mappingKey]*mapping{}
	}
	t.mappings[key] = m
	return m, nil
}

// plan gives m its fields and a layout of its own.
func (f planner) plan(t *target, m *mapping, k mappingKey) error {
	fields, err := fieldsOf(f.topic, k.row, k.key)
	if err != nil {
		return err
	}
	if t.listsUnchanged {
		if fields, err = withUnchangedList(fields); err != nil {
			return err
		}
	}
	if f.topic.Mode != config.Append && k.role != namesTable {
		if fields, err = f.planKey(t, m, fields, k); err != nil {
			return err
		}
	}
	if k.role == writesRow {
		if err := f.checkFilled(t, fields); err != nil {
			return err
		}
	}

	l := &layout{columns: slices.Clone(t.layout.columns), keys: t.layout.keys}
	for _, field := range fields {
		if field.column, err = f.place(t, l, field); err != nil {
			return err
		}
		if field.column < 0 {
			continue
		}
		c := l.columns[field.column]
		if err := field.bind(c.typ, f.topic.Columns.HashKey); err != nil {
			return fmt.Errorf("column %s of %s is %s and cannot take the source's %s: %w. Add a column of a fitting type "+
				"and send the values there with column.rename, or leave it out with column.exclude", c.name, t.name, c.typ, field.natural.Type, err)
		}
		m.fields = append(m.fields, field)
	}
	if m.layout = l; m.keys == nil {
		return nil
	}
	return placeKey(t, l, m.keys)
}

// planKey chooses the fields that identify a row: table.keys, else the record's key, else the table's primary key.
func (f planner) planKey(t *target, m *mapping, fields []*field, k mappingKey) ([]*field, error) {
	m.bare = k.key != nil && len(k.key.Columns) == 1 && k.key.Columns[0].Name == ""
	var ofRecord []string
	if k.key != nil && !m.bare {
		for _, c := range k.key.Columns {
			name := f.topic.Columns.Rule(c.Name).Name
			if name == "" && len(f.topic.Keys) == 0 {
				return nil, fmt.Errorf("column %s is in the record's key, but column.include or column.exclude leaves it out. "+
					"Keep it, protect it with column.hash, or set table.keys", c.Name)
			}
			ofRecord = append(ofRecord, name)
		}
	}
	names := f.topic.Keys
	if len(names) == 0 {
		names = ofRecord
	}
	if len(names) == 0 && t.found != nil {
		names = slices.DeleteFunc(slices.Clone(t.found.PrimaryKey), func(name string) bool { return isModeColumn(f.topic, name) })
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no key: the record's key names no columns, and the table has no PRIMARY KEY. "+
			"Set table.keys to the columns that identify a row, or keep every event with table.mode=append", t.name)
	}
	m.ownKey = len(ofRecord) > 0 && (len(names) != len(ofRecord) ||
		slices.ContainsFunc(ofRecord, func(name string) bool { return !containsName(names, name) }))

	if m.byRecord {
		// The columns that tell sources apart are still needed.
		names = append(ofRecord, slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			key := findField(fields, name)
			return key == nil || key.added == nil
		})...)
	}
	if m.bare && len(names) == 1 {
		fields = withBareKey(&f.topic.Columns, fields, names[0], k.key.Columns[0])
	}
	for _, name := range names {
		key := findField(fields, name)
		switch {
		case key == nil && k.role == namesRow && m.ownKey:
			return nil, errUnnamedRow
		case key == nil && k.role == namesRow:
			return nil, badRecord("the delete has no value for key column %s. Put it in the record's key with Debezium's "+
				"message.key.columns, or have the source send whole before-images", name)
		case key == nil && isInferred(k.row):
			return nil, badRecord("the record has no column %s, which is in the key of %s", name, t.name)
		case key == nil:
			return nil, fmt.Errorf("the topic has no column %s, which is in the key of %s; correct table.keys", name, t.name)
		case key.redacted != nil:
			return nil, fmt.Errorf("key column %s is redacted, which would make all rows one; use column.hash for it", name)
		}
		if key.isKey = true; key.added == nil && !key.hashed {
			key.natural.Type = schema.KeyType(key.natural)
		}
		m.keys = append(m.keys, key)
	}
	return fields, nil
}

// withBareKey lets a key that is a single value stand for the named column.
func withBareKey(settings *config.Columns, fields []*field, name string, key schema.Column) []*field {
	f := findField(fields, name)
	if f == nil {
		// The column's protection is set under its source name.
		key.Name = settings.SourceName(name)
		if f = sourcedField(settings, key); f == nil {
			return fields
		}
		fields = append(fields, f)
	}
	f.key = reader{at: 0, source: key}
	return fields
}

// placeKey makes the fields the key of l, which is still being planned.
func placeKey(t *target, l *layout, keys []*field) error {
	// Producers of JSON without schemas need not keep the order of a key's fields.
	slices.SortStableFunc(keys, func(a, b *field) int { return slices.Index(l.keys, a.column) - slices.Index(l.keys, b.column) })
	l.keys = nil
	for _, key := range keys {
		if key.column < 0 {
			return badRecord("key column %s is NULL and has no known type; give it one in column.types", key.name)
		}
		c := &l.columns[key.column]
		if err := checkKey(t, *c); err != nil {
			return err
		}
		if t.empty() {
			c.required = !key.natural.Optional
		}
		l.keys = append(l.keys, key.column)
	}
	return nil
}

// isInferred reports whether a shape describes one record, and not every record of its table.
func isInferred(s *schema.Shape) bool {
	return s == nil || len(s.Columns) == 0 || s.Columns[0].Inferred
}

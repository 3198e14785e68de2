package sink

import (
	"fmt"
	"slices"
	"strings"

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
}

type mappingKey struct {
	row, key *schema.Shape
	role     role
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

// mapping returns the mapping for an event, and evolves the target's layout if the event needs more.
func (f *Feed) mapping(t *target, e *Event) (*mapping, error) {
	key := mappingKey{e.Shape, e.KeyShape, roleOf(e.Op)}
	if m := t.mappings[key]; m != nil {
		return m, nil
	}
	m, err := f.plan(t, key)
	if err != nil {
		return nil, err
	}
	if m.layout != t.layout || t.mappings == nil || len(t.mappings) >= maxMappings {
		t.layout, t.mappings = m.layout, map[mappingKey]*mapping{}
	}
	t.mappings[key] = m
	return m, nil
}

func (f *Feed) plan(t *target, k mappingKey) (*mapping, error) {
	fields, err := fieldsOf(f.topic, k.row, k.key)
	if err != nil {
		return nil, err
	}
	m := &mapping{}
	if f.topic.Mode != config.Append && k.role != namesTable {
		if fields, err = f.planKey(t, m, fields, k); err != nil {
			return nil, err
		}
	}
	if k.role == writesRow {
		if err := f.checkFilled(t, fields); err != nil {
			return nil, err
		}
		if !isInferred(k.row) && !f.shared(t) {
			f.reportVanished(t, fields)
		}
	}

	l := &layout{columns: slices.Clone(t.layout.columns), keys: t.layout.keys}
	for _, field := range fields {
		if field.column, err = f.place(t, l, field); err != nil {
			return nil, err
		}
		if field.column < 0 {
			continue
		}
		c := l.columns[field.column]
		if err := field.bind(c.typ, f.topic.Columns.HashKey); err != nil {
			return nil, fmt.Errorf("column %s of %s is %s and cannot take the source's %s: %w. Add a column of a fitting type "+
				"and send the values there with column.rename, or leave it out with column.exclude", c.name, t.name, c.typ, field.natural.Type, err)
		}
		m.fields = append(m.fields, field)
	}
	if m.keys != nil {
		if err := f.placeKey(t, l, m.keys); err != nil {
			return nil, err
		}
	}
	if m.layout = l; len(l.columns) == len(t.layout.columns) && l.extends(t.layout) {
		m.layout = t.layout
	}
	return m, nil
}

// planKey chooses the fields that identify a row: table.keys, else the record's key, else the table's primary key.
func (f *Feed) planKey(t *target, m *mapping, fields []*field, k mappingKey) ([]*field, error) {
	m.bare = k.key != nil && len(k.key.Columns) == 1 && k.key.Columns[0].Name == ""
	var ofRecord []string
	if k.key != nil && !m.bare {
		for _, c := range k.key.Columns {
			name, kept := shapedName(&f.topic.Columns, c.Name)
			if !kept && len(f.topic.Keys) == 0 {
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

	if m.bare && len(names) == 1 {
		fields = withBareKey(&f.topic.Columns, fields, names[0], k.key.Columns[0])
	}
	for _, name := range names {
		key := findField(fields, name)
		switch {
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
		m.keys = append(m.keys, key)
	}
	return fields, nil
}

// withBareKey lets a key that is a single value stand for the named column.
func withBareKey(settings *config.Columns, fields []*field, name string, key schema.Column) []*field {
	f := findField(fields, name)
	if f == nil {
		// The column's protection is set under its source name.
		key.Name = name
		for source, renamed := range settings.Rename {
			if strings.EqualFold(renamed, name) {
				key.Name = source
			}
		}
		if f = sourcedField(settings, key); f == nil {
			return fields
		}
		fields = append(fields, f)
	}
	f.key = reader{at: 0, source: key}
	return fields
}

// placeKey makes the fields the key of l, which is still being planned.
func (f *Feed) placeKey(t *target, l *layout, keys []*field) error {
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
	if len(t.layout.keys) > 0 && !slices.Equal(l.keys, t.layout.keys) {
		f.warn(t.name, "key", "the record's key has other columns than before, and rows are now matched by those. "+
			"Take a new snapshot if stored rows lack them, or fix the key with table.keys")
	}
	return nil
}

// isInferred reports whether a shape describes one record, and not every record of its table.
func isInferred(s *schema.Shape) bool {
	return s == nil || len(s.Columns) == 0 || s.Columns[0].Inferred
}

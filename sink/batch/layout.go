package batch

import (
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

// Column is a column that a topic fills.
type Column struct {
	Name     string
	Type     schema.Type
	Required bool // NOT NULL
	Metadata bool // filled from a record's metadata, not from its row
}

// Layout is the columns that a topic fills, with the types that the table has or is about to have. It never
// changes: a schema change makes a new one, which keeps each column in its place.
type Layout struct {
	Columns []Column
	Keys    []int // into Columns; none in append mode, or before the first keyed event
	Keyless bool  // the source has no key, so Keys has all its columns, and a table may have equal rows
}

func (l *Layout) clone() *Layout { return &Layout{slices.Clone(l.Columns), l.Keys, l.Keyless} }

func (l *Layout) index(name string) int {
	return slices.IndexFunc(l.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// IsKey reports whether column i is in the key.
func (l *Layout) IsKey(i int) bool { return slices.Contains(l.Keys, i) }

func (l *Layout) keyNames() []string {
	var names []string
	for _, i := range l.Keys {
		names = append(names, l.Columns[i].Name)
	}
	return names
}

// routerKey returns the key column that a topic router added, or -1.
func (l *Layout) routerKey() int {
	for _, i := range l.Keys {
		if isRouterField(l.Columns[i].Name) {
			return i
		}
	}
	return -1
}

// extends reports whether l is o with more columns, or none, at its end. Rows made for o are then good for l.
func (l *Layout) extends(o *Layout) bool {
	alike := func(a, b Column) bool { return a.Name == b.Name && a.Required == b.Required && a.Type.Equal(b.Type) }
	return slices.Equal(l.Keys, o.Keys) && l.Keyless == o.Keyless && slices.EqualFunc(l.Columns[:len(o.Columns)], o.Columns, alike)
}

// all returns the layout's columns, and those that a table has beside them.
func (l *Layout) all(t *policy.Topic) []Column {
	all := slices.Concat(l.Columns, modeColumns(t))
	if !l.Keyless {
		return all
	}
	if t.Mode != policy.History {
		all = append(all, placeColumns(t)...)
	}
	return append(all, columnOf(StampColumn, schema.String))
}

func columnOf(name string, kind schema.Kind) Column {
	return Column{Name: name, Type: schema.Type{Kind: kind}}
}

// placeColumns returns those that say which record a row came from.
func placeColumns(t *policy.Topic) []Column {
	c := t.Columns
	return []Column{columnOf(c.TopicID, schema.String), columnOf(c.Partition, schema.Int), columnOf(c.Offset, schema.BigInt)}
}

// modeColumns returns the columns that the topic's mode adds to a table.
func modeColumns(t *policy.Topic) []Column {
	c, of, place := t.Columns, columnOf, placeColumns(t)
	switch t.Mode {
	case policy.SoftDelete:
		return []Column{of(c.Deleted, schema.Boolean), of(c.OpTime, schema.Timestamp)}
	case policy.Append:
		return append([]Column{of(c.Op, schema.String), of(c.OpTime, schema.Timestamp)}, place...)
	case policy.History:
		return append([]Column{of(c.ValidFrom, schema.Timestamp), of(c.ValidTo, schema.Timestamp)}, place...)
	default:
		return nil
	}
}

// IsModeColumn reports whether the topic's mode adds a column of that name.
func IsModeColumn(t *policy.Topic, name string) bool {
	return slices.ContainsFunc(modeColumns(t), func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// storedColumn returns the table's column of that name, and the text of its type.
func storedColumn(table *catalog.Table, name string) (Column, string, bool) {
	c, ok := table.Column(name)
	if !ok {
		return Column{}, "", false
	}
	typ, _ := schema.ParseType(c.Type) // a type that we cannot parse stays unknown, and nothing converts to it
	return Column{Name: c.Name, Type: typ, Required: !c.Nullable}, c.Type, true
}

package sink

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

// column is a column of a table.
type column struct {
	name     string
	typ      schema.Type
	required bool // NOT NULL
	added    bool // filled from a record's metadata, not from its row
}

func (c column) ident() databricks.Ident { return databricks.Ident(c.name) }

// layout is the columns that a topic fills, with the types that the table has or is about to have. It never
// changes: a schema change makes a new one, which keeps each column in its place.
type layout struct {
	columns []column
	keys    []int // into columns; none in append mode, or before the first keyed event
}

func (l *layout) index(name string) int {
	return slices.IndexFunc(l.columns, func(c column) bool { return strings.EqualFold(c.name, name) })
}

func (l *layout) isKey(i int) bool { return slices.Contains(l.keys, i) }

// routerKey returns the key column that a topic router added, or -1.
func (l *layout) routerKey() int {
	for _, i := range l.keys {
		if strings.HasPrefix(l.columns[i].name, config.RouterField) {
			return i
		}
	}
	return -1
}

// extends reports whether l is o with more columns, or none, at its end. Rows made for o are then good for l.
func (l *layout) extends(o *layout) bool {
	return slices.Equal(l.keys, o.keys) && slices.EqualFunc(l.columns[:len(o.columns)], o.columns, func(a, b column) bool {
		return a.required == b.required && a.typ.Equal(b.typ)
	})
}

// modeColumns returns the columns that the topic's mode adds to a table.
func modeColumns(t *config.Topic) []column {
	of := func(name string, kind schema.Kind) column { return column{name: name, typ: schema.Type{Kind: kind}} }
	c := t.Columns
	place := []column{of(c.TopicID, schema.String), of(c.Partition, schema.Int), of(c.Offset, schema.BigInt)}
	switch t.Mode {
	case config.SoftDelete:
		return []column{of(c.Deleted, schema.Boolean), of(c.OpTime, schema.Timestamp)}
	case config.Append:
		return append([]column{of(c.Op, schema.String), of(c.OpTime, schema.Timestamp)}, place...)
	case config.History:
		return append([]column{of(c.ValidFrom, schema.Timestamp), of(c.ValidTo, schema.Timestamp)}, place...)
	default:
		return nil
	}
}

func isModeColumn(t *config.Topic, name string) bool {
	return slices.ContainsFunc(modeColumns(t), func(c column) bool { return strings.EqualFold(c.name, name) })
}

// storedColumn returns the table's column of that name, and the text of its type.
func storedColumn(table *databricks.Table, name string) (column, string, bool) {
	if table != nil {
		for _, c := range table.Columns {
			if strings.EqualFold(c.Name, name) {
				// A type that we cannot parse stays unknown, and nothing converts to it.
				typ, _ := schema.ParseType(c.Type)
				return column{name: c.Name, typ: typ, required: !c.Nullable}, c.Type, true
			}
		}
	}
	return column{}, "", false
}

// place finds or adds the column for a field in l, which is still being planned, and returns its index.
func (f planner) place(t *target, l *layout, field *field) (int, error) {
	want, pinned := field.natural.Type, false
	if text, ok := f.topic.Columns.Types[strings.ToLower(field.name)]; ok {
		var err error
		if want, err = schema.ParseType(text); err != nil {
			return 0, fmt.Errorf("column.types: %s: %w", field.name, err)
		}
		pinned = true
	}

	i := l.index(field.name)
	if i < 0 {
		c, text, stored := storedColumn(t.found, field.name)
		switch {
		case stored && c.typ.Kind == 0:
			return 0, fmt.Errorf("column %s of %s is %s, which lakesink cannot write; leave it out with column.exclude", c.name, t.name, text)
		case !stored && want.Kind == 0:
			return -1, nil // nothing but NULL so far, so there is no type to give it
		case !stored && !f.topic.Evolve && (t.found != nil || t.written):
			return 0, unresolvedColumn(t.name, field.name)
		case !stored:
			if err := databricks.Ident(field.name).Check(); err != nil {
				return 0, fmt.Errorf("%w; give it another name with column.rename", err)
			}
			c = column{name: field.name, typ: want}
		}
		c.added = field.added != nil
		i = len(l.columns)
		l.columns = append(l.columns, c)
	}

	c := &l.columns[i]
	if wider, ok := widened(c.typ, want); ok && (pinned || !field.natural.Inferred) && f.mayWiden(t.found) {
		c.typ = wider
	}
	// Nobody chose a float for this source's values: it is left from the type that the source had before.
	field.exact = floatBits[c.typ.Kind] > 0 && floatBits[want.Kind] == 0 && !field.natural.Inferred && t.created()
	if pinned {
		c.typ.TimeOfDay = want.TimeOfDay // a table shows it as STRING
	}
	if pinned && !c.typ.Equal(want) {
		f.warn(t.name, "type of "+c.name, "column %s is %s, not the %s of column.types, and stays so. To change it, add a column of "+
			"the new type, fill it, and send the values there with column.rename", c.name, c.typ, want)
	}
	return i, nil
}

func unresolvedColumn(table databricks.Name, name string) error {
	return fmt.Errorf("UNRESOLVED_COLUMN: %s has no column %s, and schema.evolution is none. Add the column, "+
		"leave it out with column.exclude, or set schema.evolution=add", table, name)
}

// widened returns the type that holds the values of both, if it is not have and Delta can widen to it.
func widened(have, want schema.Type) (schema.Type, bool) {
	if have.Kind == schema.Decimal && want.Kind == schema.Decimal {
		whole := max(have.Precision-have.Scale, want.Precision-want.Scale)
		want.Scale = max(have.Scale, want.Scale)
		want.Precision = whole + want.Scale
	}
	return want, want.Precision <= 38 && schema.Widens(have, want)
}

func (f *Feed) mayWiden(table *databricks.Table) bool {
	return f.topic.Evolve && (f.mayEnableFeatures(table) || table.Properties[featureWidening] == "true")
}

// mayEnableFeatures reports whether we may turn on Delta features, which shut out a table's older readers.
func (f *Feed) mayEnableFeatures(table *databricks.Table) bool {
	return table == nil || table.Properties[propCreated] == "true" || f.topic.Features
}

// checkKey refuses a key column whose values the table would not compare as we do.
func checkKey(t *target, c column) error {
	_, text, _ := storedColumn(t.found, c.name)
	text = strings.ToLower(text)
	switch {
	case slices.Contains([]schema.Kind{schema.Variant, schema.Array, schema.Map, schema.Struct}, c.typ.Kind):
		text = c.typ.String()
	case strings.HasPrefix(text, "char("), strings.Contains(text, "collate") && !strings.Contains(text, "utf8_binary"):
	default:
		return nil
	}
	return fmt.Errorf("key column %s of %s is %s, which cannot be matched exactly; make it STRING, or set table.keys", c.name, t.name, text)
}

// checkFilled refuses a table with a NOT NULL column that the event's fields leave empty.
func (f planner) checkFilled(t *target, fields []*field) error {
	if t.found == nil {
		return nil
	}
	for _, c := range t.found.Columns {
		if !c.Nullable && !c.Filled && findField(fields, c.Name) == nil && !isModeColumn(f.topic, c.Name) {
			return fmt.Errorf("column %s of %s is NOT NULL, and nothing in the topic fills it. Give it a default, "+
				"drop the constraint, or fill it with column.rename or column.add", c.Name, t.name)
		}
	}
	return nil
}

// reportDropped warns of the columns that the topic once filled and no longer does.
func (f planner) reportDropped(t *target) {
	var names []string
	for _, c := range t.schema.Columns {
		if _, stored := t.column(t.layout, c.Into); c.Dropped && stored {
			names = append(names, c.Into)
		}
	}
	if len(names) == 0 {
		f.withdraw(t.name, "dropped")
		return
	}
	f.warn(t.name, "dropped", "the topic no longer fills %s. Rows that have changed since have NULL there, and the others their last value. "+
		"Drop the column when you no longer need it", commas(names))
}

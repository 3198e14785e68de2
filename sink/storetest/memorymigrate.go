package storetest

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// This file changes the columns of a table in memory.

func (t *memoryTable) column(name string) *catalog.Column {
	return &t.Columns[slices.IndexFunc(t.Columns, func(c catalog.Column) bool { return c.Name == name })]
}

func (t *memoryTable) rename(from, to string) {
	t.column(from).Name = to
	for _, r := range t.rows {
		if value, ok := r[from]; ok {
			delete(r, from)
			r[to] = value
		}
	}
}

func (t *memoryTable) constrain(ddl batch.DDL) {
	for _, name := range slices.Concat(ddl.Relax, ddl.Require) {
		t.column(name).Nullable = slices.Contains(ddl.Relax, name)
	}
	if ddl.DropKey || ddl.PrimaryKey != nil {
		t.PrimaryKey = ddl.PrimaryKey
	}
}

// isUnfit knows text and whole numbers, which is what the suite uses.
func isUnfit(r row, c batch.Conversion) bool {
	value, ok := r[c.From.Name]
	n, err := strconv.ParseInt(value, 10, map[schema.Kind]int{schema.SmallInt: 16, schema.Int: 32}[c.To.Type.Kind])
	return ok && c.To.Type.Kind.IsInteger() && (err != nil || strconv.FormatInt(n, 10) != value)
}

func (l *memoryLoad) Convert(_ context.Context, table *catalog.Table, conversions []batch.Conversion) error {
	return l.commit("Convert", "CREATE OR REPLACE TABLE AS SELECT", func(t *memoryTable) error {
		for _, c := range conversions {
			if c.KeepAs != "" {
				t.Columns = append(t.Columns, catalog.Column{Name: c.KeepAs, Type: c.From.Type.String()})
			}
			for _, r := range t.rows {
				if value, ok := r[c.From.Name]; ok && c.KeepAs != "" {
					r[c.KeepAs] = value
				}
				if isUnfit(r, c) {
					delete(r, c.From.Name)
				}
			}
			t.rename(c.From.Name, c.To.Name)
			t.column(c.To.Name).Type = c.To.Type.String()
		}
		for i := range t.Columns {
			t.Columns[i].Nullable = true
		}
		t.PrimaryKey, t.Properties = nil, maps.Clone(table.Properties)
		return nil
	})
}

func (l *memoryLoad) Rekey(context.Context, []string) error {
	return l.write("Rekey", func(t *memoryTable) error {
		at := l.Topic.Columns.OpTime
		lacksKey := func(r row) bool {
			return slices.ContainsFunc(l.Rows.Layout.Keys, func(i int) bool {
				_, has := r[l.Rows.Layout.Columns[i].Name]
				return !has
			})
		}
		for i, r := range t.rows {
			for j, other := range t.rows {
				supersedes := i != j && l.keyOf(other) == l.keyOf(r) && (isLive(l.Topic, other) || other.number(at) >= r.number(at))
				if supersedes && !isLive(l.Topic, r) && !lacksKey(r) {
					clear(r)
				}
			}
		}
		return nil
	})
}

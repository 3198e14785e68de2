package sink

import (
	"errors"
	"slices"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// This file is for a table.keys that is not the record's key. A delete then names its row only if the source sends
// whole before-images. Otherwise it has filler in those columns, which may be the key of another row.

var errUnnamedRow = errors.New("the delete has no value for a column of table.keys")

// isFiller reports whether a before-image's cell may stand for a value that the source did not send.
func isFiller(c schema.Column, cell schema.Cell) bool {
	if cell.State != schema.Present || c.HasDefault && c.Default == string(cell.Value) {
		return true
	}
	c.HasDefault, c.Default = true, string(cell.Value)
	return c.DefaultIsZero()
}

// namesItsRow reports whether a delete has real values for the table's key, and whether it has any outside the record's.
func (m *mapping) namesItsRow(e *Event) (names, whole bool) {
	if m == nil {
		return false, false
	}
	cells := e.Row.Cells(nil)
	isReal := func(f *field) bool {
		return f.row.at >= 0 && f.row.at < len(cells) && !isFiller(f.row.source, cells[f.row.at])
	}
	return !slices.ContainsFunc(m.keys, func(f *field) bool { return f.key.at < 0 && f.added == nil && !isReal(f) }),
		slices.ContainsFunc(m.fields, func(f *field) bool { return f.key.at < 0 && !f.row.source.Inferred && isReal(f) })
}

// deleteMapping returns the mapping by which a delete finds its row, or nil if the delete is to be left out.
func (f planner) deleteMapping(t *target, e *Event, m *mapping) (*mapping, error) {
	names, whole := m.namesItsRow(e)
	if names || whole {
		return m, nil
	}
	if f.findsByRecord(t, e) {
		f.warn(t.name, "own key", "deletes have no value for table.keys, so they go by the record's key, in statements of their own. "+
			"To spare those, have the source send whole rows (REPLICA IDENTITY FULL)")
		return f.mapping(t, e, true)
	}
	if t.empty() {
		return nil, nil
	}
	return nil, t.stop(mark.New(mark.Deletes, nil, "a delete has no value for table.keys, and the table cannot be searched by the record's key, "+
		"so the deleted row stays"), "Have the source send whole rows (REPLICA IDENTITY FULL), and keep the columns of the record's key")
}

// findsByRecord reports whether the record's key, with the table's added key columns, names one row of the table.
func (f planner) findsByRecord(t *target, e *Event) bool {
	tied := len(f.tiesOf(t, *e.Source)) > 0
	return e.KeyShape != nil && (tied || !f.shared(t)) && !slices.ContainsFunc(e.KeyShape.Columns, func(c schema.Column) bool {
		rule := f.topic.Columns.Rule(c.Name)
		return rule.Name == "" || rule.Redact != nil || t.doubts(rule.Name)
	})
}

package batch

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/lakesink/lakesink/schema"
)

// shaper turns an event into the cells of its table. It reuses its memory, so its results last until reset.
type shaper struct {
	row, key []schema.Cell
	values   []byte
	text     []byte
	cells    []schema.Cell
	outdated []string // the derived columns of the last row that keep a value which may be wrong
}

func (s *shaper) reset() { s.values, s.cells = s.values[:0], s.cells[:0] }

// blank returns n absent cells.
func (s *shaper) blank(n int) []schema.Cell {
	from := len(s.cells)
	s.cells = slices.Grow(s.cells, n)[:from+n]
	for i := range s.cells[from:] {
		s.cells[from+i] = schema.Cell{State: schema.Absent}
	}
	return s.cells[from:len(s.cells):len(s.cells)]
}

// shape returns a cell for each column of the layout. Unless whole is set, it fills only the key and the added
// columns: the rest of a deleted row may be filler.
func (s *shaper) shape(m *mapping, e *Event, whole bool) ([]schema.Cell, error) {
	s.row, s.key = e.Row.Cells(s.row[:0]), e.Key.Cells(s.key[:0])
	s.outdated = s.outdated[:0]
	cells := s.blank(len(m.layout.Columns))
	for _, f := range m.fields {
		// Most cells are values of the row, which need only their column's type.
		if at := f.row.at; f.plain && whole && at < len(s.row) && s.row[at].State == schema.Present {
			if values, err := f.row.convert(s.values, s.row[at].Value); err == nil {
				cells[f.column], s.values = schema.Cell{State: schema.Present, Value: values[len(s.values):]}, values
				continue
			}
		}
		if whole || f.names || f.added != nil || m.layout.IsKey(f.column) {
			var err error
			if cells[f.column], err = s.cellOf(m, f, e); err != nil {
				return nil, err
			}
		}
	}
	for _, f := range m.fixed {
		if whole && (!f.onInsert || e.Op != schema.Update) {
			cells[f.column] = f.cell
		}
	}
	for _, f := range m.keys {
		if state := cells[f.column].State; state == schema.Unchanged || state == schema.Absent {
			return nil, badRecord("the record has no value for key column %s; have the source send whole rows (REPLICA IDENTITY FULL), "+
				"or correct table.keys", f.name)
		}
	}
	return cells, nil
}

// cellOf returns one field of the event that is being shaped.
func (s *shaper) cellOf(m *mapping, f *field, e *Event) (_ schema.Cell, err error) {
	r, cell := &f.row, schema.Cell{State: schema.Absent}
	if f.row.at >= 0 && len(s.row) > 0 {
		if cell = s.row[f.row.at]; cell.State == schema.Absent && e.Shape.Whole {
			cell.State = schema.Null
		}
	}
	switch {
	case f.derived != nil:
		if cell, err = s.derive(f, e); err != nil {
			return cell, err
		}
	case f.added != nil:
		s.text = f.added(e, s.text[:0])
		cell = schema.Cell{State: schema.Present, Value: s.text}
		if len(s.text) == 0 {
			cell = schema.Cell{State: schema.Null}
		}
	case f.key.at >= 0 && len(s.key) > 0 && (!m.bare || cell.State != schema.Present):
		// The key is the truth: the source masks and fills in columns of the row only.
		r, cell = &f.key, s.key[f.key.at]
	}
	if f.redacted != nil && !f.redacted.Mask {
		cell = schema.Cell{}
	}
	c, isKey := &m.layout.Columns[f.column], m.layout.IsKey(f.column)
	stored, err := s.convert(r, cell, c, isKey)
	switch {
	case err != nil:
		return stored, &unfitError{err, f, r, cell.Value}
	case cell.State == schema.Null && c.Required && e.Op != schema.Truncate:
		return stored, badRecord("column %s is NULL, but the table's column is NOT NULL; drop that constraint", c.Name)
	case m.positional && isKey && f.key.at >= 0 && r == &f.row:
		return stored, s.checkPlace(f, c, stored)
	}
	return stored, nil
}

// checkPlace holds a key whose columns have no names against its row. A delete has only the key to go by.
func (s *shaper) checkPlace(f *field, c *Column, inRow schema.Cell) error {
	if inKey, err := s.convert(&f.key, s.key[f.key.at], c, true); err != nil || !bytes.Equal(inKey.Value, inRow.Value) {
		return fmt.Errorf("value %d of the record's key is not the row's %s, so deletes would miss their rows. "+
			"Set table.keys to the columns of the source's primary key, in its order", f.key.at+1, f.name)
	}
	return nil
}

// oldKey returns the cells that an update's row had as its key, or nil if the event changes no key.
func (s *shaper) oldKey(m *mapping, e *Event, now []schema.Cell) ([]schema.Cell, error) {
	if e.Op != schema.Update || e.Before == nil {
		return nil, nil
	}
	s.key = e.Before.Cells(s.key[:0])
	var old []schema.Cell
	for _, f := range m.keys {
		if f.row.at < 0 {
			continue
		}
		was, is := s.key[f.row.at], s.row[f.row.at]
		if IsGap(was) || was.State == is.State && bytes.Equal(was.Value, is.Value) {
			continue
		}
		c := &m.layout.Columns[f.column]
		if was.State == schema.Null && !f.row.source.Optional || m.ownKey && isFiller(f.row.source, was) && s.seemsPartial(m, f) {
			return nil, nil // a partial before-image
		}
		if old == nil {
			old = s.blank(len(now))
			for i := range old {
				if m.layout.IsKey(i) || m.layout.Columns[i].Metadata {
					old[i] = now[i]
				}
			}
		}
		var err error
		if old[f.column], err = s.convert(&f.row, was, c, true); err != nil {
			return nil, err
		}
	}
	return old, nil
}

// seemsPartial reports whether the before-image in s.key has filler where the row has a value, in a column other than f's.
func (s *shaper) seemsPartial(m *mapping, f *field) bool {
	return slices.ContainsFunc(m.fields, func(o *field) bool {
		return o != f && o.row.at >= 0 && isFiller(o.row.source, s.key[o.row.at]) && !isFiller(o.row.source, s.row[o.row.at])
	})
}

// image shapes a before-image. What does not fit its column is left out, as filler need not fit.
func (s *shaper) image(m *mapping, before schema.Row) image {
	source := before.Cells(nil)
	im := image{s.blank(len(m.layout.Columns)), make([]bool, len(m.layout.Columns))}
	for _, f := range m.fields {
		if f.row.at < 0 || f.redacted != nil {
			continue
		}
		if cell, err := s.convert(&f.row, source[f.row.at], &m.layout.Columns[f.column], f.isKey); err == nil {
			im.cells[f.column], im.real[f.column] = cell, !f.row.source.Inferred && !isFiller(f.row.source, source[f.row.at])
		}
	}
	return im
}

func (s *shaper) convert(r *reader, cell schema.Cell, to *Column, isKey bool) (schema.Cell, error) {
	if cell.State != schema.Present {
		return cell, nil
	}
	from := len(s.values)
	values, err := r.convert(s.values, cell.Value)
	if err != nil && r.lenient {
		return schema.Cell{State: schema.Null}, nil
	} else if err != nil {
		return cell, badRecord("column %s (%s): %w. %s", to.Name, to.Type, err, retypeAdvice)
	}
	s.values, cell.Value = values, values[from:]
	if isKey && (to.Type.Kind == schema.Float || to.Type.Kind == schema.Double) {
		normalizeFloat(cell.Value)
	}
	return cell, nil
}

// normalizeFloat gives one form to the floats that SQL holds equal: both zeroes, and every NaN.
func normalizeFloat(value []byte) {
	switch f := FloatOf(value); {
	case f == 0:
		clear(value)
	case math.IsNaN(f):
		binary.LittleEndian.PutUint64(value, math.Float64bits(math.NaN()))
	}
}

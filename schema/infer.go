package schema

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
)

// An inference is what the records of one table have shown of its columns, when they have no schema. Columns are
// only added and types only widen, so shapes stay few however nulls and missing fields are scattered.
type inference struct {
	current atomic.Pointer[knownColumns]
}

// knownColumns never changes once it is stored.
type knownColumns struct {
	columns []Column // in the order first seen
	index   map[string]int
	// shapes[n] has the first n columns. A record takes the shortest that holds it, so that a stray field in one
	// record does not become a column of all that follow.
	shapes []Shape
}

// A fit is a shape, and the columns that it was cut from.
type fit struct {
	known *knownColumns
	shape *Shape
}

func newInference() *inference {
	var t inference
	t.current.Store(noColumns())
	return &t
}

func noColumns() *knownColumns {
	return &knownColumns{index: map[string]int{}, shapes: make([]Shape, 1)}
}

// fit returns a shape that holds both rows, learning from them if it must.
func (t *inference) fit(row, other members) (fit, error) {
	for {
		known := t.current.Load()
		if width, ok := known.width(row, other); ok {
			return fit{known, &known.shapes[width]}, nil
		}
		next := known.with(row, other)
		if len(next.columns) > maxColumns { // forget the names of the past
			next = noColumns().with(row, other)
		}
		if len(next.columns) > maxColumns {
			return fit{}, errTooManyColumns
		}
		t.current.CompareAndSwap(known, next)
	}
}

// find returns the index of a column, or -1. Records mostly keep one order, so it tries a guess first.
func (k *knownColumns) find(name []byte, guess int) int {
	if guess < len(k.columns) && k.columns[guess].Name == string(name) {
		return guess
	}
	if i, ok := k.index[string(name)]; ok {
		return i
	}
	return -1
}

// width returns how many columns the rows need, or false if they have something to teach.
func (k *knownColumns) width(rows ...members) (width int, ok bool) {
	for _, row := range rows {
		for i := range row {
			column := k.find(row[i].name, i)
			if column < 0 {
				return 0, false
			}
			if kind := k.columns[column].Type.Kind; widen(kind, row[i].literal) != kind {
				return 0, false
			}
			width = max(width, column+1)
		}
	}
	return width, true
}

func (k *knownColumns) with(rows ...members) *knownColumns {
	next := &knownColumns{columns: slices.Clone(k.columns), index: maps.Clone(k.index)}
	for _, m := range slices.Concat(rows...) {
		i := next.find(m.name, 0)
		if i < 0 {
			i = len(next.columns)
			next.index[string(m.name)] = i
			next.columns = append(next.columns, Column{Name: string(m.name), Optional: true, Inferred: true, source: untyped})
		}
		t := &next.columns[i].Type
		if *t = (Type{Kind: widen(t.Kind, m.literal)}); t.Kind == Decimal {
			t.Precision = maxPrecision
		}
	}
	next.shapes = make([]Shape, len(next.columns)+1)
	for n := range next.shapes {
		next.shapes[n].Columns = next.columns[:n:n]
	}
	return next
}

// widen returns the kind for a column that has been of one kind, and now holds l.
func widen(kind Kind, l literal) Kind {
	switch {
	case kind == String || l.tag == tagNull || l.tag == tagUnchanged:
		return kind
	case l.tag == tagBoolean && (kind == 0 || kind == Boolean):
		return Boolean
	case l.tag == tagNumber && kind != Boolean:
		now := numberKind(l.text)
		if now == String || kind == 0 || kind == BigInt {
			return now
		}
		if now == Double {
			return Double
		}
		return kind
	case l.tag == tagString && kind == Double:
		if _, special := specialFloats[string(l.text)]; special {
			return Double
		}
	}
	return String
}

func numberKind(text []byte) Kind {
	for _, c := range text {
		if c == '.' || c|0x20 == 'e' {
			return Double
		}
	}
	if len(text) < 19 {
		return BigInt
	}
	if _, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return BigInt
	}
	if len(bytes.TrimPrefix(text, []byte("-"))) <= maxPrecision {
		return Decimal
	}
	return String
}

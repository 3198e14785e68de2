// Package connect describes values as Kafka Connect does: a physical type, and a semantic type on top of it.
// Every format translates its own schemas into this model.
package connect

import (
	"errors"
	"fmt"
	"time"

	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/packed"
	"github.com/lakesink/lakesink/schema/internal/scan"
)

// A Wire is one of Kafka Connect's physical types. It fixes how a cell holds a value, except that every decimal is
// held as its shortest plain text.
type Wire uint8

const (
	WireAny     Wire = iota // a literal: its tag, then its text
	WireBoolean             // one byte
	WireInt16               // 8 bytes, little-endian, like all integers; also Connect's int8
	WireInt32
	WireInt64
	WireFloat32 // the bits of a float64, like WireFloat64
	WireFloat64
	WireString // valid UTF-8
	WireBytes
	WireArray  // a Row of elements
	WireMap    // a Row of keys and values in turn
	WireStruct // a Row of fields
)

var WiresByName = map[string]Wire{
	"boolean": WireBoolean, "int8": WireInt16, "int16": WireInt16, "int32": WireInt32, "int64": WireInt64,
	"float": WireFloat32, "float32": WireFloat32, "double": WireFloat64, "float64": WireFloat64,
	"string": WireString, "bytes": WireBytes, "array": WireArray, "map": WireMap, "struct": WireStruct,
}

func (w Wire) IsInteger() bool { return WireInt16 <= w && w <= WireInt64 }

func (w Wire) IsFloat() bool { return w == WireFloat32 || w == WireFloat64 }

func (w Wire) FloatBits() int {
	if w == WireFloat32 {
		return 32
	}
	return 64
}

// A Node describes a value, whichever schema language declared it. Nodes form a tree, and do not change once
// their envelope has been planned.
type Node struct {
	Name      string     // as a field of its struct
	Label     scan.Label // the JSON that leads up to it: a comma unless it is first, its name and a colon
	Semantic  string     // Connect's name for the type
	Wire      Wire
	Optional  bool
	AnyNumber bool // of a WireAny: it is JSON Schema's number, which can have any digits

	Meaning          Meaning
	Unit             time.Duration // of a time or timestamp that is an integer
	precision, Scale int           // of a decimal; precision is 0 if unknown
	Length           int           // of a bit string, or 0
	Declared         DeclaredType
	Default          packed.Cell
	DefaultUnknown   bool       // the format has no place for a default
	Preferred        delta.Type // if set, the default type, which the producer has said more of than Wire and Meaning do

	Fields    []*Node
	Index     map[string]int // of fields, by name
	Key, Elem *Node

	IsColumn     bool   // it is a column of the table or of the key
	Placeholders Values // those that are Debezium's placeholder
}

func (n *Node) SetFields(fields []*Node) error {
	if len(fields) > packed.MaxColumns {
		return packed.ErrTooManyColumns
	}
	n.Wire, n.Fields, n.Index = WireStruct, fields, make(map[string]int, len(fields))
	for i, f := range fields {
		if _, twice := n.Index[f.Name]; twice {
			return fmt.Errorf("field %q appears twice", f.Name)
		}
		n.Index[f.Name] = i
		comma := []byte(",")[:min(i, 1)]
		f.Label.Set(append(packed.AppendQuoted(comma, []byte(f.Name)), ':'))
	}
	return nil
}

// Field returns the struct's field of that name, or nil.
func (n *Node) Field(name string) *Node {
	if i, ok := n.Index[name]; ok {
		return n.Fields[i]
	}
	return nil
}

// IsNested reports whether a cell of n is an array, map or struct that means nothing simpler.
func (n *Node) IsNested() bool { return n.Wire >= WireArray && n.Meaning == MeansItself }

// IsStruct reports whether n is a struct that means nothing simpler.
func (n *Node) IsStruct() bool { return n.Wire == WireStruct && n.Meaning == MeansItself }

// WrapError adds a field's name to an error.
func (n *Node) WrapError(err error) error {
	if n.IsColumn {
		return fmt.Errorf("column %q: %w", n.Name, err)
	}
	return fmt.Errorf("field %q: %w", n.Name, err)
}

// AppendString adds a cell of n that holds text.
func (n *Node) AppendString(r packed.Row, text []byte) packed.Row {
	if n.Placeholders.Has(text) {
		return r.AppendState(packed.Unchanged)
	}
	return r.Append(text)
}

// CloseString is CloseCell for a cell that is only bytes.
func (n *Node) CloseString(r packed.Row, start int) packed.Row {
	if n.Placeholders.Has(r[start:]) {
		return r[:start-1].AppendState(packed.Unchanged)
	}
	return r.Close(start)
}

// CloseCell closes a cell of n, whose value has been appended to r from start on.
func (n *Node) CloseCell(r packed.Row, start int) (packed.Row, error) {
	value := r[start:]
	switch {
	case len(r) > packed.MaxRecordBytes:
		return r, packed.ErrTooLarge
	case n.Meaning == MeansVariableDecimal:
		scale, unscaled := n.Part(value, "scale"), n.Part(value, "value")
		if scale == nil {
			return r, errors.New("the decimal has no scale")
		}
		text, err := decimal.AppendUnscaled(r[:start], unscaled, packed.IntOf(scale))
		return packed.Row(text).Close(start), err
	default:
		return n.CloseString(r, start), nil
	}
}

// Part returns the value of a field in a struct's cell, or nil.
func (n *Node) Part(value packed.Row, name string) []byte {
	for _, f := range n.Fields {
		var c packed.Cell
		c, value = value.Next()
		if f.Name == name {
			return c.Value
		}
	}
	return nil
}

var (
	// Untyped is any JSON value.
	Untyped = &Node{Wire: WireAny}
	// AnyText is text that may stand for any type.
	AnyText = &Node{Wire: WireString, Meaning: MeansAnything}

	// Encodings describes what Converter writes for a kind, so that it can be read again.
	Encodings = map[delta.Kind]*Node{
		delta.Boolean:      {Wire: WireBoolean},
		delta.TinyInt:      {Wire: WireInt16},
		delta.SmallInt:     {Wire: WireInt16},
		delta.Int:          {Wire: WireInt32},
		delta.BigInt:       {Wire: WireInt64},
		delta.Float:        {Wire: WireFloat32},
		delta.Double:       {Wire: WireFloat64},
		delta.String:       {Wire: WireString},
		delta.Binary:       {Wire: WireBytes},
		delta.Date:         {Wire: WireInt32, Meaning: MeansDate},
		delta.Timestamp:    {Wire: WireInt64, Meaning: MeansInstant, Unit: time.Microsecond},
		delta.TimestampNTZ: {Wire: WireInt64, Meaning: MeansTimestamp, Unit: time.Microsecond},
	}
)

package schema

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lakesink/lakesink/schema/internal/decimal"
)

// A wire is one of Kafka Connect's physical types. It fixes how a cell holds a value, except that every decimal is
// held as its shortest plain text.
type wire uint8

const (
	wireAny     wire = iota // a literal: its tag, then its text
	wireBoolean             // one byte
	wireInt16               // 8 bytes, little-endian, like all integers; also Connect's int8
	wireInt32
	wireInt64
	wireFloat32 // the bits of a float64, like wireFloat64
	wireFloat64
	wireString // valid UTF-8
	wireBytes
	wireArray  // a Row of elements
	wireMap    // a Row of keys and values in turn
	wireStruct // a Row of fields
)

var wiresByName = map[string]wire{
	"boolean": wireBoolean, "int8": wireInt16, "int16": wireInt16, "int32": wireInt32, "int64": wireInt64,
	"float": wireFloat32, "float32": wireFloat32, "double": wireFloat64, "float64": wireFloat64,
	"string": wireString, "bytes": wireBytes, "array": wireArray, "map": wireMap, "struct": wireStruct,
}

func (w wire) integer() bool { return wireInt16 <= w && w <= wireInt64 }
func (w wire) float() bool   { return w == wireFloat32 || w == wireFloat64 }

func (w wire) floatBits() int {
	if w == wireFloat32 {
		return 32
	}
	return 64
}

// A node describes a value, whichever schema language declared it. Nodes form a tree, and do not change once
// their layout is built.
type node struct {
	name     string // as a field of its struct
	label    string // the JSON that leads up to it: a comma unless it is first, its name and a colon
	semantic string // Connect's name for the type
	wire     wire
	optional bool
	numeric  bool // of a wireAny: it is JSON Schema's number, which can have any digits

	meaning          meaning
	unit             time.Duration // of a time or timestamp that is an integer
	precision, scale int           // of a decimal; precision is 0 if unknown
	length           int           // of a bit string, or 0
	declared         declaredType
	byDefault        Cell

	fields    []*node
	index     map[string]int // of fields, by name
	key, elem *node

	avro avroForm

	column    bool     // it is a column of the table or of the key
	unchanged [][]byte // the values that are Debezium's placeholder
}

func (n *node) setFields(fields []*node) error {
	if len(fields) > maxColumns {
		return errTooManyColumns
	}
	n.wire, n.fields, n.index = wireStruct, fields, make(map[string]int, len(fields))
	for i, f := range fields {
		if _, twice := n.index[f.name]; twice {
			return fmt.Errorf("field %q appears twice", f.name)
		}
		n.index[f.name] = i
		if f.label = string(appendQuoted(nil, []byte(f.name))) + ":"; i > 0 {
			f.label = "," + f.label
		}
	}
	return nil
}

// field returns the struct's field of that name, or nil.
func (n *node) field(name string) *node {
	if i, ok := n.index[name]; ok {
		return n.fields[i]
	}
	return nil
}

// nested reports whether a cell of n is an array, map or struct that means nothing simpler.
func (n *node) nested() bool { return n.wire >= wireArray && n.meaning == meansItself }

// blame adds a field's name to an error.
func (n *node) blame(err error) error {
	if n.column {
		return fmt.Errorf("column %q: %w", n.name, err)
	}
	return fmt.Errorf("field %q: %w", n.name, err)
}

// appendString adds a cell of n that holds text.
func (n *node) appendString(r Row, text []byte) Row {
	if isOneOf(text, n.unchanged) {
		return r.AppendState(Unchanged)
	}
	return r.Append(text)
}

// seal closes a cell of n, whose value has been appended to r from start on.
func (n *node) seal(r Row, start int) (Row, error) {
	value := r[start:]
	switch {
	case len(r) > maxRecordBytes:
		return r, errTooLarge
	case n.meaning == meansVariableDecimal:
		scale, unscaled := n.part(value, "scale"), n.part(value, "value")
		if scale == nil {
			return r, errors.New("the decimal has no scale")
		}
		text, err := decimal.AppendUnscaled(r[:start], unscaled, intOf(scale))
		return Row(text).close(start), err
	case isOneOf(value, n.unchanged):
		return r[:start-1].AppendState(Unchanged), nil
	default:
		return r.close(start), nil
	}
}

// part returns the value of a field in a struct's cell, or nil.
func (n *node) part(value Row, name string) []byte {
	for _, f := range n.fields {
		var c Cell
		if c, value = value.next(); f.name == name {
			return c.Value
		}
	}
	return nil
}

func isOneOf(value []byte, values [][]byte) bool {
	for _, v := range values {
		if string(v) == string(value) {
			return true
		}
	}
	return false
}

// appendQuoted appends a JSON string. The text has been checked to be UTF-8, so quoting cannot fail.
func appendQuoted(dst, text []byte) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

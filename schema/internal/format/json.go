package format

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/packed"
	"github.com/lakesink/lakesink/schema/internal/scan"
)

// JSONReader turns JSON into cells.
type JSONReader struct {
	scan.Scanner
	offsets []int // a stack, for structs whose fields are out of order

	sawAbsent bool // the record has left out a field
}

// Cell reads a value of n and appends it to dst.
func (r *JSONReader) Cell(dst packed.Row, n *connect.Node) (packed.Row, error) {
	if n.Wire.IsInteger() {
		if v, ok := r.Int(); ok {
			return dst.AppendInt(v), nil
		}
	}
	if r.Peek() == 'n' {
		r.Expect("null")
		return dst.AppendState(packed.Null), r.Err()
	}
	dst, start := dst.Open()
	dst, err := r.value(dst, n)
	if r.Err() != nil {
		return dst, r.Err()
	}
	if err != nil {
		return dst, err
	}
	return n.CloseCell(dst, start)
}

// value reads the types whose length is known only afterwards.
func (r *JSONReader) value(dst packed.Row, n *connect.Node) (packed.Row, error) {
	switch next := r.Peek(); {
	case n.Wire == connect.WireString && next == '"':
		return r.AppendText(dst), nil
	case n.Wire == connect.WireStruct && next == '{':
		return r.fields(dst, n)
	case n.Wire == connect.WireBoolean && next == 't':
		r.Expect("true")
		return append(dst, 1), nil
	case n.Wire == connect.WireBoolean && next == 'f':
		r.Expect("false")
		return append(dst, 0), nil
	case n.Wire == connect.WireBytes && next == '"':
		return r.bytes(dst, n)
	case n.IsDecimal() && n.Wire == connect.WireBytes && scan.StartsNumber(next): // decimal.format=NUMERIC
		number, err := decimal.Parse(r.Number())
		return number.Append(dst), err
	case n.Wire.IsFloat() && scan.StartsNumber(next):
		f, err := strconv.ParseFloat(string(r.Number()), n.Wire.FloatBits())
		if err != nil {
			return dst, packed.ErrOutOfRange
		}
		return packed.AppendFloat(dst, f), nil
	case n.Wire.IsFloat() && next == '"':
		if f, ok := packed.SpecialFloats[string(r.Text())]; ok {
			return packed.AppendFloat(dst, f), nil
		}
	case n.Wire == connect.WireArray && next == '[':
		return r.elements(dst, n)
	case n.Wire == connect.WireMap && next == '[':
		return r.pairs(dst, n)
	case n.Wire == connect.WireMap && n.Key.Wire == connect.WireString && next == '{':
		return r.entries(dst, n)
	case n.Wire == connect.WireAny:
		return packed.ReadLiteral(&r.Scanner).Append(dst), nil
	default:
		r.Value() // a syntax error says more than a mismatch
	}
	return dst, mismatch(n)
}

func mismatch(n *connect.Node) error {
	return fmt.Errorf("the value does not match its schema, which declares %s; correct the producer", n.Describe())
}

func (r *JSONReader) bytes(dst packed.Row, n *connect.Node) (packed.Row, error) {
	start := len(dst)
	dst, err := base64.StdEncoding.AppendDecode(dst, r.Text())
	if err != nil {
		return dst, packed.ErrBase64
	}
	if n.Meaning == connect.MeansDecimal {
		return decimal.AppendUnscaled(dst[:start], dst[start:], int64(n.Scale))
	}
	return dst, nil
}

// fields reads an object. JsonConverter writes every field, in order and without spaces, so each name
// is first tried with one comparison.
func (r *JSONReader) fields(dst packed.Row, n *connect.Node) (_ packed.Row, err error) {
	r.Take('{')
	for i, f := range n.Fields {
		if !r.TakeLabel(&f.Label) {
			return r.fieldsInAnyOrder(dst, n, i)
		}
		// Cell would do for these too, but they are most of every record.
		if f.Wire == connect.WireString && r.At('"') {
			open, start := dst.Open()
			dst = f.CloseString(r.AppendText(open), start)
		} else if r.TakeNull() {
			dst = dst.AppendState(packed.Null)
		} else if dst, err = r.Cell(dst, f); err != nil {
			return dst, f.WrapError(err)
		}
		if r.Err() != nil {
			return dst, f.WrapError(r.Err())
		}
	}
	if r.Take('}') {
		return dst, nil
	}
	return r.fieldsInAnyOrder(dst, n, len(n.Fields))
}

// fieldsInAnyOrder finds where each remaining field starts, and then reads them in the schema's order.
func (r *JSONReader) fieldsInAnyOrder(dst packed.Row, n *connect.Node, done int) (_ packed.Row, err error) {
	base := len(r.offsets)
	r.offsets = slices.Grow(r.offsets, len(n.Fields))[:base+len(n.Fields)]
	defer func() { r.offsets = r.offsets[:base] }()
	offsets := r.offsets[base:]
	clear(offsets)

	for count := done; r.More(count, '}'); count++ {
		name := r.Name()
		i, known := n.Index[string(name)]
		switch {
		case !known && r.AtNull(): // a null loses nothing by being left out
			r.Value()
			continue
		case !known:
			return dst, fmt.Errorf("field %.100q is not in the schema; correct the producer or its schema", name)
		case i < done || offsets[i] != 0:
			return dst, fmt.Errorf("field %q appears twice; correct the producer", name)
		}
		offsets[i] = r.Offset()
		r.Value()
	}
	if r.Err() != nil {
		return dst, r.Err()
	}
	end := r.Offset()
	for i := done; i < len(n.Fields); i++ {
		if offsets[i] == 0 {
			dst, r.sawAbsent = dst.AppendState(packed.Absent), true
			continue
		}
		r.Seek(offsets[i])
		if dst, err = r.Cell(dst, n.Fields[i]); err != nil {
			return dst, n.Fields[i].WrapError(err)
		}
	}
	r.Seek(end)
	return dst, nil
}

func (r *JSONReader) elements(dst packed.Row, n *connect.Node) (_ packed.Row, err error) {
	r.Take('[')
	for i := 0; err == nil && r.More(i, ']'); i++ {
		dst, err = r.Cell(dst, n.Elem)
	}
	return dst, err
}

// entries reads a map with string keys, which is an object.
func (r *JSONReader) entries(dst packed.Row, n *connect.Node) (_ packed.Row, err error) {
	r.Take('{')
	for i := 0; err == nil && r.More(i, '}'); i++ {
		dst, err = r.Cell(dst.Append(r.Name()), n.Elem)
	}
	return dst, err
}

// pairs reads any other map, which is an array of [key, value].
func (r *JSONReader) pairs(dst packed.Row, n *connect.Node) (_ packed.Row, err error) {
	r.Take('[')
	for i := 0; r.More(i, ']'); i++ {
		if !r.Take('[') {
			return dst, mismatch(n)
		}
		if dst, err = r.Cell(dst, n.Key); err != nil {
			return dst, err
		}
		if !r.Take(',') {
			return dst, mismatch(n)
		}
		if dst, err = r.Cell(dst, n.Elem); err != nil {
			return dst, err
		}
		if !r.Take(']') {
			return dst, mismatch(n)
		}
	}
	return dst, nil
}

package schema

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/scan"
)

var errBase64 = errors.New("the value is not base64")

// jsonReader turns JSON into cells.
type jsonReader struct {
	scan.Scanner
	offsets []int // a stack, for structs whose fields are out of order

	sawAbsent bool // the record has left out a field
}

// cell reads a value of n and appends it to dst.
func (r *jsonReader) cell(dst Row, n *node) (Row, error) {
	switch next := r.Peek(); {
	case next == '"' && n.wire == wireString:
		text := r.Text()
		return n.appendString(dst, text), r.Err()
	case next == 'n' && r.TakeText("null"):
		return dst.AppendState(Null), nil
	case n.wire.integer():
		if v, ok := r.Int(); ok {
			return dst.appendInt(v), nil
		}
	}
	dst, start := dst.open()
	dst, err := r.value(dst, n)
	if r.Err() != nil {
		return dst, r.Err()
	}
	if err != nil {
		return dst, err
	}
	return n.seal(dst, start)
}

// value reads the types whose length is known only afterwards.
func (r *jsonReader) value(dst Row, n *node) (Row, error) {
	switch next := r.Peek(); {
	case n.wire == wireStruct && r.Take('{'):
		return r.fields(dst, n)
	case n.wire == wireBoolean && r.TakeText("true"):
		return append(dst, 1), nil
	case n.wire == wireBoolean && r.TakeText("false"):
		return append(dst, 0), nil
	case n.wire == wireBytes && next == '"':
		return r.bytes(dst, n)
	case n.isDecimal() && n.wire == wireBytes && scan.StartsNumber(next): // decimal.format=NUMERIC
		number, err := decimal.Parse(r.Number())
		return number.Append(dst), err
	case n.wire.float() && scan.StartsNumber(next):
		f, err := strconv.ParseFloat(string(r.Number()), n.wire.floatBits())
		if err != nil {
			return dst, errOutOfRange
		}
		return appendFloat(dst, f), nil
	case n.wire.float() && next == '"':
		if f, ok := specialFloats[string(r.Text())]; ok {
			return appendFloat(dst, f), nil
		}
	case n.wire == wireArray && r.Take('['):
		return r.elements(dst, n)
	case n.wire == wireMap && r.Take('['):
		return r.pairs(dst, n)
	case n.wire == wireMap && n.key.wire == wireString && r.Take('{'):
		return r.entries(dst, n)
	case n.wire == wireAny:
		return r.literal().append(dst), nil
	default:
		r.Value() // a syntax error says more than a mismatch
	}
	return dst, mismatch(n)
}

func mismatch(n *node) error {
	return fmt.Errorf("the value does not match its schema, which declares %s; correct the producer", n.describe())
}

func (r *jsonReader) bytes(dst Row, n *node) (Row, error) {
	start := len(dst)
	dst, err := base64.StdEncoding.AppendDecode(dst, r.Text())
	if err != nil {
		return dst, errBase64
	}
	if n.meaning == meansDecimal {
		return decimal.AppendUnscaled(dst[:start], dst[start:], int64(n.scale))
	}
	return dst, nil
}

// fields reads the rest of an object. JsonConverter writes every field, in order and without spaces, so each name
// is first tried with one comparison.
func (r *jsonReader) fields(dst Row, n *node) (_ Row, err error) {
	done := 0
	for _, f := range n.fields {
		if !r.TakeText(f.label) {
			break
		}
		if dst, err = r.cell(dst, f); err != nil {
			return dst, f.blame(err)
		}
		done++
	}
	if done == len(n.fields) && r.Take('}') {
		return dst, nil
	}
	return r.fieldsInAnyOrder(dst, n, done)
}

// fieldsInAnyOrder finds where each remaining field starts, and then reads them in the schema's order.
func (r *jsonReader) fieldsInAnyOrder(dst Row, n *node, done int) (_ Row, err error) {
	base := len(r.offsets)
	r.offsets = slices.Grow(r.offsets, len(n.fields))[:base+len(n.fields)]
	defer func() { r.offsets = r.offsets[:base] }()
	offsets := r.offsets[base:]
	clear(offsets)

	for count := done; r.More(count, '}'); count++ {
		name := r.Name()
		i, known := n.index[string(name)]
		switch {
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
	for i := done; i < len(n.fields); i++ {
		if offsets[i] == 0 {
			dst, r.sawAbsent = dst.AppendState(Absent), true
			continue
		}
		r.Seek(offsets[i])
		if dst, err = r.cell(dst, n.fields[i]); err != nil {
			return dst, n.fields[i].blame(err)
		}
	}
	r.Seek(end)
	return dst, nil
}

func (r *jsonReader) elements(dst Row, n *node) (_ Row, err error) {
	for i := 0; err == nil && r.More(i, ']'); i++ {
		dst, err = r.cell(dst, n.elem)
	}
	return dst, err
}

// entries reads a map with string keys, which is an object.
func (r *jsonReader) entries(dst Row, n *node) (_ Row, err error) {
	for i := 0; err == nil && r.More(i, '}'); i++ {
		dst, err = r.cell(dst.Append(r.Name()), n.elem)
	}
	return dst, err
}

// pairs reads any other map, which is an array of [key, value].
func (r *jsonReader) pairs(dst Row, n *node) (_ Row, err error) {
	for i := 0; r.More(i, ']'); i++ {
		if !r.Take('[') {
			return dst, mismatch(n)
		}
		if dst, err = r.cell(dst, n.key); err != nil {
			return dst, err
		}
		if !r.Take(',') {
			return dst, mismatch(n)
		}
		if dst, err = r.cell(dst, n.elem); err != nil {
			return dst, err
		}
		if !r.Take(']') {
			return dst, mismatch(n)
		}
	}
	return dst, nil
}

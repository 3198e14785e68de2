package avro

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/format"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

func badData(what string) error {
	return fmt.Errorf("the Avro data %s; check that the registry and the kind of id are the producer's", what)
}

var (
	errShort = badData("ends too soon")
	errLong  = badData("goes on past its schema")
	errValue = badData("has a value that its schema does not allow")
)

// decoder turns Avro's binary encoding into cells. A library would build a map for each row.
// Like the JSON scanner, it keeps its first error and then acts as if the input had ended.
type decoder struct {
	data []byte
	pos  int
	err  error

	repaired bool // some text was not UTF-8
}

func (n *node) read(b *format.Buffer, data []byte) (err error) {
	r := decoder{data: data}
	b.Cell, err = r.cell(b.Cell[:0], n)
	b.Repaired = r.repaired
	if err == nil && r.left() > 0 {
		err = errLong
	}
	return err
}

func (r *decoder) fail(err error) {
	r.pos = len(r.data)
	if r.err == nil {
		r.err = err
	}
}

func (r *decoder) left() int64 { return int64(len(r.data) - r.pos) }

func (r *decoder) long() int64 {
	if r.pos < len(r.data) && r.data[r.pos] < 0x80 { // as most lengths and every branch are
		b := int64(r.data[r.pos])
		r.pos++
		return b>>1 ^ -(b & 1)
	}
	n, size := binary.Varint(r.data[r.pos:])
	if size <= 0 {
		r.fail(errShort)
		return 0
	}
	r.pos += size
	return n
}

// index reads a choice among count branches or symbols.
func (r *decoder) index(count int) (int, bool) {
	i := r.long()
	if i < 0 || i >= int64(count) {
		r.fail(errValue)
	}
	return int(i), r.err == nil
}

func (r *decoder) take(size int64) []byte {
	if size < 0 || size > r.left() {
		r.fail(errShort)
		return make([]byte, 8) // enough for any caller to read a number from
	}
	r.pos += int(size)
	return r.data[r.pos-int(size) : r.pos]
}

func (r *decoder) cell(dst packed.Row, n *node) (_ packed.Row, err error) {
	field := 0
	if n.branches != nil {
		i, ok := r.index(len(n.branches))
		if !ok {
			return dst, r.err
		}
		field = n.branches[i]
	}
	switch {
	case field == nullBranch || n.null:
		return dst.AppendState(packed.Null), nil
	case n.Wire.IsInteger():
		v := r.long()
		return dst.AppendInt(v), r.err
	case n.Wire == connect.WireString && n.symbols == nil:
		text := r.take(r.long())
		if !utf8.Valid(text) {
			text, r.repaired = bytes.ToValidUTF8(text, []byte(string(utf8.RuneError))), true
		}
		return n.AppendString(dst, text), r.err
	}
	dst, start := dst.Open()
	if n.several {
		dst, err = r.branch(dst, n, field)
	} else {
		dst, err = r.value(dst, n)
	}
	if err != nil {
		return dst, err
	}
	if r.err != nil {
		return dst, r.err
	}
	return n.CloseCell(dst, start)
}

// branch reads a union of several types as a struct in which one field is set.
func (r *decoder) branch(dst packed.Row, n *node, set int) (_ packed.Row, err error) {
	for i := 0; i < len(n.fields) && err == nil; i++ {
		if i == set {
			dst, err = r.cell(dst, n.fields[i])
		} else {
			dst = dst.AppendState(packed.Null)
		}
	}
	return dst, err
}

// value reads the types that cell does not. The only string among them is an enum.
func (r *decoder) value(dst packed.Row, n *node) (_ packed.Row, err error) {
	switch n.Wire {
	case connect.WireBoolean:
		b := r.take(1)[0]
		if b > 1 {
			return dst, errValue
		}
		return append(dst, b), nil
	case connect.WireFloat32:
		return packed.AppendFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(r.take(4))))), nil
	case connect.WireFloat64:
		return packed.AppendFloat(dst, packed.FloatOf(r.take(8))), nil
	case connect.WireString:
		if i, ok := r.index(len(n.symbols)); ok {
			dst = append(dst, n.symbols[i]...)
		}
		return dst, nil
	case connect.WireBytes:
		return r.bytes(dst, n)
	case connect.WireArray, connect.WireMap:
		return r.blocks(dst, n)
	default:
		for _, f := range n.fields {
			if dst, err = r.cell(dst, f); err != nil {
				return dst, f.WrapError(err)
			}
		}
		return dst, nil
	}
}

func (r *decoder) bytes(dst packed.Row, n *node) (packed.Row, error) {
	size := int64(n.size)
	if !n.fixed {
		size = r.long()
	}
	value := r.take(size)
	if n.Meaning == connect.MeansDecimal && r.err == nil {
		return decimal.AppendUnscaled(dst, value, int64(n.Scale))
	}
	return append(dst, value...), nil
}

// blocks reads an array or a map.
func (r *decoder) blocks(dst packed.Row, n *node) (_ packed.Row, err error) {
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // the block's size in bytes
		}
		// Only items that hold nothing take less than a byte, and a few bytes could claim billions of them.
		if count < 0 || count > r.left() {
			return dst, errShort
		}
		for range count {
			if n.Wire == connect.WireMap {
				if dst, err = r.cell(dst, n.key); err != nil {
					return dst, err
				}
			}
			if dst, err = r.cell(dst, n.elem); err != nil {
				return dst, err
			}
		}
		if len(dst) > packed.MaxRecordBytes {
			return dst, packed.ErrTooLarge
		}
	}
	return dst, nil
}

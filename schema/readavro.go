package schema

import (
	"encoding/binary"
	"fmt"
	"math"
	"unicode/utf8"

	"github.com/lakesink/lakesink/schema/internal/decimal"
)

func badAvro(what string) error {
	return fmt.Errorf("the Avro data %s; check that the registry and the kind of id are the producer's", what)
}

var (
	errAvroShort = badAvro("ends too soon")
	errAvroLong  = badAvro("goes on past its schema")
	errAvroValue = badAvro("has a value that its schema does not allow")
)

// avroReader turns Avro's binary encoding into cells. A library would build a map for each row.
// Like the JSON scanner, it keeps its first error and then acts as if the input had ended.
type avroReader struct {
	data []byte
	pos  int
	err  error
}

// readAvro appends the whole of data to dst, as one cell of n.
func readAvro(dst Row, data []byte, n *node) (Row, error) {
	r := avroReader{data: data}
	dst, err := r.cell(dst, n)
	if err == nil && r.left() > 0 {
		err = errAvroLong
	}
	return dst, err
}

func (r *avroReader) fail(err error) {
	if r.pos = len(r.data); r.err == nil {
		r.err = err
	}
}

func (r *avroReader) left() int64 { return int64(len(r.data) - r.pos) }

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.data[r.pos:])
	if size <= 0 {
		r.fail(errAvroShort)
		return 0
	}
	r.pos += size
	return n
}

// index reads a choice among count branches or symbols.
func (r *avroReader) index(count int) (int, bool) {
	i := r.long()
	if i < 0 || i >= int64(count) {
		r.fail(errAvroValue)
	}
	return int(i), r.err == nil
}

func (r *avroReader) take(size int64) []byte {
	if size < 0 || size > r.left() {
		r.fail(errAvroShort)
		return make([]byte, 8) // enough for any caller to read a number from
	}
	r.pos += int(size)
	return r.data[r.pos-int(size) : r.pos]
}

func (r *avroReader) cell(dst Row, n *node) (_ Row, err error) {
	field := 0
	if n.avro.branches != nil {
		i, ok := r.index(len(n.avro.branches))
		if !ok {
			return dst, r.err
		}
		field = n.avro.branches[i]
	}
	switch {
	case field == nullBranch || n.avro.null:
		return dst.AppendState(Null), nil
	case n.wire.integer():
		v := r.long()
		return dst.appendInt(v), r.err
	case n.wire == wireString && n.avro.symbols == nil:
		text := r.take(r.long())
		if !utf8.Valid(text) {
			r.fail(errNotUTF8)
		}
		return n.appendString(dst, text), r.err
	}
	dst, start := dst.open()
	if n.avro.several {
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
	return n.seal(dst, start)
}

// branch reads a union of several types as a struct in which one field is set.
func (r *avroReader) branch(dst Row, n *node, set int) (_ Row, err error) {
	for i := 0; i < len(n.fields) && err == nil; i++ {
		if i == set {
			dst, err = r.cell(dst, n.fields[i])
		} else {
			dst = dst.AppendState(Null)
		}
	}
	return dst, err
}

// value reads the types that cell does not. The only string among them is an enum.
func (r *avroReader) value(dst Row, n *node) (_ Row, err error) {
	switch n.wire {
	case wireBoolean:
		b := r.take(1)[0]
		if b > 1 {
			return dst, errAvroValue
		}
		return append(dst, b), nil
	case wireFloat32:
		return appendFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(r.take(4))))), nil
	case wireFloat64:
		return appendFloat(dst, floatOf(r.take(8))), nil
	case wireString:
		if i, ok := r.index(len(n.avro.symbols)); ok {
			dst = append(dst, n.avro.symbols[i]...)
		}
		return dst, nil
	case wireBytes:
		return r.bytes(dst, n)
	case wireArray, wireMap:
		return r.blocks(dst, n)
	default:
		for _, f := range n.fields {
			if dst, err = r.cell(dst, f); err != nil {
				return dst, f.blame(err)
			}
		}
		return dst, nil
	}
}

func (r *avroReader) bytes(dst Row, n *node) (Row, error) {
	size := int64(n.avro.size)
	if !n.avro.fixed {
		size = r.long()
	}
	value := r.take(size)
	if n.meaning == meansDecimal && r.err == nil {
		return decimal.AppendUnscaled(dst, value, int64(n.scale))
	}
	return append(dst, value...), nil
}

// blocks reads an array or a map.
func (r *avroReader) blocks(dst Row, n *node) (_ Row, err error) {
	for count := r.long(); count != 0; count = r.long() {
		if count < 0 {
			count = -count
			r.long() // the block's size in bytes
		}
		// Only items that hold nothing take less than a byte, and a few bytes could claim billions of them.
		if count < 0 || count > r.left() {
			return dst, errAvroShort
		}
		for range count {
			if n.wire == wireMap {
				if dst, err = r.cell(dst, n.key); err != nil {
					return dst, err
				}
			}
			if dst, err = r.cell(dst, n.elem); err != nil {
				return dst, err
			}
		}
		if len(dst) > maxRecordBytes {
			return dst, errTooLarge
		}
	}
	return dst, nil
}

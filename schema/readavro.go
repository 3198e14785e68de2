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
	rest []byte
	err  error
}

// readAvro appends the whole of data to dst, as one cell of n.
func readAvro(dst Row, data []byte, n *node) (Row, error) {
	r := avroReader{rest: data}
	dst, err := r.cell(dst, n)
	if err == nil && len(r.rest) > 0 {
		err = errAvroLong
	}
	return dst, err
}

func (r *avroReader) fail(err error) {
	if r.rest = nil; r.err == nil {
		r.err = err
	}
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.fail(errAvroShort)
		return 0
	}
	r.rest = r.rest[size:]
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
	if size < 0 || size > int64(len(r.rest)) {
		r.fail(errAvroShort)
		return make([]byte, 8) // enough for any caller to read a number from
	}
	taken := r.rest[:size]
	r.rest = r.rest[size:]
	return taken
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
	if field == nullBranch || n.avro.null {
		return dst.AppendState(Null), nil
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
		return r.text(dst, n)
	case wireBytes:
		return r.bytes(dst, n)
	case wireArray, wireMap:
		return r.blocks(dst, n)
	case wireStruct:
		for _, f := range n.fields {
			if dst, err = r.cell(dst, f); err != nil {
				return dst, f.blame(err)
			}
		}
		return dst, nil
	default:
		return appendInt(dst, r.long()), nil
	}
}

func (r *avroReader) text(dst Row, n *node) (Row, error) {
	if n.avro.symbols != nil {
		if i, ok := r.index(len(n.avro.symbols)); ok {
			dst = append(dst, n.avro.symbols[i]...)
		}
		return dst, nil
	}
	text := r.take(r.long())
	if !utf8.Valid(text) {
		return dst, errNotUTF8
	}
	return append(dst, text...), nil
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
		if count < 0 || count > int64(len(r.rest)) {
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

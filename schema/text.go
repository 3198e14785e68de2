package schema

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math"
	"strconv"

	"github.com/lakesink/lakesink/schema/internal/decimal"
)

// appendText appends a value as a STRING column holds it. Hashes are taken of this text, so it must never change.
func (n *node) appendText(dst, value []byte) ([]byte, error) {
	switch {
	case n.isDecimal():
		return append(dst, value...), nil
	case n.meaning == meansUnsigned:
		return appendUnsigned(dst, value), nil
	case n.meaning >= meansDate:
		return n.appendMomentText(dst, value)
	case n.meaning >= meansTime:
		return n.appendTime(dst, value)
	case n.meaning == meansBits:
		return base64.StdEncoding.AppendEncode(dst, n.appendBits(nil, value)), nil
	case n.nested():
		return n.appendJSON(dst, value)
	case n.wire == wireAny:
		return literalOf(value).appendText(dst), nil
	case n.wire == wireBoolean:
		return strconv.AppendBool(dst, value[0] == 1), nil
	case n.wire.integer():
		return strconv.AppendInt(dst, intOf(value), 10), nil
	case n.wire.float(): // a float32 too is written as the double that it would widen to
		return appendFloatText(dst, floatOf(value), 64), nil
	case n.wire == wireBytes:
		return base64.StdEncoding.AppendEncode(dst, value), nil
	default:
		return append(dst, value...), nil
	}
}

func appendUnsigned(dst, value []byte) []byte {
	return strconv.AppendUint(dst, uint64(intOf(value)), 10)
}

func (l literal) appendText(dst []byte) []byte {
	if l.tag == tagNumber {
		// 5 and 5.0 are one number. Only an exponent that would make very long text is kept.
		if n, err := decimal.Parse(l.text); err == nil && n.Precision() <= len(l.text)+maxPrecision {
			return n.Append(dst)
		}
	}
	return append(dst, l.text...)
}

func appendFloatText(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-7 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	default:
		return strconv.AppendFloat(dst, f, 'f', -1, bits)
	}
}

// appendJSON appends a value as JSON. What JSON has no type for is a string that holds the value's text.
func (n *node) appendJSON(dst, value []byte) ([]byte, error) {
	switch {
	case n.nested():
		return n.appendNested(dst, value)
	case n.wire == wireAny:
		return literalOf(value).appendJSON(dst), nil
	case n.wire == wireString && n.meaning <= meansJSON:
		return appendQuoted(dst, value), nil
	case n.wire.float() && !math.IsNaN(floatOf(value)) && !math.IsInf(floatOf(value), 0):
		start := len(dst)
		if dst = appendFloatText(dst, floatOf(value), n.wire.floatBits()); !bytes.ContainsAny(dst[start:], ".e") {
			dst = append(dst, ".0"...) // so that a reader takes it for a float, and -0 keeps its sign
		}
		return dst, nil
	case n.isDecimal(), n.meaning == meansUnsigned, n.meaning == meansItself && (n.wire.integer() || n.wire == wireBoolean):
		return n.appendText(dst, value)
	default: // text that needs no escapes
		dst, err := n.appendText(append(dst, '"'), value)
		return append(dst, '"'), err
	}
}

func (n *node) appendNested(dst []byte, cells Row) (_ []byte, err error) {
	brackets := "{}"
	if n.wire == wireArray {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for i := 0; len(cells) > 0 && err == nil; i++ {
		var cell Cell
		cell, cells = cells.next()
		item := n.elem
		if n.wire == wireStruct {
			item = n.fields[i]
			dst = append(dst, item.label...)
		} else if i > 0 {
			dst = append(dst, ',')
		}
		if n.wire == wireMap {
			if dst, err = n.key.appendName(dst, cell); err != nil {
				return dst, err
			}
			cell, cells = cells.next()
		}
		if cell.State == Present {
			dst, err = item.appendJSON(dst, cell.Value)
		} else {
			dst = append(dst, "null"...)
		}
	}
	return append(dst, brackets[1]), err
}

// appendName appends a map's key as the name of a member.
func (n *node) appendName(dst []byte, key Cell) ([]byte, error) {
	if key.State != Present {
		return dst, errors.New("a map has a null key")
	}
	text, err := n.appendText(make([]byte, 0, 64), key.Value)
	return append(appendQuoted(dst, text), ':'), err
}

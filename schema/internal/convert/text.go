package convert

import (
	"bytes"
	"encoding/base64"
	"errors"
	"math"
	"strconv"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

// AppendText appends a value as a STRING column holds it. Hashes are taken of this text, so it must never change.
func AppendText(dst []byte, n *connect.Node, value []byte) ([]byte, error) {
	switch {
	case n.IsDecimal():
		return append(dst, value...), nil
	case n.Meaning == connect.MeansUnsigned:
		return appendUnsigned(dst, value), nil
	case n.Meaning >= connect.MeansDate:
		return appendMomentText(dst, n, value)
	case n.Meaning >= connect.MeansTime:
		return appendTime(dst, n, value)
	case n.Meaning == connect.MeansBits:
		return base64.StdEncoding.AppendEncode(dst, appendBits(nil, n, value)), nil
	case n.IsNested():
		return AppendJSON(dst, n, value)
	case n.Wire == connect.WireAny:
		return appendLiteralText(dst, packed.LiteralOf(value)), nil
	case n.Wire == connect.WireBoolean:
		return strconv.AppendBool(dst, value[0] == 1), nil
	case n.Wire.IsInteger():
		return strconv.AppendInt(dst, packed.IntOf(value), 10), nil
	case n.Wire.IsFloat(): // a float32 too is written as the double that it would widen to
		return appendFloatText(dst, packed.FloatOf(value), 64), nil
	case n.Wire == connect.WireBytes:
		return base64.StdEncoding.AppendEncode(dst, value), nil
	default:
		return append(dst, value...), nil
	}
}

func appendUnsigned(dst, value []byte) []byte {
	return strconv.AppendUint(dst, uint64(packed.IntOf(value)), 10)
}

func appendLiteralText(dst []byte, l packed.Literal) []byte {
	if l.Tag == packed.TagNumber {
		// 5 and 5.0 are one number. Only an exponent that would make very long text is kept.
		if n, err := decimal.Parse(l.Text); err == nil && n.Precision() <= len(l.Text)+delta.MaxPrecision {
			return n.Append(dst)
		}
	}
	return append(dst, l.Text...)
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

// AppendJSON appends a value as JSON. What JSON has no type for is a string that holds the value's text.
func AppendJSON(dst []byte, n *connect.Node, value []byte) ([]byte, error) {
	switch {
	case n.IsNested():
		return appendNested(dst, n, value)
	case n.Wire == connect.WireAny:
		return packed.LiteralOf(value).AppendJSON(dst), nil
	case n.Wire == connect.WireString && n.Meaning <= connect.MeansJSON:
		return packed.AppendQuoted(dst, value), nil
	case n.Wire.IsFloat() && !math.IsNaN(packed.FloatOf(value)) && !math.IsInf(packed.FloatOf(value), 0):
		start := len(dst)
		dst = appendFloatText(dst, packed.FloatOf(value), n.Wire.FloatBits())
		if !bytes.ContainsAny(dst[start:], ".e") {
			dst = append(dst, ".0"...) // so that a reader takes it for a float, and -0 keeps its sign
		}
		return dst, nil
	case n.IsDecimal(), n.Meaning == connect.MeansUnsigned,
		n.Meaning == connect.MeansItself && (n.Wire.IsInteger() || n.Wire == connect.WireBoolean):
		return AppendText(dst, n, value)
	default: // text that needs no escapes
		dst, err := AppendText(append(dst, '"'), n, value)
		return append(dst, '"'), err
	}
}

func appendNested(dst []byte, n *connect.Node, cells packed.Row) (_ []byte, err error) {
	brackets := "{}"
	if n.Wire == connect.WireArray {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for i := 0; len(cells) > 0 && err == nil; i++ {
		var cell packed.Cell
		cell, cells = cells.Next()
		item := n.Elem
		if n.Wire == connect.WireStruct {
			item = n.Fields[i]
			dst = append(dst, item.Label.Text...)
		} else if i > 0 {
			dst = append(dst, ',')
		}
		if n.Wire == connect.WireMap {
			if dst, err = appendMapKey(dst, n.Key, cell); err != nil {
				return dst, err
			}
			cell, cells = cells.Next()
		}
		if cell.State == packed.Present {
			dst, err = AppendJSON(dst, item, cell.Value)
		} else {
			dst = append(dst, "null"...)
		}
	}
	return append(dst, brackets[1]), err
}

// appendMapKey appends a map's key as the name of a member.
func appendMapKey(dst []byte, n *connect.Node, key packed.Cell) ([]byte, error) {
	if key.State != packed.Present {
		return dst, errors.New("a map has a null key")
	}
	text, err := AppendText(make([]byte, 0, 64), n, key.Value)
	return append(packed.AppendQuoted(dst, text), ':'), err
}

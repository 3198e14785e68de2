package convert

import (
	"bytes"
	"math"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

// Options say what a conversion may do with a value that its type does not hold exactly.
type Options struct {
	// Key converts a column of a key, whose values are never rounded or approximated.
	Key bool
	// Round lets a number lose the decimals that a DECIMAL or an integer type has no room for, half away from zero, or
	// take the nearest FLOAT or DOUBLE. A number that is too large is still refused.
	Round bool
	// Approximated, unless nil, is incremented atomically for each value that is stored as the nearest one that Delta
	// can hold. Dropped nanoseconds and rounded numbers do not count.
	Approximated *int64
}

// With is To or ToKey, as the options say.
func With(n *connect.Node, to delta.Type, o Options) (Func, error) {
	if o.Key {
		return ToKey(n, to)
	}
	var convert Func
	var err error
	if to.Kind >= delta.Variant {
		convert, err = toNested(n, to, o)
	} else {
		convert, err = To(n, to)
	}
	if err != nil {
		return nil, err
	}
	if o.Round && isNumber(to.Kind) {
		convert = rounding(n, to, convert)
	}
	if o.Approximated != nil && (isMoment(to.Kind) || holdsMoments(n)) {
		convert = o.countingMoments(n, to.Kind, convert)
	}
	return convert, nil
}

func isFloat(k delta.Kind) bool { return k == delta.Float || k == delta.Double }

func isNumber(k delta.Kind) bool { return k.IsInteger() || isFloat(k) || k == delta.Decimal }

func isMoment(k delta.Kind) bool {
	return k == delta.Date || k == delta.Timestamp || k == delta.TimestampNTZ
}

func (o Options) count(values int) {
	if o.Approximated != nil && values > 0 {
		atomic.AddInt64(o.Approximated, int64(values))
	}
}

// rounding rounds only what the exact conversion has refused, so other values cost no more.
func rounding(n *connect.Node, to delta.Type, exact Func) Func {
	rounded := fromNumberText(to)
	return func(dst, value []byte) ([]byte, error) {
		out, refusal := exact(dst, value)
		if refusal == nil {
			return out, nil
		}
		number, ok := numberOf(n, value)
		if !ok {
			return dst, refusal
		}
		if !isFloat(to.Kind) {
			number = number.Round(to.Scale)
			return rounded(dst, number.Append(nil))
		}
		f, err := strconv.ParseFloat(string(number.Append(nil)), floatBitsOf(to.Kind))
		if err != nil {
			return dst, packed.ErrOutOfRange
		}
		return packed.AppendFloat(dst, f), nil
	}
}

// numberOf returns a cell's finite number, if it holds one.
func numberOf(n *connect.Node, value []byte) (decimal.Number, bool) {
	text, isText := value, false
	switch {
	case n.IsDecimal():
	case n.Meaning == connect.MeansUnsigned:
		text = appendUnsigned(nil, value)
	case n.Meaning == connect.MeansBits:
		text, _ = decimal.AppendUnscaled(nil, appendBits([]byte{0}, n, value), 0) // no text is no number
	case n.Meaning > connect.MeansAnything:
		text = nil
	case n.Wire.IsInteger():
		text = strconv.AppendInt(nil, packed.IntOf(value), 10)
	case n.Wire.IsFloat():
		f, decimals := packed.FloatOf(value), -1
		if f == math.Trunc(f) && math.Abs(f) < 1<<63 {
			decimals = 0 // as fromFloat gives it to an integer type
		}
		text = strconv.AppendFloat(nil, f, 'f', decimals, n.Wire.FloatBits())
	case n.Wire == connect.WireString:
		isText = true
	case n.Wire == connect.WireAny && packed.LiteralOf(value).Tag == packed.TagObject:
		text, _ = variableDecimalText(packed.LiteralOf(value).Text)
	case n.Wire == connect.WireAny:
		text, isText = packed.LiteralOf(value).Text, packed.LiteralOf(value).Tag == packed.TagString
	default:
		text = nil
	}
	number, err := decimal.Parse(text)
	return number, err == nil && (!isText || IsNumberText(text))
}

func holdsMoments(n *connect.Node) bool {
	if n == nil || !n.IsNested() {
		return n != nil && n.Meaning >= connect.MeansDate
	}
	for _, f := range n.Fields {
		if holdsMoments(f) {
			return true
		}
	}
	return holdsMoments(n.Elem)
}

// countingMoments reads a value a second time only if what was stored looks like a stand-in.
func (o Options) countingMoments(n *connect.Node, k delta.Kind, convert Func) Func {
	return func(dst, value []byte) ([]byte, error) {
		out, err := convert(dst, value)
		if err == nil && mayStandIn(out[len(dst):], k) {
			o.count(inexactMoments(n, value, k))
		}
		return out, err
	}
}

func mayStandIn(stored []byte, k delta.Kind) bool {
	if !isMoment(k) {
		return bytes.Contains(stored, []byte("9999-12-31")) || bytes.Contains(stored, []byte("0001-01-01"))
	}
	day := packed.IntOf(stored)
	if k != delta.Date {
		day /= int64(24 * time.Hour / time.Microsecond)
	}
	return day <= firstDay || day >= lastDay
}

// inexactMoments counts the dates and timestamps in a value that a column of kind k holds as another.
func inexactMoments(n *connect.Node, value []byte, k delta.Kind) (count int) {
	if !n.IsNested() {
		if (isMoment(k) || n.Meaning >= connect.MeansDate) && !holdsMoment(k, anyMoment(n, value)) {
			count++
		}
		return count
	}
	for i, cell := range packed.Row(value).Cells(nil) {
		item := n.Elem
		switch {
		case n.Wire == connect.WireStruct:
			item = n.Fields[i]
		case n.Wire == connect.WireMap && i%2 == 0:
			item = n.Key
		}
		if cell.State == packed.Present {
			count += inexactMoments(item, cell.Value, k)
		}
	}
	return count
}

package convert

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

var (
	errNumberText = errors.New("the text is not written as a number is, " +
		"and would lose such things as leading zeros or a plus sign; STRING can hold it")
	errNotFinite = errors.New("the value is NaN or infinite, which only FLOAT, DOUBLE and STRING can hold")
)

func floatBitsOf(k delta.Kind) int { return connect.Encodings[k].Wire.FloatBits() }

func wouldRound(k delta.Kind) error {
	return fmt.Errorf("the number would be rounded in %s", delta.KindNames[k])
}

// appendInteger appends n if the integer kind k can hold it.
func appendInteger(dst []byte, n int64, k delta.Kind) ([]byte, error) {
	if spare := 64 - 8<<(k-delta.TinyInt); n<<spare>>spare != n {
		return dst, fmt.Errorf("the number is outside the range of %s", delta.KindNames[k])
	}
	return packed.AppendInt(dst, n), nil
}

func fromInteger(to delta.Type) Func {
	switch to.Kind {
	case delta.BigInt:
		return unchanged
	case delta.TinyInt, delta.SmallInt, delta.Int:
		return func(dst, value []byte) ([]byte, error) { return appendInteger(dst, packed.IntOf(value), to.Kind) }
	case delta.Float, delta.Double:
		return func(dst, value []byte) ([]byte, error) {
			n := packed.IntOf(value)
			f := float64(n)
			if to.Kind == delta.Float {
				f = float64(float32(f))
			}
			if f == 1<<63 || int64(f) != n {
				return dst, wouldRound(to.Kind)
			}
			return packed.AppendFloat(dst, f), nil
		}
	case delta.Decimal:
		return func(dst, value []byte) ([]byte, error) {
			return appendDecimal(dst, strconv.AppendInt(make([]byte, 0, 20), packed.IntOf(value), 10), &to)
		}
	case delta.Boolean: // MySQL's BOOLEAN is TINYINT(1)
		return func(dst, value []byte) ([]byte, error) {
			if uint64(packed.IntOf(value)) > 1 {
				return dst, errNotBoolean
			}
			return append(dst, value[0]), nil
		}
	default:
		return nil
	}
}

func fromUnsigned(to delta.Type) Func {
	signed, large := fromInteger(to), fromNumberLiteral(to)
	if signed == nil {
		return nil
	}
	return func(dst, value []byte) ([]byte, error) {
		if packed.IntOf(value) >= 0 {
			return signed(dst, value)
		}
		return large(dst, appendUnsigned(make([]byte, 0, 20), value))
	}
}

func fromFloat(w connect.Wire, to delta.Type) Func {
	switch {
	case to.Kind == delta.Double || to.Kind == delta.Float && w == connect.WireFloat32:
		return unchanged
	case to.Kind == delta.Float:
		return func(dst, value []byte) ([]byte, error) {
			if f := packed.FloatOf(value); float64(float32(f)) != f && !math.IsNaN(f) {
				return dst, wouldRound(delta.Float)
			}
			return append(dst, value...), nil
		}
	case to.Kind == delta.Decimal || to.Kind.IsInteger():
		// The shortest text gives back the decimal that decimal.handling.mode=double started from.
		number := fromNumberText(to)
		return func(dst, value []byte) ([]byte, error) {
			f, decimals := packed.FloatOf(value), -1
			if to.Kind != delta.Decimal && f == math.Trunc(f) {
				decimals = 0 // all the digits of a large integer, not only the significant ones
			}
			if math.IsNaN(f) || math.IsInf(f, 0) {
				return dst, errNotFinite
			}
			return number(dst, strconv.AppendFloat(nil, f, 'f', decimals, w.FloatBits()))
		}
	default:
		return nil
	}
}

func parseNumber(text []byte) (decimal.Number, error) {
	n, err := decimal.Parse(text)
	if err != nil {
		if _, special := packed.SpecialFloats[string(text)]; special {
			return n, errNotFinite
		}
	}
	return n, err
}

func appendDecimal(dst, text []byte, to *delta.Type) ([]byte, error) {
	if out, ok := decimal.AppendSmallFixed(dst, text, to.Precision, to.Scale); ok {
		return out, nil
	}
	n, err := parseNumber(text)
	if err != nil {
		return dst, err
	}
	return n.AppendFixed(dst, to.Precision, to.Scale)
}

// fromNumberText converts decimals, and text that holds a number. A FLOAT or DOUBLE takes the nearest value, which is
// what choosing that type for a decimal means.
func fromNumberText(to delta.Type) Func {
	switch to.Kind {
	case delta.Decimal:
		return func(dst, text []byte) ([]byte, error) { return appendDecimal(dst, text, &to) }
	case delta.TinyInt, delta.SmallInt, delta.Int, delta.BigInt:
		return func(dst, text []byte) ([]byte, error) {
			if n, ok := packed.ParseDigits(text); ok && n <= math.MaxInt64 {
				return appendInteger(dst, int64(n), to.Kind)
			}
			number, err := parseNumber(text)
			if err != nil {
				return dst, err
			}
			n, err := number.Int()
			if err != nil {
				return dst, err
			}
			return appendInteger(dst, n, to.Kind)
		}
	case delta.Float, delta.Double:
		bits := floatBitsOf(to.Kind)
		return func(dst, text []byte) ([]byte, error) {
			if f, special := packed.SpecialFloats[string(text)]; special {
				return packed.AppendFloat(dst, f), nil
			}
			_, f, err := nearestFloat(text, bits)
			if err != nil {
				return dst, err
			}
			return packed.AppendFloat(dst, f), nil
		}
	default:
		return nil
	}
}

// fromTextAsNumber is fromNumberText for a source that may hold any text, in which 007 is not 7.
func fromTextAsNumber(to delta.Type) Func {
	number := fromNumberText(to)
	if number == nil {
		return nil
	}
	return func(dst, text []byte) ([]byte, error) {
		out, err := number(dst, text)
		if err == nil && !IsNumberText(text) {
			return dst, errNumberText
		}
		return out, err
	}
}

// IsNumberText reports whether text that parses as a number is written as Java writes numbers: 12.50, 1E+3 or 1.0E10.
func IsNumberText(text []byte) bool {
	unsigned := bytes.TrimPrefix(text, []byte("-"))
	whole := 0
	for whole < len(unsigned) && unsigned[whole]-'0' <= 9 {
		whole++
	}
	if whole == 0 {
		_, special := packed.SpecialFloats[string(text)]
		return special
	}
	if unsigned[0] == '0' && (whole > 1 || len(unsigned) < len(text) && len(bytes.Trim(unsigned, "0.")) == 0) {
		return false
	}
	fraction, exponent, scientific := bytes.Cut(unsigned[whole:], []byte("E"))
	switch {
	case len(fraction) == 1 || bytes.IndexByte(fraction, 'e') >= 0:
		return false
	case scientific: // a code such as 12E5 is not
		return whole == 1 && (len(fraction) > 0 || len(exponent) > 0 && (exponent[0] == '+' || exponent[0] == '-'))
	default:
		return true
	}
}

func nearestFloat(text []byte, bits int) (decimal.Number, float64, error) {
	n, err := decimal.Parse(text)
	if err != nil {
		return n, 0, err
	}
	f, err := strconv.ParseFloat(string(text), bits)
	if err != nil || f == 0 && n.Digits() > 0 {
		return n, 0, packed.ErrOutOfRange
	}
	return n, f, nil
}

// fromNumberLiteral converts a JSON number that has no schema.
func fromNumberLiteral(to delta.Type) Func {
	switch to.Kind {
	case delta.Float, delta.Double:
		// DOUBLE may be only our guess, so it must not cost any digit.
		bits := floatBitsOf(to.Kind)
		return func(dst, text []byte) ([]byte, error) {
			n, f, err := nearestFloat(text, bits)
			if err != nil {
				return dst, err
			}
			if !n.SurvivesIn(f, bits) {
				return dst, wouldRound(to.Kind)
			}
			return packed.AppendFloat(dst, f), nil
		}
	case delta.Date: // in every mode that sends a date as a number, that number is days
		days, date := fromNumberText(delta.Type{Kind: delta.Int}), fromMoment(connect.Encodings[delta.Date], to)
		return func(dst, text []byte) ([]byte, error) {
			value, err := days(dst, text)
			if err != nil {
				return dst, errNoUnit
			}
			return date(value[:len(dst)], value[len(dst):])
		}
	case delta.Timestamp, delta.TimestampNTZ:
		return func(dst, _ []byte) ([]byte, error) { return dst, errNoUnit }
	case delta.Boolean:
		return fromText(to)
	default:
		return fromNumberText(to)
	}
}

// variableDecimalText reads a VariableScaleDecimal that has lost its schema, but still has its scale.
func variableDecimalText(object []byte) ([]byte, error) {
	var d struct {
		Scale *int64 `json:"scale"`
		Value []byte `json:"value"`
	}
	if json.Unmarshal(object, &d) != nil || d.Scale == nil {
		return nil, errors.New("the value is an object, not a number")
	}
	return decimal.AppendUnscaled(nil, d.Value, *d.Scale)
}

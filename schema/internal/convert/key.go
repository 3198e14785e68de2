package convert

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

// ToKey is To for a column of a key. schema.KeyConverter states its contract.
func ToKey(n *connect.Node, to delta.Type) (Func, error) {
	if to.Kind >= delta.Variant {
		return nil, fmt.Errorf("%s does not keep every difference between two keys; STRING does", to)
	}
	convert, err := To(n, to)
	if err != nil {
		return nil, err
	}
	if to.Kind == delta.String && n.Meaning >= connect.MeansDate {
		convert = withInfinityText(n, convert)
	}
	check := keyCheck(n, to)
	if check == nil {
		return convert, nil
	}
	return func(dst, value []byte) ([]byte, error) {
		out, err := convert(dst, value)
		if err != nil {
			return dst, err
		}
		if err := check(value, out[len(dst):]); err != nil {
			return dst, fmt.Errorf("%w, so two keys could become one; the column must be STRING", err)
		}
		return out, nil
	}, nil
}

func withInfinityText(n *connect.Node, finite Func) Func {
	return func(dst, value []byte) ([]byte, error) {
		switch t, _ := unboundedMoment(n, value); {
		case t.Equal(infinity):
			return append(dst, "infinity"...), nil
		case t.Equal(negativeInfinity):
			return append(dst, "-infinity"...), nil
		default:
			return finite(dst, value)
		}
	}
}

// A lossCheck says what a value has lost on being stored, if anything.
type lossCheck func(value, stored []byte) error

// keyCheck returns nil for a conversion that keeps every two values apart.
func keyCheck(n *connect.Node, to delta.Type) lossCheck {
	switch {
	case to.Kind == delta.String && to.Length > 0:
		return func(_, stored []byte) error {
			if utf8.RuneCount(stored) > to.Length {
				return errors.New("the text would lose the spaces at its end")
			}
			return nil
		}
	case isMoment(to.Kind):
		return momentCheck(n, to.Kind)
	case isNumber(to.Kind):
		return numberCheck(n, to)
	default:
		return nil
	}
}

func momentCheck(n *connect.Node, k delta.Kind) lossCheck {
	return func(value, _ []byte) error {
		switch t := anyMoment(n, value); {
		case isInfinite(t):
			return fmt.Errorf("the value is infinite, which %s holds as a finite one", delta.KindNames[k])
		case !holdsMoment(k, t):
			return fmt.Errorf("the value is outside the range of %s", delta.KindNames[k])
		case t.Nanosecond()%1000 != 0:
			return fmt.Errorf("the value has digits below a microsecond, which %s drops", delta.KindNames[k])
		case k == delta.Date && t.Nanosecond() != 0:
			return errHasTime
		default:
			return nil
		}
	}
}

func numberCheck(n *connect.Node, to delta.Type) lossCheck {
	isText := n.Wire == connect.WireString && !n.Declared.IsNumber()
	hasDigits := n.IsDecimal() || n.Wire == connect.WireString || n.Meaning == connect.MeansUnsigned
	if n.Wire != connect.WireAny && !isText && (!isFloat(to.Kind) || !hasDigits) {
		return nil
	}
	return func(value, stored []byte) error {
		text, isText := value, isText
		switch {
		case n.Meaning == connect.MeansUnsigned:
			text = appendUnsigned(nil, value)
		case n.Wire == connect.WireAny && packed.LiteralOf(value).Tag == packed.TagObject:
			text, _ = variableDecimalText(packed.LiteralOf(value).Text)
		case n.Wire == connect.WireAny:
			text, isText = packed.LiteralOf(value).Text, packed.LiteralOf(value).Tag == packed.TagString
		}
		switch {
		case isFloat(to.Kind) && !isShortestFloat(text, packed.FloatOf(stored), floatBitsOf(to.Kind)):
			return wouldRound(to.Kind)
		case isText && !isCanonicalFor(text, to):
			return fmt.Errorf("the text is not how %s writes that number", to)
		default:
			return nil
		}
	}
}

// isShortestFloat reports whether text is the one number that f stands for.
func isShortestFloat(text []byte, f float64, bits int) bool {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return true
	}
	given, _ := decimal.Parse(text)
	back, _ := decimal.Parse(strconv.AppendFloat(nil, f, 'e', -1, bits))
	return bytes.Equal(given.Append(nil), back.Append(nil))
}

// isCanonicalFor reports whether a number's text is plain, and has the decimals of its type. As text, 1.5 and 1.50
// are two keys.
func isCanonicalFor(text []byte, to delta.Type) bool {
	_, fraction, _ := bytes.Cut(text, []byte("."))
	switch {
	case bytes.IndexByte(text, 'E') >= 0:
		_, special := packed.SpecialFloats[string(text)]
		return special
	case isFloat(to.Kind):
		return !bytes.HasSuffix(fraction, []byte("0"))
	default:
		return len(fraction) == to.Scale
	}
}

// PrintsAs reports whether text from a key would be stored as the value is.
func PrintsAs(n *connect.Node, value, text []byte) bool {
	own, err := AppendText(make([]byte, 0, 64), n, value)
	switch {
	case err != nil:
		return false
	case bytes.Equal(own, text):
		return true
	case n.Meaning == connect.MeansDate && n.Wire.IsInteger():
		return strconv.FormatInt(packed.IntOf(value), 10) == string(text)
	case n.Meaning >= connect.MeansDate && n.Wire == connect.WireString:
		return bytes.Equal(value, text)
	case n.IsDecimal() && n.DefaultType().Kind == delta.Decimal:
		number, err := decimal.Parse(text)
		return err == nil && bytes.Equal(number.Append(nil), own)
	default:
		return false
	}
}

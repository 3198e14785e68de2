package schema

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/lakesink/lakesink/schema/internal/decimal"
)

// KeyType returns the default type of a column that is in a key: STRING where c.Type would drop digits, else c.Type.
func KeyType(c Column) Type {
	if n := c.source; n != nil && n.meaning >= meansTimestamp && (n.unit == nano || n.unit == 0 && n.declared.scale > 6) {
		return Type{Kind: String}
	}
	return c.Type
}

// KeyConverter is Converter for a column of a key. Its function also refuses a value that would be stored as another
// source value is, since two rows would then become one. An infinite date or timestamp has the text infinity or
// -infinity in a STRING.
func KeyConverter(from Column, to Type) (func(dst, value []byte) ([]byte, error), error) {
	n, err := from.node()
	if err != nil {
		return nil, err
	}
	if to.Kind >= Variant {
		return nil, fmt.Errorf("%s does not keep every difference between two keys; STRING does", to)
	}
	convert, err := n.converter(to)
	if err != nil {
		return nil, err
	}
	if to.Kind == String && n.meaning >= meansDate {
		convert = n.spellInfinity(convert)
	}
	check := n.keyCheck(to)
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

func (n *node) spellInfinity(finite convertFunc) convertFunc {
	return func(dst, value []byte) ([]byte, error) {
		switch t, _ := n.unboundedMoment(value); {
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
func (n *node) keyCheck(to Type) lossCheck {
	switch {
	case to.Kind == String && to.Length > 0:
		return func(_, stored []byte) error {
			if utf8.RuneCount(stored) > to.Length {
				return errors.New("the text would lose the spaces at its end")
			}
			return nil
		}
	case to.Kind == Date || to.Kind == Timestamp || to.Kind == TimestampNTZ:
		return n.momentCheck(to.Kind)
	case to.Kind == Float || to.Kind == Double || to.Kind == Decimal || to.Kind.integer():
		return n.numberCheck(to)
	default:
		return nil
	}
}

func (n *node) momentCheck(k Kind) lossCheck {
	return func(value, _ []byte) error {
		var t time.Time // the conversion has found any error
		switch {
		case n.wire == wireAny && literalOf(value).tag == tagNumber:
			days, _ := strconv.ParseFloat(string(literalOf(value).text), 64)
			t = dateOf(int64(days))
		case n.wire == wireAny:
			t, _, _ = parseMoment(literalOf(value).text)
		default:
			t, _ = n.unboundedMoment(value)
		}
		switch {
		case t.Equal(infinity) || t.Equal(negativeInfinity):
			return fmt.Errorf("the value is infinite, which %s holds as its first or last value", kindNames[k])
		case t.Nanosecond()%1000 != 0:
			return fmt.Errorf("the value has digits below a microsecond, which %s drops", kindNames[k])
		case k == Date && t.Nanosecond() != 0:
			return errHasTime
		default:
			return nil
		}
	}
}

func (n *node) numberCheck(to Type) lossCheck {
	isFloat := to.Kind == Float || to.Kind == Double
	isText := n.wire == wireString && !n.declared.isNumber()
	if n.wire != wireAny && !isText && (!isFloat || !n.isDecimal() && n.wire != wireString && n.meaning != meansUnsigned) {
		return nil
	}
	return func(value, stored []byte) error {
		text, isText := value, isText
		switch {
		case n.meaning == meansUnsigned:
			text = appendUnsigned(nil, value)
		case n.wire == wireAny && literalOf(value).tag == tagObject:
			text, _ = variableDecimalText(literalOf(value).text)
		case n.wire == wireAny:
			text, isText = literalOf(value).text, literalOf(value).tag == tagString
		}
		switch {
		case isFloat && !isShortestFloat(text, floatOf(stored), floatBitsOf(to.Kind)):
			return wouldRound(to.Kind)
		case isText && !isSpelledFor(text, to):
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

// isSpelledFor reports whether a number's text is plain, and has the decimals of its type. As text, 1.5 and 1.50
// are two keys.
func isSpelledFor(text []byte, to Type) bool {
	_, fraction, _ := bytes.Cut(text, []byte("."))
	switch {
	case bytes.IndexByte(text, 'E') >= 0:
		_, special := specialFloats[string(text)]
		return special
	case to.Kind == Float || to.Kind == Double:
		return !bytes.HasSuffix(fraction, []byte("0"))
	default:
		return len(fraction) == to.Scale
	}
}

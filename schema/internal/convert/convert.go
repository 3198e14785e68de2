// Package convert turns cells into the values of Delta columns, and gives each value its one text form.
package convert

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/iso"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

// A Func appends a converted value to dst.
type Func = func(dst, value []byte) ([]byte, error)

// To returns the conversion from cells of n to a type. schema.Converter states its contract.
func To(n *connect.Node, to delta.Type) (Func, error) {
	var convert Func
	switch {
	case to.Kind == 0:
	case to.Kind >= delta.Variant:
		return toNested(n, to, Options{})
	case to.Kind == delta.String:
		convert = toString(n, to)
	case n.Wire == connect.WireAny:
		convert = fromLiteral(to)
	case n.Meaning == connect.MeansAnything:
		convert = fromText(to)
	case n.Meaning >= connect.MeansDate:
		convert = fromMoment(n, to)
	case n.Meaning == connect.MeansBits:
		convert = fromBits(n, to)
	case n.IsDecimal():
		convert = fromNumberText(to)
	case n.Meaning == connect.MeansUnsigned:
		convert = fromUnsigned(to)
	case n.Wire == connect.WireString && n.Semantic == "": // decimal.handling.mode=string gives plain text
		convert = fromTextAsNumber(to)
	case n.Meaning != connect.MeansItself:
	case n.Wire.IsInteger():
		convert = fromInteger(to)
	case n.Wire.IsFloat():
		convert = fromFloat(n.Wire, to)
	case n.Wire == connect.WireBoolean && to.Kind == delta.Boolean, n.Wire == connect.WireBytes && to.Kind == delta.Binary:
		convert = unchanged
	}
	if convert == nil {
		return nil, cannotConvert(n, to)
	}
	return convert, nil
}

func cannotConvert(n *connect.Node, to delta.Type) error {
	return fmt.Errorf("the source column holds %s, which %s cannot hold; %s can", n.Describe(), to, n.DefaultType())
}

func unchanged(dst, value []byte) ([]byte, error) { return append(dst, value...), nil }

func toString(n *connect.Node, to delta.Type) Func {
	convert := func(dst, value []byte) ([]byte, error) { return AppendText(dst, n, value) }
	switch {
	case to.TimeOfDay && n.Wire == connect.WireAny:
		return func(dst, value []byte) ([]byte, error) {
			if l := packed.LiteralOf(value); l.Tag != packed.TagNumber {
				return timeOfDay(dst, l.Text)
			}
			return dst, errNoUnit
		}
	case n.Meaning == connect.MeansAnything:
		convert = checkedText
	case n.Wire == connect.WireAny && n.Meaning == connect.MeansItself:
		convert = func(dst, value []byte) ([]byte, error) { return appendLiteralText(dst, packed.LiteralOf(value)), nil }
	case n.Wire == connect.WireString && n.Meaning <= connect.MeansJSON:
		convert = unchanged
	}
	if to.Length == 0 {
		return convert
	}
	return func(dst, value []byte) ([]byte, error) {
		start := len(dst)
		dst, err := convert(dst, value)
		// As in SQL, spaces at the end do not count.
		if err == nil && utf8.RuneCountInString(strings.TrimRight(string(dst[start:]), " ")) > to.Length {
			return dst[:start], fmt.Errorf("the text is longer than the column's %d characters", to.Length)
		}
		return dst, err
	}
}

func checkedText(dst, text []byte) ([]byte, error) {
	if !utf8.Valid(text) {
		return dst, packed.ErrNotUTF8
	}
	return append(dst, text...), nil
}

func timeOfDay(dst, text []byte) ([]byte, error) {
	clock, offset, err := iso.ParseTime(text)
	switch {
	case err != nil:
		return dst, err
	case offset != 0:
		return dst, errOffset
	default:
		return iso.AppendTime(dst, clock), nil
	}
}

var (
	errNotBoolean = errors.New("the value is not true, false, 1 or 0")
	errNoUnit     = errors.New("the value is a number, and a record without a schema does not give its unit; " +
		"at the source set time.precision.mode=isostring or schemas.enable=true, or else store it as BIGINT")
	errNoScale = errors.New("the text is not a number; if it is Debezium's base64, a record without a schema does not " +
		"give its scale: at the source set decimal.handling.mode=string, decimal.format=NUMERIC or schemas.enable=true")
)

// fromText reads text as whichever scalar the target is.
func fromText(to delta.Type) Func {
	switch to.Kind {
	case delta.Boolean:
		return func(dst, text []byte) ([]byte, error) {
			switch s := string(text); {
			case s == "1" || strings.EqualFold(s, "true"):
				return append(dst, 1), nil
			case s == "0" || strings.EqualFold(s, "false"):
				return append(dst, 0), nil
			default:
				return dst, errNotBoolean
			}
		}
	case delta.Binary:
		return func(dst, text []byte) ([]byte, error) {
			encoding := base64.StdEncoding
			if strings.ContainsAny(string(text), "-_") {
				encoding = base64.URLEncoding
			}
			decoded, err := encoding.AppendDecode(dst, text)
			if err != nil {
				return dst, packed.ErrBase64
			}
			return decoded, nil
		}
	case delta.Date, delta.Timestamp, delta.TimestampNTZ:
		return fromTimestampText(to)
	default:
		return fromTextAsNumber(to)
	}
}

// fromLiteral lets the target say what a value without a schema is.
func fromLiteral(to delta.Type) Func {
	text, number := fromText(to), fromNumberLiteral(to)
	numeric := fromNumberText(to) != nil
	return func(dst, value []byte) ([]byte, error) {
		switch l := packed.LiteralOf(value); {
		case l.Tag == packed.TagNumber && number != nil:
			return number(dst, l.Text)
		case l.Tag == packed.TagString:
			dst, err := text(dst, l.Text)
			if err != nil && numeric && looksLikeBase64(l.Text) {
				err = errNoScale
			}
			return dst, err
		case l.Tag == packed.TagBoolean && to.Kind == delta.Boolean:
			return text(dst, l.Text)
		case l.Tag == packed.TagObject && numeric:
			digits, err := variableDecimalText(l.Text)
			if err != nil {
				return dst, err
			}
			return text(dst, digits)
		default:
			return dst, fmt.Errorf("the value is %s, which %s cannot hold", describeTag(l.Tag), to)
		}
	}
}

func looksLikeBase64(text []byte) bool {
	_, err := base64.StdEncoding.AppendDecode(nil, text)
	return err == nil && strings.Trim(string(text), "0123456789") != ""
}

func describeTag(tag byte) string {
	return map[byte]string{
		packed.TagNull: "a JSON null", packed.TagBoolean: "a boolean", packed.TagNumber: "a number", packed.TagString: "text",
		packed.TagArray: "an array", packed.TagObject: "an object",
	}[tag]
}

// maxPaddedBits keeps out the length that PostgreSQL gives a bit string of any length.
const maxPaddedBits = 1 << 16

// appendBits turns Debezium's little-endian bit string into the database's bytes: big-endian, at full length.
func appendBits(dst []byte, n *connect.Node, value []byte) []byte {
	size := len(value)
	if n.Length <= maxPaddedBits {
		size = max(size, (n.Length+7)/8)
	}
	dst = append(dst, make([]byte, size)...)
	for i, b := range value {
		dst[len(dst)-1-i] = b
	}
	return dst
}

func fromBits(n *connect.Node, to delta.Type) Func {
	if to.Kind == delta.Binary {
		return func(dst, value []byte) ([]byte, error) { return appendBits(dst, n, value), nil }
	}
	if !to.Kind.IsInteger() && to.Kind != delta.Decimal {
		return nil
	}
	number := fromNumberText(to)
	return func(dst, value []byte) ([]byte, error) {
		text, err := decimal.AppendUnscaled(nil, appendBits([]byte{0}, n, value), 0)
		if err != nil {
			return dst, err
		}
		return number(dst, text)
	}
}

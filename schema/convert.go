package schema

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/iso"
)

type convertFunc = func(dst, value []byte) ([]byte, error)

// Converter returns a function that appends a Present cell of from to dst, encoded for a column of type to.
// It returns an error if no value of from can be stored in that type. The function returns one if a given value does
// not fit: it never rounds or drops, and never quotes the value. It is safe for concurrent use.
//
// The encodings are:
//
//	Boolean                        one byte, 0 or 1
//	TinyInt, SmallInt, Int, BigInt int64, little-endian
//	Date                           the same, in days since 1970
//	Timestamp, TimestampNTZ        the same, in microseconds since 1970
//	Float, Double                  the bits of a float64, little-endian
//	Decimal                        16 bytes of big-endian two's complement, at the type's scale
//	String, Binary                 UTF-8, and raw bytes
//	Variant                        JSON text that parse_json reads without loss
//	Array, Map, Struct             JSON text that from_json reads as the type, without loss
//
// Every column converts to String. A number keeps its text there when its column widens.
func Converter(from Column, to Type) (func(dst, value []byte) ([]byte, error), error) {
	n, err := from.node()
	if err != nil {
		return nil, err
	}
	return n.converter(to)
}

func (n *node) converter(to Type) (convertFunc, error) {
	var convert convertFunc
	switch {
	case to.Kind == 0:
	case to.Kind >= Variant:
		return n.toNested(to)
	case to.Kind == String:
		convert = n.toString(to)
	case n.wire == wireAny:
		convert = fromLiteral(to)
	case n.meaning == meansAnything:
		convert = fromText(to)
	case n.meaning >= meansDate:
		convert = n.fromMoment(to)
	case n.meaning == meansBits:
		convert = n.fromBits(to)
	case n.isDecimal():
		convert = fromNumberText(to)
	case n.meaning == meansUnsigned:
		convert = fromUnsigned(to)
	case n.wire == wireString && n.semantic == "": // decimal.handling.mode=string gives plain text
		convert = fromTextAsNumber(to)
	case n.meaning != meansItself:
	case n.wire.integer():
		convert = fromInteger(to)
	case n.wire.float():
		convert = fromFloat(n.wire, to)
	case n.wire == wireBoolean && to.Kind == Boolean, n.wire == wireBytes && to.Kind == Binary:
		convert = unchanged
	}
	if convert == nil {
		return nil, n.cannotBe(to)
	}
	return convert, nil
}

func (n *node) cannotBe(to Type) error {
	return fmt.Errorf("the source column holds %s, which %s cannot hold; %s can", n.describe(), to, n.defaultType())
}

func unchanged(dst, value []byte) ([]byte, error) { return append(dst, value...), nil }

func (n *node) toString(to Type) convertFunc {
	convert := n.appendText
	switch {
	case to.TimeOfDay && n.wire == wireAny:
		return func(dst, value []byte) ([]byte, error) {
			if l := literalOf(value); l.tag != tagNumber {
				return timeOfDay(dst, l.text)
			}
			return dst, errNoUnit
		}
	case n.meaning == meansAnything:
		convert = checkedText
	case n.wire == wireString && n.meaning <= meansJSON:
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
		return dst, errNotUTF8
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
	errNotUTF8    = errors.New("the text is not UTF-8")
	errNotBoolean = errors.New("the value is not true, false, 1 or 0")
	errNoUnit     = errors.New("the value is a number, and a record without a schema does not give its unit; " +
		"at the source set time.precision.mode=isostring or schemas.enable=true, or else store it as BIGINT")
	errNoScale = errors.New("the text is not a number; if it is Debezium's base64, a record without a schema does not " +
		"give its scale: at the source set decimal.handling.mode=string, decimal.format=NUMERIC or schemas.enable=true")
)

// fromText reads text as whichever scalar the target is.
func fromText(to Type) convertFunc {
	switch to.Kind {
	case Boolean:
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
	case Binary:
		return func(dst, text []byte) ([]byte, error) {
			encoding := base64.StdEncoding
			if strings.ContainsAny(string(text), "-_") {
				encoding = base64.URLEncoding
			}
			decoded, err := encoding.AppendDecode(dst, text)
			if err != nil {
				return dst, errBase64
			}
			return decoded, nil
		}
	case Date, Timestamp, TimestampNTZ:
		return fromTimestampText(to)
	default:
		return fromTextAsNumber(to)
	}
}

// fromLiteral lets the target say what a value without a schema is.
func fromLiteral(to Type) convertFunc {
	text, number := fromText(to), fromNumberLiteral(to)
	numeric := fromNumberText(to) != nil
	return func(dst, value []byte) ([]byte, error) {
		switch l := literalOf(value); {
		case l.tag == tagNumber && number != nil:
			return number(dst, l.text)
		case l.tag == tagString:
			dst, err := text(dst, l.text)
			if err != nil && numeric && looksLikeBase64(l.text) {
				err = errNoScale
			}
			return dst, err
		case l.tag == tagBoolean && to.Kind == Boolean:
			return text(dst, l.text)
		case l.tag == tagObject && numeric:
			digits, err := variableDecimalText(l.text)
			if err != nil {
				return dst, err
			}
			return text(dst, digits)
		default:
			return dst, fmt.Errorf("the value is %s, which %s cannot hold", describeTag(l.tag), to)
		}
	}
}

func looksLikeBase64(text []byte) bool {
	_, err := base64.StdEncoding.AppendDecode(nil, text)
	return err == nil && strings.Trim(string(text), "0123456789") != ""
}

func describeTag(tag byte) string {
	return map[byte]string{
		tagNull: "a JSON null", tagBoolean: "a boolean", tagNumber: "a number", tagString: "text",
		tagArray: "an array", tagObject: "an object",
	}[tag]
}

// maxPaddedBits keeps out the length that PostgreSQL gives a bit string of any length.
const maxPaddedBits = 1 << 16

// appendBits turns Debezium's little-endian bit string into the database's bytes: big-endian, at full length.
func (n *node) appendBits(dst, value []byte) []byte {
	size := len(value)
	if n.length <= maxPaddedBits {
		size = max(size, (n.length+7)/8)
	}
	dst = append(dst, make([]byte, size)...)
	for i, b := range value {
		dst[len(dst)-1-i] = b
	}
	return dst
}

func (n *node) fromBits(to Type) convertFunc {
	if to.Kind == Binary {
		return func(dst, value []byte) ([]byte, error) { return n.appendBits(dst, value), nil }
	}
	if !to.Kind.integer() && to.Kind != Decimal {
		return nil
	}
	number := fromNumberText(to)
	return func(dst, value []byte) ([]byte, error) {
		text, err := decimal.AppendUnscaled(nil, n.appendBits([]byte{0}, value), 0)
		if err != nil {
			return dst, err
		}
		return number(dst, text)
	}
}

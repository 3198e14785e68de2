package schema

import (
	"time"

	"github.com/lakesink/lakesink/schema/internal/change"
	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/convert"
)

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
	n, err := change.NodeOf(from)
	if err != nil {
		return nil, err
	}
	return convert.To(n, to)
}

// KeyConverter is Converter for a column of a key. Its function also refuses a value that would be stored as another
// source value is, since two rows would then become one. An infinite date or timestamp has the text infinity or
// -infinity in a STRING.
func KeyConverter(from Column, to Type) (func(dst, value []byte) ([]byte, error), error) {
	n, err := change.NodeOf(from)
	if err != nil {
		return nil, err
	}
	return convert.ToKey(n, to)
}

// ConvertOptions say what a converter may do with a value that its type does not hold exactly.
type ConvertOptions = convert.Options

// ConverterWith is Converter with options, or KeyConverter if o.Key is set.
func ConverterWith(from Column, to Type, o ConvertOptions) (func(dst, value []byte) ([]byte, error), error) {
	n, err := change.NodeOf(from)
	if err != nil {
		return nil, err
	}
	return convert.With(n, to, o)
}

// Holding returns a type for a column of type to, whose converter has refused a value. The type holds that value
// exactly and, as far as it can, every value of to. A DECIMAL may have to give up digits on one side of the point for
// those on the other, so unless Widens(to, type), check that the stored values fit; STRING always does.
//
// It returns false for a value that no type should hold, because it does not match its own schema.
func Holding(from Column, value []byte, to Type, key bool) (Type, bool) {
	n, err := change.NodeOf(from)
	if err != nil {
		return Type{}, false
	}
	return convert.Holding(n, value, to, key)
}

// KeyType returns the default type of a column that is in a key: STRING where c.Type would drop digits, else c.Type.
func KeyType(c Column) Type {
	n, err := change.NodeOf(c)
	if err == nil && n.Meaning >= connect.MeansTimestamp && (n.Unit == time.Nanosecond || n.Unit == 0 && n.Declared.Scale > 6) {
		return Type{Kind: String}
	}
	return c.Type
}

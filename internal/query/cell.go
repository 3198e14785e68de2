package query

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/lakesink/lakesink/schema"
)

// Cell appends the value in one row of an array.
type Cell func(dst []byte, row int) []byte

// TypeOf parses a column's type. Values are read by their Arrow types, and this only tells VARIANT from STRING, so
// a type that it does not know is the zero Type.
func TypeOf(sql string) schema.Type {
	t, _ := schema.ParseType(sql)
	return t
}

// Part returns the type of an array's elements, of a map's values, or of a struct's field i.
func Part(t schema.Type, i int) schema.Type {
	switch {
	case t.Elem != nil:
		return *t.Elem
	case i < len(t.Fields):
		return t.Fields[i].Type
	}
	return schema.Type{}
}

// IsNull is a.IsNull, which is never true of an array of VOID.
func IsNull(a arrow.Array, row int) bool { return a.IsNull(row) || a.DataType() == arrow.Null }

// Text spells values that are not NULL, with nothing lost: bytes as base64, and nested values as JSON.
func Text(a arrow.Array, t schema.Type) Cell {
	switch a := a.(type) {
	case *array.String:
		return func(dst []byte, i int) []byte { return append(dst, a.Value(i)...) }
	case *array.Boolean:
		return func(dst []byte, i int) []byte { return strconv.AppendBool(dst, a.Value(i)) }
	case *array.Int8:
		return Integers(a.Values())
	case *array.Int16:
		return Integers(a.Values())
	case *array.Int32:
		return Integers(a.Values())
	case *array.Int64:
		return Integers(a.Values())
	case *array.Float32:
		return func(dst []byte, i int) []byte { return appendFloat(dst, float64(a.Value(i)), 32) }
	case *array.Float64:
		return func(dst []byte, i int) []byte { return appendFloat(dst, a.Value(i), 64) }
	case *array.Decimal128:
		scale := int(a.DataType().(*arrow.Decimal128Type).Scale)
		return func(dst []byte, i int) []byte { return appendDecimal(dst, a.Value(i), scale) }
	case *array.Binary:
		return func(dst []byte, i int) []byte { return base64.StdEncoding.AppendEncode(dst, a.Value(i)) }
	case *array.Date32:
		return func(dst []byte, i int) []byte { return appendTime(dst, a.Value(i).ToTime(), time.DateOnly) }
	case *array.Timestamp:
		kind, layout := a.DataType().(*arrow.TimestampType), "2006-01-02T15:04:05.000000"
		if kind.TimeZone != "" {
			layout += "Z"
		}
		return func(dst []byte, i int) []byte { return appendTime(dst, a.Value(i).ToTime(kind.Unit), layout) }
	case *array.List, *array.Map, *array.Struct:
		return JSON(a, t, nil)
	}
	return func(dst []byte, i int) []byte { return append(dst, a.ValueStr(i)...) }
}

// Integers spells whole numbers.
func Integers[T ~int8 | ~int16 | ~int32 | ~int64](values []T) Cell {
	return func(dst []byte, i int) []byte { return strconv.AppendInt(dst, int64(values[i]), 10) }
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e16):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	case f == math.Trunc(f): // the point keeps a reader from taking it for an integer
		return append(strconv.AppendFloat(dst, f, 'f', -1, bits), ".0"...)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

func appendDecimal(dst []byte, n decimal128.Num, scale int) []byte {
	if n.Sign() < 0 {
		dst, n = append(dst, '-'), n.Negate()
	}
	start := len(dst)
	if n.HighBits() == 0 {
		dst = strconv.AppendUint(dst, n.LowBits(), 10)
	} else {
		dst = n.BigInt().Append(dst, 10)
	}
	if scale <= 0 {
		return dst
	}
	for len(dst)-start <= scale {
		dst = slices.Insert(dst, start, '0')
	}
	return slices.Insert(dst, len(dst)-scale, '.')
}

// appendTime gives a year of five digits or more the sign that ISO 8601 asks for.
func appendTime(dst []byte, t time.Time, layout string) []byte {
	if t.Year() > 9999 {
		dst = append(dst, '+')
	}
	return t.AppendFormat(dst, layout)
}

// Dialect gives another spelling to the values of an array, or returns nil to leave them as they are.
type Dialect func(arrow.Array, schema.Type) Cell

// JSON spells values as JSON. A decimal is a string, since most readers would round a number. dialect may be nil.
func JSON(a arrow.Array, t schema.Type, dialect Dialect) Cell {
	var value Cell
	if dialect != nil {
		value = dialect(a, t)
	}
	if value == nil {
		value = plainJSON(a, t, dialect)
	}
	if a.NullN() == 0 {
		return value
	}
	return func(dst []byte, i int) []byte {
		if IsNull(a, i) {
			return append(dst, "null"...)
		}
		return value(dst, i)
	}
}

func plainJSON(a arrow.Array, t schema.Type, dialect Dialect) Cell {
	switch a := a.(type) {
	case *array.Boolean, *array.Int8, *array.Int16, *array.Int32, *array.Int64:
		return Text(a, t)
	case *array.Float32, *array.Float64:
		text, quoted := Text(a, t), Quoted(Text(a, t))
		return func(dst []byte, i int) []byte {
			if number := text(dst, i); number[len(number)-1] <= '9' { // not NaN or Infinity
				return number
			}
			return quoted(dst, i)
		}
	case *array.String:
		return func(dst []byte, i int) []byte {
			if t.Kind == schema.Variant && jsontext.Value(a.Value(i)).IsValid() {
				return append(dst, a.Value(i)...)
			}
			return AppendString(dst, a.Value(i))
		}
	case *array.Map:
		key, value := Quoted(Text(a.Keys(), schema.Type{})), JSON(a.Items(), Part(t, 0), dialect)
		return Items(a, "{}", func(dst []byte, i int) []byte { return value(append(key(dst, i), ':'), i) })
	case *array.List:
		return Items(a, "[]", JSON(a.ListValues(), Part(t, 0), dialect))
	case *array.Struct:
		names, values := make([]string, a.NumField()), make([]Cell, a.NumField())
		for i, f := range a.DataType().(*arrow.StructType).Fields() {
			names[i], values[i] = f.Name, JSON(a.Field(i), Part(t, i), dialect)
		}
		return Object(names, values)
	}
	return Quoted(Text(a, t))
}

// Quoted makes JSON strings of a cell's text.
func Quoted(text Cell) Cell {
	var scratch []byte
	return func(dst []byte, i int) []byte {
		scratch = text(scratch[:0], i)
		return AppendString(dst, scratch)
	}
}

// AppendString appends a JSON string. Bytes that are not UTF-8 become U+FFFD.
func AppendString[T []byte | string](dst []byte, text T) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

// Items spells each list as its items, between a pair of brackets.
func Items(a array.ListLike, brackets string, item Cell) Cell {
	return func(dst []byte, row int) []byte {
		dst = append(dst, brackets[0])
		from, to := a.ValueOffsets(row)
		for i := from; i < to; i++ {
			if i > from {
				dst = append(dst, ',')
			}
			dst = item(dst, int(i))
		}
		return append(dst, brackets[1])
	}
}

// Object spells each row as a JSON object.
func Object(names []string, values []Cell) Cell {
	labels := make([][]byte, len(names))
	for i, name := range names {
		labels[i] = append(AppendString([]byte(",")[:min(i, 1)], name), ':')
	}
	return func(dst []byte, row int) []byte {
		dst = append(dst, '{')
		for i, value := range values {
			dst = value(append(dst, labels[i]...), row)
		}
		return append(dst, '}')
	}
}

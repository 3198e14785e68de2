package rows

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/lakesink/lakesink/schema"
)

// Dialect overrides the JSON of an array's values. It returns nil to keep the default.
type Dialect func(arrow.Array, schema.Type) Cell

// JSON formats values as JSON. A decimal is a string, since most readers would round a number. dialect may be nil.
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
		return numberOrString(Text(a, t))
	case *array.String:
		return func(dst []byte, i int) []byte {
			if t.Kind == schema.Variant && jsontext.Value(a.Value(i)).IsValid() {
				return append(dst, a.Value(i)...)
			}
			return AppendString(dst, a.Value(i))
		}
	case *array.Map:
		return entries(a, Text(a.Keys(), schema.Type{}), JSON(a.Items(), ChildType(t, 0), dialect))
	case *array.List:
		return Items(a, "[]", JSON(a.ListValues(), ChildType(t, 0), dialect))
	case *array.Struct:
		names, values := make([]string, a.NumField()), make([]Cell, a.NumField())
		for i, f := range a.DataType().(*arrow.StructType).Fields() {
			names[i], values[i] = f.Name, JSON(a.Field(i), ChildType(t, i), dialect)
		}
		return Object(names, values)
	}
	return Quoted(Text(a, t))
}

// numberOrString quotes NaN and the infinities, for which JSON has no number.
func numberOrString(text Cell) Cell {
	quoted := Quoted(text)
	return func(dst []byte, i int) []byte {
		if number := text(dst, i); number[len(number)-1] <= '9' {
			return number
		}
		return quoted(dst, i)
	}
}

func entries(a *array.Map, keyText, value Cell) Cell {
	key := Quoted(keyText)
	return Items(a, "{}", func(dst []byte, i int) []byte { return value(append(key(dst, i), ':'), i) })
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

// Items formats each list as its items, between a pair of brackets.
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

// Object formats each row as a JSON object.
func Object(names []string, values []Cell) Cell {
	labels := make([][]byte, len(names))
	for i, name := range names {
		if i > 0 {
			labels[i] = []byte(",")
		}
		labels[i] = append(AppendString(labels[i], name), ':')
	}
	return func(dst []byte, row int) []byte {
		dst = append(dst, '{')
		for i, value := range values {
			dst = value(append(dst, labels[i]...), row)
		}
		return append(dst, '}')
	}
}

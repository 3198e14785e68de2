// Package delta has the types of Delta columns.
package delta

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is the family of a Type. The zero Kind is unknown.
type Kind uint8

// The kinds of Delta column.
const (
	Boolean Kind = iota + 1
	TinyInt
	SmallInt
	Int
	BigInt
	Float
	Double
	Decimal
	String
	Binary
	Date
	Timestamp
	TimestampNTZ
	Variant
	Array
	Map
	Struct
)

// MaxPrecision is the most digits that a DECIMAL holds.
const MaxPrecision = 38

var KindNames = [...]string{
	"VOID", "BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "DECIMAL", "STRING", "BINARY",
	"DATE", "TIMESTAMP", "TIMESTAMP_NTZ", "VARIANT", "ARRAY", "MAP", "STRUCT",
}

func (k Kind) IsInteger() bool { return TinyInt <= k && k <= BigInt }

// Type is the type of a Delta column.
type Type struct {
	Kind             Kind
	Precision, Scale int // of a Decimal
	// Length is the n of VARCHAR(n) or CHAR(n), else 0. Converter enforces it. String and Equal leave it out,
	// because Spark takes those two names only in a table's definition.
	Length int
	// TimeOfDay marks the String that column.types calls TIME. Converter writes ISO times from records without
	// a schema to it as HH:mm:ss.SSSSSS. String and Equal leave it out too.
	TimeOfDay bool
	Key       *Type   // of a Map
	Elem      *Type   // an Array's element, or a Map's value
	Fields    []Field // of a Struct
}

// Field is a member of a Struct.
type Field struct {
	Name string
	Type Type
}

// String returns the type in Databricks SQL.
func (t Type) String() string {
	switch t.Kind {
	case Decimal:
		return fmt.Sprintf("DECIMAL(%d,%d)", t.Precision, t.Scale)
	case Array:
		return "ARRAY<" + t.Elem.String() + ">"
	case Map:
		return "MAP<" + t.Key.String() + ", " + t.Elem.String() + ">"
	case Struct:
		fields := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = "`" + strings.ReplaceAll(f.Name, "`", "``") + "`: " + f.Type.String()
		}
		return "STRUCT<" + strings.Join(fields, ", ") + ">"
	default:
		return KindNames[t.Kind]
	}
}

// Equal reports whether t and u are one type. As in Delta, the case of a field's name does not matter.
func (t Type) Equal(u Type) bool {
	if t.Kind != u.Kind {
		return false
	}
	switch t.Kind {
	case Decimal:
		return t.Precision == u.Precision && t.Scale == u.Scale
	case Array:
		return t.Elem.Equal(*u.Elem)
	case Map:
		return t.Key.Equal(*u.Key) && t.Elem.Equal(*u.Elem)
	case Struct:
		return slices.EqualFunc(t.Fields, u.Fields, func(a, b Field) bool {
			return strings.EqualFold(a.Name, b.Name) && a.Type.Equal(b.Type)
		})
	default:
		return true
	}
}

// Widens reports whether Delta can change a column from one type to another, wider one without rewriting data.
// It is false for equal types.
func Widens(from, to Type) bool {
	switch {
	case from.Kind.IsInteger() && to.Kind.IsInteger():
		return from.Kind < to.Kind
	case from.Kind.IsInteger() && to.Kind == Double:
		return from.Kind != BigInt
	case from.Kind == BigInt && to.Kind == Decimal:
		return to.Precision-to.Scale >= 20
	case from.Kind.IsInteger() && to.Kind == Decimal:
		return to.Precision-to.Scale >= 10
	case from.Kind == Decimal && to.Kind == Decimal:
		return !from.Equal(to) && to.Scale >= from.Scale && to.Precision-to.Scale >= from.Precision-from.Scale
	default:
		return from.Kind == Float && to.Kind == Double || from.Kind == Date && to.Kind == TimestampNTZ
	}
}

package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A meaning is what a semantic type makes of its wire.
type meaning uint8

const (
	meansItself meaning = iota
	meansAnything
	meansJSON
	meansBits
	meansDecimal
	meansVariableDecimal
	meansUnsigned // 64 bits, which arrive as a signed integer
	meansTime
	meansZonedTime
	meansDate
	meansTimestamp // a wall clock, with no zone
	meansInstant
)

const (
	milli = time.Millisecond
	micro = time.Microsecond
	nano  = time.Nanosecond

	connectDecimal = "org.apache.kafka.connect.data.Decimal"
	nanoTimestamp  = "io.debezium.time.NanoTimestamp"
)

type semantic struct {
	wire    wire // wireInt64 stands for any integer
	meaning meaning
	unit    time.Duration
}

// semantics lists the types that need more than their wire. Names with the prefix avro. are Avro's logical types.
var semantics = map[string]semantic{
	connectDecimal:                          {wireBytes, meansDecimal, 0},
	"io.debezium.data.VariableScaleDecimal": {wireStruct, meansVariableDecimal, 0},
	"io.debezium.data.Bits":                 {wireBytes, meansBits, 0},
	"io.debezium.data.Json":                 {wireString, meansJSON, 0},

	"org.apache.kafka.connect.data.Date": {wireInt64, meansDate, 0},
	"io.debezium.time.Date":              {wireInt64, meansDate, 0},
	"io.debezium.time.IsoDate":           {wireString, meansDate, 0},
	"io.debezium.time.StructuredDate":    {wireStruct, meansDate, 0},
	"avro.date":                          {wireInt64, meansDate, 0},

	"org.apache.kafka.connect.data.Time":   {wireInt64, meansTime, milli},
	"io.debezium.time.Time":                {wireInt64, meansTime, milli},
	"io.debezium.time.MicroTime":           {wireInt64, meansTime, micro},
	"io.debezium.time.NanoTime":            {wireInt64, meansTime, nano},
	"io.debezium.time.IsoTime":             {wireString, meansTime, 0},
	"io.debezium.time.StructuredTime":      {wireStruct, meansTime, 0},
	"avro.time-millis":                     {wireInt64, meansTime, milli},
	"avro.time-micros":                     {wireInt64, meansTime, micro},
	"io.debezium.time.ZonedTime":           {wireString, meansZonedTime, 0},
	"io.debezium.time.StructuredZonedTime": {wireStruct, meansZonedTime, 0},

	"org.apache.kafka.connect.data.Timestamp": {wireInt64, meansTimestamp, milli},
	"io.debezium.time.Timestamp":              {wireInt64, meansTimestamp, milli},
	"io.debezium.time.MicroTimestamp":         {wireInt64, meansTimestamp, micro},
	nanoTimestamp:                             {wireInt64, meansTimestamp, nano},
	"io.debezium.time.IsoTimestamp":           {wireString, meansTimestamp, 0},
	"io.debezium.time.StructuredTimestamp":    {wireStruct, meansTimestamp, 0},
	"avro.local-timestamp-millis":             {wireInt64, meansTimestamp, milli},
	"avro.local-timestamp-micros":             {wireInt64, meansTimestamp, micro},
	"avro.local-timestamp-nanos":              {wireInt64, meansTimestamp, nano},

	"io.debezium.time.ZonedTimestamp":           {wireString, meansInstant, 0},
	"io.debezium.time.StructuredZonedTimestamp": {wireStruct, meansInstant, 0},
	"avro.timestamp-millis":                     {wireInt64, meansInstant, milli},
	"avro.timestamp-micros":                     {wireInt64, meansInstant, micro},
	"avro.timestamp-nanos":                      {wireInt64, meansInstant, nano},
}

// A declaredType is a column's type in the source database, which column.propagate.source.type adds to a schema.
type declaredType struct {
	name  string
	scale int
}

func declaredTypeOf(p parameters) declaredType {
	scale, _ := strconv.Atoi(p.text("__debezium.source.column.scale"))
	return declaredType{strings.ToUpper(p.text("__debezium.source.column.type")), scale}
}

func (t declaredType) isUnsigned64() bool {
	return strings.HasPrefix(t.name, "BIGINT UNSIGNED") || strings.HasPrefix(t.name, "INT8 UNSIGNED")
}

func (t declaredType) isNumber() bool {
	word, _, _ := strings.Cut(t.name, " ")
	return slices.Contains([]string{"DECIMAL", "NUMERIC", "NUMBER", "MONEY", "SMALLMONEY"}, word)
}

// interpret gives n, whose wire and fields are set, its semantic type. An unknown name, or a known one on a value
// of another form, leaves n to be read by its wire.
func (n *node) interpret(name string, p parameters) error {
	n.semantic, n.declared = name, declaredTypeOf(p)
	if name == "" && n.wire == wireInt64 && n.declared.isUnsigned64() {
		n.meaning = meansUnsigned
	}
	s, known := semantics[name]
	if !known || !n.suits(s) {
		return nil
	}
	n.meaning, n.unit = s.meaning, s.unit
	// These two are optional, and 0 stands for unknown.
	n.precision, _ = strconv.Atoi(p.text("connect.decimal.precision"))
	n.length, _ = strconv.Atoi(p.text("length"))
	if n.meaning == meansDecimal {
		scale, err := strconv.ParseInt(p.text("scale"), 10, 32)
		if err != nil {
			return fmt.Errorf("a decimal has the scale %q, which is not an integer", p.text("scale"))
		}
		n.scale, n.precision = int(scale), min(max(n.precision, 0), 1<<30)
	}
	return nil
}

func (n *node) suits(s semantic) bool {
	switch {
	case s.wire == wireInt64:
		return n.wire.integer()
	case s.wire != wireStruct || n.wire != wireStruct:
		return n.wire == s.wire
	case s.meaning == meansVariableDecimal:
		scale, value := n.field("scale"), n.field("value")
		return scale != nil && scale.wire.integer() && value != nil && value.wire == wireBytes
	default:
		return !slices.ContainsFunc(n.fields, func(f *node) bool {
			return !f.wire.integer() && f.name != "specialValue" && f.name != "zoneId"
		})
	}
}

func (n *node) isDecimal() bool {
	return n.meaning == meansDecimal || n.meaning == meansVariableDecimal
}

func (n *node) defaultType() Type {
	if n.numeric {
		return Type{Kind: Double}
	}
	switch n.meaning {
	case meansDecimal:
		return decimalType(n.precision, n.scale)
	case meansVariableDecimal:
		return Type{Kind: Decimal, Precision: maxPrecision, Scale: 18}
	case meansUnsigned:
		return Type{Kind: Decimal, Precision: 20}
	case meansDate:
		return Type{Kind: Date}
	case meansTimestamp:
		return Type{Kind: TimestampNTZ}
	case meansInstant:
		return Type{Kind: Timestamp}
	case meansTime, meansZonedTime:
		return Type{Kind: String}
	default:
		return Type{Kind: defaultKinds[n.wire]}
	}
}

var defaultKinds = [...]Kind{
	wireAny: String, wireBoolean: Boolean, wireInt16: SmallInt, wireInt32: Int, wireInt64: BigInt,
	wireFloat32: Float, wireFloat64: Double, wireString: String, wireBytes: Binary,
	wireArray: String, wireMap: String, wireStruct: String,
}

// decimalType allows for a source's scale being negative, or larger than its precision.
func decimalType(precision, scale int) Type {
	fraction := max(scale, 0)
	digits := max(precision-scale, 0) + fraction
	if precision == 0 {
		digits = max(maxPrecision, fraction)
	}
	if digits > maxPrecision {
		return Type{Kind: String}
	}
	return Type{Kind: Decimal, Precision: digits, Scale: fraction}
}

// describe names what n holds, for messages.
func (n *node) describe() string {
	if n.meaning != meansItself {
		return [...]string{
			meansAnything: "text", meansJSON: "JSON text", meansBits: "a bit string",
			meansDecimal: "a decimal", meansVariableDecimal: "a decimal", meansUnsigned: "an unsigned integer",
			meansTime: "a time", meansZonedTime: "a time with an offset",
			meansDate: "a date", meansTimestamp: "a timestamp without a zone", meansInstant: "an instant",
		}[n.meaning]
	}
	return [...]string{
		wireAny: "a JSON value", wireBoolean: "a boolean",
		wireInt16: "an integer", wireInt32: "an integer", wireInt64: "an integer",
		wireFloat32: "a floating-point number", wireFloat64: "a floating-point number",
		wireString: "text", wireBytes: "binary data", wireArray: "an array", wireMap: "a map", wireStruct: "a struct",
	}[n.wire]
}

package topics

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakesink/lakesink/internal/rows"
	"github.com/lakesink/lakesink/schema"
)

// This file gives values the types and encodings of Debezium behind Kafka Connect's JsonConverter.

type connectSchema struct {
	Type       string            `json:"type"`
	Fields     []connectSchema   `json:"fields,omitempty"`
	Items      *connectSchema    `json:"items,omitempty"`
	Keys       *connectSchema    `json:"keys,omitempty"`
	Values     *connectSchema    `json:"values,omitempty"`
	Optional   bool              `json:"optional"`
	Name       string            `json:"name,omitempty"`
	Version    int               `json:"version,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Field      string            `json:"field,omitempty"`
}

func (s connectSchema) as(field string) connectSchema {
	s.Field = field
	return s
}

var connectScalars = map[arrow.Type]string{
	arrow.BOOL: "boolean", arrow.INT8: "int8", arrow.INT16: "int16", arrow.INT32: "int32", arrow.INT64: "int64",
	arrow.FLOAT32: "float", arrow.FLOAT64: "double", arrow.BINARY: "bytes",
}

func schemaOf(kind arrow.DataType, t schema.Type) connectSchema {
	s := connectSchema{Type: "string", Optional: true}
	switch kind := kind.(type) {
	case *arrow.Decimal128Type:
		s.Type, s.Name = "bytes", "org.apache.kafka.connect.data.Decimal"
		s.Parameters = map[string]string{"scale": fmt.Sprint(kind.Scale), "connect.decimal.precision": fmt.Sprint(kind.Precision)}
	case *arrow.Date32Type:
		s.Type, s.Name = "int32", "io.debezium.time.Date"
	case *arrow.TimestampType:
		s.Name = "io.debezium.time.ZonedTimestamp"
		if kind.TimeZone == "" {
			s.Type, s.Name = "int64", "io.debezium.time.MicroTimestamp"
		}
	case *arrow.StringType:
		if t.Kind == schema.Variant {
			s.Name = "io.debezium.data.Json"
		}
	case *arrow.ListType:
		s.Type, s.Items = "array", new(schemaOf(kind.Elem(), rows.ChildType(t, 0)))
	case *arrow.MapType:
		s.Type, s.Keys, s.Values = "map", new(schemaOf(kind.KeyType(), schema.Type{})), new(schemaOf(kind.ItemType(), rows.ChildType(t, 0)))
		s.Keys.Optional = false
	case *arrow.StructType:
		s.Type = "struct"
		for i, f := range kind.Fields() {
			s.Fields = append(s.Fields, schemaOf(f.Type, rows.ChildType(t, i)).as(f.Name))
		}
	default:
		if name, ok := connectScalars[kind.ID()]; ok {
			s.Type = name
		}
	}
	if s.Name != "" {
		s.Version = 1
	}
	return s
}

// connectJSON is the rows.Dialect that goes with schemaOf.
func connectJSON(a arrow.Array, t schema.Type) rows.Cell {
	switch a := a.(type) {
	case *array.Decimal128:
		return func(dst []byte, i int) []byte {
			var unscaled [16]byte
			binary.BigEndian.PutUint64(unscaled[:], uint64(a.Value(i).HighBits()))
			binary.BigEndian.PutUint64(unscaled[8:], a.Value(i).LowBits())
			// As short as Java writes it, so that equal keys have equal bytes.
			shortest := unscaled[:]
			for len(shortest) > 1 && int8(shortest[0]) == int8(shortest[1])>>7 {
				shortest = shortest[1:]
			}
			return append(base64.StdEncoding.AppendEncode(append(dst, '"'), shortest), '"')
		}
	case *array.Date32:
		return rows.Integers(a.Values())
	case *array.Timestamp:
		if kind := a.DataType().(*arrow.TimestampType); kind.TimeZone == "" {
			return func(dst []byte, i int) []byte {
				return strconv.AppendInt(dst, a.Value(i).ToTime(kind.Unit).UnixMicro(), 10)
			}
		}
	case *array.String:
		return func(dst []byte, i int) []byte { return rows.AppendString(dst, a.Value(i)) }
	case *array.Map:
		if schemaOf(a.Keys().DataType(), schema.Type{}).Type != "string" {
			key, value := rows.JSON(a.Keys(), schema.Type{}, connectJSON), rows.JSON(a.Items(), rows.ChildType(t, 0), connectJSON)
			return rows.Items(a, "[]", func(dst []byte, i int) []byte {
				return append(value(append(key(append(dst, '['), i), ','), i), ']')
			})
		}
	}
	return nil
}

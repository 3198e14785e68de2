package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// encodeArrow writes rows as an IPC stream of its own.
func encodeArrow(rows *lakehouse.Result) ([]byte, error) {
	schema := arrow.NewSchema(arrowFields(rows.Columns), nil)
	builder := array.NewRecordBuilder(memory.DefaultAllocator, schema)
	defer builder.Release()
	for _, row := range rows.Rows {
		for i, cell := range row {
			if err := appendCell(builder.Field(i), cell); err != nil {
				return nil, fmt.Errorf("column %s as Arrow: %w", rows.Columns[i].Name, err)
			}
		}
	}
	batch := builder.NewRecordBatch()
	defer batch.Release()
	var b bytes.Buffer
	w := ipc.NewWriter(&b, ipc.WithSchema(schema))
	err := errors.Join(w.Write(batch), w.Close())
	return b.Bytes(), err
}

var arrowScalars = map[string]arrow.DataType{
	"VOID":          arrow.Null,
	"BOOLEAN":       arrow.FixedWidthTypes.Boolean,
	"TINYINT":       arrow.PrimitiveTypes.Int8,
	"SMALLINT":      arrow.PrimitiveTypes.Int16,
	"INT":           arrow.PrimitiveTypes.Int32,
	"BIGINT":        arrow.PrimitiveTypes.Int64,
	"FLOAT":         arrow.PrimitiveTypes.Float32,
	"DOUBLE":        arrow.PrimitiveTypes.Float64,
	"BINARY":        arrow.BinaryTypes.Binary,
	"DATE":          arrow.FixedWidthTypes.Date32,
	"TIMESTAMP":     arrow.FixedWidthTypes.Timestamp_us,
	"TIMESTAMP_NTZ": &arrow.TimestampType{Unit: arrow.Microsecond},
}

func arrowFields(fields []sqltree.Field) []arrow.Field {
	converted := make([]arrow.Field, len(fields))
	for i, f := range fields {
		converted[i] = arrow.Field{Name: f.Name, Type: arrowType(f.Type), Nullable: true}
	}
	return converted
}

func arrowType(t sqltree.Type) arrow.DataType {
	switch fields := arrowFields(t.Fields); t.Name {
	case "DECIMAL":
		return &arrow.Decimal128Type{Precision: int32(t.Size), Scale: int32(t.Scale)}
	case "ARRAY":
		return arrow.ListOf(fields[0].Type)
	case "MAP":
		return arrow.MapOf(fields[0].Type, fields[1].Type)
	case "STRUCT":
		return arrow.StructOf(fields...)
	}
	if scalar, ok := arrowScalars[t.Name]; ok {
		return scalar
	}
	return arrow.BinaryTypes.String
}

func appendCell(builder array.Builder, cell any) error {
	if cell == nil {
		builder.AppendNull()
		return nil
	}
	var children []array.Builder
	switch b := builder.(type) {
	case *array.StringBuilder:
		b.Append(fmt.Sprint(cell))
	case *array.BinaryBuilder:
		b.Append(cell.([]byte))
	case *array.Date32Builder:
		b.Append(arrow.Date32FromTime(cell.(time.Time).UTC()))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(cell.(time.Time).UnixMicro()))
	case *array.ListBuilder:
		b.Append(true)
		children = []array.Builder{b.ValueBuilder()}
	case *array.MapBuilder:
		b.Append(true)
		children = []array.Builder{b.KeyBuilder(), b.ItemBuilder()}
	case *array.StructBuilder:
		b.Append(true)
		for i := range b.NumField() {
			children = append(children, b.FieldBuilder(i))
		}
	default:
		return b.AppendValueFromString(fmt.Sprint(cell))
	}
	items, _ := cell.([]any)
	for i, item := range items {
		if err := appendCell(children[i%len(children)], item); err != nil {
			return err
		}
	}
	return nil
}

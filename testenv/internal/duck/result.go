package duck

import (
	"cmp"
	"database/sql"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"time"

	"github.com/duckdb/duckdb-go/v2"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

func readResult(rows *sql.Rows) (*lakehouse.Result, error) {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	result := &lakehouse.Result{}
	for _, column := range columns {
		// DuckDB quotes field names as Spark quotes strings.
		ns, err := sqltree.Parse(strings.ReplaceAll(strings.ReplaceAll(column.DatabaseTypeName(), `\`, `\\`), `""`, `\"`))
		if err != nil {
			return nil, err
		}
		result.Columns = append(result.Columns, sqltree.Field{Name: column.Name(), Type: readType(sqltree.Walk(ns))})
	}
	pointers := make([]any, len(columns))
	for rows.Next() {
		row := make([]any, len(columns))
		for i := range row {
			pointers[i] = &row[i]
		}
		if err := rows.Scan(pointers...); err != nil {
			return nil, err
		}
		for i, value := range row {
			row[i] = toCell(value, result.Columns[i].Type)
		}
		result.Rows = append(result.Rows, row)
	}
	return result, rows.Err()
}

var sparkTypeNames = map[string]string{
	"BOOLEAN": "BOOLEAN", "TINYINT": "TINYINT", "SMALLINT": "SMALLINT", "INTEGER": "INT", "BIGINT": "BIGINT",
	"UTINYINT": "SMALLINT", "USMALLINT": "INT", "UINTEGER": "BIGINT", "UBIGINT": "BIGINT", "HUGEINT": "BIGINT",
	"FLOAT": "FLOAT", "DOUBLE": "DOUBLE", "DECIMAL": "DECIMAL", "BLOB": "BINARY", "DATE": "DATE",
	"TIMESTAMPTZ": "TIMESTAMP", "TIMESTAMP": "TIMESTAMP_NTZ", "SQLNULL": "VOID", "MAP": "MAP", "STRUCT": "STRUCT",
}

// readType consumes a DuckDB type. One that Spark lacks becomes STRING.
func readType(c *sqltree.Cursor) sqltree.Type {
	t := sqltree.Type{Name: cmp.Or(sparkTypeNames[c.Ident()], "STRING")}
	switch t.Name {
	case "DECIMAL":
		c.Each(func(c *sqltree.Cursor) { t.Size, t.Scale = t.Scale, c.Int() })
	case "MAP":
		c.Each(func(c *sqltree.Cursor) { t.Fields = append(t.Fields, sqltree.Field{Type: readType(c)}) })
	case "STRUCT":
		c.Each(func(c *sqltree.Cursor) {
			t.Fields = append(t.Fields, sqltree.Field{Name: c.Next().Text, Type: readType(c)})
		})
		if len(t.Fields) == 1 && t.Fields[0].Name == variantField {
			t = sqltree.Type{Name: "VARIANT"}
		}
	}
	for c.Accept("[ ]") {
		t = sqltree.Type{Name: "ARRAY", Fields: []sqltree.Field{{Type: t}}}
	}
	return t
}

func toCell(value any, t sqltree.Type) any {
	cells := []any{}
	switch v := value.(type) {
	case nil, bool, string, float64, []byte, time.Time:
		return v
	case float32:
		return float64(v)
	case int8, int16, int32, int64, uint8, uint16, uint32, uint64:
		return reflect.ValueOf(v).Convert(reflect.TypeFor[int64]()).Int()
	case *big.Int:
		return v.Int64()
	case duckdb.Decimal:
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(v.Scale)), nil)
		return new(big.Rat).SetFrac(v.Value, unit).FloatString(int(v.Scale))
	case []any:
		for _, item := range v {
			cells = append(cells, toCell(item, t.Fields[0].Type))
		}
	case duckdb.OrderedMap:
		values := v.Values()
		for i, key := range v.Keys() {
			cells = append(cells, toCell(key, t.Fields[0].Type), toCell(values[i], t.Fields[1].Type))
		}
	case map[string]any:
		if t.Name == "VARIANT" {
			return v[variantField]
		}
		for _, f := range t.Fields {
			cells = append(cells, toCell(v[f.Name], f.Type))
		}
	default:
		return fmt.Sprint(v)
	}
	return cells
}

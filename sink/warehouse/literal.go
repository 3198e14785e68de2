package warehouse

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

const secondsPerDay = 24 * 60 * 60

// literal writes a cell's value in SQL. Nested kinds and VARIANT come out as their JSON text.
func literal(typ schema.Type, value []byte) string {
	switch typ.Kind {
	case schema.Boolean:
		return strconv.FormatBool(value[0] != 0)
	case schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt:
		return strconv.FormatInt(batch.IntOf(value), 10)
	case schema.Float, schema.Double:
		return "CAST('" + floatText(batch.FloatOf(value)) + "' AS DOUBLE)"
	case schema.Decimal:
		return fmt.Sprintf("CAST('%s' AS %s)", batch.DecimalText(value, typ.Scale), typ)
	case schema.Binary:
		return fmt.Sprintf("X'%x'", value)
	case schema.Date:
		return "DATE'" + timeText(time.Unix(batch.IntOf(value)*secondsPerDay, 0), time.DateOnly) + "'"
	case schema.Timestamp:
		return instant(batch.IntOf(value))
	case schema.TimestampNTZ:
		return "TIMESTAMP_NTZ'" + timeText(time.UnixMicro(batch.IntOf(value)), microsLayout) + "'"
	default:
		return databricks.Quote(string(value))
	}
}

// cellSQL writes a cell as an expression of its column's type.
func cellSQL(typ schema.Type, c schema.Cell) string {
	if c.State != schema.Present {
		return "NULL"
	}
	return unstage(literal(stagedType(typ), c.Value), typ)
}

const microsLayout = "2006-01-02 15:04:05.000000"

// instant names its zone, since a workspace can set any.
func instant(micros int64) string {
	return "TIMESTAMP'" + timeText(time.UnixMicro(micros), microsLayout) + "Z'"
}

func timeText(t time.Time, layout string) string {
	t = t.UTC()
	if t.Year() > 9999 {
		return "+" + t.Format(layout)
	}
	return t.Format(layout)
}

func floatText(f float64) string {
	switch {
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	default:
		return strconv.FormatFloat(f, 'g', -1, 64)
	}
}

// literalLength is at least about the length of a row as literals.
func literalLength(l *batch.Layout, cells []schema.Cell) int {
	n := len(cells) * len(", NULL, NULL")
	for i, c := range cells {
		if c.State == schema.Present {
			n += len(literal(stagedType(l.Columns[i].Type), c.Value))
		}
	}
	return n
}

// valuesRelation writes rows as a subquery of literals.
func valuesRelation(columns []stagedColumn, rows *batch.Rows) (string, error) {
	var lines []string
	err := rows.Each(func(r *batch.Row) error {
		lines = append(lines, "("+joined(columns, func(c stagedColumn) string {
			if cell := c.value(r); cell.State == schema.Present {
				return literal(c.typ, cell.Value)
			}
			return "NULL"
		})+")")
		return nil
	})
	where := ""
	if len(lines) == 0 {
		lines, where = []string{"(NULL" + strings.Repeat(", NULL", len(columns)-1) + ")"}, " WHERE false"
	}
	casts := joined(columns, func(c stagedColumn) string { return fmt.Sprintf("CAST(%s AS %s) AS %[1]s", c.name, c.typ) })
	names := joined(columns, func(c stagedColumn) string { return c.name })
	return fmt.Sprintf("(SELECT %s FROM (VALUES\n%s\n) AS v (%s)%s)", casts, strings.Join(lines, ",\n"), names, where), err
}

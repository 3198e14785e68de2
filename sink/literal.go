package sink

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

const secondsPerDay = 24 * 60 * 60

// literal writes a cell's value in SQL. Nested kinds and VARIANT come out as their JSON text.
func literal(typ schema.Type, value []byte) string {
	switch typ.Kind {
	case schema.Boolean:
		return strconv.FormatBool(value[0] != 0)
	case schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt:
		return strconv.FormatInt(intOf(value), 10)
	case schema.Float, schema.Double:
		return "CAST('" + floatText(floatOf(value)) + "' AS DOUBLE)"
	case schema.Decimal:
		return fmt.Sprintf("CAST('%s' AS %s)", decimalText(value, typ.Scale), typ)
	case schema.Binary:
		return fmt.Sprintf("X'%x'", value)
	case schema.Date:
		return "DATE'" + timeText(time.Unix(intOf(value)*secondsPerDay, 0), time.DateOnly) + "'"
	case schema.Timestamp:
		return instant(intOf(value))
	case schema.TimestampNTZ:
		return "TIMESTAMP_NTZ'" + timeText(time.UnixMicro(intOf(value)), microsLayout) + "'"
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
	if t = t.UTC(); t.Year() > 9999 {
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

func decimalText(value []byte, scale int) string {
	n, sign := new(big.Int).SetBytes(value), ""
	if value[0] >= 0x80 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))), n)
		sign = "-"
	}
	digits := n.String()
	if scale == 0 {
		return sign + digits
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}

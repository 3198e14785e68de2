package lakehouse

import (
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Text spells the rows as the JSON_ARRAY format does, which keeps only
// milliseconds of a timestamp.
func (r *Result) Text() [][]*string {
	rows := make([][]*string, len(r.Rows))
	for i, row := range r.Rows {
		rows[i] = make([]*string, len(row))
		for j, cell := range row {
			if cell != nil {
				rows[i][j] = new(cellText(cell, r.Columns[j].Type))
			}
		}
	}
	return rows
}

func cellText(cell any, t sqltree.Type) string {
	switch v := cell.(type) {
	case string:
		return v
	case []byte:
		return base64.StdEncoding.EncodeToString(v)
	case float64:
		if t.Name == "FLOAT" {
			return JavaFloat(v, 32)
		}
		return JavaFloat(v, 64)
	case time.Time:
		switch v = v.UTC(); t.Name {
		case "DATE":
			return v.Format(time.DateOnly)
		case "TIMESTAMP_NTZ":
			return v.Format("2006-01-02T15:04:05.000")
		}
		return v.Format("2006-01-02T15:04:05.000Z")
	case []any:
		return nestedText(v, t)
	}
	return fmt.Sprint(cell)
}

// nestedText writes an array, a map or a struct as JSON with every scalar quoted.
func nestedText(cells []any, t sqltree.Type) string {
	quote := func(s string) string {
		quoted, _ := jsontext.AppendQuote(nil, s) // invalid UTF-8 is replaced
		return string(quoted)
	}
	var parts []string
	for i, cell := range cells {
		field, text := t.Fields[i%len(t.Fields)], "null"
		if cell != nil {
			if text = cellText(cell, field.Type); field.Type.Fields == nil {
				text = quote(text)
			}
		}
		switch {
		case t.Name == "STRUCT":
			parts = append(parts, quote(field.Name)+":"+text)
		case t.Name == "MAP" && i%2 == 1:
			parts[i/2] += ":" + text
		default:
			parts = append(parts, text)
		}
	}
	if t.Name == "ARRAY" {
		return "[" + strings.Join(parts, ",") + "]"
	}
	return "{" + strings.Join(parts, ",") + "}"
}

// JavaFloat spells a float of 32 or 64 bits as Java does: 1.0, 1.0E10, Infinity.
func JavaFloat(f float64, bits int) string {
	withPoint := func(s string) string {
		if strings.Contains(s, ".") {
			return s
		}
		return s + ".0"
	}
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return "NaN"
	case math.IsInf(f, 1):
		return "Infinity"
	case math.IsInf(f, -1):
		return "-Infinity"
	case size == 0 || 1e-3 <= size && size < 1e7:
		return withPoint(strconv.FormatFloat(f, 'f', -1, bits))
	}
	digits, exponent, _ := strings.Cut(strconv.FormatFloat(f, 'e', -1, bits), "e")
	power, _ := strconv.Atoi(exponent)
	return withPoint(digits) + "E" + strconv.Itoa(power)
}

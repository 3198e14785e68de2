package convert

import (
	"bytes"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

// IsZeroDefault reports whether a default is one that Debezium also gives in place of a function.
func IsZeroDefault(n *connect.Node, value []byte) bool {
	switch {
	case len(value) == 0:
		return true
	case n.Meaning >= connect.MeansDate:
		t, err := momentOf(n, value)
		return err == nil && t.Unix() == 0 && t.Nanosecond() == 0
	case n.Meaning >= connect.MeansTime:
		text, err := appendTime(nil, n, value)
		return err == nil && bytes.HasPrefix(text, []byte("00:00:00.000000"))
	case n.Wire == connect.WireAny:
		return string(packed.LiteralOf(value).Text) == "false" || isZeroDefaultText(packed.LiteralOf(value).Text)
	case n.IsDecimal(), n.Wire == connect.WireString:
		return isZeroDefaultText(value)
	case n.Wire == connect.WireStruct:
		for i, cell := range packed.Row(value).Cells(nil) {
			if cell.State == packed.Present && n.Fields[i].Name != "precision" && !IsZeroDefault(n.Fields[i], cell.Value) {
				return false
			}
		}
		return true
	default: // a boolean, a number or bytes
		return !n.IsNested() && len(bytes.Trim(value, "\x00")) == 0
	}
}

func isZeroDefaultText(text []byte) bool {
	switch string(text) {
	case "", "{}", "00000000-0000-0000-0000-000000000000", "P0Y0M0DT0H0M0S":
		return true
	case "CURRENT_USER", "CURRENT_ROLE", "CURRENT_SCHEMA", "CURRENT_CATALOG", "SESSION_USER", "SYSTEM_USER", "USER":
		return true // functions without brackets, which Debezium takes for text
	}
	n, err := decimal.Parse(text)
	return err == nil && n.Digits() == 0
}

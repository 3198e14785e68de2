package convert

import (
	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/delta"
)

// Holding returns a type for a value that to has refused. schema.Holding states its contract.
func Holding(n *connect.Node, value []byte, to delta.Type, key bool) (delta.Type, bool) {
	if n.HasRange() && !holds(n, value, n.DefaultType(), false) {
		return delta.Type{}, false
	}
	for _, t := range append(widerTypes(n, value, to), delta.Type{Kind: delta.String}) {
		if holds(n, value, t, key) {
			return t, true
		}
	}
	return delta.Type{}, false
}

func holds(n *connect.Node, value []byte, t delta.Type, key bool) bool {
	convert, err := With(n, t, Options{Key: key})
	if err == nil {
		_, err = convert(nil, value)
	}
	return err == nil
}

// widerTypes lists the types to try before STRING, narrowest first.
func widerTypes(n *connect.Node, value []byte, to delta.Type) (types []delta.Type) {
	switch {
	case to.Kind == delta.Date:
		return []delta.Type{{Kind: delta.TimestampNTZ}}
	case to.Kind == delta.Float && n.Wire != connect.WireString && !n.IsDecimal(): // those two would take the nearest DOUBLE
		return []delta.Type{{Kind: delta.Double}}
	case !to.Kind.IsInteger() && to.Kind != delta.Decimal:
		return nil
	}
	for k := to.Kind + 1; k.IsInteger(); k++ {
		types = append(types, delta.Type{Kind: k})
	}
	number, ok := numberOf(n, value)
	if !ok || number.Precision() > delta.MaxPrecision {
		return types
	}
	// The DECIMAL has every digit that there is, so that the next long value need not change the column again.
	scale := max(to.Scale, number.Scale())
	if to.Kind.IsInteger() && scale > 0 {
		scale = max(scale, connect.UnsizedScale) // which still leaves room for any BIGINT
	}
	whole := number.Precision() - number.Scale()
	return append(types, delta.Type{Kind: delta.Decimal, Precision: delta.MaxPrecision, Scale: min(scale, delta.MaxPrecision-whole)})
}

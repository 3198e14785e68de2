package sink

import (
	"bytes"
	"cmp"
	"fmt"
	"unicode/utf8"

	"github.com/lakesink/lakesink/schema"
)

// maxBoundLength keeps long text keys out of statements.
const maxBoundLength = 256

// bound is the range of one key column in a batch. Delta skips files by conditions on the target alone, so a
// statement states the range as literals. A wrong bound would turn an update into a second row.
type bound struct {
	low, high []byte
	seen      bool
	null      bool
}

func (b *bound) include(kind schema.Kind, c schema.Cell) {
	if c.State != schema.Present {
		b.null = true
		return
	}
	if !isOrdered(kind) {
		return
	}
	if !b.seen || compareValues(kind, c.Value, b.low) < 0 {
		b.low = append(b.low[:0], c.Value...)
	}
	if !b.seen || compareValues(kind, c.Value, b.high) > 0 {
		b.high = append(b.high[:0], c.Value...)
	}
	b.seen = true
}

// isOrdered reports whether Delta keeps statistics of the kind, in an order that is surely ours.
func isOrdered(kind schema.Kind) bool {
	switch kind {
	case schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt, schema.Decimal, schema.String,
		schema.Date, schema.Timestamp, schema.TimestampNTZ:
		return true
	default:
		return false
	}
}

func compareValues(kind schema.Kind, a, b []byte) int {
	switch kind {
	case schema.String:
		return bytes.Compare(a, b)
	case schema.Decimal:
		return cmp.Or(cmp.Compare(int8(a[0]), int8(b[0])), bytes.Compare(a[1:], b[1:]))
	default:
		return cmp.Compare(intOf(a), intOf(b))
	}
}

// conditions returns what holds for the column, written as ref, in every row that has one of the batch's keys.
func (b *bound) conditions(ref string, typ schema.Type) []string {
	if !b.seen || b.null {
		return nil
	}
	low := b.low
	if len(low) > maxBoundLength {
		end := maxBoundLength
		for !utf8.RuneStart(low[end]) {
			end--
		}
		low = low[:end]
	}
	conditions := []string{fmt.Sprintf("%s >= %s", ref, literal(typ, low))}
	if len(b.high) <= maxBoundLength {
		conditions = append(conditions, fmt.Sprintf("%s <= %s", ref, literal(typ, b.high)))
	}
	return conditions
}

// equals returns the operator that matches the column: only = is known to prune files while a join runs.
func (b *bound) equals() string {
	if b.null {
		return "<=>"
	}
	return "="
}

package export

import (
	"context"
	"fmt"
	"maps"
	"math/big"
	"slices"
)

const (
	maxRanges  = 2048
	maxScanned = 1 << 16 // ranges in a result from which the first sums are made
	sumDigits  = 12      // in hex
)

// rangeSums finds rows that appear outside a watermark's window: years behind it, or too far ahead for it to follow.
// It sums a hash of each row's cursor and key by ranges of the cursor, and the next run sends again the ranges whose
// sums have changed. It is stored.
//
// All ranges have one width, a power of two, and each is named by its end nearer to zero. Only those that have rows are
// listed, so a stray value costs one entry.
type rangeSums struct {
	Version *int64            `json:"version,omitempty"` // the table's, just before the sums were taken
	Width   *big.Int          `json:"width"`
	Sums    map[string]uint64 `json:"sums"`
}

// lateRanges are the ranges of a plan's sums that have rows to send.
type lateRanges struct {
	From  string     `json:"from"` // the lowest cursor among them, by which the warehouse can skip files
	Names []*big.Int `json:"names"`
}

func (c *rangeSums) valid() bool { return c == nil || c.Width != nil && c.Width.Sign() > 0 }

// takenAt reports whether the sums are known to be of a version of the table.
func (c *rangeSums) takenAt(version *int64) bool {
	return c != nil && version != nil && c.Version != nil && *version == *c.Version
}

// rangeOf returns the name of the range that holds a number.
func (c *rangeSums) rangeOf(n *big.Int) *big.Int {
	return new(big.Int).Sub(n, new(big.Int).Rem(n, c.Width))
}

// add doubles the width whenever there are too many ranges. Sums add up, so that needs no new statement.
func (c *rangeSums) add(name *big.Int, sum uint64) {
	c.merge(name, sum)
	for len(c.Sums) > maxRanges {
		narrow := c.Sums
		c.Width, c.Sums = new(big.Int).Lsh(c.Width, 1), map[string]uint64{}
		for name, sum := range narrow {
			c.merge(integer(name), sum)
		}
	}
}

func (c *rangeSums) merge(n *big.Int, sum uint64) {
	name := c.rangeOf(n).String()
	c.Sums[name] = (c.Sums[name] + sum) & sumMask
}

const sumMask = 1<<(4*sumDigits) - 1

// integer reads a number that the warehouse has computed. NULL is 0.
func integer(text string) *big.Int {
	if n, ok := new(big.Int).SetString(text, 10); ok {
		return n
	}
	return new(big.Int)
}

func sumOf(text string) uint64 { return new(big.Int).And(integer(text), big.NewInt(sumMask)).Uint64() }

// rangeScan is one statement's view of the ranges: the next sums, and how they differ from the last.
type rangeScan struct {
	last, next *rangeSums
	// gained has the ranges that had no rows, and is a rangeSums only so that it stays small.
	gained *rangeSums
	lowest rangeStart
	// changed had other rows before. Some may only have lost rows, as each update makes one do.
	changed []rangeStart

	ranges int
	spread bool // some range has more than one value
}

type rangeStart struct {
	name   *big.Int
	cursor string // its lowest
}

func newRangeScan(last *rangeSums) *rangeScan {
	empty := func() *rangeSums { return &rangeSums{Width: last.Width, Sums: map[string]uint64{}} }
	return &rangeScan{last: last, next: empty(), gained: empty()}
}

// add takes a range: the sum of its counted rows, that of its compared rows if it has any, and its extreme cursors.
func (v *rangeScan) add(name, counted, compared, lowest, highest string) {
	r := rangeStart{integer(name), lowest}
	v.next.add(r.name, sumOf(counted))
	v.ranges, v.spread = v.ranges+1, v.spread || lowest != highest
	switch was, known := v.last.Sums[r.name.String()]; {
	case compared == "":
	case !known:
		v.markLate(r)
	case was != sumOf(compared):
		v.changed = append(v.changed, r)
	}
}

func (v *rangeScan) markLate(r rangeStart) {
	v.gained.add(r.name, 0)
	if v.lowest.name == nil || r.name.Cmp(v.lowest.name) < 0 {
		v.lowest = r
	}
}

func (v *rangeScan) late() *lateRanges {
	if v.lowest.name == nil {
		return nil
	}
	names := map[string]*big.Int{}
	for name := range v.gained.Sums { // which is never wider than next
		wide := v.next.rangeOf(integer(name))
		names[wide.String()] = wide
	}
	return &lateRanges{v.lowest.cursor, slices.SortedFunc(maps.Values(names), (*big.Int).Cmp)}
}

// rangeScanner takes a table's range sums.
type rangeScanner struct {
	source   *source
	table    *Table
	counted  string // the condition on the rows that the next sums cover
	compared string // and on those that the last ones did
}

// compare finds the ranges whose rows are not those of the last sums. With no last sums, all compared rows are late.
func (s rangeScanner) compare(ctx context.Context, last *rangeSums) (*rangeScan, error) {
	if last == nil {
		return s.firstScan(ctx)
	}
	v, err := s.scan(ctx, last)
	if err == nil {
		err = s.dropShrunken(ctx, v, last)
	}
	for _, r := range v.changed {
		v.markLate(r)
	}
	return v, err
}

// firstScan looks for a width. It starts from the span of the cursor, and narrows while stray values make that too wide.
func (s rangeScanner) firstScan(ctx context.Context) (*rangeScan, error) {
	t, shift := s.table, 0
	sql := fmt.Sprintf("SELECT count(*), min(%s), max(%[1]s) FROM %s%s", t.cursor.number(), t.from(nil), t.where(s.counted))
	err := s.source.scan(ctx, sql, func(row []string, _ int64) {
		if number(row[0]) > maxScanned {
			span := new(big.Int).Sub(integer(row[2]), integer(row[1]))
			shift = span.Quo(span, big.NewInt(maxScanned)).BitLen()
		}
	})
	if err != nil {
		return nil, err
	}
	for {
		v, err := s.scan(ctx, &rangeSums{Width: new(big.Int).Lsh(big.NewInt(1), uint(shift))})
		switch {
		case err != nil || shift == 0 || v.ranges >= maxRanges/4:
			return v, err
		case v.spread:
			shift = max(shift-big.NewInt(int64(maxScanned/v.ranges)).BitLen()+1, 0)
		default:
			shift = 0
		}
	}
}

func (s rangeScanner) scan(ctx context.Context, last *rangeSums) (*rangeScan, error) {
	t, c, v := s.table, s.table.cursor, newRangeScan(last)
	sql := fmt.Sprintf("SELECT r, sum(h), sum(CASE WHEN compared THEN h END), min(c), max(c) "+
		"FROM (SELECT %s AS r, %s AS h, (%s) AS compared, %s AS c FROM %s%s) AS w GROUP BY 1",
		c.rangeName(last), c.keyHash, s.compared, c.name, t.from(nil), t.where(s.counted))
	return v, s.source.scan(ctx, sql, func(row []string, _ int64) { v.add(row[0], row[1], row[2], row[3], row[4]) })
}

// dropShrunken leaves out the changed ranges that have only lost rows, which a sum cannot show but the table's earlier
// version can. That version is believed only where it gives the sum that was stored, since a filter may depend on the
// time or on other tables. If it cannot be read any more, every changed range is sent.
func (s rangeScanner) dropShrunken(ctx context.Context, v *rangeScan, last *rangeSums) error {
	if len(v.changed) == 0 || last.Version == nil {
		return nil
	}
	names := make([]*big.Int, len(v.changed))
	for i, r := range v.changed {
		names[i] = r.name
	}
	t, c := s.table, s.table.cursor
	hashes := func(version *int64, was int) string {
		return fmt.Sprintf("SELECT %s AS r, %s AS h, %d AS was FROM %s%s",
			c.rangeName(last), c.keyHash, was, t.from(version), t.where(s.compared, c.inRanges(last, names)))
	}
	sql := fmt.Sprintf("SELECT r, sum(h * was) FROM (SELECT r, h, sum(was) AS was, sum(1 - was) AS has "+
		"FROM (%s UNION ALL %s) AS u GROUP BY 1, 2) AS g GROUP BY 1 HAVING max(has - was) <= 0", hashes(last.Version, 1), hashes(nil, 0))
	shrunken := map[string]bool{}
	err := s.source.scan(ctx, sql, func(row []string, _ int64) { shrunken[row[0]] = last.Sums[row[0]] == sumOf(row[1]) })
	v.changed = slices.DeleteFunc(v.changed, func(r rangeStart) bool { return shrunken[r.name.String()] })
	return unlessRefused(err)
}

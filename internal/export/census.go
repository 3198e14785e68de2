package export

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/rows"
	"github.com/lakesink/lakesink/schema"
)

// A row can appear with any cursor: years behind the window, or so far ahead that the watermark must not follow it.
// A census finds those. It sums a hash of each row's cursor and key by ranges of the cursor, so it reads no other
// column, and the next run sends again the ranges whose sums have changed.

const (
	maxRanges   = 2048
	maxSurveyed = 1 << 16 // ranges in a result from which the first census is made
	sumDigits   = 12      // in hex
)

// census is stored data. Its ranges are of the cursor as a number, which for a time is days or microseconds. Each has
// the same width, a power of two, and is named by its end nearer to zero. Only those that have rows are listed, so a
// stray value costs one entry.
type census struct {
	Version *int64            `json:"version,omitempty"` // the table's, just before the census was taken
	Width   *big.Int          `json:"width"`
	Sums    map[string]uint64 `json:"sums"`
}

// lateRanges are the ranges of a plan's census that have rows to send.
type lateRanges struct {
	From  string     `json:"from"` // the lowest cursor among them, by which the warehouse can skip files
	Names []*big.Int `json:"names"`
}

func (c *census) valid() bool { return c == nil || c.Width != nil && c.Width.Sign() > 0 }

// rangeOf returns the name of the range that holds a number.
func (c *census) rangeOf(n *big.Int) *big.Int {
	return new(big.Int).Sub(n, new(big.Int).Rem(n, c.Width))
}

// add doubles the width whenever there are too many ranges. Sums add up, so that needs no new statement.
func (c *census) add(name *big.Int, sum uint64) {
	c.merge(name, sum)
	for len(c.Sums) > maxRanges {
		narrow := c.Sums
		c.Width, c.Sums = new(big.Int).Lsh(c.Width, 1), map[string]uint64{}
		for name, sum := range narrow {
			c.merge(integer(name), sum)
		}
	}
}

func (c *census) merge(n *big.Int, sum uint64) {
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

// A survey is one statement's view of the ranges: the next census, and how it differs from the last.
type survey struct {
	next *census
	// gained has the ranges that had no rows, and is a census only so that it stays small.
	gained *census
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

func (v *survey) markLate(r rangeStart) {
	if v.gained.add(r.name, 0); v.lowest.name == nil || r.name.Cmp(v.lowest.name) < 0 {
		v.lowest = r
	}
}

func (v *survey) late() *lateRanges {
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

// takeCensus counts the rows that meet one condition for the plan, and finds the ranges in which those that meet
// another are not the ones that the last census counted. With no last census, all of those are late.
func (s *source) takeCensus(ctx context.Context, last *census, counted, compared string) (*census, *lateRanges, error) {
	var v *survey
	var err error
	if last == nil {
		v, err = s.firstSurvey(ctx, counted, compared)
	} else if v, err = s.survey(ctx, last, counted, compared); err == nil {
		err = s.dropShrunken(ctx, v, last, compared)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, r := range v.changed {
		v.markLate(r)
	}
	return v.next, v.late(), nil
}

// firstSurvey looks for a width. It starts from the span of the cursor, and narrows while stray values make that too wide.
func (s *source) firstSurvey(ctx context.Context, counted, compared string) (*survey, error) {
	shift := 0
	sql := fmt.Sprintf("SELECT count(*), min(%s), max(%[1]s) FROM %s%s", s.cursorNumber(), s.from(nil), s.where(counted))
	err := s.scan(ctx, sql, func(row []string, _ int64) {
		if number(row[0]) > maxSurveyed {
			span := new(big.Int).Sub(integer(row[2]), integer(row[1]))
			shift = span.Quo(span, big.NewInt(maxSurveyed)).BitLen()
		}
	})
	for err == nil {
		var v *survey
		v, err = s.survey(ctx, &census{Width: new(big.Int).Lsh(big.NewInt(1), uint(shift))}, counted, compared)
		switch {
		case err != nil:
		case shift == 0 || v.ranges >= maxRanges/4:
			return v, nil
		case v.spread:
			shift = max(shift-big.NewInt(int64(maxSurveyed/v.ranges)).BitLen()+1, 0)
		default:
			shift = 0
		}
	}
	return nil, err
}

func (s *source) survey(ctx context.Context, last *census, counted, compared string) (*survey, error) {
	empty := func() *census { return &census{Width: last.Width, Sums: map[string]uint64{}} }
	v := &survey{next: empty(), gained: empty()}
	sql := fmt.Sprintf("SELECT r, sum(h), sum(CASE WHEN compared THEN h END), min(c), max(c) FROM (SELECT %s AS r, %s AS h, (%s) AS compared, %s AS c FROM %s%s) AS w GROUP BY 1",
		s.rangeName(last), s.keyHash(), compared, databricks.Ident(s.cursor.Name), s.from(nil), s.where(counted))
	return v, s.scan(ctx, sql, func(row []string, _ int64) {
		r := rangeStart{integer(row[0]), row[3]}
		v.next.add(r.name, sumOf(row[1]))
		v.ranges, v.spread = v.ranges+1, v.spread || row[3] != row[4]
		switch was, known := last.Sums[r.name.String()]; {
		case row[2] == "":
		case !known:
			v.markLate(r)
		case was != sumOf(row[2]):
			v.changed = append(v.changed, r)
		}
	})
}

// dropShrunken spares the changed ranges that have only lost rows, which a sum cannot show but the table's earlier
// version can. That version is believed only where it gives the sum that was stored, since a filter may depend on the
// time or on other tables. If it cannot be read any more, every changed range is sent.
func (s *source) dropShrunken(ctx context.Context, v *survey, last *census, compared string) error {
	if len(v.changed) == 0 || last.Version == nil {
		return nil
	}
	names := make([]*big.Int, len(v.changed))
	for i, r := range v.changed {
		names[i] = r.name
	}
	rows := func(version *int64, was int) string {
		return fmt.Sprintf("SELECT %s AS r, %s AS h, %d AS was FROM %s%s", s.rangeName(last), s.keyHash(), was, s.from(version), s.where(compared, s.inRanges(last, names)))
	}
	sql := fmt.Sprintf("SELECT r, sum(h * was) FROM (SELECT r, h, sum(was) AS was, sum(1 - was) AS has FROM (%s UNION ALL %s) AS u GROUP BY 1, 2) AS g "+
		"GROUP BY 1 HAVING max(has - was) <= 0", rows(last.Version, 1), rows(nil, 0))
	shrunken := map[string]bool{}
	err := s.scan(ctx, sql, func(row []string, _ int64) { shrunken[row[0]] = last.Sums[row[0]] == sumOf(row[1]) })
	v.changed = slices.DeleteFunc(v.changed, func(r rangeStart) bool { return shrunken[r.name.String()] })
	return unlessRefused(err)
}

// unlessRefused drops the warehouse's refusal of a statement that a run can do without.
func unlessRefused(err error) error {
	if _, answered := errors.AsType[*databricks.Error](err); answered && !Passing(err) {
		return nil
	}
	return err
}

func (s *source) cursorNumber() string {
	switch cursor := databricks.Ident(s.cursor.Name).String(); rows.TypeOf(s.cursor.Type).Kind {
	case schema.Date:
		return "unix_date(" + cursor + ")"
	case schema.Timestamp, schema.TimestampNTZ:
		return "unix_micros(CAST(" + cursor + " AS TIMESTAMP))"
	default:
		return cursor
	}
}

// rangeName is rangeOf in SQL.
func (s *source) rangeName(c *census) string {
	return fmt.Sprintf("%s - %[1]s %% %d", s.cursorNumber(), c.Width)
}

func (s *source) inRanges(c *census, names []*big.Int) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = name.String()
	}
	return fmt.Sprintf("%s IN (%s)", s.rangeName(c), strings.Join(texts, ", "))
}

// keyHash has the key as well as the cursor, or a row that leaves a day would hide one that arrives on it.
func (s *source) keyHash() string {
	fields := "'at', " + s.cursorNumber()
	for i, name := range s.keys {
		if c, ok := s.column(name); ok {
			fields += fmt.Sprintf(", 'k%d', %s", i, databricks.Ident(c.Name))
		}
	}
	return fmt.Sprintf("CAST(conv(substr(md5(to_json(named_struct(%s))), 1, %d), 16, 10) AS DECIMAL(16,0))", fields, sumDigits)
}

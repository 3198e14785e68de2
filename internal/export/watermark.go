package export

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/query"
	"github.com/lakesink/lakesink/schema"
)

// A row can be committed after the export has passed its cursor. The window is the rows from the look-back up to
// the watermark itself. They are hashed into buckets, and the position keeps a digest of each, so the next run reads
// again only the buckets that have changed: late rows arrive, and few others are repeated.

const (
	defaultLookback = 5 * time.Minute
	bucketDigits    = 3 // of a hash in hex, so there are 4,096
)

func isCursor(t schema.Type) bool {
	return schema.TinyInt <= t.Kind && t.Kind <= schema.BigInt || t.Kind == schema.Decimal && t.Scale == 0 || isTime(t)
}

func isTime(t schema.Type) bool { return schema.Date <= t.Kind && t.Kind <= schema.TimestampNTZ }

func (s *source) findCursor() (err error) {
	var found bool
	s.cursor, found = s.column(s.spec.Cursor)
	t := query.TypeOf(s.cursor.Type)
	switch {
	case s.spec.Cursor == "":
		return fmt.Errorf("the mode watermark needs a cursor: %s", s.suggestCursor())
	case !found:
		return fmt.Errorf("it has no column %q: %s", s.spec.Cursor, s.suggestCursor())
	case !isCursor(t):
		return fmt.Errorf("%s is %s, and a cursor must be a date, a timestamp or an integer: %s", s.cursor.Name, s.cursor.Type, s.suggestCursor())
	case s.spec.Lookback == "":
		if isTime(t) && t.Kind != schema.Date {
			s.lookback.Time = defaultLookback
		}
		return nil
	}
	if s.lookback, err = config.ParseLookback(s.spec.Lookback); err != nil {
		return fmt.Errorf("%s: %w", s.option("lookback"), err)
	}
	if isTime(t) && s.lookback.Count > 0 || !isTime(t) && s.lookback.Time > 0 {
		return fmt.Errorf("%s %s does not suit %s, which is %s: a time takes a unit, as in 10m or 2d, and an integer takes none",
			s.option("lookback"), s.spec.Lookback, s.cursor.Name, s.cursor.Type)
	}
	return nil
}

var changeNames = regexp.MustCompile(`(?i)updat|modif|chang|edit|last_?mod|_op_time|version`)

// suggestCursor prefers a column whose name says that it moves with every change, then the finest type.
func (s *source) suggestCursor() string {
	rank := func(c databricks.Column) (n int) {
		t := query.TypeOf(c.Type)
		for _, good := range []bool{changeNames.MatchString(c.Name), isTime(t) && t.Kind != schema.Date, isTime(t), slices.Contains(s.keys, c.Name)} {
			if n *= 2; good {
				n++
			}
		}
		return n
	}
	fit := slices.DeleteFunc(slices.Clone(s.columns), func(c databricks.Column) bool { return !isCursor(query.TypeOf(c.Type)) })
	if len(fit) == 0 {
		return "no column is a date, a timestamp or an integer, so use the mode changes or full"
	}
	slices.SortStableFunc(fit, func(a, b databricks.Column) int { return rank(b) - rank(a) })
	advice, lead := fmt.Sprintf("try %s %s (%s)", s.option("cursor"), fit[0].Name, strings.ToUpper(fit[0].Type)), "; others that would do are "
	for _, c := range fit[1:min(len(fit), 6)] {
		advice, lead = advice+lead+c.Name, ", "
	}
	return advice
}

// planWatermark reads the new window before the old, and both before any row. So a row that is committed meanwhile
// may be sent twice, but is never taken to have been sent.
func (s *source) planWatermark(ctx context.Context, from Position) (work bool, err error) {
	p, cursor, beyond := &s.plan, databricks.Ident(s.cursor.Name), ""
	if from.Watermark != nil {
		p.Kind, beyond = rowsKind, fmt.Sprintf("%s > %s OR %[1]s IS NULL", cursor, literal(s.cursor, *from.Watermark))
	}
	var highest string
	err = s.scan(ctx, fmt.Sprintf("SELECT max(%s), count(*) - count(%[1]s) FROM %s%s", cursor, s.from(nil), s.where(beyond)), func(row []string, _ int64) {
		if highest = row[0]; row[1] != "0" {
			s.warn("%s is NULL in %s of its rows, which only the first run exports", s.cursor.Name, row[1])
		}
	})
	if p.Watermark = from.Watermark; highest != "" {
		p.Watermark = &highest
	}
	if err != nil || p.Watermark == nil {
		return true, err
	}
	if tomorrow := time.Now().AddDate(0, 0, 2).Format(time.DateOnly); isTime(query.TypeOf(s.cursor.Type)) && (*p.Watermark > tomorrow || strings.HasPrefix(*p.Watermark, "+")) {
		s.warn("%s reaches %s, in the future, so later runs will miss new rows: leave such rows out with %s", s.cursor.Name, *p.Watermark, s.option("where"))
	}

	if p.Window, err = s.window(ctx, *p.Watermark); err != nil || from.Watermark == nil {
		return true, err
	}
	before := p.Window
	if highest != "" {
		before, err = s.window(ctx, *from.Watermark)
	}
	for _, bucket := range before {
		if _, same := slices.BinarySearch(from.Window, bucket); !same {
			p.Late = append(p.Late, bucket[:bucketDigits])
		}
	}
	return highest != "" || len(p.Late) > 0, err
}

// window returns the digests of a watermark's window, in order. Each begins with its bucket.
func (s *source) window(ctx context.Context, watermark string) (buckets []string, _ error) {
	sql := fmt.Sprintf("SELECT substr(h, 1, %d), sum(CAST(conv(substr(h, 17, 15), 16, 10) AS DECIMAL(38,0))) FROM (SELECT %s AS h FROM %s%s) AS w GROUP BY 1",
		bucketDigits, s.rowHash(), s.from(nil), s.where(s.between(watermark, watermark)))
	err := s.scan(ctx, sql, func(row []string, _ int64) {
		buckets = append(buckets, fmt.Sprintf("%s%.6x", row[0], sha256.Sum256([]byte(row[1]))))
	})
	slices.Sort(buckets)
	return buckets, err
}

// rowHash takes the cursor as text too, since JSON keeps only its milliseconds.
func (s *source) rowHash() string {
	fields := fmt.Sprintf("'at', CAST(%s AS STRING)", databricks.Ident(s.cursor.Name))
	for i, c := range s.columns {
		fields += fmt.Sprintf(", 'c%d', %s", i, databricks.Ident(c.Name))
	}
	return "md5(to_json(named_struct(" + fields + ")))"
}

// between is true from the look-back before one value of the cursor, up to another.
func (s *source) between(low, high string) string {
	start := literal(s.cursor, low)
	switch back := s.lookback; {
	case back.Count > 0:
		start = fmt.Sprintf("CAST(%s AS DECIMAL(38,0)) - %d", databricks.Quote(low), back.Count)
	case back.Time > 0 && query.TypeOf(s.cursor.Type).Kind == schema.Date:
		start += fmt.Sprintf(" - INTERVAL %.0f DAYS", math.Ceil(back.Time.Hours()/24))
	case back.Time > 0:
		start += fmt.Sprintf(" - INTERVAL %.0f SECONDS", math.Ceil(back.Time.Seconds()))
	}
	return fmt.Sprintf("%s >= %s AND %[1]s <= %[3]s", databricks.Ident(s.cursor.Name), start, literal(s.cursor, high))
}

// pastWatermark returns the condition on the rows of a plan that follows a position, if it has one.
func (s *source) pastWatermark(from Position) string {
	p := &s.plan
	if p.Kind != rowsKind {
		return ""
	}
	wanted := fmt.Sprintf("%s > %s", databricks.Ident(s.cursor.Name), literal(s.cursor, *from.Watermark))
	if len(p.Late) > 0 {
		late := make([]string, len(p.Late))
		for i, bucket := range p.Late {
			late[i] = databricks.Quote(bucket)
		}
		wanted += fmt.Sprintf(" OR substr(%s, 1, %d) IN (%s)", s.rowHash(), bucketDigits, strings.Join(late, ", "))
	}
	return s.between(*from.Watermark, *cmp.Or(p.Watermark, from.Watermark)) + " AND (" + wanted + ")"
}

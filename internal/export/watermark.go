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
	"github.com/lakesink/lakesink/internal/rows"
	"github.com/lakesink/lakesink/schema"
)

// A row can be committed after the export has passed its cursor. The window is the rows from the look-back up to
// the watermark itself, and those whose cursor is NULL. They are hashed whole into buckets, and the position keeps a
// digest of each, so the next run reads again only the buckets that have changed: late rows arrive, and few others are
// repeated. All other rows are in the census.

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
	t := rows.TypeOf(s.cursor.Type)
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
		t := rows.TypeOf(c.Type)
		for _, good := range []bool{changeNames.MatchString(c.Name), isTime(t) && t.Kind != schema.Date, isTime(t), slices.Contains(s.keys, c.Name)} {
			if n *= 2; good {
				n++
			}
		}
		return n
	}
	fit := slices.DeleteFunc(slices.Clone(s.columns), func(c databricks.Column) bool { return !isCursor(rows.TypeOf(c.Type)) })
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

// planWatermark takes the digests that it will save before those that it compares, and all of them before any row. So
// a row that is committed meanwhile may be sent twice, but is never taken to have been sent.
func (s *source) planWatermark(ctx context.Context, from Position) (work bool, err error) {
	p, horizon := &s.plan, s.horizon()
	if from.Watermark != nil {
		p.Kind = rowsKind
		if p.Again = s.startsAgain(from, horizon); p.Again {
			from = Position{}
		}
	}
	version, err := s.currentVersion(ctx)
	if err != nil {
		return false, err
	}
	if last := from.Census; last != nil && version != nil && last.Version != nil && *version == *last.Version && s.id != "" && s.where() == "" {
		p.Watermark, p.Window, p.Census = from.Watermark, from.Window, last
		return false, nil
	}
	if p.Watermark, err = s.highest(ctx, from.Watermark, horizon); err != nil || p.Watermark == nil {
		return true, err
	}

	// A position that has no census, such as one that was set by hand, vouches for the rows behind it.
	compared := "false"
	switch {
	case from.Census != nil:
		compared = s.outsideWindow(*from.Watermark, horizon)
	case from.Watermark != nil && horizon != "":
		compared = s.compare(">", horizon)
	}
	if p.Census, p.LateRanges, err = s.takeCensus(ctx, from.Census, s.outsideWindow(*p.Watermark, horizon), compared); err != nil {
		return false, err
	}
	p.Census.Version = version

	if p.Window, err = s.window(ctx, *p.Watermark); err != nil || from.Watermark == nil {
		return true, err
	}
	before, moved := p.Window, *p.Watermark != *from.Watermark
	if moved {
		before, err = s.window(ctx, *from.Watermark)
	}
	for _, bucket := range before {
		if _, same := slices.BinarySearch(from.Window, bucket); !same {
			p.Late = append(p.Late, bucket[:bucketDigits])
		}
	}
	return moved || len(p.Late) > 0 || p.LateRanges != nil, err
}

// startsAgain reports whether the rows behind a position cannot be taken to have been exported.
func (s *source) startsAgain(from Position, horizon string) bool {
	switch watermark := *from.Watermark; {
	case s.reselects(from):
		s.warn("its filter, columns, query, key or topic have changed since its position was saved, so every row is exported again")
	case horizon != "" && from.Census == nil && len(from.Window) > 0 && (watermark > horizon || strings.HasPrefix(watermark, "+")):
		s.warn("its saved watermark, %s, is in the future and has hidden new rows, so every row is exported again", watermark)
	default:
		return false
	}
	return true
}

// horizon returns the latest time that can be now, or nothing for an integer. The watermark does not pass it, so that
// the window stays where rows are being written.
func (s *source) horizon() string {
	const furthestZone, clockError = 14 * time.Hour, 5 * time.Minute
	switch now := s.plan.Began.Add(clockError); rows.TypeOf(s.cursor.Type).Kind {
	case schema.Timestamp:
		return now.Format(time.RFC3339)
	case schema.TimestampNTZ:
		return now.Add(furthestZone).Format("2006-01-02T15:04:05")
	case schema.Date:
		return now.Add(furthestZone).Format(time.DateOnly)
	default:
		return ""
	}
}

// currentVersion returns nil for a source that has no versions, or does not show them.
func (s *source) currentVersion(ctx context.Context) (*int64, error) {
	if !s.versioned {
		return nil, nil
	}
	s.statements.Add(1)
	version, err := s.client.Version(ctx, s.spec.Table)
	if err != nil {
		return nil, unlessRefused(err)
	}
	return &version, nil
}

// highest returns the next watermark, which is nil until some row has a cursor within the horizon.
func (s *source) highest(ctx context.Context, watermark *string, horizon string) (*string, error) {
	var conditions []string
	if watermark != nil {
		conditions = append(conditions, s.compare(">", *watermark))
	}
	if horizon != "" {
		conditions = append(conditions, s.compare("<=", horizon))
	}
	sql := fmt.Sprintf("SELECT max(%s) FROM %s%s", databricks.Ident(s.cursor.Name), s.from(nil), s.where(conditions...))
	err := s.scan(ctx, sql, func(row []string, _ int64) {
		if row[0] != "" {
			watermark = &row[0]
		}
	})
	return watermark, err
}

// window returns the digests of a watermark's window, in order. Each begins with its bucket.
func (s *source) window(ctx context.Context, watermark string) (buckets []string, _ error) {
	sql := fmt.Sprintf("SELECT substr(h, 1, %d), sum(CAST(conv(substr(h, 17, 15), 16, 10) AS DECIMAL(38,0))) FROM (SELECT %s AS h FROM %s%s) AS w GROUP BY 1",
		bucketDigits, s.rowHash(), s.from(nil), s.where(s.inWindow(watermark)))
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

func (s *source) compare(operator, value string) string {
	return fmt.Sprintf("%s %s %s", databricks.Ident(s.cursor.Name), operator, literal(s.cursor, value))
}

// lookBack returns the start of a watermark's window.
func (s *source) lookBack(watermark string) string {
	switch start, back := literal(s.cursor, watermark), s.lookback; {
	case back.Count > 0:
		return fmt.Sprintf("CAST(%s AS DECIMAL(38,0)) - %d", databricks.Quote(watermark), back.Count)
	case back.Time > 0 && rows.TypeOf(s.cursor.Type).Kind == schema.Date:
		return start + fmt.Sprintf(" - INTERVAL %.0f DAYS", math.Ceil(back.Time.Hours()/24))
	case back.Time > 0:
		return start + fmt.Sprintf(" - INTERVAL %.0f SECONDS", math.Ceil(back.Time.Seconds()))
	default:
		return start
	}
}

func (s *source) inWindow(watermark string) string {
	return fmt.Sprintf("%s >= %s AND %s OR %[1]s IS NULL", databricks.Ident(s.cursor.Name), s.lookBack(watermark), s.compare("<=", watermark))
}

// outsideWindow is true of the rows that neither the window nor a later watermark will find.
func (s *source) outsideWindow(watermark, horizon string) string {
	behind := fmt.Sprintf("%s < %s", databricks.Ident(s.cursor.Name), s.lookBack(watermark))
	if horizon == "" {
		return behind
	}
	return behind + " OR " + s.compare(">", horizon)
}

// pastWatermark returns the condition on the rows of a plan that follows a position, if it has one.
func (s *source) pastWatermark(from Position) string {
	p := &s.plan
	if p.Kind != rowsKind || p.Again {
		return ""
	}
	wanted := s.compare(">", *from.Watermark) + " AND " + s.compare("<=", *cmp.Or(p.Watermark, from.Watermark))
	if len(p.Late) > 0 {
		late := make([]string, len(p.Late))
		for i, bucket := range p.Late {
			late[i] = databricks.Quote(bucket)
		}
		wanted += fmt.Sprintf(" OR (%s) AND substr(%s, 1, %d) IN (%s)", s.inWindow(*from.Watermark), s.rowHash(), bucketDigits, strings.Join(late, ", "))
	}
	if late := p.LateRanges; late != nil {
		wanted += " OR " + s.compare(">=", late.From) + " AND " + s.inRanges(p.Census, late.Names)
	}
	return wanted
}

package export

import (
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/rows"
	"github.com/lakesink/lakesink/schema"
)

// cursor is the column that a watermark follows. Its methods return SQL, and do no I/O.
//
// A row can be committed after the export has passed its cursor. The window is the rows from the look-back up to the
// watermark, and those whose cursor is NULL. They are hashed whole into buckets, and the position keeps a digest of each,
// so the next run reads again only the buckets that have changed. All other rows are covered by rangeSums.
type cursor struct {
	databricks.Column
	name     string // quoted
	kind     schema.Kind
	lookback config.Lookback
	rowHash  string // of every column
	keyHash  string // of the cursor and the key
}

const (
	defaultLookback = 5 * time.Minute
	bucketDigits    = 3 // of a hash in hex, so there are 4,096
)

func isCursor(t schema.Type) bool {
	return schema.TinyInt <= t.Kind && t.Kind <= schema.BigInt || t.Kind == schema.Decimal && t.Scale == 0 || isTime(t)
}

func isTime(t schema.Type) bool { return schema.Date <= t.Kind && t.Kind <= schema.TimestampNTZ }

func newCursor(t *Table) (c cursor, err error) {
	column, found := t.column(t.Spec.Cursor)
	typ := rows.TypeOf(column.Type)
	c = cursor{Column: column, name: databricks.Ident(column.Name).String(), kind: typ.Kind}
	c.rowHash, c.keyHash = c.hashes(t)
	switch {
	case t.Spec.Cursor == "":
		return c, fmt.Errorf("the mode watermark needs a cursor: %s", suggestCursor(t))
	case !found:
		return c, fmt.Errorf("it has no column %q: %s", t.Spec.Cursor, suggestCursor(t))
	case !isCursor(typ):
		return c, fmt.Errorf("%s is %s, and a cursor must be a date, a timestamp or an integer: %s", c.Name, c.Type, suggestCursor(t))
	case t.Spec.Lookback == "":
		if isTime(typ) && c.kind != schema.Date {
			c.lookback.Time = defaultLookback
		}
		return c, nil
	}
	c.lookback, err = config.ParseLookback(t.Spec.Lookback)
	if err != nil {
		return c, fmt.Errorf("%s: %w", t.Option("lookback"), err)
	}
	if isTime(typ) && c.lookback.Count > 0 || !isTime(typ) && c.lookback.Time > 0 {
		return c, fmt.Errorf("%s %s does not suit %s, which is %s: a time takes a unit, as in 10m or 2d, and an integer takes none",
			t.Option("lookback"), t.Spec.Lookback, c.Name, c.Type)
	}
	return c, nil
}

// hashes returns the SQL for rowHash and keyHash. The first takes the cursor as text too, since JSON keeps only its
// milliseconds. The second needs the key, or a row that leaves a day would hide one that arrives on it.
func (c cursor) hashes(t *Table) (row, key string) {
	row, key = "'at', CAST("+c.name+" AS STRING)", "'at', "+c.number()
	for i, column := range t.Columns {
		row += fmt.Sprintf(", 'c%d', %s", i, databricks.Ident(column.Name))
	}
	for i, name := range t.Keys {
		if column, ok := t.column(name); ok {
			key += fmt.Sprintf(", 'k%d', %s", i, databricks.Ident(column.Name))
		}
	}
	return "md5(to_json(named_struct(" + row + ")))",
		fmt.Sprintf("CAST(conv(substr(md5(to_json(named_struct(%s))), 1, %d), 16, 10) AS DECIMAL(16,0))", key, sumDigits)
}

var changeNames = regexp.MustCompile(`(?i)updat|modif|chang|edit|last_?mod|_op_time|version`)

// suggestCursor prefers a column whose name says that it moves with every change, then the finest type.
func suggestCursor(t *Table) string {
	rank := func(c databricks.Column) (n int) {
		typ := rows.TypeOf(c.Type)
		precise := isTime(typ) && typ.Kind != schema.Date
		for i, good := range []bool{slices.Contains(t.Keys, c.Name), isTime(typ), precise, changeNames.MatchString(c.Name)} {
			if good {
				n += 1 << i
			}
		}
		return n
	}
	fit := slices.DeleteFunc(slices.Clone(t.Columns), func(c databricks.Column) bool { return !isCursor(rows.TypeOf(c.Type)) })
	if len(fit) == 0 {
		return "no column is a date, a timestamp or an integer, so use the mode changes or full"
	}
	slices.SortStableFunc(fit, func(a, b databricks.Column) int { return rank(b) - rank(a) })
	advice := fmt.Sprintf("try %s %s (%s)", t.Option("cursor"), fit[0].Name, strings.ToUpper(fit[0].Type))
	lead := "; others that would do are "
	for _, c := range fit[1:min(len(fit), 6)] {
		advice, lead = advice+lead+c.Name, ", "
	}
	return advice
}

// horizon returns the latest time that can be now, or nothing for an integer. The watermark does not pass it, so that
// the window stays where rows are being written.
func (c cursor) horizon(now time.Time) string {
	const furthestZone, clockError = 14 * time.Hour, 5 * time.Minute
	switch now := now.Add(clockError); c.kind {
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

func (c cursor) compare(operator, value string) string {
	return fmt.Sprintf("%s %s %s", c.name, operator, literal(c.Column, value))
}

// windowStart returns the start of a watermark's window.
func (c cursor) windowStart(watermark string) string {
	switch start, back := literal(c.Column, watermark), c.lookback; {
	case back.Count > 0:
		return fmt.Sprintf("CAST(%s AS DECIMAL(38,0)) - %d", databricks.Quote(watermark), back.Count)
	case back.Time > 0 && c.kind == schema.Date:
		return start + fmt.Sprintf(" - INTERVAL %.0f DAYS", math.Ceil(back.Time.Hours()/24))
	case back.Time > 0:
		return start + fmt.Sprintf(" - INTERVAL %.0f SECONDS", math.Ceil(back.Time.Seconds()))
	default:
		return start
	}
}

func (c cursor) inWindow(watermark string) string {
	return fmt.Sprintf("%s >= %s AND %s OR %[1]s IS NULL", c.name, c.windowStart(watermark), c.compare("<=", watermark))
}

// outsideWindow is true of the rows that neither the window nor a later watermark will find.
func (c cursor) outsideWindow(watermark, horizon string) string {
	behind := fmt.Sprintf("%s < %s", c.name, c.windowStart(watermark))
	if horizon == "" {
		return behind
	}
	return behind + " OR " + c.compare(">", horizon)
}

// number returns the cursor as an integer: days or microseconds, for a time.
func (c cursor) number() string {
	switch c.kind {
	case schema.Date:
		return "unix_date(" + c.name + ")"
	case schema.Timestamp, schema.TimestampNTZ:
		return "unix_micros(CAST(" + c.name + " AS TIMESTAMP))"
	default:
		return c.name
	}
}

// rangeName is rangeOf in SQL.
func (c cursor) rangeName(sums *rangeSums) string {
	return fmt.Sprintf("%s - %[1]s %% %d", c.number(), sums.Width)
}

func (c cursor) inRanges(sums *rangeSums, names []*big.Int) string {
	texts := make([]string, len(names))
	for i, name := range names {
		texts[i] = name.String()
	}
	return fmt.Sprintf("%s IN (%s)", c.rangeName(sums), strings.Join(texts, ", "))
}

// toCompare returns the condition on the rows whose range sums are compared with a position's. A position that has no
// sums, such as one that was set by hand, counts the rows behind it as sent.
func (c cursor) toCompare(from Position, horizon string) string {
	switch {
	case from.Sums != nil:
		return c.outsideWindow(*from.Watermark, horizon)
	case from.Watermark != nil && horizon != "":
		return c.compare(">", horizon)
	}
	return "false"
}

// changedBuckets returns the buckets whose digests are not among the saved ones, which are sorted.
func changedBuckets(saved, digests []string) (buckets []string) {
	for _, digest := range digests {
		if _, same := slices.BinarySearch(saved, digest); !same {
			buckets = append(buckets, digest[:bucketDigits])
		}
	}
	return buckets
}

// restartReason says why the rows behind a watermark cannot be taken to have been exported, if they cannot.
func restartReason(t *Table, from Position, horizon string) string {
	switch watermark := *from.Watermark; {
	case t.selectionChanged(from):
		return "its filter, columns, query, key or topic have changed since its position was saved"
	case horizon != "" && from.Sums == nil && len(from.Window) > 0 && (watermark > horizon || strings.HasPrefix(watermark, "+")):
		return "its saved watermark, " + watermark + ", is in the future and has hidden new rows"
	}
	return ""
}

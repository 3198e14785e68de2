package convert

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/iso"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

const secondsPerDay = 24 * 60 * 60

// What the infinities are stored as: the ends of the range that every reader of a table can show.
var (
	firstMoment = time.Date(1, time.January, 1, 0, 0, 0, 0, time.UTC)
	lastMoment  = time.Date(9999, time.December, 31, 23, 59, 59, 999999000, time.UTC)

	firstDay, lastDay = firstMoment.Unix() / secondsPerDay, lastMoment.Unix() / secondsPerDay
)

// The infinities, as moments that no source can send.
var (
	infinity         = time.Unix(1<<60, 0).UTC()
	negativeInfinity = time.Unix(-1<<60, 0).UTC()
)

// The range of a timestamp: an int64 of microseconds, less the quarter hour at each end in which Debezium's infinities lie.
var (
	earliestTimestamp = time.UnixMicro(-infiniteSeconds*1e6 + 1).UTC()
	latestTimestamp   = time.UnixMicro(infiniteSeconds*1e6 - 1).UTC()
)

// lastPostgresDay is 5874897-12-31. No source has a later date.
const lastPostgresDay = 2_145_042_905

func isInfinite(t time.Time) bool { return t.Equal(infinity) || t.Equal(negativeInfinity) }

// holdsMoment reports whether a column of kind k stores t as itself, nanoseconds aside.
func holdsMoment(k delta.Kind, t time.Time) bool {
	if k == delta.Timestamp || k == delta.TimestampNTZ {
		return -infiniteSeconds <= t.Unix() && t.Unix() < infiniteSeconds
	}
	return !isInfinite(t)
}

func clamp(t time.Time) time.Time {
	switch {
	case t.Equal(infinity):
		return lastMoment
	case t.Equal(negativeInfinity):
		return firstMoment
	default:
		return t
	}
}

var (
	errHasTime  = errors.New("the value has a time of day, which DATE cannot hold")
	errOffset   = errors.New("the value has an offset from UTC, which this type cannot hold")
	errCalendar = errors.New("the value is not a date or time of the calendar")
	errDays     = errors.New("the year is outside the range of DATE; STRING can hold it")
)

// infiniteSeconds is where infinity begins. Debezium sends numbers near the ends of an int64, but not the same ones
// in each version, and not scaled to the column's unit.
const infiniteSeconds = 9_223_372_036_000

// momentOf reads a date, timestamp or instant. A wall clock is returned as if in UTC.
func momentOf(n *connect.Node, value []byte) (time.Time, error) {
	t, err := unboundedMoment(n, value)
	if n.Meaning == connect.MeansDate && t.Equal(infinity) {
		return lastMoment.Truncate(24 * time.Hour), err
	}
	return clamp(t), err
}

// anyMoment is unboundedMoment for a cell of any column, which has already been converted and so has no error.
func anyMoment(n *connect.Node, value []byte) (t time.Time) {
	if n.Wire != connect.WireAny {
		t, _ = unboundedMoment(n, value)
		return t
	}
	l := packed.LiteralOf(value)
	if l.Tag == packed.TagNumber {
		days, _ := strconv.ParseFloat(string(l.Text), 64)
		return dateOf(int64(days))
	}
	t, _ = unboundedMoment(connect.AnyText, l.Text)
	return t
}

// unboundedMoment is momentOf, except that it keeps the infinities apart from the ends of the range.
func unboundedMoment(n *connect.Node, value []byte) (time.Time, error) {
	switch {
	case n.Wire == connect.WireString:
		wall, offset, err := parseMoment(value)
		return wall.Add(-offset), err
	case n.Wire == connect.WireStruct && n.Unit == time.Second:
		seconds, nanos := intField(n, value, "seconds"), intField(n, value, "nanos")
		if nanos < 0 || nanos >= 1e9 || seconds >= infiniteSeconds || seconds <= -infiniteSeconds {
			return time.Time{}, errCalendar
		}
		return time.Unix(seconds, nanos).UTC(), nil
	case n.Wire == connect.WireStruct:
		return structuredMoment(n, value)
	case n.Meaning == connect.MeansDate:
		return dateOf(packed.IntOf(value)), nil
	}
	switch ticks := packed.IntOf(value); {
	case ticks >= infiniteSeconds*1e6:
		return infinity, nil
	case ticks <= -infiniteSeconds*1e6:
		return negativeInfinity, nil
	case n.Unit == time.Millisecond:
		return time.UnixMilli(ticks).UTC(), nil
	case n.Unit == time.Microsecond:
		return time.UnixMicro(ticks).UTC(), nil
	default:
		return nanoMoment(n, ticks), nil
	}
}

// nanoMoment undoes an overflow. An int64 of nanoseconds spans 1677 to 2262, and many versions of Debezium let other
// years wrap around, so that 9999-12-31 arrives as a moment of 1816. Each wrap shifts the fraction of a second by
// 709,551,616 ns, which leaves a trace in the last digits.
func nanoMoment(n *connect.Node, ticks int64) time.Time {
	const wrapSeconds, wrapNanos = 18_446_744_073, 709_551_616
	sent := time.Unix(0, ticks).UTC()
	if ticks%100 == 0 || n.Semantic != connect.NanoTimestamp {
		return sent
	}
	for wraps := int64(-4); wraps <= 14; wraps++ {
		t := time.Unix(sent.Unix()+wraps*wrapSeconds, int64(sent.Nanosecond())+wraps*wrapNanos)
		if wraps != 0 && isLikelier(n, t, sent) && t.Unix() >= firstMoment.Unix() && t.Unix() <= lastMoment.Unix() {
			return t.UTC()
		}
	}
	return sent
}

// isLikelier reports whether t, rather than sent, is what the source holds. Where the type is known to count in steps
// of 100 ns, only one of them can be. Otherwise t must be too round for chance: the start or the end of a day, or of a
// second if sent is far from the years in which clocks have counted nanoseconds.
func isLikelier(n *connect.Node, t, sent time.Time) bool {
	if n.Declared.Name == "DATETIME2" || n.Declared.Name != "" && 0 < n.Declared.Scale && n.Declared.Scale <= 7 {
		return t.Nanosecond()%100 == 0
	}
	switch t.Nanosecond() {
	case 0:
	case 990e6, 997e6, 999e6, 999_999_000, 999_999_900, 999_999_999:
		t = t.Add(time.Second)
	default:
		return false
	}
	return t.Unix()%secondsPerDay == 0 || sent.Year() < 1970 || sent.Year() > 2100
}

// dateOf knows PostgreSQL's infinite dates, which Debezium lets overflow an int32 in several ways.
func dateOf(days int64) time.Time {
	switch {
	case days > lastPostgresDay, days == -2_147_472_692, -623e6 < days && days < -622e6:
		return infinity
	case days < -600e6:
		return negativeInfinity
	default:
		return time.Unix(days*secondsPerDay, 0).UTC()
	}
}

func parseMoment(text []byte) (wall time.Time, offset time.Duration, err error) {
	switch string(text) {
	case "infinity":
		return infinity, 0, nil
	case "-infinity":
		return negativeInfinity, 0, nil
	}
	wall, offset, err = iso.ParseTimestamp(text)
	// PostgreSQL has finite values after the day on which Debezium puts an infinite timestamp.
	switch seconds := wall.Unix(); {
	case infiniteSeconds <= seconds && seconds < infiniteSeconds+secondsPerDay, seconds/secondsPerDay > lastPostgresDay:
		return infinity, 0, err
	case seconds <= -infiniteSeconds:
		return negativeInfinity, 0, err
	default:
		return wall, offset, err
	}
}

// intField returns an integer field of a structured date or time, or 0.
func intField(n *connect.Node, value []byte, name string) int64 {
	if part := n.Part(value, name); part != nil {
		return packed.IntOf(part)
	}
	return 0
}

func structuredMoment(n *connect.Node, value []byte) (time.Time, error) {
	switch string(n.Part(value, "specialValue")) {
	case "POSITIVE_INFINITY":
		return infinity, nil
	case "NEGATIVE_INFINITY":
		return negativeInfinity, nil
	}
	year, month, day := int(intField(n, value, "year")), time.Month(intField(n, value, "month")), int(intField(n, value, "day"))
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if y, m, d := date.Date(); y != year || m != month || d != day {
		return time.Time{}, errCalendar
	}
	clock, offset := structuredClock(n, value)
	return date.Add(clock - offset), nil
}

func structuredClock(n *connect.Node, value []byte) (clock, offset time.Duration) {
	part := func(name string, unit time.Duration) time.Duration {
		return time.Duration(intField(n, value, name)) * unit
	}
	return part("hour", time.Hour) + part("minute", time.Minute) + part("second", time.Second) + part("nanos", time.Nanosecond),
		part("offsetSeconds", time.Second)
}

// appendTime appends a time of day, with its offset if the type has one.
func appendTime(dst []byte, n *connect.Node, value []byte) (_ []byte, err error) {
	var clock, offset time.Duration
	switch n.Wire {
	case connect.WireString:
		if clock, offset, err = iso.ParseTime(value); err != nil {
			return dst, err
		}
	case connect.WireStruct:
		clock, offset = structuredClock(n, value)
	default:
		ticks := packed.IntOf(value)
		clock = time.Duration(ticks) * n.Unit
		if int64(clock/n.Unit) != ticks {
			return dst, errCalendar
		}
	}
	dst = iso.AppendTime(dst, clock)
	if n.Meaning == connect.MeansZonedTime {
		dst = iso.AppendOffset(dst, offset)
	}
	return dst, nil
}

func appendMomentText(dst []byte, n *connect.Node, value []byte) ([]byte, error) {
	t, err := momentOf(n, value)
	switch {
	case errors.Is(err, errCalendar) && n.Unit == 0:
		return appendOffCalendar(dst, n, value)
	case err != nil:
		return dst, err
	case n.Meaning == connect.MeansDate:
		return iso.AppendDate(dst, t), nil
	case n.Meaning == connect.MeansInstant:
		return append(iso.AppendTimestamp(dst, t), 'Z'), nil
	default:
		return iso.AppendTimestamp(dst, t), nil
	}
}

// appendOffCalendar writes a structured date such as 0000-00-00 or 2023-02-31, which MySQL allows and only text can hold.
func appendOffCalendar(dst []byte, n *connect.Node, value []byte) ([]byte, error) {
	year, month, day := intField(n, value, "year"), intField(n, value, "month"), intField(n, value, "day")
	if uint64(year) > 9999 || uint64(month) > 12 || uint64(day) > 31 {
		return dst, errCalendar
	}
	dst = fmt.Appendf(dst, "%04d-%02d-%02d", year, month, day)
	if n.Meaning == connect.MeansDate {
		return dst, nil
	}
	clock, offset := structuredClock(n, value)
	dst = iso.AppendTime(append(dst, 'T'), clock)
	switch {
	case n.Meaning != connect.MeansInstant:
		return dst, nil
	case offset == 0:
		return append(dst, 'Z'), nil
	default:
		return iso.AppendOffset(dst, offset), nil
	}
}

// fromMoment refuses the pairs that would need a time zone, except that a wall clock may be read as UTC.
func fromMoment(n *connect.Node, to delta.Type) Func {
	if !isMoment(to.Kind) ||
		n.Meaning == connect.MeansInstant && to.Kind != delta.Timestamp || n.Meaning == connect.MeansDate && to.Kind == delta.Timestamp {
		return nil
	}
	// Most numbers are in the column's unit already, and far from its ends.
	var ordinary int64
	switch {
	case !n.Wire.IsInteger():
	case n.Meaning == connect.MeansDate && to.Kind == delta.Date:
		ordinary = lastDay
	case n.Meaning != connect.MeansDate && to.Kind != delta.Date && n.Unit == time.Microsecond:
		ordinary = lastMoment.UnixMicro()
	}
	return func(dst, value []byte) ([]byte, error) {
		if ordinary > 0 && uint64(packed.IntOf(value)) < uint64(ordinary) {
			return packed.AppendInt(dst, packed.IntOf(value)), nil
		}
		t, err := momentOf(n, value)
		if err != nil {
			return dst, err
		}
		return appendMoment(dst, t, to.Kind)
	}
}

func fromTimestampText(to delta.Type) Func {
	return func(dst, text []byte) ([]byte, error) {
		wall, offset, err := parseMoment(text)
		switch {
		case err != nil:
			return dst, err
		case offset != 0 && to.Kind != delta.Timestamp: // a Z is no offset: isostring puts one on every value
			return dst, errOffset
		default:
			return appendMoment(dst, clamp(wall).Add(-offset), to.Kind)
		}
	}
}

// appendMoment encodes t for a Date, Timestamp or TimestampNTZ. Digits past the microsecond are dropped.
func appendMoment(dst []byte, t time.Time, k delta.Kind) ([]byte, error) {
	seconds := t.Unix()
	switch {
	case k != delta.Date && holdsMoment(k, t):
		return packed.AppendInt(dst, t.UnixMicro()), nil
	case k != delta.Date && seconds < 0:
		return packed.AppendInt(dst, earliestTimestamp.UnixMicro()), nil
	case k != delta.Date:
		return packed.AppendInt(dst, latestTimestamp.UnixMicro()), nil
	case max(seconds, -seconds)/secondsPerDay > lastPostgresDay:
		return dst, errDays
	case seconds%secondsPerDay == 0 && t.Nanosecond() == 0 || t.Equal(lastMoment):
		return packed.AppendInt(dst, seconds/secondsPerDay), nil
	default:
		return dst, errHasTime
	}
}

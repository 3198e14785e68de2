package schema

import (
	"errors"
	"time"

	"github.com/lakesink/lakesink/schema/internal/iso"
)

const secondsPerDay = 24 * 60 * 60

// The range of dates and timestamps. Infinities become its ends.
var (
	firstMoment = time.Date(1, time.January, 1, 0, 0, 0, 0, time.UTC)
	lastMoment  = time.Date(9999, time.December, 31, 23, 59, 59, 999999000, time.UTC)
)

// The infinities, as moments that no source can send.
var (
	infinity         = time.Unix(1<<60, 0).UTC()
	negativeInfinity = time.Unix(-1<<60, 0).UTC()
)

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
	errYear     = errors.New("the year is outside 0001 to 9999; STRING can hold it")
	errHasTime  = errors.New("the value has a time of day, which DATE cannot hold")
	errOffset   = errors.New("the value has an offset from UTC, which this type cannot hold")
	errCalendar = errors.New("the value is not a date or time of the calendar")
)

// infiniteSeconds is where infinity begins. Debezium sends numbers near the ends of an int64, but not the same ones
// in each version, and not scaled to the column's unit.
const infiniteSeconds = 9_223_372_036_000

// moment reads a date, timestamp or instant. A wall clock is returned as if in UTC.
func (n *node) moment(value []byte) (time.Time, error) {
	t, err := n.unboundedMoment(value)
	if n.meaning == meansDate && t.Equal(infinity) {
		return lastMoment.Truncate(24 * time.Hour), err
	}
	return clamp(t), err
}

// unboundedMoment is moment, except that it keeps the infinities apart from the ends of the range.
func (n *node) unboundedMoment(value []byte) (time.Time, error) {
	switch {
	case n.wire == wireString:
		wall, offset, err := parseMoment(value)
		return wall.Add(-offset), err
	case n.wire == wireStruct:
		return n.structuredMoment(value)
	case n.meaning == meansDate:
		return dateOf(intOf(value)), nil
	}
	switch ticks := intOf(value); {
	case ticks >= infiniteSeconds*1e6:
		return infinity, nil
	case ticks <= -infiniteSeconds*1e6:
		return negativeInfinity, nil
	case n.unit == milli:
		return time.UnixMilli(ticks).UTC(), nil
	case n.unit == micro:
		return time.UnixMicro(ticks).UTC(), nil
	default:
		return n.nanoMoment(ticks), nil
	}
}

// nanoMoment undoes an overflow. An int64 of nanoseconds spans 1677 to 2262, and many versions of Debezium let other
// years wrap around, so that 9999-12-31 arrives as a moment of 1816. Each wrap shifts the fraction of a second by
// 709,551,616 ns, which leaves a trace in the last digits.
func (n *node) nanoMoment(ticks int64) time.Time {
	const wrapSeconds, wrapNanos = 18_446_744_073, 709_551_616
	sent := time.Unix(0, ticks).UTC()
	if ticks%100 == 0 || n.semantic != nanoTimestamp {
		return sent
	}
	for wraps := int64(-4); wraps <= 14; wraps++ {
		t := time.Unix(sent.Unix()+wraps*wrapSeconds, int64(sent.Nanosecond())+wraps*wrapNanos)
		if wraps != 0 && n.isLikelier(t, sent) && t.Unix() >= firstMoment.Unix() && t.Unix() <= lastMoment.Unix() {
			return t.UTC()
		}
	}
	return sent
}

// isLikelier reports whether t, rather than sent, is what the source holds. Where the type is known to count in steps
// of 100 ns, only one of them can be. Otherwise t must be too round for chance: the start or the end of a day, or of a
// second if sent is far from the years in which clocks have counted nanoseconds.
func (n *node) isLikelier(t, sent time.Time) bool {
	if n.declared.name == "DATETIME2" || n.declared.name != "" && 0 < n.declared.scale && n.declared.scale <= 7 {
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
	const lastInPostgres = 2_145_042_905
	switch {
	case days > lastInPostgres, days == -2_147_472_692, -623e6 < days && days < -622e6:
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
	switch {
	case wall.Unix() >= infiniteSeconds:
		return infinity, 0, err
	case wall.Unix() <= -infiniteSeconds:
		return negativeInfinity, 0, err
	default:
		return wall, offset, err
	}
}

// count returns an integer field of a structured date or time, or 0.
func (n *node) count(value []byte, name string) int64 {
	if part := n.part(value, name); part != nil {
		return intOf(part)
	}
	return 0
}

func (n *node) structuredMoment(value []byte) (time.Time, error) {
	switch string(n.part(value, "specialValue")) {
	case "POSITIVE_INFINITY":
		return infinity, nil
	case "NEGATIVE_INFINITY":
		return negativeInfinity, nil
	}
	year, month, day := int(n.count(value, "year")), time.Month(n.count(value, "month")), int(n.count(value, "day"))
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	if y, m, d := date.Date(); y != year || m != month || d != day {
		return time.Time{}, errCalendar
	}
	clock, offset := n.structuredClock(value)
	return date.Add(clock - offset), nil
}

func (n *node) structuredClock(value []byte) (clock, offset time.Duration) {
	part := func(name string, unit time.Duration) time.Duration { return time.Duration(n.count(value, name)) * unit }
	return part("hour", time.Hour) + part("minute", time.Minute) + part("second", time.Second) + part("nanos", nano),
		part("offsetSeconds", time.Second)
}

// appendTime appends a time of day, with its offset if the type has one.
func (n *node) appendTime(dst, value []byte) (_ []byte, err error) {
	var clock, offset time.Duration
	switch n.wire {
	case wireString:
		if clock, offset, err = iso.ParseTime(value); err != nil {
			return dst, err
		}
	case wireStruct:
		clock, offset = n.structuredClock(value)
	default:
		ticks := intOf(value)
		if clock = time.Duration(ticks) * n.unit; int64(clock/n.unit) != ticks {
			return dst, errCalendar
		}
	}
	if dst = iso.AppendTime(dst, clock); n.meaning == meansZonedTime {
		dst = iso.AppendOffset(dst, offset)
	}
	return dst, nil
}

func (n *node) appendMomentText(dst, value []byte) ([]byte, error) {
	t, err := n.moment(value)
	switch {
	case err != nil:
		return dst, err
	case n.meaning == meansDate:
		return iso.AppendDate(dst, t), nil
	case n.meaning == meansInstant:
		return append(iso.AppendTimestamp(dst, t), 'Z'), nil
	default:
		return iso.AppendTimestamp(dst, t), nil
	}
}

// fromMoment refuses the pairs that would need a time zone, except that a wall clock may be read as UTC.
func (n *node) fromMoment(to Type) convertFunc {
	if to.Kind != Date && to.Kind != Timestamp && to.Kind != TimestampNTZ ||
		n.meaning == meansInstant && to.Kind != Timestamp || n.meaning == meansDate && to.Kind == Timestamp {
		return nil
	}
	return func(dst, value []byte) ([]byte, error) {
		t, err := n.moment(value)
		if err != nil {
			return dst, err
		}
		return appendMoment(dst, t, to.Kind)
	}
}

func fromTimestampText(to Type) convertFunc {
	return func(dst, text []byte) ([]byte, error) {
		wall, offset, err := parseMoment(text)
		switch {
		case err != nil:
			return dst, err
		case offset != 0 && to.Kind != Timestamp: // a Z is no offset: isostring puts one on every value
			return dst, errOffset
		default:
			return appendMoment(dst, clamp(wall).Add(-offset), to.Kind)
		}
	}
}

// appendMoment encodes t for a Date, Timestamp or TimestampNTZ. Digits past the microsecond are dropped.
func appendMoment(dst []byte, t time.Time, k Kind) ([]byte, error) {
	seconds := t.Unix()
	switch {
	case seconds < firstMoment.Unix() || seconds > lastMoment.Unix():
		return dst, errYear
	case k != Date:
		return appendInt(dst, t.UnixMicro()), nil
	case seconds%secondsPerDay == 0 && t.Nanosecond() == 0 || t.Equal(lastMoment):
		return appendInt(dst, seconds/secondsPerDay), nil
	default:
		return dst, errHasTime
	}
}

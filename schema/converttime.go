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
		return lastMoment, nil
	case ticks <= -infiniteSeconds*1e6:
		return firstMoment, nil
	case n.unit == milli:
		return time.UnixMilli(ticks).UTC(), nil
	case n.unit == micro:
		return time.UnixMicro(ticks).UTC(), nil
	default:
		return time.Unix(0, ticks).UTC(), nil
	}
}

// dateOf knows PostgreSQL's infinite dates, which Debezium lets overflow an int32 in several ways.
func dateOf(days int64) time.Time {
	const lastInPostgres = 2_145_042_905
	switch {
	case days > lastInPostgres, days == -2_147_472_692, -623e6 < days && days < -622e6:
		return lastMoment.Truncate(24 * time.Hour)
	case days < -600e6:
		return firstMoment
	default:
		return time.Unix(days*secondsPerDay, 0).UTC()
	}
}

func parseMoment(text []byte) (wall time.Time, offset time.Duration, err error) {
	switch string(text) {
	case "infinity":
		return lastMoment, 0, nil
	case "-infinity":
		return firstMoment, 0, nil
	}
	wall, offset, err = iso.ParseTimestamp(text)
	switch {
	case wall.Unix() >= infiniteSeconds:
		return lastMoment, 0, err
	case wall.Unix() <= -infiniteSeconds:
		return firstMoment, 0, err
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
		return lastMoment, nil
	case "NEGATIVE_INFINITY":
		return firstMoment, nil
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
			return appendMoment(dst, wall.Add(-offset), to.Kind)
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

package stream

import (
	"fmt"
	"slices"
	"time"

	"github.com/lakesink/lakesink/schema"
)

// maxTruncates bounds the list in commit metadata.
const maxTruncates = 8

// truncateMarks is a topic's latest truncates. A truncate goes to one partition, so changes from before it can still come
// from the others, and must be dropped.
type truncateMarks []truncateMark

type truncateMark struct {
	Source uint64 `json:"source"` // a digest
	moment
	Emitted int64 `json:"emitted"`
	// Intended marks the truncate of the open intent. The batch dropped whatever came late from before it, and so
	// must its replay, which meets those changes first.
	Intended bool `json:"intended,omitempty"`
}

// cover reports whether the event came before a truncate of its table that has been taken.
func (marks truncateMarks) cover(e *Event) bool {
	if len(marks) == 0 || e.Op == schema.Tombstone {
		return false
	}
	source := sourceDigest(e.Source)
	for i := range marks {
		if t := &marks[i]; t.Source == source && t.isAfter(e) {
			return true
		}
	}
	return false
}

func (t *truncateMark) isAfter(e *Event) bool {
	if e.Position.IsZero() || e.Marker == schema.Incremental {
		return e.Emitted < t.Emitted
	}
	order, ok := e.Position.CompareToTruncate(t.Position)
	return e.SourceTime <= t.Time && ok && order < 0
}

func (t *truncateMark) is(truncate *Event) bool {
	return t.Position == truncate.Position && t.Time == truncate.SourceTime && t.Source == sourceDigest(truncate.Source)
}

// has reports whether a truncate is one that has been taken, sent again to any partition.
func (marks truncateMarks) has(truncate *Event) bool {
	return !truncate.Position.IsZero() && slices.ContainsFunc(marks, func(t truncateMark) bool { return !t.Intended && t.is(truncate) })
}

// with adds a truncate. To make room it forgets the oldest that is not the last of its table.
func (marks truncateMarks) with(truncate *Event) truncateMarks {
	marks = append(slices.DeleteFunc(marks, func(t truncateMark) bool { return t.is(truncate) }),
		truncateMark{Source: sourceDigest(truncate.Source), moment: moment{truncate.Position, truncate.SourceTime},
			Emitted: truncate.Emitted})
	if len(marks) <= maxTruncates {
		return marks
	}
	for i, t := range marks {
		if slices.ContainsFunc(marks[i+1:], func(later truncateMark) bool { return later.Source == t.Source }) {
			return slices.Delete(marks, i, i+1)
		}
	}
	return slices.Delete(marks, 0, 1)
}

// timing is whether a truncate comes in its turn.
type timing uint8

const (
	inTurn timing = iota
	// late means that changes which follow it at the source have been taken before it.
	late
	// resent means that too, but it comes from a restarted Debezium, which will go on to send them all again.
	resent
)

func (c *cursor) timingOf(truncate *Event) timing {
	found := inTurn
	for i := range c.Partitions {
		p, own := &c.Partitions[i], int32(i) == truncate.Partition
		if !own && p.Unplaced > truncate.Emitted {
			return late
		}
		if order, ok := p.Last.Position.CompareToTruncate(truncate.Position); ok && order > 0 && p.Last.Time >= truncate.SourceTime {
			// Within one partition, the later record's run is the later one, whatever order the merge has met them in.
			restarted := truncate.Run == "" || p.Last.Run != truncate.Run && (own || !c.ranBefore(truncate.Run, p.Last.Run))
			if !restarted || p.Newest > truncate.Emitted && !own {
				return late
			}
			found = resent
		}
	}
	return found
}

// addTruncate remembers a truncate that has been taken. After one that was resent, it forgets how far each partition has
// come, so that what is sent again counts, and the rest of the earlier run does not.
func (c *cursor) addTruncate(truncate *Event, t timing) {
	c.Truncates = c.Truncates.with(truncate)
	if t != resent {
		return
	}
	for i := range c.Partitions {
		c.Partitions[i].Last = lastChange{Restart: truncate.Emitted}
	}
	c.Latest = moment{}
}

// LateTruncateError comes before a truncate that would remove later changes. The topic must be read again From before it.
type LateTruncateError struct {
	At   Place
	Time time.Time // of its record
}

// From returns the time to rewind to. Records have their producer's clock, which may have stepped.
func (e *LateTruncateError) From() time.Time { return e.Time.Add(-time.Minute) }

func (e *LateTruncateError) Error() string {
	return fmt.Sprintf("a truncate arrived after later changes from other partitions were applied, and would remove them. "+
		"Reading the topic again from %s did not put it in order, so rewind it further", e.From().UTC().Format(time.RFC3339))
}

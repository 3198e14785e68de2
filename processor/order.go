package processor

import (
	"fmt"
	"hash/fnv"
	"slices"
	"time"

	"github.com/lakesink/lakesink/schema"
)

// This file decides which events count. Kafka orders one partition; positions and times from the source are used
// only against what comes late from another, or comes again.

// The bounds of the lists in commit metadata.
const (
	maxDigests = 8
	maxDeleted = 4
	maxFloors  = 8
)

// repeats reports whether the event says nothing new to its partition: it is the tombstone of a delete, or a
// restarted Debezium has sent it again.
func (p *partitionState) repeats(e *event) bool {
	if e.Op == schema.Tombstone {
		return e.Half || slices.Contains(p.Deleted, keyDigest(e))
	}
	last := &p.Last
	if isStreamed(e) && e.Emitted < last.Restart {
		return true
	}
	if !isStreamed(e) || e.Run == last.Run || e.Run == "" || e.SourceTime > last.Time {
		return false
	}
	order, ok := e.Position.Compare(last.Position)
	return ok && (order < 0 || order == 0 && slices.Contains(last.Digests, changeDigest(e)))
}

// note records that the partition is past the event.
func (p *partitionState) note(e *event, repeated bool) {
	p.offset, p.epoch = e.Offset+1, e.epoch
	if e.Op == schema.Ignore {
		return
	}
	p.Newest = max(p.Newest, e.Emitted)
	if len(p.Deleted) > 0 || e.Op == schema.Delete {
		digest := keyDigest(e)
		p.Deleted = slices.DeleteFunc(p.Deleted, func(d uint64) bool { return d == digest })
		if e.Op == schema.Delete {
			p.Deleted = append(slices.Delete(p.Deleted, 0, max(0, len(p.Deleted)+1-maxDeleted)), digest)
		}
	}
	switch {
	case repeated || e.Op == schema.Tombstone || e.Op == schema.Truncate:
	case !isStreamed(e):
		p.Unplaced = max(p.Unplaced, e.Emitted)
	case e.Position != p.Last.Position:
		p.Last = streamed{moment: moment{e.Position, e.SourceTime}, Run: e.Run, Digests: append(p.Last.Digests[:0], changeDigest(e))}
	case len(p.Last.Digests) > 0 && len(p.Last.Digests) < maxDigests:
		p.Last.Run, p.Last.Digests = e.Run, append(p.Last.Digests, changeDigest(e))
	default:
		p.Last.Run, p.Last.Digests = e.Run, p.Last.Digests[:0]
	}
}

// isStreamed reports whether the event is a keyed change with a place in the source's log. Only such changes
// come to their partition in the order of their positions.
func isStreamed(e *event) bool {
	return (e.Op == schema.Insert || e.Op == schema.Update || e.Op == schema.Delete) && e.Key != nil && !e.Position.IsZero()
}

// belowFloor reports whether the event came before a truncate of its table that has been taken.
func (c *checkpoint) belowFloor(e *event) bool {
	if len(c.Floors) == 0 || e.Op == schema.Tombstone {
		return false
	}
	source := sourceDigest(e.Source)
	for i := range c.Floors {
		if f := &c.Floors[i]; f.Source == source && f.follows(e) {
			return true
		}
	}
	return false
}

func (f *floor) follows(e *event) bool {
	if e.Position.IsZero() || e.Marker == schema.Incremental {
		return e.Emitted < f.Emitted
	}
	if e.SourceTime > f.Time {
		return false
	}
	order, ok := e.Position.CompareToTruncate(f.Position)
	return ok && order < 0
}

// isFloor reports whether the event is a truncate that has been taken, sent again to any partition.
func (c *checkpoint) isFloor(e *event) bool {
	return e.Op == schema.Truncate && !e.Position.IsZero() && slices.ContainsFunc(c.Floors, func(f floor) bool {
		return !f.Intended && f.is(e)
	})
}

func (f floor) is(truncate *event) bool {
	return f.Position == truncate.Position && f.Time == truncate.SourceTime && f.Source == sourceDigest(truncate.Source)
}

// addFloor remembers a truncate. To make room it forgets the oldest that is not the last of its table.
func (c *checkpoint) addFloor(truncate *event) {
	c.Floors = append(slices.DeleteFunc(c.Floors, func(f floor) bool { return f.is(truncate) }),
		floor{Source: sourceDigest(truncate.Source), moment: moment{truncate.Position, truncate.SourceTime}, Emitted: truncate.Emitted})
	if len(c.Floors) <= maxFloors {
		return
	}
	oldest := 0
	for i, f := range c.Floors {
		if slices.ContainsFunc(c.Floors[i+1:], func(later floor) bool { return later.Source == f.Source }) {
			oldest = i
			break
		}
	}
	c.Floors = slices.Delete(c.Floors, oldest, oldest+1)
}

// overtaken tells whether changes that follow a new truncate at the source have been taken before it. If so,
// again says that the truncate comes from a restarted Debezium, which will go on to send them all again.
func (c *checkpoint) overtaken(truncate *event) (overtaken, again bool) {
	again = true
	for i := range c.partitions {
		p := &c.partitions[i]
		if int32(i) != truncate.Partition && p.Unplaced > truncate.Emitted {
			return true, false
		}
		if order, ok := p.Last.Position.CompareToTruncate(truncate.Position); ok && order > 0 && p.Last.Time >= truncate.SourceTime {
			overtaken = true
			again = again && p.Last.Run != truncate.Run && (p.Newest <= truncate.Emitted || int32(i) == truncate.Partition)
		}
	}
	return overtaken, overtaken && again
}

// expectAgain forgets how far each partition has come, so that what is sent again after a truncate counts, and
// the rest of the earlier run does not.
func (c *checkpoint) expectAgain(truncate *event) {
	for i := range c.partitions {
		c.partitions[i].Last = streamed{Restart: truncate.Emitted}
	}
}

// late reports whether another partition has delivered changes that belong after a snapshot's start marker.
func (c *checkpoint) late(marker *event) bool {
	for i := range c.partitions {
		if p := &c.partitions[i]; int32(i) != marker.Partition && (p.Newest > marker.Emitted || p.Unplaced == marker.Emitted) {
			return true
		}
	}
	return false
}

func lateTruncate(e *event) error {
	return fmt.Errorf("a truncate arrived after later changes from other partitions were applied, and would remove them. "+
		"Rewind the topic to %s or earlier, so that it is read again in order",
		time.UnixMicro(e.Timestamp).Add(-time.Minute).UTC().Format(time.RFC3339))
}

// Digests are stored, so their function is fixed.

func keyDigest(e *event) uint64 {
	h := fnv.New64a()
	h.Write(e.Key)
	return h.Sum64()
}

func changeDigest(e *event) uint64 { return keyDigest(e) + uint64(e.Op) }

func sourceDigest(s *schema.Source) uint64 {
	h := fnv.New64a()
	for _, part := range [...]string{s.Name, s.Database, s.Schema, s.Table} {
		h.Write([]byte(part))
		h.Write([]byte{0})
	}
	return h.Sum64()
}

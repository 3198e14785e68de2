package processor

import (
	"fmt"
	"hash/crc32"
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
	// maxTies bounds the changes at one position that are told apart in memory.
	maxTies = 4096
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
	// Within a run, only its producer sends a record again, and then with the same emit time.
	if !isStreamed(e) || e.Run == last.Run && e.Run != "" && e.Emitted > last.Emitted || e.SourceTime > last.Time {
		return false
	}
	order, ok := compareStreamed(e.Position, last.Position)
	return ok && (order < 0 || order == 0 && last.has(e))
}

// has reports whether a change at the same place in the log is one that has been taken.
func (s *streamed) has(e *event) bool {
	digest := s.digest(e)
	if e.Run == "" && !e.Position.InPostgreSQL() && e.Emitted-s.Emitted < int64(time.Second) {
		// Too soon for a restart. In a compressed MySQL transaction a real change can look just like an earlier one.
		return len(s.Digests) > 0 && s.Digests[len(s.Digests)-1] == digest
	}
	// Digests that were stored without an emit time are of the key and the operation alone.
	return slices.Contains(s.Digests, digest) || s.Emitted == 0 && e.Position == s.Position && slices.Contains(s.Digests, changeDigest(e))
}

// compareStreamed is Position.Compare for two streamed changes, of which p's source time is not the later. That places
// PostgreSQL's first transaction after a snapshot too.
func compareStreamed(p, q schema.Position) (int, bool) {
	order, ok := p.Compare(q)
	if ok || !p.BeforeStream() && !q.BeforeStream() {
		return order, ok
	}
	order, ok = p.CompareToTruncate(q)
	switch {
	case !q.BeforeStream():
		return -1, ok
	case !p.BeforeStream():
		return 1, ok
	default:
		return order, ok
	}
}

// note records that the partition is past the event.
func (p *partitionState) note(e *event, repeated bool) {
	p.offset, p.epoch, p.Cut = e.Offset+1, e.epoch, 0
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
	switch last := &p.Last; {
	case repeated || e.Op == schema.Tombstone || e.Op == schema.Truncate:
	case !isStreamed(e):
		p.Unplaced = max(p.Unplaced, e.Emitted)
	case last.ties(e):
		if last.Emitted == 0 {
			last.Digests, last.From = nil, e.Offset
		}
		last.Time, last.Run, last.Emitted = max(last.Time, e.SourceTime), e.Run, e.Emitted
		last.add(e)
	default:
		*last = streamed{moment: moment{e.Position, e.SourceTime}, Run: e.Run, Emitted: e.Emitted, Digests: last.Digests[:0], From: e.Offset}
		last.add(e)
	}
}

// ties reports whether the event is a change at the same place in the log.
func (s *streamed) ties(e *event) bool {
	order, ok := e.Position.Compare(s.Position)
	return ok && order == 0
}

func (s *streamed) add(e *event) {
	if len(s.Digests) < maxTies {
		s.Digests = append(s.Digests, s.digest(e))
	}
	s.Many = s.Many || len(s.Digests) > maxDigests
}

// recall takes a record from before the partition's offset, which is read for the digests that were too many to store.
func (p *partitionState) recall(e *event) {
	if isStreamed(e) && p.Last.ties(e) {
		p.Last.add(e)
	}
}

// readFrom is the first record that the partition needs.
func (p *partitionState) readFrom() int64 {
	if p.Last.Many {
		return min(p.Last.From, p.offset)
	}
	return p.offset
}

// isStreamed reports whether the event is a keyed change with a place in the source's log. Only such changes
// come to their partition in the order of their positions.
func isStreamed(e *event) bool {
	return isChange(e) && e.Key != nil && !e.Position.IsZero()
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
			restarted := truncate.Run == "" || p.Last.Run != truncate.Run && !c.ranBefore(truncate.Run, p.Last.Run)
			again = again && restarted && (p.Newest <= truncate.Emitted || int32(i) == truncate.Partition)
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
	c.Latest = moment{}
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

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// digest tells a change from the others at its place in the log.
func (s *streamed) digest(e *event) uint64 {
	sum := crc32.Update(crc32.Checksum(e.Row, castagnoli), castagnoli, e.Before)
	if e.Position != s.Position {
		position, _ := e.Position.MarshalText()
		sum = crc32.Update(sum, castagnoli, position)
	}
	return changeDigest(e) ^ uint64(sum)<<32
}

func sourceDigest(s *schema.Source) uint64 {
	h := fnv.New64a()
	for _, part := range [...]string{s.Name, s.Database, s.Schema, s.Table} {
		h.Write([]byte(part))
		h.Write([]byte{0})
	}
	return h.Sum64()
}

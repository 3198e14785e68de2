package stream

import (
	"math"
	"slices"
	"time"

	"github.com/lakesink/lakesink/schema"
)

const (
	noLimit = math.MaxInt64
	// lookAhead is how many events of a partition the batch is told of before it gets them.
	lookAhead = 64
)

// queue is one partition's decoded events that have not been taken yet.
type queue struct {
	events  []*Event
	fetched int64 // the offset after the last that has arrived
	limit   int64 // events from here on are out of sight
	end     int64 // the last stable offset, when last asked
	settled int64 // the same, at least HoldBack earlier
	newest  int64 // the time of the last record that has arrived, in microseconds since 1970
	seen    int   // events at its head whose keys upcomingKeys has given
	freed   int   // bytes that have been taken since the caller last asked

	partials partials
}

func (q *queue) at(i int) *Event {
	if i < len(q.events) && q.events[i].Offset < q.limit {
		return q.events[i]
	}
	return nil
}

// caughtUp reports whether all that the partition is known to hold has arrived.
func (q *queue) caughtUp() bool {
	if q.limit != noLimit {
		return q.fetched >= q.limit
	}
	return q.fetched >= q.end
}

// Queues holds a topic's events from when they are fetched until the cursor moves past them.
type Queues struct {
	queues []queue // by partition
	cursor cursor
	// gap is set once offsets are found to be missing, to the time of the record before them.
	gap      *time.Time
	observed bool
	// lookedUp says that an update has been LookedUp, and lookedUpIn is the latest run of Debezium that had one.
	lookedUp   bool
	lookedUpIn string
}

func newQueues(at Checkpoint) Queues {
	s := Queues{queues: make([]queue, len(at.Partitions)), cursor: cursor{Checkpoint: at}}
	for i, p := range at.Partitions {
		s.queues[i].fetched, s.queues[i].newest = p.ReadFrom(), p.Newest/1e3
	}
	return s
}

// needs reports whether an event is at or past its partition's offset.
func (s *Queues) needs(e *Event) bool { return e.Offset >= s.cursor.Partitions[e.Partition].Offset }

// recall takes an event from before its partition's offset. See Partition.ReadFrom.
func (s *Queues) recall(e *Event) {
	q, last := &s.queues[e.Partition], &s.cursor.Partitions[e.Partition].Last
	if e.isStreamed() && last.ties(e) {
		last.add(e)
	}
	q.fetched, q.freed = e.Offset+1, q.freed+e.Size
}

// enqueue takes a partition's next event. If offsets are missing before it, compaction may have taken them, and with them the
// inserts of any rows that the partition goes on to change, up to the ends that are known.
func (s *Queues) enqueue(e *Event, ends []int64) {
	q, p := &s.queues[e.Partition], &s.cursor.Partitions[e.Partition]
	if e.Offset > max(q.fetched, p.Offset) || e.missing {
		p.UnverifiedTo = max(p.UnverifiedTo, q.end, e.Offset+1)
		if int(e.Partition) < len(ends) {
			p.UnverifiedTo = max(p.UnverifiedTo, ends[e.Partition])
		}
		before, hadRows := time.UnixMicro(q.newest), q.newest != 0 || s.cursor.Guessed && e.Offset < p.AppliedTo
		if hadRows && (s.gap == nil || before.Before(*s.gap)) {
			s.gap = &before
		}
	}
	s.notePartials(e)
	q.events, q.fetched, q.newest = append(q.events, e), e.Offset+1, e.Timestamp
}

// take moves the stream past a unit, and past whatever was before its events in their queues.
func (s *Queues) take(u unit) {
	for _, e := range [...]*Event{u.event, u.partner} {
		if e == nil {
			continue
		}
		for q := &s.queues[e.Partition]; len(q.events) > 0 && q.events[0].Offset <= e.Offset; {
			s.cursor.advance(q.events[0])
			q.freed += q.events[0].Size
			q.forgetPartial(q.events[0])
			q.events[0], q.events, q.seen = nil, q.events[1:], max(q.seen-1, 0)
		}
	}
}

// upcomingKeys appends the keys that it has not yet given, of the next few events in each queue.
func (s *Queues) upcomingKeys(keys []schema.Row) []schema.Row {
	for i := range s.queues {
		for q := &s.queues[i]; q.seen < min(len(q.events), lookAhead); q.seen++ {
			keys = append(keys, q.events[q.seen].Key)
		}
	}
	return keys
}

// Observe takes the partitions' last stable offsets. Calls must be HoldBack apart.
func (s *Queues) Observe(ends []int64) {
	s.observed = true
	for i := range min(len(ends), len(s.queues)) {
		s.queues[i].settled, s.queues[i].end = s.queues[i].end, ends[i]
	}
}

// Arrived reports whether every partition has delivered all that it is known to hold.
func (s *Queues) Arrived() bool {
	return !slices.ContainsFunc(s.queues, func(q queue) bool { return !q.caughtUp() })
}

// Drained reports whether all of that has been taken too.
func (s *Queues) Drained() bool {
	return s.Arrived() && !slices.ContainsFunc(s.queues, func(q queue) bool { return q.at(0) != nil })
}

// NeedsEnds reports whether the stream may be waiting for Observe.
func (s *Queues) NeedsEnds() bool { return !s.observed || !s.Drained() }

// TakeFreed returns the bytes of a partition's events that have been taken since its last call.
func (s *Queues) TakeFreed(partition int) int {
	freed := s.queues[partition].freed
	s.queues[partition].freed = 0
	return freed
}

// Awaits reports whether the stream is held up for records that a partition is known to have had.
func (s *Queues) Awaits(partition int) bool {
	q := &s.queues[partition]
	return !q.caughtUp() && (len(q.events) < 2 || q.events[0].Partial) // that, and half of a key change, look at what follows
}

// Fetched returns the offset after the last event of a partition that has been offered.
func (s *Queues) Fetched(partition int) int64 { return s.queues[partition].fetched }

// Position returns the checkpoint as far as the stream has been taken.
func (s *Queues) Position() Checkpoint { return s.cursor.Clone() }

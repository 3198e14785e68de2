package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

const (
	// maxLetterBytes bounds the bad records that a batch holds on to.
	maxLetterBytes = 4 << 20
	// fillStep is how many units the builder takes before it looks at the clock and its queues again.
	fillStep = 2048
)

// errReorder asks for the topic to be read again from its committed offsets, now that a late event is there.
var errReorder = errors.New("an event arrived late")

// builder cuts a topic's stream into batches. It belongs to one goroutine.
type builder struct {
	merge
	mirror *mirror
	bounds []int64 // where the run ends, or nil
	hunt   hunt
	freed  []int // bytes taken from each lane, until the caller collects them

	job *job // being built
}

// job is a batch and the offsets that it leads from and to.
type job struct {
	batch    *sink.Batch
	tables   []string
	from, to checkpoint

	letters     []*event
	letterBytes int
	events      int
	units       int
	newest      place // the last event given to the sink
	skipped     bool  // it ends with the record that was to be skipped

	began, touched time.Time // when it took its first and its last record
	first          time.Time // the first record's own time
}

// place names a record of the topic.
type place struct {
	partition int32
	offset    int64
}

func (p place) String() string { return fmt.Sprintf("partition %d, offset %d", p.partition, p.offset) }

// stuck is the error of a bad record that stops its topic.
type stuck struct {
	error
	at place
}

func (s stuck) Unwrap() error { return s.error }

const stuckAdvice = ". Mend that and retry, or skip the record. To set all such records aside, use errors.tolerance=all with a dead-letter topic"

func newBuilder(m *mirror, at checkpoint, bounds []int64) *builder {
	at = at.clone()
	at.settle()
	state := at.clone()
	b := &builder{mirror: m, bounds: bounds, hunt: m.hunt, freed: make([]int, len(at.partitions))}
	b.merge = merge{lanes: make([]lane, len(at.partitions)), state: &state}
	b.halts, b.appends = !m.settings.TolerateAll, m.settings.Mode == config.Append
	b.truncates = slices.Contains(m.settings.Operations, "truncate")
	for i, p := range at.partitions {
		b.lanes[i].fetched = p.offset
	}
	m.hunt = hunt{} // it holds for this reading only: a later one may replay a batch that was applied
	b.open(at)
	return b
}

// open starts the next batch. While an intent is open, batches end where it does.
func (b *builder) open(from checkpoint) {
	b.replaying = from.short()
	b.job = &job{batch: b.mirror.feed.NewBatch(from.offsets(), b.replaying), from: from}
	for i := range b.lanes {
		switch {
		case b.replaying:
			b.lanes[i].limit = from.partitions[i].intendedEnd()
		case b.bounds != nil:
			b.lanes[i].limit = b.bounds[i]
		default:
			b.lanes[i].limit = noLimit
		}
	}
}

// offer queues the next events of a partition.
func (b *builder) offer(events []*event) {
	for _, e := range events {
		l := &b.lanes[e.Partition]
		if err := b.mirror.rejected[e.place()]; err != nil {
			e.fail(stagePut, err)
		}
		if e.err == nil && b.skips(e) {
			e.fail(stagePut, b.mirror.skip.error)
		}
		l.events, l.fetched = append(l.events, e), e.Offset+1
	}
}

func (b *builder) skips(e *event) bool { return b.mirror.skip != nil && b.mirror.skip.at == e.place() }

// outcome is why fill returned.
type outcome int

const (
	waiting outcome = iota // for records, for end offsets or for time to pass
	busy                   // call again
	cut                    // the batch must be sealed
)

// fill moves what is ready from the lanes into the batch.
func (b *builder) fill(ctx context.Context, now time.Time) (outcome, error) {
	for range fillStep {
		u, ok := b.next(now)
		if !ok {
			if _, drained := b.progress(); drained && b.replaying {
				// Compaction may have taken the last records of the range since.
				for i := range b.lanes {
					b.state.partitions[i].offset = b.lanes[i].limit
				}
				return cut, nil
			}
			return waiting, nil
		}
		err := b.add(ctx, u)
		if errors.Is(err, sink.ErrCut) {
			return cut, nil
		}
		if errors.Is(err, sink.ErrBadRecord) && u.last().err == nil {
			// Blame the Insert of a key change first: the Delete is then tried alone.
			u.last().fail(stagePut, err)
			continue
		}
		if err != nil {
			return waiting, fmt.Errorf("%s: %w", u.last().place(), err)
		}
		b.advance(u, now)
		if b.full() {
			return cut, nil
		}
	}
	return busy, nil
}

func (u unit) last() *event {
	if u.partner != nil {
		return u.partner
	}
	return u.event
}

// add gives a unit to the batch, unless it does not count.
func (b *builder) add(ctx context.Context, u unit) (err error) {
	e, j := u.event, b.job
	switch {
	case e.err != nil && b.halts && !b.skips(e):
		return stuck{fmt.Errorf("%w%s", e.err, stuckAdvice), e.place()}
	case e.err != nil:
		if j.skipped = b.halts; e.raw != nil || !b.halts {
			j.letters, j.letterBytes = append(j.letters, e), j.letterBytes+e.size
		} else {
			b.state.Incomplete = incompleteSkip
		}
		j.batch.Skip()
		return nil
	case e.Op == schema.Ignore, b.repeats(e), !b.appends && b.state.belowFloor(e):
		return nil
	case e.Op == schema.Truncate:
		err = b.addTruncate(ctx, e)
	case u.partner != nil:
		err = j.batch.Move(ctx, &e.Event, &u.partner.Event)
	default:
		e.Again = e.Offset < b.state.partitions[e.Partition].Seen
		e.Doubled = e.Emitted <= b.state.partitions[e.Partition].Newest
		if e.Late = e.Marker == schema.SnapshotStart && b.state.late(e); e.Late && b.mayReorder(e) {
			return errReorder
		}
		err = j.batch.Add(ctx, &e.Event)
	}
	if err == nil {
		j.units, j.events, j.newest = j.units+1, j.events+1, u.last().place()
		if u.partner != nil {
			j.events++
		}
	}
	return err
}

func (b *builder) addTruncate(ctx context.Context, e *event) error {
	overtaken, again := b.state.overtaken(e)
	if b.appends {
		overtaken, again = false, false
	}
	if overtaken && !again {
		if b.mayReorder(e) {
			return errReorder
		}
		return lateTruncate(e)
	}
	if err := b.job.batch.Add(ctx, &e.Event); err != nil {
		return err
	}
	if b.state.addFloor(e); again {
		b.state.expectAgain(e)
	}
	return nil
}

// mayReorder allows one more reading for a late event: what overtook it may not be written yet.
func (b *builder) mayReorder(e *event) bool {
	if b.mirror.reordered[e.place()] {
		return false
	}
	b.mirror.reordered[e.place()] = true
	return true
}

func (b *builder) advance(u unit, now time.Time) {
	b.freed[u.event.Partition] += b.take(u.event)
	if u.partner != nil {
		b.freed[u.partner.Partition] += b.take(u.partner)
	}
	if b.job.touched = now; b.job.began.IsZero() {
		b.job.began, b.job.first = now, time.UnixMicro(u.event.Timestamp)
	}
}

// full reports whether the batch is large enough. A replay is never cut by size: it may have been applied
// whole, and a part of it would then take the table back in time.
func (b *builder) full() bool {
	// A skip is not stored, so no intent may reach past it.
	if limit := b.hunt.limit(); limit > 0 && b.job.units >= limit || b.job.skipped {
		return true
	}
	if b.replaying || !b.job.batch.Full(false) && b.job.letterBytes < maxLetterBytes {
		return false
	}
	_, drained := b.progress()
	return b.job.batch.Full(!drained) || b.job.letterBytes >= maxLetterBytes
}

// due returns when the batch is to be written even if it is not full, or false if there is no such time.
func (b *builder) due() (time.Time, bool) {
	j, interval := b.job, b.mirror.settings.FlushInterval
	// Topics write at the same moments, so that a warehouse can stop in between.
	at := j.began.Truncate(interval).Add(interval)
	switch _, drained := b.progress(); {
	case j.batch.Loading():
		at = j.touched.Add(interval) // a snapshot goes in few, large loads
	case !drained && j.began.Sub(j.first) > interval:
		// A backlog does not stop for a round that is a moment away: a small MERGE can cost as much as a large one.
		at = j.began.Add(interval)
	}
	return at, !j.began.IsZero() && !b.replaying
}

// seal closes the batch and opens the next.
func (b *builder) seal() *job {
	j, sealed := b.job, b.job.batch.Seal()
	j.tables, b.state.Snapshots = sealed.Tables, sealed.Open
	b.state.DeadLetters += int64(len(j.letters))
	if sealed.Whole {
		b.state.Incomplete = ""
	}
	if len(j.tables) > 0 {
		b.state.Unfenced, b.state.LastWrite = false, time.Now().UTC().Truncate(time.Second)
	}
	b.state.settle()
	j.to = b.state.clone()
	b.hunt.passed(j.units)
	b.open(j.to)
	return j
}

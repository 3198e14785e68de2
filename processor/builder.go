package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

const (
	// maxLetterBytes bounds the bad records that a batch holds on to.
	maxLetterBytes = 4 << 20
	// fillStep is how many units the builder takes before it looks at the clock and its queues again.
	fillStep = 2048
	// shiftWait is how long a batch that is due waits for the rest of a transaction that must not be cut in two.
	shiftWait = 2 * time.Second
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
	// hole is set once offsets are found to be missing, to the time of the record before them.
	hole  *time.Time
	fresh bool // the topic had written nothing when it began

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
	closing     bool  // it ends with the transaction that it is in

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
	b := &builder{mirror: m, bounds: bounds, hunt: m.hunt, fresh: at.LastWrite.IsZero(), freed: make([]int, len(at.partitions))}
	b.merge = merge{lanes: make([]lane, len(at.partitions)), state: &state}
	b.halts, b.appends = !m.settings.TolerateAll, m.settings.Mode == config.Append
	b.truncates = slices.Contains(m.settings.Operations, "truncate")
	for i, p := range at.partitions {
		b.lanes[i].fetched, b.lanes[i].newest = p.readFrom(), p.Newest/1e3
	}
	m.hunt = hunt{} // it holds for this reading only: a later one may replay a batch that was applied
	b.open(at)
	return b
}

// open starts the next batch. While an intent is open, batches end where it does.
func (b *builder) open(from checkpoint) {
	b.replaying = from.short()
	b.job = &job{batch: b.mirror.feed.NewBatch(from.offsets(), b.replaying), from: from}
	if from.rewinding() {
		b.job.batch.Rewinding()
	}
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
		l, p := &b.lanes[e.Partition], &b.state.partitions[e.Partition]
		if e.Offset < p.offset {
			p.recall(e)
			l.fetched, b.freed[e.Partition] = e.Offset+1, b.freed[e.Partition]+e.size
			continue
		}
		if e.Offset > max(l.fetched, p.offset) {
			b.noteHole(e)
		}
		l.newest = e.Timestamp
		if err := b.mirror.rejected[e.place()]; err != nil {
			e.fail(stagePut, err)
		}
		if e.err == nil && b.skips(e) {
			e.fail(stagePut, b.mirror.skip.error)
		}
		l.events, l.fetched = append(l.events, e), e.Offset+1
	}
}

// noteHole deals with offsets that are missing before an event. Compaction may have taken them, and with them the
// inserts of any rows that the partition goes on to change.
func (b *builder) noteHole(e *event) {
	l, p := &b.lanes[e.Partition], &b.state.partitions[e.Partition]
	if p.Blind = max(p.Blind, l.end, e.Offset+1); int(e.Partition) < len(b.mirror.ends) {
		p.Blind = max(p.Blind, b.mirror.ends[e.Partition])
	}
	if before := time.UnixMicro(l.newest); (l.newest != 0 || b.state.Guessed && e.Offset < p.Seen) && (b.hole == nil || before.Before(*b.hole)) {
		b.hole = &before
	}
}

// checkHole marks the tables if a tombstone may have come and gone while they had its row.
func (b *builder) checkHole(ctx context.Context, now time.Time) error {
	life, compacted, err := b.mirror.ledger.tombstoneLife(ctx)
	if err != nil {
		return err
	}
	// No row is stale that was first read since, as all are while the tables are being filled.
	filling := now.Sub(time.Unix(b.state.Began, 0))
	if b.fresh {
		filling -= time.Minute
	}
	if compacted && now.Sub(*b.hole) > life && filling > life {
		b.doubt(incompleteCompacted)
	}
	b.hole = nil
	return nil
}

func (b *builder) doubt(text string) {
	b.state.doubt(text)
	b.job.batch.Doubt(reasonOf(text))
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
	if b.hole != nil {
		if err := b.checkHole(ctx, now); err != nil {
			return waiting, err
		}
	}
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
		if b.job.closing && !b.job.batch.Continues(&u.event.Event) {
			return cut, nil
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
	case e.err != nil:
		return b.addBad(e)
	case e.Op == schema.Ignore, b.repeats(e), !b.appends && b.state.belowFloor(e):
		return nil
	case e.Op == schema.Truncate:
		err = b.addTruncate(ctx, e)
	case u.partner != nil:
		b.judge(e)
		b.judge(u.partner)
		err = j.batch.Move(ctx, &e.Event, &u.partner.Event)
	default:
		b.judge(e)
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

func (b *builder) judge(e *event) {
	b.state.judge(e)
	e.Sure = e.Sure && len(b.job.letters) == 0
}

// addBad stops at a bad record, or sets it aside.
func (b *builder) addBad(e *event) error {
	j, unread := b.job, errors.Is(e.err, schema.ErrUnsupported)
	switch {
	case unread && b.state.untouched(): // so are all the topic's records
		return e.err
	case unread && b.halts && !b.skips(e):
		return stuck{e.err, e.place()}
	case b.halts && !b.skips(e):
		return stuck{fmt.Errorf("%w%s", e.err, stuckAdvice), e.place()}
	case b.mirror.hasLetters:
		j.letters, j.letterBytes = append(j.letters, e), j.letterBytes+e.size
		if len(j.letters) == 1 {
			b.doubt(incompleteLetters)
		}
	default:
		b.doubt(incompleteSkip)
	}
	j.skipped = b.halts
	j.batch.Skip()
	return nil
}

func (b *builder) addTruncate(ctx context.Context, e *event) error {
	b.judge(e)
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
	if again && e.Run == "" { // a clock that stepped back looks the same
		b.job.batch.Doubt(mark.New(mark.Repeats, nil, "a truncate removed changes that followed it at the source, and without a runId it is not known "+
			"that Debezium sends them again"))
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
	if b.job.letterBytes < maxLetterBytes && b.job.batch.Full(!drained) && b.job.batch.Shifting() {
		b.job.closing = true
		return false
	}
	return b.job.batch.Full(!drained) || b.job.letterBytes >= maxLetterBytes
}

// holds reports whether a batch that is due must wait for the end of the transaction that it is in.
func (b *builder) holds(now time.Time) bool {
	holds := b.job.batch.Shifting() && now.Sub(b.job.touched) < shiftWait
	b.job.closing = b.job.closing || holds
	return holds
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
	j := b.job
	if reason, ok := b.state.pending(); ok {
		j.batch.Doubt(reason)
	}
	if j.from.rewinding() && !b.state.rewinding() {
		j.batch.CaughtUp()
	}
	b.state.Guessed = b.state.Guessed && b.state.rewinding()
	sealed := j.batch.Seal()
	j.tables, b.state.Snapshots, b.state.Shifting = sealed.Tables, sealed.Open, sealed.Shifting
	b.state.DeadLetters += int64(len(j.letters))
	if len(j.tables) > 0 && !b.mirror.settings.NamesBySource() {
		b.state.Incomplete = "" // its one table has it now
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

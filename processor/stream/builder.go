package stream

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

const (
	// maxLetterBytes bounds the bad records that a batch holds on to.
	maxLetterBytes = 4 << 20
	// fillStep is how many units Fill takes before it lets its caller look at the clock and the queues again.
	fillStep = 2048
	// shiftWait is how long a batch that is due waits for the rest of a transaction that must not be cut in two.
	shiftWait = 2 * time.Second
	// restWait is the same for any transaction, at the live end. Debezium hands over what it has twice a second.
	restWait = 750 * time.Millisecond
)

// Options is what a Builder works with.
type Options struct {
	Topic    *policy.Topic
	Planner  *batch.Planner
	Recovery *Recovery
	Scratch  func() (batch.Scratch, error) // see batch.Options

	Ends   []int64 // of the partitions, when the checkpoint was read
	Bounds []int64 // where to stop, or nil
	// DeadLetters says that a bad record which does not stop the topic goes to a dead-letter topic.
	DeadLetters bool
}

// Builder cuts a topic's stream into batches, from one checkpoint on. It belongs to one goroutine.
//
// Its invariant: while the checkpoint has an open intent, batches end where that does and nowhere before, unless the same
// events force a cut. The intended batch may have been applied whole, and a part of it would take the table back in time.
type Builder struct {
	*Merger
	Pacer *Pacer // nil unless the topic is in a group

	options   Options
	bisection bisection
	fresh     bool // the topic had written nothing when the builder began

	batch *batch.Batch
	job   *Job // being built

	keys []schema.Row // for announceKeys
}

// Job is a batch, and the checkpoints that it leads from and to.
type Job struct {
	Batch    *batch.Sealed
	From, To Checkpoint
	Letters  []*Event  // bad records to set aside
	Events   int       // given to the batch
	First    time.Time // of its first record
	Round    *Verdict  // set if it ends at a round of the topic's group

	letterBytes int
	units       int
	newest      Place  // the last event given to the batch
	skipped     bool   // it ends with the record that was to be skipped
	transaction []byte // that of its last change, if the event names one
	closing     bool   // it ends with the transaction that it is in

	began, touched time.Time // when it took its first and its last record
}

// Outcome is why Fill returned.
type Outcome uint8

const (
	// Waiting means that more records, end offsets or time are needed.
	Waiting Outcome = iota
	// Busy means that more is ready: call Fill again.
	Busy
	// Cut means that the batch must be sealed.
	Cut
	// NeedsLookup means that the planner's Lookup must be answered.
	NeedsLookup
	// NeedsCompaction means that offsets are missing, and SetCompaction must be called.
	NeedsCompaction
	// Reorder means that an event arrived late. Read the topic again from its committed offsets, now that it is there.
	Reorder
)

// NewBuilder returns the builder of the batches that follow a checkpoint.
func NewBuilder(at Checkpoint, options Options) *Builder {
	at = at.Clone()
	at.closeIntent()
	recovery := options.Recovery
	b := &Builder{
		Merger: newMerger(at.Clone(), options.Topic), options: options, bisection: recovery.bisection, fresh: at.LastWrite.IsZero(),
	}
	b.halts, b.appends = !options.Topic.TolerateAll, options.Topic.Mode == policy.Append
	recovery.bisection = bisection{} // it holds for this pass only: a later one may replay a batch that was applied
	maps.DeleteFunc(recovery.rejected, func(p Place, _ error) bool { return p.Offset < at.Partitions[p.Partition].Offset })
	b.Pacer = newPacer(&b.cursor, options)
	b.open(at)
	return b
}

func (b *Builder) open(from Checkpoint) {
	b.replaying = from.withinIntent()
	b.job = &Job{From: from}
	b.batch = b.options.Planner.NewBatch(batch.Options{
		Start: from.OffsetMap(), Repeat: b.replaying, Rewinding: from.Rewinding(), Scratch: b.options.Scratch,
	})
	for i := range b.queues {
		switch {
		case b.replaying:
			b.queues[i].limit = from.Partitions[i].intendedEnd()
		case b.options.Bounds != nil:
			b.queues[i].limit = b.options.Bounds[i]
		default:
			b.queues[i].limit = noLimit
		}
	}
}

// Offer queues the next events of a partition.
func (b *Builder) Offer(events []*Event) {
	recovery := b.options.Recovery
	for _, e := range events {
		if !b.needs(e) {
			b.recall(e)
			continue
		}
		b.admit(e)
		if err := recovery.rejected[e.Place()]; err != nil {
			e.Fail(stagePut, err)
		}
		if e.Err == nil && recovery.skips(e) {
			e.Fail(stagePut, recovery.Skip.Err)
		}
		b.enqueue(e, b.options.Ends)
	}
}

// PassOver takes note that a partition has no records from where it has been read to up to an offset, as when compaction has
// taken its last ones. Nothing would ever arrive to say so.
func (b *Builder) PassOver(partition int, to int64, now time.Time) {
	if to > b.Fetched(partition) {
		e := &Event{LeaderEpoch: -1, missing: true}
		e.Op, e.Partition, e.Offset, e.Timestamp = schema.Ignore, int32(partition), to-1, now.UnixMicro()
		b.Offer([]*Event{e})
	}
}

// SetCompaction says whether the topic is compacted, and for how long it then keeps a tombstone. The tables are marked if
// one may have come and gone, among the missing offsets, while they had its row.
func (b *Builder) SetCompaction(compacted bool, tombstoneLife time.Duration, now time.Time) {
	// No row is stale that was first read since, as all are while the tables are being filled.
	filling := now.Sub(time.Unix(b.cursor.Began, 0))
	if b.fresh {
		filling -= time.Minute
	}
	if compacted && now.Sub(*b.gap) > tombstoneLife && filling > tombstoneLife {
		b.mark(incompleteCompacted)
	}
	b.gap = nil
}

// mark gives all the topic's tables a reason. The checkpoint keeps only one, so that for dead letters, which a replay clears,
// gives way to any other.
func (b *Builder) mark(text string) {
	if b.cursor.Incomplete == "" || text != incompleteLetters {
		b.cursor.Incomplete = text
	}
	b.batch.Mark(reasonOf(text))
}

// Fill moves what is ready from the queues into the batch.
func (b *Builder) Fill(now time.Time) (Outcome, error) {
	if b.gap != nil {
		return NeedsCompaction, nil
	}
	for step := range fillStep {
		if step%lookAhead == 0 {
			b.announceKeys()
		}
		u, ok := b.next(now)
		var tallied int64
		if b.Pacer != nil {
			if !ok {
				u = unit{}
			}
			tallied = b.tallied(u)
			if outcome, goesOn := b.keepPace(u, tallied, now); !goesOn {
				return outcome, nil
			}
		}
		switch {
		case !ok && b.replaying && b.Drained():
			for i := range b.queues { // compaction may have taken the last records of the range since
				b.cursor.Partitions[i].Offset = b.queues[i].limit
			}
			return Cut, nil
		case !ok:
			return Waiting, nil
		case b.job.closing && !b.job.continues(u.event):
			return Cut, nil
		}
		outcome, err := b.add(u)
		switch {
		case errors.Is(err, batch.ErrBadRecord) && u.last().Err == nil:
			u.last().Fail(stagePut, err) // blame the Insert of a key change first: the Delete is then tried alone
			continue
		case err != nil:
			return Waiting, fmt.Errorf("%s: %w", u.last().Place(), err)
		case outcome != Busy:
			return outcome, nil
		}
		b.take(u)
		if tallied > 0 {
			b.Pacer.count(u.event, tallied)
		}
		b.job.touched = now
		if b.job.began.IsZero() {
			b.job.began, b.job.First = now, time.UnixMicro(u.event.Timestamp)
		}
		if outcome := b.checkSize(); outcome != Busy {
			return outcome, nil
		}
	}
	return Busy, nil
}

func (b *Builder) announceKeys() {
	b.keys = b.upcomingKeys(b.keys[:0])
	b.batch.Expect(b.keys)
	clear(b.keys) // or they would keep their events' memory
}

// continues reports whether an event leaves the job in the transaction that it ends in.
func (j *Job) continues(e *Event) bool {
	return e.Op == schema.Ignore || e.Op == schema.Tombstone || bytes.Equal(e.Transaction, j.transaction)
}

var outcomes = [...]Outcome{batch.Taken: Busy, batch.Cut: Cut, batch.NeedsLookup: NeedsLookup}

// add gives a unit to the batch, unless it does not count. It returns Busy if the stream can move past it.
func (b *Builder) add(u unit) (Outcome, error) {
	e, j := u.event, b.job
	if e.Err != nil {
		return Busy, b.addBad(e)
	}
	if !b.counts(e) {
		return Busy, nil
	}
	for _, e := range [...]*Event{e, u.partner} {
		if e != nil {
			b.cursor.annotate(e)
			e.InSync = e.InSync && len(j.Letters) == 0
		}
	}
	timing := inTurn
	if e.Op == schema.Truncate && !b.appends {
		timing = b.cursor.timingOf(e)
	}
	if timing == late || e.Late {
		if first := b.options.Recovery.reorder(e.Place()); first {
			return Reorder, nil
		}
	}

	var outcome batch.Outcome
	var err error
	switch {
	case timing == late:
		err = &LateTruncateError{e.Place(), time.UnixMicro(e.Timestamp)}
	case u.partner != nil:
		outcome, err = b.batch.Move(&e.Event, &u.partner.Event)
	default:
		outcome, err = b.batch.Add(&e.Event)
	}
	if outcome != batch.Taken || err != nil {
		return outcomes[outcome], err
	}
	if e.Op == schema.Truncate {
		b.cursor.addTruncate(e, timing)
	}
	if timing == resent && e.Run == "" { // a clock that stepped back looks the same
		b.batch.Mark(mark.New(mark.Repeats, nil,
			"a truncate removed changes that followed it at the source, and without a runId it is not known "+
				"that Debezium sends them again"))
	}
	j.units, j.Events, j.newest = j.units+1, j.Events+1, u.last().Place()
	if u.partner != nil {
		j.Events++
	}
	if e.Op == schema.Read { // the rows of a snapshot share an id that is not theirs
		j.transaction = nil
	} else if e.Op != schema.Tombstone {
		j.transaction = e.Transaction
	}
	return Busy, nil
}

// addBad stops at a bad record, or sets it aside.
func (b *Builder) addBad(e *Event) error {
	j, unsupported, stops := b.job, errors.Is(e.Err, schema.ErrUnsupported), b.halts && !b.options.Recovery.skips(e)
	switch {
	case unsupported && b.cursor.untouched(): // so are all the topic's records
		return e.Err
	case unsupported && stops:
		return &BadRecordError{Err: e.Err, At: e.Place()}
	case stops:
		return &BadRecordError{Err: e.Err, At: e.Place(), Advice: badRecordAdvice}
	case b.options.DeadLetters:
		j.Letters, j.letterBytes = append(j.Letters, e), j.letterBytes+e.Size
		if len(j.Letters) == 1 {
			b.mark(incompleteLetters)
		}
	default:
		b.mark(incompleteSkip)
	}
	j.skipped = b.halts
	b.batch.Skip()
	return nil
}

// checkSize returns Cut if the batch is large enough, and otherwise Busy.
func (b *Builder) checkSize() Outcome {
	j, limit := b.job, b.bisection.limit()
	switch {
	case j.skipped, limit > 0 && j.units >= limit: // a skip is not stored, so no intent may reach past it
		return Cut
	case b.replaying:
		return Busy
	case j.letterBytes >= maxLetterBytes:
		return Cut
	case !b.batch.Full(false) || !b.batch.Full(!b.Drained()):
		return Busy
	case b.batch.Shifting(), j.transaction != nil && b.batch.Stretches(!b.Drained()):
		j.closing = true
		return Busy
	default:
		return Cut
	}
}

// Batch returns the one that is being built.
func (b *Builder) Batch() *batch.Batch { return b.batch }

// Empty reports whether sealing the batch would change nothing.
func (b *Builder) Empty() bool { return b.job.began.IsZero() && !b.replaying && b.job.Round == nil }

// Due returns when the batch is to be written even if it is not full, or false if there is no such time.
func (b *Builder) Due() (time.Time, bool) {
	j, interval := b.job, b.options.Topic.FlushInterval
	// Topics write at the same moments, so that a warehouse can stop in between.
	at := j.began.Truncate(interval).Add(interval)
	switch drained := b.Drained(); {
	case drained && b.batch.Full(false):
		at = j.began
	case b.batch.Loading():
		at = j.touched.Add(interval) // a snapshot goes in few, large loads
	case !drained && j.began.Sub(j.First) > interval:
		// A backlog does not stop for a round that is a moment away: a small MERGE can cost as much as a large one.
		at = j.began.Add(interval)
	case b.Pacer != nil && !b.Pacer.goal.Free:
		at = at.Add(roundGrace)
	}
	return at, !j.began.IsZero() && !b.replaying
}

// Close is for a batch that is due. It returns when to seal it: at once, unless more of its last transaction may
// follow. Fill then cuts it as soon as that transaction ends.
func (b *Builder) Close(now time.Time) time.Time {
	until := now
	switch j := b.job; {
	case b.batch.Shifting(), j.transaction != nil && !b.Drained():
		until = j.touched.Add(shiftWait)
	case j.transaction != nil:
		until = j.touched.Add(min(restWait, b.options.Topic.FlushInterval))
	}
	if !now.Before(until) {
		return now
	}
	b.job.closing = true
	return until
}

// Seal closes the batch and opens the next.
func (b *Builder) Seal(now time.Time) *Job {
	j, c := b.job, &b.cursor
	for _, reason := range c.PendingMarks() {
		b.batch.Mark(reason)
	}
	j.Batch = b.batch.Seal(j.From.Rewinding() && !c.Rewinding())
	c.Guessed = c.Guessed && c.Rewinding()
	c.Snapshots, c.Shifting = j.Batch.Snapshots, j.Batch.Shifting
	c.DeadLetters += int64(len(j.Letters))
	if len(j.Batch.Parts) > 0 {
		c.NeedsFence, c.Interrupted, c.LastWrite = false, false, now.UTC().Truncate(time.Second)
		if !b.options.Topic.NamesBySource() {
			c.Incomplete = "" // its one table has it now
		}
	}
	c.closeIntent()
	j.To = c.Clone()
	if v := j.Round; v != nil {
		v.Exact = v.Exact && c.showsSource(v.millis)
	}
	b.bisection.passed(j.units)
	b.open(j.To)
	return j
}

// Oldest returns the time of the first record that has been offered and is in no sealed batch, or zero.
func (b *Builder) Oldest() time.Time {
	first := b.job.First
	for i := range b.queues {
		if e := b.queues[i].at(0); e != nil && (first.IsZero() || e.Timestamp < first.UnixMicro()) {
			first = time.UnixMicro(e.Timestamp)
		}
	}
	return first
}

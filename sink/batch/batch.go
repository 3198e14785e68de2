package batch

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

// Batch is the changes in one range of a topic's offsets. It is built with Add and Move, and closed with Seal or Discard.
//
// Its invariant: the same events in the same order give a batch that can be applied again, after any part of it was,
// with no further effect.
type Batch struct {
	planner *Planner
	topic   *Topic
	options Options
	parts   []*openPart // one for each table

	streamed, bulk int       // events added
	marks          mark.List // for every table of the topic
	txn            []byte    // that its last event is in, if that may have two rows on one key
	midRecord      bool      // it has some rows of a record, and must take the rest
}

// Options says where a batch begins.
type Options struct {
	Start     map[int32]int64 // the offsets before it, which the batch keeps
	Repeat    bool            // its events may have been applied before
	Rewinding bool            // the topic is behind where it has been
	// Scratch opens a file for rows that outgrow memory. If it is nil, they all stay in memory.
	Scratch func() (Scratch, error)
}

// NewBatch starts the next batch. The one before it must have been sealed.
func (p *Planner) NewBatch(options Options) *Batch {
	return &Batch{planner: p, topic: p.topic, options: options}
}

// Add offers the batch the next event. Unless the outcome is Taken, and after ErrBadRecord, the batch is as it was.
func (b *Batch) Add(e *Event) (Outcome, error) {
	if len(e.More) > 0 {
		return b.addRecord(e)
	}
	t, outcome, err := b.planner.admit(e)
	switch {
	case t == nil:
		return outcome, err
	case e.Op == schema.Truncate:
		return b.truncate(t, e)
	case e.Op == schema.Tombstone && b.topic.Mode != policy.Append && t.empty() && !t.shared():
		return Taken, nil // a key is too little to make a table from
	}
	screened, _, err := t.screen(e)
	if err != nil {
		return Taken, err
	} else if screened == nil {
		return b.leaveOut(t, e)
	}
	e = screened
	m, r, err := b.planner.rowOf(t, e)
	if m == nil || err != nil {
		return Taken, err
	}
	if m.keyless {
		return b.addCopy(t, m, e, &r)
	}
	oldKey, err := b.planner.shaper.oldKey(m, e, r.Cells)
	if err != nil {
		return Taken, err
	}
	p, outcome, err := b.partFor(t, e, &r)
	if p == nil {
		return outcome, err
	}
	b.enter(p, e)
	switch {
	case b.topic.Mode == policy.Append:
		err = p.Rows.addEvent(&r)
	case oldKey != nil && e.leaves:
		r.Cells = oldKey
		outcome, err = p.change(&r)
	case oldKey != nil:
		from := r
		from.Op, from.Cells, r.image = schema.Delete, oldKey, nil
		if r.before == present {
			r.before = presenceOfNewKey(b.topic)
		}
		outcome, err = p.move(&from, &r, !b.topic.Applies(schema.Delete))
	default:
		outcome, err = p.change(&r)
	}
	if outcome != Taken || err != nil {
		return outcome, err
	}
	if m.ownKey && e.Upsert && e.Before == nil && !t.written {
		t.warn("own key", "table.keys is not the record's key, and the records do not say what a row was before, so a row "+
			"whose value there changes leaves its old row behind")
	}
	b.count(p, e)
	b.planner.snapshots.afterRow(p, m, e)
	return Taken, nil
}

// Expect names the keys of records that are soon to be added. That only saves time, and only where the table holds a key as
// its record does, as it does integers and text.
func (b *Batch) Expect(keys []schema.Row) {
	if len(b.parts) == 1 {
		b.parts[0].fold.latest.warm(keys)
	}
}

// Move offers both halves of a key change. The batch takes both or neither.
func (b *Batch) Move(from, to *Event) (Outcome, error) {
	if !b.topic.Applies(to.Op) {
		return b.Add(from)
	}
	t, outcome, err := b.planner.admit(to)
	if t == nil {
		return outcome, err
	}
	// Planning the old half can widen the layout that the new one was planned for, so plan both before either is shaped.
	if _, err := t.mappingFor(to, false); err != nil {
		return Taken, err
	}
	m, err := t.mappingFor(from, false)
	if err != nil {
		return Taken, err
	}
	if (m == nil || m.ownKey) && !m.namesItsRow(from) {
		// The record's key has changed, and the table's is not known to have: the row is where it was.
		update := *to
		update.Op = schema.Update
		return b.Add(&update)
	}
	if t.screens() {
		if from, outcome, err = b.moveAcross(t, from, to); from == nil {
			return outcome, err
		}
	}
	_, inserted, err := b.planner.rowOf(t, to)
	if err != nil {
		return Taken, err
	}
	if m, err = t.mappingFor(from, false); err != nil {
		return Taken, err
	}
	deleted, err := b.planner.shape(t, m, from)
	if err != nil {
		return Taken, err
	}
	p, outcome, err := b.partFor(t, to, &inserted)
	if p == nil {
		return outcome, err
	}
	p.notBeforeClear(&deleted)
	b.enter(p, from)
	switch keepOld := !b.topic.Applies(from.Op); {
	case b.topic.Mode != policy.Append:
		outcome, err = p.move(&deleted, &inserted, keepOld)
	case keepOld:
		err = p.Rows.addEvent(&inserted)
	default:
		err = cmp.Or(p.Rows.addEvent(&deleted), p.Rows.addEvent(&inserted))
	}
	if outcome == Taken && err == nil {
		b.count(p, from)
		b.count(p, to)
	}
	return outcome, err
}

// truncate makes the table's part replace the rows that the event's source had.
func (b *Batch) truncate(t *target, e *Event) (Outcome, error) {
	appends := b.topic.Mode == policy.Append
	if p := b.find(t.name); p != nil && !p.empty() && !appends {
		return Cut, nil
	}
	if outcome, err := b.planner.refresh(t); outcome != Taken || err != nil || t.empty() && !appends {
		return outcome, err
	}
	var only []Match
	if t.shared() && !appends {
		only = t.sources.onlyRowsOf(b.topic.Topic, routerColumn(t.layout, t.found), *e.Source)
		if only == nil {
			t.mark(unappliedTruncate(b.topic, e))
			return Taken, nil
		}
	}
	_, r, err := b.planner.rowOf(t, e)
	if err != nil {
		return Taken, err
	}
	p, outcome, err := b.partFor(t, e, &r)
	if p == nil {
		return outcome, err
	}
	if !appends {
		p.truncate(e, only, !b.options.Rewinding && !e.AfterLoss)
	} else if err := p.Rows.addEvent(&r); err != nil {
		return Taken, err
	}
	b.count(p, e)
	return Taken, nil
}

func unappliedTruncate(topic *Topic, e *Event) mark.Reason {
	reason := mark.New(mark.Unswept, nil, "%s was truncated (partition %d, offset %d), but other sources feed this table and no key "+
		"column tells their rows apart, so nothing was removed", cmp.Or(SourceName(*e.Source), topic.Name), e.Partition, e.Offset)
	reason.Remedy = "delete that source's rows by hand, and run lakesink mark-complete. " +
		"To have it done for you, put a column from column.add in table.keys"
	return reason
}

// partFor returns the table's part, ready for the event's row, or nil with the reason why not.
func (b *Batch) partFor(t *target, e *Event, r *Row) (*openPart, Outcome, error) {
	p := b.find(t.name)
	if p == nil {
		p = newPart(t, e, b.options)
		b.parts = append(b.parts, p)
	}
	if outcome := p.makeRoom(r, b.midRecord); outcome != Taken {
		return nil, outcome, nil
	}
	if outcome, err := b.planner.snapshots.beforeRow(p, e); outcome != Taken || err != nil {
		return nil, outcome, err
	}
	p.notBeforeClear(r)
	p.offered = r.approximated
	return p, Taken, nil
}

func (b *Batch) find(table catalog.Name) *openPart {
	for _, p := range b.parts {
		if p.Table == table {
			return p
		}
	}
	return nil
}

// enter tells the part which transaction its next row is in.
func (b *Batch) enter(p *openPart, e *Event) {
	b.txn = nil
	if e.Position.DefersKeys() && e.Op != schema.Read && b.topic.Mode != policy.Append {
		b.txn = e.Transaction
	}
	p.fold.enter(b.txn)
	if b.txn != nil && (e.Op == schema.Delete || e.Before != nil) && string(b.txn) == b.planner.resume.Shifting {
		p.Mark(mark.New(mark.Shifted, nil, "a transaction that changes keys was written in several batches. If it had two rows on one key "+
			"for a moment, one of them is lost"))
	}
}

// count takes note of an event that the part has taken.
func (b *Batch) count(p *openPart, e *Event) {
	p.took(e)
	p.Approximated, p.offered = p.Approximated+p.offered, 0
	b.planner.answer = nil // one that is left over would be out of date by the time that it is used
	if e.inSnapshot() {
		b.bulk++
	} else {
		b.streamed++
	}
}

// Mark has every table of the topic marked before the batch's offsets are committed, those that it creates too.
func (b *Batch) Mark(reason mark.Reason) { b.marks = b.marks.With(reason) }

// Skip tells the batch that a record was set aside. It may have been a row of any open snapshot.
func (b *Batch) Skip() { b.planner.snapshots.doubtAll(doubtSkipped) }

// Full reports whether the batch should be written now. behind says that more events are waiting.
func (b *Batch) Full(behind bool) bool { return b.holds(1, behind) }

// Stretches reports whether a batch that is full can still take more, so as to keep a transaction whole.
func (b *Batch) Stretches(behind bool) bool { return !b.holds(2, behind) }

// holds is Full for a multiple of flush.rows.
func (b *Batch) holds(times int, behind bool) bool {
	topic, limit := b.topic, b.planner.RowLimit
	return b.streamed >= times*topic.FlushRows && (!behind || b.streamed >= times*topic.BehindRows) ||
		b.bulk >= topic.SnapshotRows ||
		limit > 0 && b.streamed+b.bulk >= limit ||
		slices.ContainsFunc(b.parts, func(p *openPart) bool { return p.closed })
}

// Loading reports whether the batch holds nothing but rows of a snapshot, so that more are on their way.
func (b *Batch) Loading() bool { return b.bulk > 0 && b.streamed == 0 }

// Memory returns about how many bytes the batch holds, beside what it has spooled.
func (b *Batch) Memory() int64 {
	var n int64
	for _, p := range b.parts {
		n += int64(p.fold.memory() + cap(p.Rows.spool.buffer))
	}
	return n
}

// Shifting reports whether the batch ends in a transaction that should not be cut in two, as it may have two rows on
// one key.
func (b *Batch) Shifting() bool {
	return b.txn != nil && slices.ContainsFunc(b.parts, func(p *openPart) bool {
		return p.fold.txn.shifts && bytes.Equal(p.fold.txn.id, b.txn)
	})
}

// Discard frees a batch that is not going to be sealed.
func (b *Batch) Discard() {
	for _, p := range b.parts {
		p.Rows.Discard()
	}
}

// Sealed is a batch that is ready to be written.
type Sealed struct {
	Parts  []*Part // none if there are no rows to write
	Events int

	Marks      mark.List                  // for every table of the topic, before any row is written
	TableMarks map[catalog.Name]mark.List // for tables that have no part to bring them
	CaughtUp   bool                       // the batch takes a rewound topic back to where it had been
	// SpentKeys are the chains of key files that no snapshot needs once the batch is committed.
	SpentKeys []string

	// These are to be stored with the batch's offsets: the snapshots that are open after it, and the transaction that it
	// ends in, if that may have two rows on one key.
	Snapshots []Snapshot
	Shifting  string
}

// Seal ends the building. caughtUp says that the batch is the last of a rewind.
func (b *Batch) Seal(caughtUp bool) *Sealed {
	planner := b.planner
	if b.Shifting() {
		planner.resume.Shifting = string(b.txn)
	} else if b.streamed > 0 && string(b.txn) != planner.resume.Shifting {
		planner.resume.Shifting = ""
	}
	s := &Sealed{
		Events: b.streamed + b.bulk, Marks: b.marks, TableMarks: map[catalog.Name]mark.List{}, CaughtUp: caughtUp,
		Shifting: planner.resume.Shifting,
	}
	for _, p := range b.parts {
		if p.empty() {
			continue
		}
		p.seal(b.marks)
		if b.options.Rewinding && !caughtUp && b.topic.Mode != policy.Append {
			p.Mark(mark.New(mark.Rewinding, nil, "the topic is being read again, so rows may be as they were earlier"))
		}
		s.Parts = append(s.Parts, p.Part)
	}
	b.parts = nil
	for name, t := range planner.targets {
		if len(t.pending.marks) > 0 && !t.pending.changesRows() && !t.empty() {
			s.TableMarks[name], t.pending.marks = t.pending.marks, nil
		}
	}
	s.Snapshots, s.SpentKeys, planner.snapshots.spentKeys = slices.Clone(planner.snapshots.open), planner.snapshots.spentKeys, nil
	return s
}

// Tables returns the names of those that the batch writes rows to.
func (s *Sealed) Tables() []string {
	var tables []string
	for _, p := range s.Parts {
		tables = append(tables, p.Table.String())
	}
	return tables
}

// fromStart reports whether the offsets are before the first records that their topic ever had.
func fromStart(offsets map[int32]int64) bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(offsets)), func(offset int64) bool { return offset > 0 })
}

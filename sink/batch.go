package sink

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// maxLiteralChars bounds a statement of literals, well below the 16 MiB that a warehouse takes.
const maxLiteralChars = 3_000_000

// Batch is the changes in one range of a topic's offsets. It is built with Add and Move, closed with Seal,
// written with Stage and Apply, and ended with Release.
//
// The same events in the same order give a batch that can be applied again, after any part of it was, with no
// further effect.
type Batch struct {
	feed   *Feed
	start  map[int32]int64 // the offsets before the batch
	repeat bool
	parts  []*part // one for each table
	shaper shaper

	streamed, bulk int           // events added
	doubts         mark.List     // for every table of the topic
	unwritten      []tableDoubts // that came with no row
	// rewinding says that some events from its start on are being read again, and caughtUp that none after its end are.
	rewinding, caughtUp bool
	txn                 []byte   // that its last event is in
	spentKeys           []string // key files, by the newest of each chain, that no snapshot needs after this batch
}

type tableDoubts struct {
	table  databricks.Name
	doubts mark.List
}

// NewBatch starts the batch that follows the given offsets, which the batch keeps. repeat says that its events
// may have been applied before.
func (f *Feed) NewBatch(start map[int32]int64, repeat bool) *Batch {
	return &Batch{feed: f, start: start, repeat: repeat}
}

// Add puts the next event in the batch. After ErrCut, ErrBadRecord or ErrPassing, the batch is as it was.
func (b *Batch) Add(ctx context.Context, e *Event) error {
	f := b.feed
	t, err := b.admit(ctx, e)
	if t == nil {
		return err
	}
	if e.Op == schema.Truncate {
		return b.truncate(ctx, t, e)
	}
	if e.Op == schema.Tombstone && f.topic.Mode != config.Append && t.empty() && !f.shared(t) {
		return nil // a key is too little to make a table from
	}
	b.shaper.reset()
	m, r, err := b.rowOf(t, e)
	if m == nil || err != nil {
		return err
	}
	var old []schema.Cell
	if e.Op == schema.Update {
		if old, err = b.shaper.oldKey(m, e, r.cells); err != nil {
			return err
		}
	}
	p, err := b.partFor(t, e, &r)
	if err != nil {
		return err
	}
	if err := b.beforeRow(ctx, t, p, e); err != nil {
		return err
	}
	r.time = max(r.time, p.clearedAt)
	b.enter(p, e)
	switch {
	case f.topic.Mode == config.Append:
		err = p.add(&r)
	case old != nil:
		from := r
		if from.op, from.cells, r.image = schema.Delete, old, nil; r.before == present {
			r.before = planner{f}.presenceOfNewKey()
		}
		err = b.move(t, p, &from, &r, !f.applies(schema.Delete))
	default:
		err = b.fold(t, p, &r)
	}
	if err != nil {
		return err
	}
	if m.ownKey && e.Upsert && e.Before == nil && !t.written {
		f.warn(t.name, "own key", "table.keys is not the record's key, and the records do not say what a row was before, so a row "+
			"whose value there changes leaves its old row behind")
	}
	b.count(t, p, e)
	b.afterRow(t, p, m, e)
	return nil
}

// enter tells the part which transaction its next row is in.
func (b *Batch) enter(p *part, e *Event) {
	if b.txn = nil; e.Position.DefersKeys() && e.Op != schema.Read && p.mode != config.Append {
		b.txn = e.Transaction
	}
	p.enter(b.txn)
	if b.txn != nil && (e.Op == schema.Delete || e.Before != nil) && string(b.txn) == b.feed.shifting {
		p.doubt(mark.New(mark.Shifted, nil, "a transaction that changes keys was written in several batches. If it had two rows on one key "+
			"for a moment, one of them is lost"))
	}
}

func (b *Batch) fold(t *target, p *part, r *row) (err error) {
	if r.again {
		defer func(cells []schema.Cell) {
			if err == nil {
				t.follow(p, &row{op: r.op, cells: cells})
			}
		}(slices.Clone(r.cells))
	}
	if roleOf(r.op) == namesRow {
		return p.delete(r)
	}
	t.confirm(p, r)
	return p.write(r)
}

func (b *Batch) move(t *target, p *part, from, to *row, keepOld bool) error {
	carries, whole := true, true
	if to.again || to.suspect {
		carries, whole = t.carriesAgain(p, from, to)
	}
	t.confirm(p, to)
	err := p.move(from, to, keepOld, carries)
	if err == nil && to.again {
		t.reapplied.note(p.identify(from.cells), false)
		t.reapplied.note(p.identify(to.cells), whole)
	}
	return err
}

// Move puts both halves of a key change in the batch, or neither. Its errors are those of Add.
func (b *Batch) Move(ctx context.Context, from, to *Event) error {
	f := b.feed
	if !f.applies(to.Op) {
		return b.Add(ctx, from)
	}
	t, err := b.admit(ctx, to)
	if t == nil {
		return err
	}
	b.shaper.reset()
	// Planning the old half can widen the layout that the new one was planned for, so plan both before either is shaped.
	for _, e := range []*Event{to, from} {
		m, err := planner{f}.mapping(t, e, false)
		if err != nil && !errors.Is(err, errUnnamedRow) {
			return err
		}
		if e == from && (m == nil || m.ownKey) {
			if names, whole := m.namesItsRow(e); !names && !whole {
				// The record's key has changed, and the table's is not known to have: the row is where it was.
				update := *to
				update.Op = schema.Update
				return b.Add(ctx, &update)
			}
		}
	}
	_, inserted, err := b.rowOf(t, to)
	if err != nil {
		return err
	}
	m, _ := planner{f}.mapping(t, from, false)
	deleted, err := b.shapeRow(t, m, from)
	if err != nil {
		return err
	}
	p, err := b.partFor(t, to, &inserted)
	if err != nil {
		return err
	}
	if err := b.beforeRow(ctx, t, p, to); err != nil {
		return err
	}
	inserted.time, deleted.time = max(inserted.time, p.clearedAt), max(deleted.time, p.clearedAt)
	keepOld := !f.applies(from.Op)
	if b.enter(p, from); f.topic.Mode != config.Append {
		err = b.move(t, p, &deleted, &inserted, keepOld)
	} else {
		if !keepOld {
			err = p.add(&deleted)
		}
		if err == nil {
			err = p.add(&inserted)
		}
	}
	if err != nil {
		return err
	}
	b.count(t, p, from)
	b.count(t, p, to)
	return nil
}

// admit returns the event's table, or nil if the event is not to be written.
func (b *Batch) admit(ctx context.Context, e *Event) (*target, error) {
	f := b.feed
	if e.Op == schema.Ignore || !f.applies(e.Op) {
		return nil, nil
	}
	t, err := f.route(ctx, e)
	if err != nil {
		return nil, err
	}
	if last, ok := f.ahead[t.name][e.Partition]; ok && e.Offset <= last {
		if s := f.openSnapshot(t); s != nil {
			s.doubt(doubtSkipped)
		}
		return nil, nil
	}
	if e.Again && t.truncated.covers(e) && !f.shared(t) {
		return nil, nil
	}
	if err := (planner{f}).checkRules(ctx, t, e); err != nil {
		return nil, err
	}
	return t, nil
}

// rowOf returns no mapping for an event that is to be left out.
func (b *Batch) rowOf(t *target, e *Event) (*mapping, row, error) {
	f := b.feed
	m, err := planner{f}.mapping(t, e, false)
	if errors.Is(err, errUnnamedRow) || err == nil && m.ownKey && roleOf(e.Op) == namesRow {
		m, err = planner{f}.deleteMapping(t, e, m)
	}
	if m == nil || err != nil {
		return nil, row{}, err
	}
	r, err := b.shapeRow(t, m, e)
	if err != nil || f.topic.Mode != config.Append || t.listsUnchanged || !r.hasPlaceholders() {
		return m, r, err
	}
	if _, _, stored := storedColumn(t.found, unchangedColumn); !stored && !f.topic.Evolve {
		t.doubt(mark.New(mark.Unchanged, nil, "events left large values out as unchanged, and without a column %s STRING that looks like NULL", unchangedColumn))
		return m, r, nil
	}
	t.listsUnchanged, t.mappings = true, nil
	return b.rowOf(t, e)
}

func (b *Batch) shapeRow(t *target, m *mapping, e *Event) (row, error) {
	cells, err := b.shaper.shape(m, e, roleOf(e.Op) == writesRow || b.feed.topic.Mode == config.Append)
	r := row{
		op: e.Op, partition: e.Partition, offset: e.Offset, time: e.SourceTime, cells: cells,
		before: planner{b.feed}.presenceBefore(t, e), again: e.Again, suspect: e.Suspect,
	}
	if before := e.Before; before != nil || e.Op == schema.Delete && e.Row != nil {
		if before == nil {
			before = e.Row
		}
		r.image = func() image { return b.shaper.image(m, before) }
	}
	return r, err
}

func (b *Batch) count(t *target, p *part, e *Event) {
	t.written, p.schema = true, t.schema
	if len(t.pending.fills)+len(t.pending.doubts) > 0 {
		p.fills, p.mixed = append(p.fills, t.pending.fills...), p.mixed || len(p.last) > 0 && p.spool.count > 0
		p.doubt(t.pending.doubts...)
		t.pending = changes{}
	}
	p.mayLose, p.neverNull = p.mayLose || !e.Again && !e.Suspect, e.Position.InPostgreSQL()
	if e.Suspect || e.Outdated {
		b.doubtOrder(t, p, e)
	}
	if t.layout.routerKey() >= 0 {
		t.noteRouterValue(e)
	}
	p.last[e.Partition] = max(p.last[e.Partition], e.Offset)
	if inSnapshot(e) {
		b.bulk++
	} else {
		b.streamed, p.mayExist = b.streamed+1, true
	}
}

// doubtOrder marks a table for an event that may not come in its turn.
func (b *Batch) doubtOrder(t *target, p *part, e *Event) {
	keepsEvents := p.mode == config.Append || p.mode == config.History
	switch {
	case e.Suspect && !e.Again && keepsEvents && !p.doubts.Has(mark.Repeats):
		p.doubt(mark.New(mark.Repeats, nil, "Debezium seems to have sent changes again that cannot be told from new ones, so some may be here twice"))
	case e.Outdated && roleOf(e.Op) == writesRow && b.feed.replaces() && !b.feed.shared(t) && !p.doubts.Has(mark.Unswept):
		p.doubt(mark.New(mark.Unswept, nil, "changes from before a snapshot arrived after it, and may have brought back rows that it lacked"))
	}
}

// Full reports whether the batch should be written now. behind says that more events are waiting.
func (b *Batch) Full(behind bool) bool {
	topic, limit := b.feed.topic, int(b.feed.rowLimit.Load())
	return b.streamed >= topic.FlushRows && (!behind || b.streamed >= topic.BehindRows) || b.bulk >= topic.SnapshotRows || limit > 0 && b.streamed+b.bulk >= limit ||
		slices.ContainsFunc(b.parts, func(p *part) bool { return p.closed })
}

// Loading reports whether the batch holds nothing but rows of a snapshot, so that more are on their way.
func (b *Batch) Loading() bool { return b.bulk > 0 && b.streamed == 0 }

// Memory returns about how many bytes the batch holds, beside what it has spooled.
func (b *Batch) Memory() int64 {
	var n int64
	for _, p := range b.parts {
		n += int64(len(p.latest)*indexEntrySize + cap(p.spool.buffer))
	}
	return n
}

// Shifting reports whether the batch ends in a transaction that should not be cut in two, as it may have two rows on
// one key.
func (b *Batch) Shifting() bool {
	return b.txn != nil && slices.ContainsFunc(b.parts, func(p *part) bool { return p.txn.shifts && bytes.Equal(p.txn.id, b.txn) })
}

// Continues reports whether an event leaves the batch in the transaction that it ends in.
func (b *Batch) Continues(e *Event) bool {
	return e.Op == schema.Ignore || e.Op == schema.Tombstone || bytes.Equal(e.Transaction, b.txn)
}

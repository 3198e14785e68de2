package sink

import (
	"context"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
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

	streamed, bulk int // events added
	whole          bool
	spentKeys      []string // key files, by the newest of each chain, that no snapshot needs after this batch
}

// part is one table's share of a batch.
type part struct {
	fold
	name   databricks.Name
	source string
	shared bool
	last   map[int32]int64 // the last offset of each partition
	chars  int             // about the length of its rows as literals
	closed bool            // it takes no more events

	// mayExist is false only while each row is sure to have a key that the table lacks.
	mayExist bool

	clearedAt int64
	only      []string // conditions that confine the clearing to one source's rows

	bulk                    bool // it opens with a snapshot row
	hooksBefore, hooksAfter []string
	assumesNew              bool   // it was built for a table that did not exist
	ends                    bool   // it has the last row of a snapshot
	keyFile                 string // where its keys go, for a later sweep
	sweep                   *sweep

	file       string // the staged rows
	relation   string // how a statement reads them; empty until they are staged
	keysStaged bool
	pieces     int
	done       bool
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
	if err != nil {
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
	switch {
	case f.topic.Mode == config.Append:
		err = p.add(&r)
	case old != nil:
		err = p.move(&row{op: schema.Delete, time: r.time, cells: old}, &r, !f.applies(schema.Delete))
	case roleOf(e.Op) == namesRow:
		err = p.delete(&r)
	default:
		err = p.write(&r)
	}
	if err != nil {
		return err
	}
	if m.ownKey && !t.warnedOfKey && (e.Op == schema.Update && e.Before == nil || e.Op == schema.Delete && e.Row == nil) {
		t.warnedOfKey = true
		f.warn(t.name, "own key", "table.keys is not the record's key, and events have no before-image, so a changed key leaves "+
			"its old row behind and a delete may miss. Have the source send whole rows (REPLICA IDENTITY FULL)")
	}
	b.count(t, p, e)
	b.afterRow(t, p, m, e)
	return nil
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
		if _, err := f.mapping(t, e); err != nil {
			return err
		}
	}
	_, inserted, err := b.rowOf(t, to)
	if err != nil {
		return err
	}
	_, deleted, err := b.rowOf(t, from)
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
	if f.topic.Mode != config.Append {
		err = p.move(&deleted, &inserted, keepOld)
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
	return t, nil
}

func (b *Batch) rowOf(t *target, e *Event) (*mapping, row, error) {
	m, err := b.feed.mapping(t, e)
	if err != nil {
		return nil, row{}, err
	}
	whole := roleOf(e.Op) == writesRow || b.feed.topic.Mode == config.Append
	cells, err := b.shaper.shape(m, e, whole)
	return m, row{op: e.Op, partition: e.Partition, offset: e.Offset, time: e.SourceTime, cells: cells}, err
}

// partFor returns the table's part, with room for r and with the layout that r was shaped for.
func (b *Batch) partFor(t *target, e *Event, r *row) (*part, error) {
	p := b.find(t.name)
	if p == nil {
		p = &part{name: t.name, last: map[int32]int64{}, pieces: 1, bulk: inSnapshot(e), clearedAt: noTime, mayExist: b.repeat}
		p.mode, p.spool.dir = b.feed.topic.Mode, b.feed.sink.spoolDir
		b.parts = append(b.parts, p)
	}
	if p.ends && b.repeat {
		b.reopen(p)
	}
	if p.closed || p.layout != t.layout && p.spool.count > 0 && !t.layout.extends(p.layout) {
		return nil, ErrCut
	}
	if b.feed.sink.area == nil {
		chars := literalLength(t.layout, r)
		if p.spool.count > 0 && (int(p.spool.count) >= b.feed.sink.connector.LiteralRows || p.chars+chars > maxLiteralChars) {
			return nil, ErrCut
		}
		p.chars += chars
	}
	if p.layout != t.layout {
		p.setLayout(t.layout)
	}
	return p, nil
}

func (b *Batch) find(table databricks.Name) *part {
	for _, p := range b.parts {
		if p.name == table {
			return p
		}
	}
	return nil
}

func (p *part) empty() bool { return p.spool.count == 0 && !p.cleared }

func (b *Batch) count(t *target, p *part, e *Event) {
	t.written = true
	p.last[e.Partition] = max(p.last[e.Partition], e.Offset)
	if inSnapshot(e) {
		b.bulk++
	} else {
		b.streamed, p.mayExist = b.streamed+1, true
	}
}

// literalLength is at least about the length of a row as literals.
func literalLength(l *layout, r *row) int {
	n := 0
	for i, c := range r.cells {
		if n += len(", NULL, NULL"); c.State == schema.Present {
			n += len(literal(stagedType(l.columns[i].typ), c.Value))
		}
	}
	return n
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

// Sealed is what a batch means for its topic.
type Sealed struct {
	Tables []string   // those that it writes to; none if there is nothing to write
	Open   []Snapshot // the snapshots that are open after it, to be stored with its offsets
	Whole  bool       // it ends a snapshot that was seen from its start
}

// Seal ends the building.
func (b *Batch) Seal() Sealed {
	f := b.feed
	b.parts = slices.DeleteFunc(b.parts, (*part).empty)
	var tables []string
	for _, p := range b.parts {
		t := f.targets[p.name]
		p.source, p.shared = t.source(), f.shared(t)
		p.latest, p.carried = nil, nil
		if s := f.openSnapshot(t); s != nil && s.sweeps() {
			p.keyFile = s.nextKeyFile()
		}
		tables = append(tables, p.name.String())
	}
	return Sealed{Tables: tables, Open: slices.Clone(f.snapshots), Whole: b.whole}
}

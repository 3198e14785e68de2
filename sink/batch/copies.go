package batch

import (
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

// This file is for a source table without a key. A row is then known by all its values, and a table can have several
// copies of it: an insert adds one, a delete ends one, and an update does both.
//
// Counting is not idempotent, so a store needs two things to apply a part twice. Each copy has the place of the record that
// added it. And where a write ends copies, it leaves the part's Stamp on a row with those values, unless none is left.

// StampColumn holds the Stamp of a write that added the row, ended it, or ended a copy of it.
const StampColumn = "_batch"

// Stamp is the same for every attempt at the part, and differs from that of any other.
func (p *Part) Stamp() string {
	var records int64
	for _, offset := range p.Start {
		records += offset
	}
	return fmt.Sprintf("%s@%d", p.Topic.ID, records)
}

// KeylessColumns returns the names of the columns that a table without a key has in every mode.
func KeylessColumns(t *policy.Topic) []string {
	return []string{t.Columns.TopicID, t.Columns.Partition, t.Columns.Offset, StampColumn}
}

// mayBeKeyless reports whether an event that has no key is of a source table that has none.
func (t *target) mayBeKeyless(e *Event) bool {
	if t.topic.Repair {
		return t.schema.Keyless
	}
	// The primary key of a table that we made says only what its source's once was.
	return e.KeyShape == nil && !isInferred(e.Shape) && !e.Upsert && (!e.Position.IsZero() || e.outline) &&
		len(t.topic.Keys) == 0 && !t.shared() && (t.created() || len(t.found.PrimaryKey) == 0)
}

// chooseAll makes each column of the source a part of the key.
func (p mapper) chooseAll(fields []*field) error {
	t, m := p.target, p.mapping
	for _, f := range fields {
		switch {
		case policy.ContainsName(KeylessColumns(t.topic.Topic), f.name) && !t.topic.Repair:
			return fmt.Errorf("%s has the name of a column that a table without a key needs; use column.rename", f.origin())
		case f.added == nil && f.redacted == nil && (!t.topic.Repair || t.schema.filling(f.name).current()):
			m.keys = append(m.keys, f)
		}
	}
	if m.keys == nil {
		return fmt.Errorf("%s has no key, and the column rules leave nothing to tell its rows apart; use table.mode=append", t.name)
	}
	return nil
}

// addCopy is Add for a table without a key. r is the event's row.
func (b *Batch) addCopy(t *target, m *mapping, e *Event, r *Row) (Outcome, error) {
	var ended *Row
	switch {
	case roleOf(e.Op) == deletesRow:
		ended = r
	case e.Op == schema.Update && e.Before != nil:
		before := *e
		before.Op, before.Row = schema.Delete, e.Before
		was, err := b.planner.shape(t, m, &before)
		if err != nil {
			return Taken, err
		}
		ended = &was
	case e.Op == schema.Update:
		reason := mark.New(mark.Deletes, nil, "the source has no key, and an update does not say what its row was, so that row stays")
		if err := t.stop(reason, "Have the source send whole rows (REPLICA IDENTITY FULL), or set table.keys"); err != nil {
			return Taken, err
		}
	}
	p, outcome, err := b.partFor(t, e, r)
	if p == nil {
		return outcome, err
	}
	if s := b.planner.snapshots.of(t); e.Marker == schema.Incremental || e.inSnapshot() && s.Doubt == doubtKeyless {
		t.mark(mark.New(mark.Unswept, nil, "a snapshot was passed over, because %s", Doubts[doubtKeyless]))
		b.planner.snapshots.afterRow(p, m, e)
		return Taken, nil
	}
	if (e.Reread && t.found != nil || e.MaybeApplied && !e.Reread) && !t.marks.Has(mark.Repeats) {
		t.mark(mark.New(mark.Repeats, nil, "changes may have been applied twice, which without a key cannot be undone"))
	}
	if ended != nil {
		p.notBeforeClear(ended)
		err = p.fold.endCopy(ended)
	}
	if ended != r && err == nil {
		p.confirmDefaults(r)
		err = p.fold.addCopy(r)
	}
	if err != nil {
		return Taken, err
	}
	b.count(p, e)
	b.planner.snapshots.afterRow(p, m, e)
	return Taken, nil
}

func (f *fold) addCopy(r *Row) error {
	id := f.identify(r.Cells)
	r.Bucket = id.bucket()
	r.fillWithNull(nil)
	at, err := f.rows.put(r)
	if f.copies == nil {
		f.copies = map[keyID][]slot{}
	}
	f.copies[id] = append(f.copies[id], at)
	return err
}

// endCopy ends a copy that the batch has added, or else one that is stored.
func (f *fold) endCopy(r *Row) error {
	id := f.identify(r.Cells)
	added := f.copies[id]
	if len(added) == 0 && f.cleared {
		f.orphans++
		return nil
	} else if len(added) == 0 {
		r.Action, r.Bucket = Remove, id.bucket()
		_, err := f.rows.put(r)
		return err
	}
	at := added[len(added)-1]
	f.copies[id] = slices.Delete(added, len(added)-1, len(added))
	f.rows.spool.strike(at)
	if f.mode == policy.Mirror {
		return nil
	}
	if err := f.load(&f.earlier, at); err != nil {
		return err
	}
	if f.mode == policy.SoftDelete {
		f.earlier.Action, f.earlier.Time = UpsertDeleted, r.Time
	} else {
		f.earlier.Closed, f.earlier.Until = true, max(r.Time, f.earlier.Time)
	}
	_, err := f.rows.put(&f.earlier.Row)
	return err
}

// checkCopies is CheckCounts for a table without a key.
func (p *Part) checkCopies(c Counts, removes int64) {
	ended := c.Updated
	if p.Topic.Mode == policy.Mirror {
		ended = c.Deleted
	}
	if ended < removes && !c.Repeated && !p.Repeat {
		p.Mark(missingRows(removes - ended))
	}
}

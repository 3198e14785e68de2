package sink

import (
	"bytes"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/schema"
)

// transaction is what a fold knows of the source transaction that it is in. Under a deferrable key, two rows can
// share a key until it ends: UPDATE t SET id = id + 1 sends d(1) c(2) d(2) c(3), where d(2) is not of the row that
// c(2) made. Only the before-image of a delete tells which row it means.
type transaction struct {
	id   []byte // nil where a key never has two rows
	from uint32 // the first record of the spool that is its own

	arrivals map[keyID]arrival  // rows that moved to a key which may have had one
	crowded  map[keyID]struct{} // keys that are known to have two

	// A source that sends only the key of a deleted row puts the same filler in each other column every time.
	first  []schema.Cell // the first before-image
	imaged []bool        // columns that are known to hold real values in before-images
	shifts bool          // it moves rows, and may send whole before-images
}

// arrival is what it takes to undo a row's move to a key.
type arrival struct {
	before     slot // the row that the batch had there, if it had one
	hadRow     bool
	bookkeep   slot // in history mode, the record that ended the earlier row
	again      bool
	mayBeThere bool // the move may have been applied already
}

// image is a before-image, as the table's cells. Where it says nothing of a column, the cell is Absent.
type image struct {
	cells []schema.Cell
	real  []bool // the value is no filler
}

// enter ends the fold's transaction unless it is the one with this id.
func (f *fold) enter(id []byte) {
	if id != nil && bytes.Equal(id, f.txn.id) {
		return
	}
	f.overwritten += int64(len(f.txn.crowded))
	f.txn = transaction{id: id, from: f.spool.count}
}

// learn takes note of a before-image.
func (t *transaction) learn(l *layout, before image) {
	if t.first == nil {
		for _, c := range before.cells {
			t.first = append(t.first, schema.Cell{State: c.State, Value: bytes.Clone(c.Value)})
		}
		t.imaged = make([]bool, len(t.first))
	}
	for i, c := range before.cells[:min(len(before.cells), len(t.first))] {
		t.imaged[i] = t.imaged[i] || !l.isKey(i) && (before.real[i] || !isGap(c) && !isGap(t.first[i]) && !sameCell(c, t.first[i]))
	}
}

// compare reports whether a before-image is surely that of the row, or surely that of another.
func (t *transaction) compare(l *layout, before image, row []schema.Cell) (same, other bool) {
	same = true
	for i, c := range before.cells {
		if c.State != schema.Absent && !l.isKey(i) && !sameCell(c, row[i]) {
			same, other = false, other || i < len(t.imaged) && t.imaged[i] && !isGap(c) && !isGap(row[i])
		}
	}
	return same, other
}

func sameCell(a, b schema.Cell) bool { return a.State == b.State && bytes.Equal(a.Value, b.Value) }

// arrive stores a row that has moved to its key.
func (f *fold) arrive(id keyID, from, to *row) error {
	at, seen := f.latest[id]
	overlaps := f.txn.id != nil && from.image != nil && (seen && f.alive.has(at.ordinal) || !seen && !f.cleared)
	if overlaps {
		before := from.image()
		f.txn.learn(f.layout, before)
		same, _ := f.txn.compare(f.layout, before, to.cells)
		f.txn.shifts = f.txn.shifts || same || slices.Contains(f.txn.imaged, true)
	}
	if err := f.store(id, to, false); err != nil || !overlaps {
		return err
	}
	if f.txn.arrivals == nil {
		f.txn.arrivals = map[keyID]arrival{}
	}
	f.txn.arrivals[id] = arrival{before: at, hadRow: seen, bookkeep: f.bookkeep, again: to.again, mayBeThere: to.suspect}
	return nil
}

// crowd takes note of an insert that meets a row of the batch.
func (f *fold) crowd(id keyID) {
	if _, twice := f.txn.crowded[id]; twice || f.txn.id == nil {
		f.overwritten++
		return
	}
	if f.txn.crowded == nil {
		f.txn.crowded = map[keyID]struct{}{}
	}
	f.txn.crowded[id] = struct{}{}
}

// whose compares the before-image of a change with the row that the transaction has brought to its key, if it has.
func (f *fold) whose(id keyID, r *row) (same, other bool, err error) {
	at, seen := f.latest[id]
	if f.txn.id == nil || r.image == nil || !seen || at.ordinal < f.txn.from || !f.alive.has(at.ordinal) {
		return false, false, nil
	}
	_, moved := f.txn.arrivals[id]
	if !moved && r.op == schema.Update {
		return false, false, nil
	}
	if err := f.load(&f.earlier, 1, at); err != nil || !moved && f.earlier.op != schema.Insert {
		return false, false, err
	}
	before := r.image()
	f.txn.learn(f.layout, before)
	same, other = f.txn.compare(f.layout, before, f.earlier.cells)
	return same && moved, other, nil
}

// leavesARow applies a delete after which its key may still have a row, and reports whether it was one.
func (f *fold) leavesARow(id keyID, r *row) (bool, error) {
	same, other, err := f.whose(id, r)
	moved := f.txn.arrivals[id]
	_, crowded := f.txn.crowded[id]
	delete(f.txn.arrivals, id)
	switch {
	case err != nil:
		return false, err
	case other:
		// The earlier row goes, and the new one has already taken its place.
		if delete(f.txn.crowded, id); !crowded && !moved.hadRow {
			f.expect(r.before)
			f.stored++
		}
		return true, nil
	case !same || moved.mayBeThere || moved.again != r.again:
		return false, nil
	}
	// The new row moves on, or an earlier one that is just like it does. Either way the key is as it was before.
	delete(f.txn.crowded, id)
	f.spool.strike(f.latest[id])
	if delete(f.latest, id); f.mode == config.History {
		f.spool.strike(moved.bookkeep)
	}
	if !moved.hadRow {
		return true, nil
	}
	if err := f.load(&f.earlier, 1, moved.before); err != nil {
		return false, err
	}
	return true, f.putLatest(id, &f.earlier)
}

package sink

import (
	"hash/maphash"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/schema"
)

// fold reduces one table's changes to the rows of one statement. Rows go to a spool; only an index stays in memory.
//
// Its invariant: applying the rows a second time changes nothing. A row either holds its values, or takes them
// from its own stored row, or from a stored row that the same statement removes and nothing in it brings back.
type fold struct {
	mode    config.Mode
	layout  *layout
	cleared bool // the rows replace the table's, so there are no stored values to take
	spool   spool
	latest  map[keyID]slot
	alive   bits // the records after which their key has a row, by ordinal
	txn     transaction
	carried map[keyID]struct{}  // keys whose stored rows give values to another key
	tied    map[uint32]struct{} // pieces of the keys on either end of that, which must be written together

	tally
	bookkeep       slot // in history mode, the last record that ended a version
	earlier, moved row  // read back from the spool
	buffers        [2][]byte
	key, record    []byte
}

// tally is what a statement needs to know of the rows. All but the counts may overstate, never understate.
type tally struct {
	rows, upserts int64 // that are not struck out
	stored        int64 // keys that the events say are in the table already
	used, gaps    []bool
	placeholders  bool
	bounds        []bound // per key column

	// Of the keys whose stored rows the statement meets, how many a right table has, and how many more it may have.
	mustFind, mayFind int64
	// What the events contradict among themselves.
	orphans, overwritten int64
	tangled              bool
	unresolved           []bool // columns with a placeholder that nothing can fill
}

// keyID stands for a key. At 128 bits, under seeds that differ in every process, no two keys share one.
type keyID [2]uint64

var keySeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// indexEntrySize is about what a key costs in memory, with the map's slack.
const indexEntrySize = 56

func (id keyID) piece() uint32 { return uint32(id[0] >> 33) }

// setLayout takes any layout while the fold has no rows, and later one that extends its own.
func (f *fold) setLayout(l *layout) {
	if f.layout = l; f.spool.count == 0 {
		f.used, f.gaps, f.unresolved, f.bounds, f.latest = nil, nil, nil, make([]bound, len(l.keys)), map[keyID]slot{}
	}
	for len(f.used) < len(l.columns) {
		f.used, f.gaps, f.unresolved = append(f.used, false), append(f.gaps, f.spool.count > 0), append(f.unresolved, false)
	}
}

// identify leaves the key's cells in f.key.
func (f *fold) identify(cells []schema.Cell) keyID {
	f.key = f.key[:0]
	for _, i := range f.layout.keys {
		f.key = appendCell(f.key, cells[i])
	}
	return idOf(f.key)
}

func idOf(key []byte) keyID {
	return keyID{maphash.Bytes(keySeeds[0], key), maphash.Bytes(keySeeds[1], key)}
}

// add appends an event as it is, for append mode.
func (f *fold) add(r *row) error {
	r.fillWithNull(nil)
	r.piece = f.spool.count
	_, err := f.put(r)
	return err
}

// write folds in a new state of a row.
func (f *fold) write(r *row) error {
	id := f.identify(r.cells)
	if _, ok := f.carried[id]; ok {
		return ErrCut
	}
	if len(f.txn.arrivals) > 0 {
		_, other, err := f.whose(id, r)
		if f.tangled = f.tangled || other; err != nil {
			return err
		}
	}
	return f.store(id, r, r.op == schema.Update)
}

// delete folds in the end of a row.
func (f *fold) delete(r *row) error {
	id := f.identify(r.cells)
	if _, ok := f.carried[id]; ok {
		return ErrCut
	}
	return f.end(id, r)
}

// move folds in a key change. The old row stays if keepOld is set, and gives the new one its values if carries is.
func (f *fold) move(from, to *row, keepOld, carries bool) error {
	toID := f.identify(to.cells)
	fromID := f.identify(from.cells)
	if fromID == toID {
		to.op, to.before = schema.Update, from.before
		return f.write(to)
	}
	_, usedFrom := f.carried[fromID]
	_, usedTo := f.carried[toID]
	if usedFrom || usedTo {
		return ErrCut
	}
	if carries && to.hasGaps() {
		if err := f.carry(fromID, toID, to); err != nil {
			return err
		}
	}
	if !keepOld {
		if err := f.end(fromID, from); err != nil {
			return err
		}
	}
	return f.arrive(toID, from, to)
}

// carry fills the gaps of a moved row from its old key, whose cells are in f.key: from the batch, or else by
// pointing at the stored row.
func (f *fold) carry(fromID, toID keyID, to *row) error {
	oldKey := schema.Row(slices.Clone(f.key))
	at, inBatch := f.latest[fromID]
	if inBatch {
		if err := f.load(&f.moved, 0, at); err != nil {
			return err
		}
	}
	if inBatch && !f.moved.live() || !inBatch && f.cleared {
		return nil // the old row is gone, so the new key keeps what it has
	}
	if at, ok := f.latest[toID]; ok {
		// If the old row turns out to be gone, what the new key has must be in the table and not only here.
		if err := f.load(&f.earlier, 1, at); err != nil {
			return err
		}
		if f.earlier.live() {
			return ErrCut
		}
	}
	if inBatch {
		if to.fillFrom(&f.moved); !to.hasGaps() {
			return nil
		}
	}
	if len(to.origin) == 0 {
		to.origin = oldKey
	}
	if f.carried == nil {
		f.carried, f.tied = map[keyID]struct{}{}, map[uint32]struct{}{}
	}
	originID := idOf(to.origin)
	if f.mode != config.History { // there a repeat adds no version, so it copies nothing
		f.carried[originID] = struct{}{}
	}
	f.tied[originID.piece()], f.tied[toID.piece()] = struct{}{}, struct{}{}
	f.widenBounds(to.origin.Cells(nil))
	return nil
}

// store makes r the latest row of its key. existed says that the source had a row under that key before.
func (f *fold) store(id keyID, r *row, existed bool) error {
	r.piece = id.piece()
	at, seen := f.latest[id]
	needsEarlier := len(r.origin) == 0 && r.hasGaps()
	if seen && (needsEarlier || f.mode == config.History) {
		if err := f.load(&f.earlier, 1, at); err != nil {
			return err
		}
	}
	if needsEarlier {
		switch {
		case seen && (f.earlier.live() || f.earlier.action == upsertDeleted):
			r.fillFrom(&f.earlier)
		case f.cleared || seen && f.mode != config.SoftDelete:
			r.fillWithNull(f.unresolved)
		}
	}
	if err := f.supersede(id, r, existed); err != nil {
		return err
	}
	return f.putLatest(id, r)
}

// end records that a key has no row any more.
func (f *fold) end(id keyID, r *row) error {
	if stays, err := f.leavesARow(id, r); stays || err != nil {
		return err
	}
	r.action, r.piece = remove, id.piece()
	at, seen := f.latest[id]
	if seen && f.mode != config.Mirror {
		if !f.alive.has(at.ordinal) {
			f.contradict(id, r, false)
			return nil
		}
		if err := f.load(&f.earlier, 1, at); err != nil {
			return err
		}
	}
	if seen && f.mode == config.SoftDelete {
		r.action = upsertDeleted
		r.fillFrom(&f.earlier)
	}
	if err := f.supersede(id, r, true); err != nil || f.mode == config.History {
		return err
	}
	return f.putLatest(id, r)
}

// supersede ends what the key had before r. In history mode f.earlier holds the key's latest row, if it has one.
func (f *fold) supersede(id keyID, r *row, existed bool) error {
	at, seen := f.latest[id]
	if !seen && existed {
		f.stored++
	}
	if seen || f.cleared {
		f.contradict(id, r, seen && f.alive.has(at.ordinal))
	} else {
		f.expect(r.before)
	}
	switch {
	case f.mode != config.History:
		if seen {
			f.spool.strike(at)
		}
		return nil
	case !seen:
		closer := row{action: remove, op: r.op, piece: r.piece, time: r.time, cells: r.cells}
		return f.endVersion(id, &closer)
	}
	// Time never runs backwards for a key, whatever the source's clock did.
	if r.time = max(r.time, f.earlier.time, f.earlier.until); !f.earlier.live() {
		return nil
	}
	f.spool.strike(at)
	f.earlier.closed, f.earlier.until = true, r.time
	return f.endVersion(id, &f.earlier)
}

func (f *fold) endVersion(id keyID, r *row) error {
	err := f.putLatest(id, r)
	f.bookkeep = f.latest[id]
	return err
}

// contradict counts a change that is at odds with whether the batch has a row for its key.
func (f *fold) contradict(id keyID, r *row, hasRow bool) {
	switch {
	case r.before == present && !hasRow:
		f.orphans++
	case r.before == absent && hasRow:
		f.crowd(id)
	}
}

func (f *fold) load(into *row, buffer int, at slot) (err error) {
	if f.buffers[buffer], err = f.spool.read(f.buffers[buffer], at); err == nil {
		into.decode(f.buffers[buffer], len(f.layout.columns))
	}
	return err
}

func (f *fold) putLatest(id keyID, r *row) error {
	at, err := f.put(r)
	if f.latest[id] = at; r.live() {
		f.alive.add(at.ordinal)
	}
	return err
}

func (f *fold) put(r *row) (slot, error) {
	for j, i := range f.layout.keys {
		f.bounds[j].include(f.layout.columns[i].typ.Kind, r.cells[i])
	}
	for i, c := range r.cells {
		if r.action == remove && isGap(c) {
			continue
		}
		f.used[i] = f.used[i] || c.State != schema.Absent
		f.gaps[i] = f.gaps[i] || isGap(c)
		f.placeholders = f.placeholders || c.State == schema.Unchanged
	}
	f.record = r.encode(f.record[:0])
	return f.spool.append(f.record)
}

func (f *fold) widenBounds(key []schema.Cell) {
	for j, i := range f.layout.keys {
		f.bounds[j].include(f.layout.columns[i].typ.Kind, key[j])
	}
}

// each visits the rows of the statement, and counts them. A row is valid during its visit.
func (f *fold) each(visit func(*row) error) error {
	var r row
	f.rows, f.upserts = 0, 0
	return f.spool.each(func(record []byte) error {
		r.decode(record, len(f.layout.columns))
		if _, ok := f.tied[r.piece]; ok {
			r.piece = 0
		}
		if f.rows++; r.action != remove {
			f.upserts++
		}
		return visit(&r)
	})
}

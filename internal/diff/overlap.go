package diff

import (
	"bytes"
	"context"
	"slices"

	"github.com/lakesink/lakesink/schema"
)

// overlaps are the rows that share their key with a fold's own until a transaction ends, as a deferrable key allows:
// UPDATE t SET id = id + 1 sends d(1) c(2) d(2) c(3), and d(2) is not of the row that c(2) made.
type overlaps struct {
	transaction []byte
	others      map[[2]uint64][]place
	inserted    map[[2]uint64]schema.Position // to tell an insert that is sent again
}

// enter forgets an earlier transaction, in which the last row to reach a key has won.
func (o *overlaps) enter(transaction []byte) {
	if !bytes.Equal(transaction, o.transaction) {
		*o = overlaps{transaction: transaction}
	}
}

// displace sets aside the row that has the key which an event's row comes to.
func (f *fold) displace(e *event, cells []schema.Cell) {
	o, id := &f.overlaps, f.identify(cells)
	if o.transaction == nil {
		return
	}
	if o.inserted == nil {
		o.others, o.inserted = map[[2]uint64][]place{}, map[[2]uint64]schema.Position{}
	}
	if at, again := o.inserted[id]; again && at == e.Position {
		return
	}
	if there, taken := f.rows[id]; taken {
		o.others[id] = append(o.others[id], there)
	}
	o.inserted[id] = e.Position
}

// beforeImage returns the row that a change is of, if some key has several and the event says.
func (f *fold) beforeImage(ctx context.Context, e *event) []schema.Cell {
	earlier := *e
	earlier.Op, earlier.Before = schema.Insert, nil
	if e.Op != schema.Delete {
		earlier.Row = e.Before
	}
	if len(f.overlaps.others) == 0 || earlier.Row == nil {
		return nil
	}
	p, err := f.project(ctx, &earlier)
	if err != nil {
		return nil // a before-image may hold filler, which need not fit
	}
	return mapped(p.Cells, func(c schema.Cell) schema.Cell { return schema.Cell{State: c.State, Value: bytes.Clone(c.Value)} })
}

// choose makes the row that a before-image describes the fold's own for its key. If none fits, all are in doubt.
func (f *fold) choose(cells, before []schema.Cell) error {
	id := f.identify(cells)
	others := f.overlaps.others[id]
	if len(others) == 0 {
		return nil
	}
	rows := append(others, f.rows[id])
	found := -1
	for i := 0; i < len(rows) && found < 0 && before != nil; i++ {
		row, err := f.load(rows[i])
		if err != nil {
			return err
		}
		if f.describes(before, row) {
			found = i
		}
	}
	if found < 0 {
		for i := range rows {
			rows[i].uncertain = true
		}
		found = 0
	}
	f.rows[id] = rows[found]
	f.overlaps.others[id] = slices.Delete(rows, found, found+1)
	return nil
}

func (f *fold) describes(before, row []schema.Cell) bool {
	for i, cell := range before[:min(len(before), len(row))] {
		ofEvent := slices.Contains(f.key, i) || f.link.adds(f.columns[i].Name)
		if !ofEvent && !isGap(cell) && !isGap(row[i]) && (cell.State != row[i].State || !bytes.Equal(cell.Value, row[i].Value)) {
			return false
		}
	}
	return true
}

// restoreDisplaced gives a key that has lost its row the next that it has.
func (f *fold) restoreDisplaced(id [2]uint64) {
	others := f.overlaps.others[id]
	if len(others) > 0 {
		f.rows[id], f.overlaps.others[id] = others[len(others)-1], others[:len(others)-1]
	}
	if len(others) <= 1 {
		delete(f.overlaps.others, id)
	}
}

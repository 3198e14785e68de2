package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// Sweeping is an operator's decision on the rows that a snapshot lacked, and that were left.
type Sweeping struct {
	Keep bool // the snapshot was filtered, so they stay

	// Since visits the events that have been applied from the given offsets on.
	Since func(ctx context.Context, offsets map[int32]int64, visit func(*Event) error) error
	// Intend is called before a statement that removes rows. It must see to it that the next writer fences the table.
	Intend func(context.Context) error
}

// ErrNoList is returned by Sweep if no table has a list of rows.
var ErrNoList = errors.New("no table of the topic has rows that wait for a sweep")

// Sweep carries out the decision, and returns how many rows it removed. Call Begin first, and nothing after it.
func (f *Feed) Sweep(ctx context.Context, s Sweeping) (removed int64, err error) {
	found := false
	err = f.monitor.each(ctx, func(name databricks.Name, table *databricks.Table) error {
		if table == nil {
			return nil
		}
		reason, _ := f.monitor.refresh(name, table).marks.Find(mark.Unswept)
		if reason.Sweep == nil {
			return nil
		}
		if found = true; !s.Keep {
			n, err := f.sweepList(ctx, name, table, reason.Sweep, s)
			if removed += n; err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		return f.monitor.clear(ctx, name, func(c mark.Cause) bool { return c == mark.Unswept })
	})
	if err == nil && !found {
		err = ErrNoList
	}
	return removed, err
}

// sweepList removes the rows that are in neither the snapshot nor any change since.
func (f *Feed) sweepList(ctx context.Context, name databricks.Name, table *databricks.Table, list *mark.Sweep, s Sweeping) (int64, error) {
	const wayOut = "; " + mark.Repair
	files, whole, err := f.chain(ctx, list.Keys)
	if err != nil {
		return 0, err
	}
	if !whole {
		return 0, errors.New("a file of the snapshot's keys is gone from the staging area" + wayOut)
	}
	b := f.NewBatch(list.Offsets, true)
	p := &part{name: name, pieces: 1, ended: &endedSnapshot{at: list.Time}}
	p.mode, p.spool.dir, b.parts = f.topic.Mode, f.sink.spoolDir, []*part{p}
	defer b.Release(context.WithoutCancel(ctx), false)
	keys := &layout{}
	for i, key := range schemaOf(table, f.topic).Key {
		c, _, _ := storedColumn(table, key)
		keys.columns, keys.keys = append(keys.columns, c), append(keys.keys, i)
	}
	p.setLayout(keys)

	err = s.Since(ctx, list.Offsets, func(e *Event) error {
		t, err := b.admit(ctx, e)
		if t == nil || t.name != name || roleOf(e.Op) != writesRow {
			return err
		}
		b.shaper.reset()
		m, r, err := b.rowOf(t, e)
		if errors.Is(err, ErrBadRecord) {
			return nil // it was not applied either
		} else if err != nil {
			return err
		}
		var cells []schema.Cell
		for _, i := range m.layout.keys {
			cells = append(cells, r.cells[i])
		}
		if !slices.EqualFunc(m.layout.keys, keys.columns, func(i int, c column) bool { return m.layout.columns[i].name == c.name }) {
			return errors.New("the key has changed since the snapshot" + wayOut)
		}
		return p.add(&row{op: schema.Read, cells: cells})
	})
	if err == nil && p.spool.count == 0 {
		err = errors.New("the topic no longer has the snapshot's last rows" + wayOut)
	}
	if err == nil {
		_, err = b.Stage(ctx)
	}
	if err == nil {
		err = s.Intend(ctx)
	}
	if err != nil {
		return 0, err
	}
	w, subquery := sweeper{b, p}, b.statement(p).snapshotKeys(f.relations(files))
	_, absent, err := w.count(ctx, subquery)
	if err == nil && absent > 0 {
		err = w.remove(ctx, subquery, absent)
	}
	return absent, err
}

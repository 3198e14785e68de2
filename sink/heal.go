package sink

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/sink/batch"
)

// This file is what healing does to a table between two batches.

// Stamp begins an attempt to heal a table: it gives the attempt's id to each of its reasons, and sets properties.
//
// The table's baseline moves past the evidence that those reasons stand for, which would else raise them again.
func (m *Monitor) Stamp(ctx context.Context, name catalog.Name, attempt string, properties map[string]string, changes []SilentChange) error {
	return m.writer.table(name).visit(ctx, func(t *table, found *catalog.Table) error {
		properties := maps.Clone(properties)
		if baseline, ok := catalog.Decode[catalog.Baseline](found, catalog.PropVerified); ok {
			if t.marks.Has(mark.Replaced) {
				commits, err := t.writer.store.History(ctx, name, 1)
				if err != nil {
					return err
				}
				baseline.Version = commits[0].Version
			}
			if t.marks.Has(mark.Recreated) || t.marks.Has(mark.Altered) {
				baseline.Emitted = max(baseline.Emitted, lastChange(found, changes))
			}
			properties[catalog.PropVerified] = catalog.PropertyJSON(baseline)
		}
		stamped := slices.Clone(t.marks)
		for i := range stamped {
			stamped[i].Attempt = attempt
		}
		return t.update(ctx, found, properties, stamped...)
	})
}

// Bequeath adds reasons to those parts of a batch that are going to create their table.
func (m *Monitor) Bequeath(ctx context.Context, sealed *batch.Sealed, reasons mark.List) error {
	for _, p := range sealed.Parts {
		if t := m.writer.table(p.Table); len(reasons) > 0 && !t.exists {
			found, err := t.describe(ctx)
			if err != nil {
				return err
			}
			if found == nil {
				p.Mark(reasons...)
			}
		}
	}
	return nil
}

// ErrTooManyKeys means that a store without a staging area cannot compare a table with so many keys.
var ErrTooManyKeys = errors.New("staging=none has no place for the table's keys")

// Rewrite is a stretch of a topic in which every row of a table's source has been written.
type Rewrite struct {
	Table   catalog.Name
	Offsets map[int32]int64 // where it begins
	// Events visits those that have been applied since.
	Events func(visit func(*batch.Event) error) error
	// Intend is as in SweepRequest. If it is nil, no row is removed.
	Intend func(context.Context) error
}

// Unwritten returns how many live rows a table has, and how many of them a rewrite has not written. It removes those if it may.
// The planner is one that builds no batches.
func (w *Writer) Unwritten(ctx context.Context, planner *batch.Planner, r Rewrite) (live, unwritten int64, err error) {
	err = w.table(r.Table).visit(ctx, func(t *table, found *catalog.Table) error {
		keys := planner.NewKeyList(t.name, found, batch.Options{Start: r.Offsets, Scratch: w.sink.Scratch})
		write := w.Write(&batch.Sealed{Parts: []*batch.Part{keys}})
		defer write.Release(context.WithoutCancel(ctx), false)
		if len(keys.Rows.Layout.Keys) == 0 {
			return errors.New("the table's key is not known; " + mark.Repair)
		}
		err := r.Events(func(e *batch.Event) error {
			_, err := w.plan(ctx, planner, func() (batch.Outcome, error) { return planner.AddKey(keys, e) })
			return err
		})
		if err != nil {
			return err
		}
		if limits := w.topic.Limits; limits.NoKeyFiles && keys.Rows.Len() > limits.Rows {
			return ErrTooManyKeys
		}
		if _, err := write.Stage(ctx); err != nil {
			return err
		}
		sweep, err := write.parts[0].load.Sweep(ctx, "")
		if err == nil {
			live, unwritten, err = sweep.Count(ctx)
		}
		if err != nil || unwritten == 0 || r.Intend == nil {
			return err
		}
		if err := checkKeysRead(ctx, sweep, live, keys); err != nil {
			return err
		}
		if err := r.Intend(ctx); err != nil {
			return err
		}
		return removeAbsent(ctx, t, sweep, unwritten, time.Now().UnixMicro())
	})
	return live, unwritten, err
}

// checkKeysRead guards against a warehouse that reads a file as empty without any error, which would remove every row.
func checkKeysRead(ctx context.Context, sweep Sweep, live int64, keys *batch.Part) error {
	surplus, err := sweep.Surplus(ctx)
	if err == nil && surplus >= live && keys.Rows.Len() > 0 {
		return errors.New("the warehouse read none of the staged keys; check that it can read the staging area")
	}
	return err
}

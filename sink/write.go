package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/sink/batch"
)

// minRowLimit is as small as batches get while writes time out.
const minRowLimit = 1000

// Write is a sealed batch on its way to its tables. Each attempt is Stage and then Apply. Release ends it.
//
// Its invariants: a table is marked before or with the rows that make it doubtful, and no write is sent to a table
// on which an earlier one may still commit.
type Write struct {
	writer *Writer
	batch  *batch.Sealed
	parts  []*partWrite
}

// Write returns the Write of a batch from this writer's planner. It does no I/O.
func (w *Writer) Write(sealed *batch.Sealed) *Write {
	write := &Write{writer: w, batch: sealed}
	for _, p := range sealed.Parts {
		write.parts = append(write.parts, &partWrite{Part: p, write: write, load: w.store.Load(p)})
	}
	return write
}

// Stage puts the rows where the store can read them, unless they are in place. It returns the name of the first file, if any.
func (w *Write) Stage(ctx context.Context) (first string, _ error) {
	for _, p := range w.parts {
		if p.done {
			continue
		}
		if p.KeyFile != nil {
			if err := p.load.KeepKeys(ctx, *p.KeyFile); err != nil {
				return "", err
			}
			p.KeyFile = nil
		}
		file, err := p.load.Stage(ctx)
		if err != nil {
			return "", err
		}
		first = cmp.Or(first, file)
	}
	return first, nil
}

// Apply returns nil once every change of the batch is durable in its table. The intent to apply it must be on record where
// the topic's next owner will find it.
//
// After ErrTransient, stage it, record the intent and apply it again: whatever may still be running is fenced first.
// After ErrRejected, begin again with smaller batches.
func (w *Write) Apply(ctx context.Context) error {
	writer := w.writer
	if err := writer.monitor.Mark(ctx, w.batch.Marks...); err != nil {
		return err
	}
	w.batch.Marks = nil
	for _, p := range w.parts {
		if err := w.attempt(ctx, p, p.apply); err != nil {
			return err
		}
	}
	for name, marks := range w.batch.TableMarks {
		if err := writer.table(name).mark(ctx, marks...); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if w.batch.CaughtUp {
		if err := writer.monitor.Clear(ctx, mark.Rewinding); err != nil {
			return err
		}
	}
	if limit := writer.rowLimit.Load(); limit > 0 && int64(w.batch.Events) >= limit {
		writer.rowLimit.Store(limit + limit/8)
	}
	return nil
}

// attempt writes a part unless that has been done. After a failure it prepares for the next attempt.
func (w *Write) attempt(ctx context.Context, p *partWrite, write func(context.Context) error) error {
	if p.done {
		return nil
	}
	p.table = w.writer.table(p.Table)
	pieces := p.load.Pieces()
	err := w.writer.sink.withTable(ctx, p.Table, func() error { return write(ctx) })
	if err == nil {
		p.done = true
		return nil
	}
	p.NewKeys = false
	p.table.needsFence = p.table.needsFence || errors.Is(err, ErrUnsettled)
	switch {
	case p.load.Pieces() > pieces:
		w.writer.rowLimit.Store(max(minRowLimit, int64(w.batch.Events/p.load.Pieces())))
	case errors.Is(err, ErrTableChanged):
		p.table.ready.layout = nil
	case errors.Is(err, ErrRejected):
		// Smaller batches must not take the tables that accepted this one back in time.
		for _, other := range w.parts {
			if other.done {
				w.writer.applied[other.Table] = other.Last
			}
		}
	}
	return fmt.Errorf("%s: %w", p.Table, err)
}

// Release frees the batch and deletes its files. committed says that its offsets are stored, so that the keys of
// the snapshots it ended can go too. A file that cannot be deleted now goes at the next Begin.
func (w *Write) Release(ctx context.Context, committed bool) {
	var err error
	for _, p := range w.parts {
		p.Rows.Discard()
		if err == nil {
			err = p.load.Discard(ctx)
		}
	}
	w.parts = nil
	for _, chain := range w.batch.SpentKeys {
		if err == nil && committed {
			err = w.writer.store.DeleteKeys(ctx, chain)
		}
	}
	if err != nil {
		w.writer.log.Warn("a staged file was not deleted; it goes when the topic is next taken up", "error", err)
	}
}

// keepKeys spares a chain of key files that the batch had finished with.
func (w *Write) keepKeys(chain string) {
	w.batch.SpentKeys = slices.DeleteFunc(w.batch.SpentKeys, func(id string) bool { return id == chain })
}

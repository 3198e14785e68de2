package sink

import (
	"context"
	"fmt"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
)

const (
	maxPieces   = 64
	minRowLimit = 1000
)

// Apply returns nil once every change of the batch is durable in its table. The batch must be staged, and the
// intent to apply it must be on record where the topic's next owner will find it.
//
// After ErrPassing, stage it, record the intent and apply it again: whatever may still be running is fenced first.
func (b *Batch) Apply(ctx context.Context) error {
	f := b.feed
	if err := f.monitor.Mark(ctx, b.doubts...); err != nil {
		return err
	}
	b.doubts = nil
	for _, p := range b.parts {
		if p.done {
			continue
		}
		if err := b.apply(ctx, p); err != nil {
			p.mayExist = true
			b.noteFailure(p, err)
			return classify(fmt.Errorf("%s: %w", p.name, err))
		}
		p.done = true
		f.noteWrite(p)
	}
	for _, u := range b.unwritten {
		if err := f.monitor.mark(ctx, u.table, u.doubts...); err != nil {
			return classify(fmt.Errorf("%s: %w", u.table, err))
		}
	}
	if b.caughtUp {
		if err := f.monitor.Clear(ctx, mark.Rewinding); err != nil {
			return err
		}
	}
	if limit := f.rowLimit.Load(); limit > 0 && int64(b.streamed+b.bulk) >= limit {
		f.rowLimit.Store(limit + limit/8)
	}
	return nil
}

// noteFailure prepares the next attempt.
func (b *Batch) noteFailure(p *part, err error) {
	f := b.feed
	switch databricks.KindOf(err) {
	case databricks.MissingFile:
		p.relation = ""
	case databricks.StaleSchema:
		f.state(p.name).ready = nil
	case databricks.BadData:
		// Smaller batches must not take the tables that accepted this one back in time.
		for _, other := range b.parts {
			if other.done {
				f.outrun[other.name] = other.last
			}
		}
	}
}

func (b *Batch) apply(ctx context.Context, p *part) error {
	f := b.feed
	unlock, err := f.sink.lock(ctx, p.name)
	if err != nil {
		return err
	}
	defer unlock()

	if err := (preparer{f}).prepare(ctx, p); err != nil {
		return err
	}
	if p.bulk {
		if err := f.setStreaming(ctx, p.name, false); err != nil {
			return err
		}
	}
	if err := f.runHooks(ctx, p.name, p.hooksBefore...); err != nil {
		return err
	}
	if err := f.setStreaming(ctx, p.name, !p.bulk); err != nil {
		return err
	}
	if err := b.writeRows(ctx, p); err != nil {
		return err
	}
	if err := b.settle(ctx, p); err != nil {
		return err
	}
	return f.runHooks(ctx, p.name, p.hooksAfter...)
}

// settle stores what the write has shown of the table, for better or worse.
func (b *Batch) settle(ctx context.Context, p *part) error {
	f := b.feed
	if f.mends {
		return nil
	}
	err := f.monitor.mark(ctx, p.name, p.doubts...)
	if err == nil && p.confirms {
		err = f.monitor.clear(ctx, p.name, func(c mark.Cause) bool { return c == mark.Default && !p.doubts.Has(c) })
	}
	if err == nil && p.truncate != nil {
		err = b.afterTruncate(ctx, p)
	}
	if err == nil && p.ended != nil {
		err = sweeper{b, p}.run(ctx)
	}
	return err
}

// writeRows sends the part's statement. One that times out is split by key, not by offset: each piece moves its
// own rows forward, so it does not matter whether the whole had been applied after all.
func (b *Batch) writeRows(ctx context.Context, p *part) error {
	s := b.statement(p)
	var total counts
	repeated := b.repeat || p.sent
	// Piece 0 holds the key changes. It goes last, so that rows rejected in any piece leave their old rows in place.
	for piece := p.pieces - 1; piece >= 0; piece-- {
		result, err := b.write(ctx, p, s.writePiece(piece, piece == p.pieces-1))
		if databricks.KindOf(err) == databricks.Timeout && int64(p.pieces) < min(p.rows, maxPieces) {
			p.pieces, p.relation = 2*p.pieces, ""
			b.feed.rowLimit.Store(max(minRowLimit, int64((b.streamed+b.bulk)/p.pieces)))
			return fmt.Errorf("%w; splitting the batch in %d", err, p.pieces)
		}
		if err != nil {
			return err
		}
		total.add(result)
	}
	return b.check(ctx, p, total, repeated)
}

// write sends a statement that changes rows. If it may yet commit, the next attempt fences it.
func (b *Batch) write(ctx context.Context, p *part, sql string) (*databricks.Result, error) {
	result, err := b.feed.exec(ctx, p.name, sql)
	if err != nil && !databricks.Settled(err) {
		b.feed.state(p.name).mustFence, p.relation, p.sent = true, "", true
	}
	p.sent = p.sent || err == nil
	return result, err
}

// setStreaming runs sql.before.stream or sql.after.stream, if the table's stream opens or closes.
func (f *Feed) setStreaming(ctx context.Context, table databricks.Name, streaming bool) error {
	state, hook := f.state(table), f.topic.Hooks.AfterStream
	if state.streaming == streaming {
		return nil
	}
	if streaming {
		hook = f.topic.Hooks.BeforeStream
	}
	if err := f.runHooks(ctx, table, hook); err != nil {
		return err
	}
	state.streaming = streaming
	return nil
}

func (f *Feed) runHooks(ctx context.Context, table databricks.Name, hooks ...string) error {
	for _, hook := range hooks {
		if hook == "" {
			continue
		}
		_, err := f.exec(ctx, table, strings.ReplaceAll(hook, "{table}", table.SQL()))
		if err != nil {
			return blameless("the statement of a sql.before or sql.after setting", err)
		}
	}
	return nil
}

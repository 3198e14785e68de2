package sink

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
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

	if err := f.prepare(ctx, p); err != nil {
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
	if p.sweep != nil {
		if err := b.sweep(ctx, p); err != nil {
			return err
		}
	}
	return f.runHooks(ctx, p.name, p.hooksAfter...)
}

// writeRows sends the part's statement. One that times out is split by key, not by offset: each piece moves its
// own rows forward, so it does not matter whether the whole had been applied after all.
func (b *Batch) writeRows(ctx context.Context, p *part) error {
	s := b.statement(p)
	var total counts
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
	return b.check(ctx, p, total)
}

// write sends a statement that changes rows. If it may yet commit, the next attempt fences it.
func (b *Batch) write(ctx context.Context, p *part, sql string) (*databricks.Result, error) {
	result, err := b.feed.exec(ctx, p.name, sql)
	if err != nil && !databricks.Settled(err) {
		b.feed.state(p.name).mustFence, p.relation = true, ""
	}
	return result, err
}

// counts is what statements say they did.
type counts struct {
	inserted, updated, deleted int64
	unknown                    bool // the warehouse no longer had a result
}

func (c *counts) add(r *databricks.Result) {
	inserted, ok := r.Count("num_inserted_rows")
	updated, _ := r.Count("num_updated_rows")
	deleted, _ := r.Count("num_deleted_rows")
	*c = counts{c.inserted + inserted, c.updated + updated, c.deleted + deleted, c.unknown || !ok}
}

// check compares what was written with what was staged. A file can be read as empty without any error.
func (b *Batch) check(ctx context.Context, p *part, c counts) error {
	f := b.feed
	// Where rows are added by offset, a repeat adds none, so the staged count is only an upper bound.
	byOffset := p.mode == config.Append || p.mode == config.History
	switch {
	case c.unknown:
	case c.inserted > p.upserts, !byOffset && c.inserted+c.updated < p.upserts:
		return fmt.Errorf("%d rows were staged, but the warehouse inserted %d and updated %d, so the offsets stay where they are. "+
			"Check for a row filter on the table, and that the warehouse can read the staging area", p.upserts, c.inserted, c.updated)
	case byOffset && c.inserted < p.upserts:
		f.log.Info("some events were in the table already", "table", p.name.String(), "events", p.upserts-c.inserted)
	case !byOffset && !p.cleared && c.inserted+c.updated+c.deleted > p.rows:
		f.warn(p.name, "duplicates", "the table has more than one row for some keys, and each was changed. Remove the duplicates, or correct table.keys")
	case p.only != nil && c.updated+c.deleted == 0:
		f.warn(p.name, "truncate", "a truncate found no rows where %s. If its source has rows here, delete them by hand", and(p.only...))
	}

	// A placeholder can only be lost where a row that the events speak of was not found, so look only then.
	unresolved := p.unresolved
	if p.placeholders && (c.unknown || c.updated+c.deleted != p.stored) {
		result, err := f.query(ctx, p.name, b.statement(p).countUnresolved())
		if err != nil {
			return err
		}
		n, _ := result.Count("unresolved")
		unresolved += n
	}
	if unresolved > 0 {
		f.warn(p.name, "unresolved", "%d changes left a large value out as unchanged, but the table had no row to take it from, so it is NULL. "+
			"Run lakesink backfill to fetch the rows again", unresolved)
	}
	return nil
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
		if errors.Is(classify(err), ErrPassing) {
			return err
		}
		if err != nil {
			// Its kind is dropped: no record is to blame for it, and planning again will not mend it.
			return fmt.Errorf("the statement of a sql.before or sql.after setting failed: %s", err.Error())
		}
	}
	return nil
}

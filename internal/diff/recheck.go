package diff

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

const (
	// A busy key may take several looks. They end after so many in a row that settle no key, or at the most in all.
	idleRechecks, maxRechecks = 3, 12
	// maxLookups is how many keys are asked for by value. For more, one pass over the table is cheaper.
	maxLookups   = 100_000
	progressPoll = 250 * time.Millisecond
)

// settle returns how long a change may be on its way unseen.
func (c *comparison) settle() time.Duration {
	switch {
	case c.fold != nil:
		return 0
	case c.link != nil:
		return cmp.Or(c.opts.Settle, DefaultSettle)
	default:
		return c.opts.Settle
	}
}

// recheck tells lag from damage. A key is damaged only if both sides stayed as they were for the time that a change
// takes to show, and the topic has no change of it that the connector has yet to apply.
func (c *comparison) recheck(ctx context.Context) error {
	if c.link == nil && c.opts.Settle == 0 {
		return nil
	}
	suspects, waits := c.found, true
	c.found = c.store.pile()
	if suspects.count == 0 {
		return nil
	}
	sent, err := c.awaitedFrom(ctx)
	if err != nil {
		return err
	}
	for round, idle := 1, 0; round <= maxRechecks && idle < idleRechecks && suspects.count > 0 && waits; round++ {
		if err := c.sleepUntil(ctx, c.readAt.Add(c.settle())); err != nil {
			return err
		}
		if round > 1 && c.link != nil {
			if waits, err = c.catchUp(ctx); err != nil {
				return err
			}
		}
		at, err := c.progress(ctx)
		if err != nil {
			return err
		}
		if sent != nil {
			_ = sent.glance(ctx) // here its evidence only spares a note
		}
		next := c.store.pile()
		err = c.lookAgain(ctx, suspects, at, func(key []byte, before, now state, pending bool) error {
			switch {
			case c.judge(now, nil) == same:
				return nil
			case !pending && unchanged(before.source, now.source) && unchanged(before.target, now.target):
				return c.found.add(key, now.encode(nil))
			case (pending || round >= idleRechecks) && c.judge(state{before.source, now.target}, nil) == same:
				return nil // the target has got to where the source was
			default:
				return next.add(key, now.encode(nil))
			}
		})
		if err = cmp.Or(err, next.rest()); err != nil {
			return err
		}
		if idle++; next.count < suspects.count {
			idle = 0
		}
		suspects.discard()
		suspects = next
	}
	if c.found.count > 0 && sent != nil && !sent.done {
		c.note("Nothing has shown yet that Debezium has sent all that the source had, so the differences may be its lag. A repair makes sure first.")
	}
	c.report.Unsettled = suspects.count
	suspects.discard()
	return c.found.rest()
}

// unchanged goes by the count where there are duplicates, since any of them can come first.
func unchanged(a, b match) bool {
	return a.count == b.count && (a.count > 1 || bytes.Equal(a.value, b.value))
}

func (c *comparison) sleepUntil(ctx context.Context, until time.Time) error {
	if time.Until(until) > progressPoll {
		c.meter("letting changes settle", 0)
	}
	return sleep(ctx, time.Until(until))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// progress returns nil if no connector writes the target.
func (c *comparison) progress(ctx context.Context) (*processor.Progress, error) {
	if c.link == nil {
		return nil, nil
	}
	return c.link.audit.Progress(ctx)
}

// catchUp waits until the connector has applied what the topic holds now, and reports whether it did.
func (c *comparison) catchUp(ctx context.Context) (bool, error) {
	c.meter("waiting for the connector", 0)
	at, err := c.progress(ctx)
	if err != nil {
		return false, err
	}
	limit := c.link.patience(c.opts)
	now, err := c.link.await(ctx, at.Ends, time.Now().Add(limit))
	switch {
	case err != nil || unapplied(now.Applied, at.Ends) == 0:
		return err == nil, err
	case now.Running:
		c.note("The connector did not catch up in %s. See lakesink status, or raise --wait.", limit)
	default:
		c.note("No worker runs the connector, so the changes that wait in the topic were not waited for.")
	}
	return false, nil
}

// patience returns how long to wait for changes that are on their way.
func (l *link) patience(o *Options) time.Duration {
	return cmp.Or(o.Wait, 2*l.topic.FlushInterval+time.Minute)
}

// await returns the topic's progress once it has reached some offsets, no worker runs it, or the deadline has passed.
func (l *link) await(ctx context.Context, goal []int64, deadline time.Time) (*processor.Progress, error) {
	for {
		now, err := l.audit.Progress(ctx)
		if err != nil || unapplied(now.Applied, goal) == 0 || !now.Running || time.Now().After(deadline) {
			return now, err
		}
		if err := sleep(ctx, progressPoll); err != nil {
			return nil, err
		}
	}
}

// lookAgain reads the keys of some states anew. A key is pending if the topic has a change of it past at.
func (c *comparison) lookAgain(ctx context.Context, suspects *pile, at *processor.Progress,
	visit func(key []byte, before, now state, pending bool) error,
) error {
	piles := []*pile{c.store.pile(), c.store.pile(), c.store.pile()}
	defer func() {
		for _, p := range piles {
			p.discard()
		}
	}()
	if c.fold != nil {
		if err := c.fold.advance(ctx, at, c.meter); err != nil {
			return err
		}
	}
	batches, err := c.lookups(ctx, suspects)
	if err != nil {
		return err
	}
	progress := c.meter("looking again", 0)
	err = c.both(ctx, func(ctx context.Context, i int, s *side) error {
		err := c.readKeys(ctx, s, batches, func(key, row []byte) error {
			progress.step()
			return piles[i].add(key, row)
		})
		return cmp.Or(err, piles[i].rest())
	})
	if c.readAt = time.Now(); err != nil {
		return err
	}
	all := false
	if c.link != nil {
		if all, err = c.pending(ctx, at, piles[2]); err != nil {
			return err
		}
	}
	return join(ctx, append(piles, suspects), func(key []byte, m []match) error {
		if m[3].count == 0 {
			return nil
		}
		return visit(key, decodeState(m[3].value), state{m[0], m[1]}, all || m[2].count > 0)
	})
}

// lookups returns a pile's keys in batches, or nil if they are too many.
func (c *comparison) lookups(ctx context.Context, p *pile) (batches [][]string, err error) {
	if p.count > maxLookups {
		return nil, nil
	}
	var keys []string
	err = p.each(ctx, func(key, _ []byte) error {
		keys = append(keys, string(key))
		return nil
	})
	return slices.Collect(slices.Chunk(keys, c.opts.BatchSize)), err
}

// readKeys visits at least the rows that have these keys, each once.
func (c *comparison) readKeys(ctx context.Context, s *side, batches [][]string, visit func(key, row []byte) error) error {
	conditions := mapped(batches, func(keys []string) string { return c.amongKeys(s, keys) })
	if slices.Contains(conditions, "") {
		batches, conditions = [][]string{slices.Concat(batches...)}, []string{""}
	}
	if batches == nil {
		return c.read(ctx, s, "", visit)
	}
	for i, keys := range batches {
		wanted := map[string]bool{}
		for _, key := range keys {
			wanted[key] = true
		}
		err := c.read(ctx, s, conditions[i], func(key, row []byte) error {
			if !wanted[string(key)] {
				return nil
			}
			return visit(key, row)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// amongKeys returns a condition that an index can serve, and that holds at least for these keys; or nothing.
func (c *comparison) amongKeys(s *side, keys []string) string {
	if s == &c.source && c.fold != nil {
		return ""
	}
	var conditions []string
	for i, column := range c.columnsOf(s)[:c.keys] {
		p := &c.pairs[i]
		// Elsewhere a key's spelling need not be the column's own.
		if s == &c.source && (p.protect != nil || p.fixed != nil) || p.by != kindText && (!p.by.exact() || !column.kind.exact()) {
			continue
		}
		var values []string
		orNull := ""
		for _, key := range keys {
			if cell := schema.Row(key).Cells(nil)[i]; cell.State == schema.Present {
				values = append(values, string(cell.Value))
			} else {
				orNull = " OR " + column.expr + " IS NULL"
			}
		}
		slices.Sort(values)
		if condition := s.db.among(column, slices.Compact(values)); condition != "" {
			conditions = append(conditions, "("+condition+orNull+")")
		}
	}
	return strings.Join(conditions, " AND ")
}

// pending adds the keys that have changes past at. It returns true if that could be any key.
func (c *comparison) pending(ctx context.Context, at *processor.Progress, keys *pile) (all bool, err error) {
	now, err := c.progress(ctx)
	if err != nil {
		return false, err
	}
	progress, project := c.meter("reading what is on its way", 0), c.link.audit.Projector(now)
	unreadable, err := c.link.audit.Scan(ctx, at.Applied, now.Ends, func(e *sink.Event) (bool, error) {
		progress.step()
		p, err := project(ctx, e)
		if errors.Is(err, sink.ErrBadRecord) && e.Op != schema.Truncate {
			// The connector may yet be made to take the row. As a delete, it needs no more than its key.
			named := *e
			named.Op = schema.Delete
			if p, err = project(ctx, &named); errors.Is(err, sink.ErrBadRecord) {
				all = true
				return false, nil
			}
		}
		if err != nil || p.Table != c.target.lakeName {
			return true, err
		}
		for _, cells := range [][]schema.Cell{p.Cells, p.Was} {
			if key, known := c.keyOf(p.Columns, cells); known {
				err = cmp.Or(err, keys.add(key, nil))
			} else if cells != nil {
				all = true
			}
		}
		all = all || e.Op == schema.Truncate
		return !all, err
	})
	if err == nil && c.fold != nil {
		e := c.encoder(&c.source)
		err = c.fold.each(ctx, true, func(cells []schema.Cell) error {
			key, _ := e.encodeCells(cells)
			return keys.add(key, nil)
		})
	}
	// A record that cannot be read today may be after a change of settings.
	return all || unreadable > 0, cmp.Or(err, keys.rest())
}

// keyOf returns the key of an event's cells, if they have all of it.
func (c *comparison) keyOf(columns []schema.Column, cells []schema.Cell) (key schema.Row, known bool) {
	for i := range c.keys {
		p := &c.pairs[i]
		at := slices.IndexFunc(columns, func(c schema.Column) bool { return strings.EqualFold(c.Name, p.target.Name) })
		switch {
		case at < 0 || at >= len(cells):
			return nil, false
		case cells[at].State == schema.Null:
			key = key.AppendState(schema.Null)
		case cells[at].State != schema.Present:
			return nil, false
		default:
			key = key.Append(p.canonical(asStored(cells[at].Value, p.target.kind), p.target.kind))
		}
	}
	return key, true
}

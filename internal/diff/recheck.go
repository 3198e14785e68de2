package diff

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
)

const (
	// A busy key may take several rounds. They end after so many in a row that settle no key, or at the most in all.
	idleRechecks, maxRechecks = 3, 12
	// maxLookups is how many keys are asked for by value. For more, one pass over the table is cheaper.
	maxLookups   = 100_000
	progressPoll = 250 * time.Millisecond
)

// rechecker tells lag from damage. A key is damaged only if both sides stayed as they were for the time that a change
// takes to show, and the topic has no change of it that the connector has yet to apply.
type rechecker struct {
	c        *comparison
	suspects *spillTable // keys that differ, but may only lag
	delivery *delivery   // or nil
}

func (r *rechecker) run(ctx context.Context) (err error) {
	c := r.c
	if c.link == nil && c.opts.Settle == 0 || c.found.count == 0 {
		return nil
	}
	r.suspects, c.found = c.found, c.store.newTable()
	r.delivery, err = newDelivery(ctx, c)
	if err != nil {
		return err
	}
	for round, idle, waits := 1, 0, true; round <= maxRechecks && idle < idleRechecks && r.suspects.count > 0 && waits; round++ {
		if err := c.awaitSettled(ctx); err != nil {
			return err
		}
		if round > 1 && c.link != nil {
			waits, err = r.catchUp(ctx)
			if err != nil {
				return err
			}
		}
		before := r.suspects.count
		if err := r.round(ctx, round >= idleRechecks); err != nil {
			return err
		}
		idle++
		if r.suspects.count < before {
			idle = 0
		}
	}
	if c.found.count > 0 && r.delivery != nil && !r.delivery.done {
		c.note("Nothing has shown yet that Debezium has sent all that the source had, so the differences may be its lag. " +
			"A repair makes sure first.")
	}
	c.report.Unsettled = r.suspects.count
	r.suspects.discard()
	return c.found.seal()
}

// round reads the suspects again, and keeps those that are neither equal nor known to differ.
func (r *rechecker) round(ctx context.Context, late bool) error {
	c := r.c
	at, err := c.topicProgress(ctx)
	if err != nil {
		return err
	}
	if r.delivery != nil {
		_ = r.delivery.poll(ctx) // here its evidence only saves a note
	}
	next := c.store.newTable()
	err = c.reread(ctx, r.suspects, at, func(key []byte, before, now keyState, pending bool) error {
		switch {
		case c.pairing.classify(now, nil) == same:
			return nil
		case !pending && unchanged(before.source, now.source) && unchanged(before.target, now.target):
			return c.found.add(key, now.encode(nil))
		case (pending || late) && !c.pairing.keyless && c.pairing.classify(keyState{before.source, now.target}, nil) == same:
			return nil // the target has got to where the source was
		default:
			return next.add(key, now.encode(nil))
		}
	})
	r.suspects.discard()
	r.suspects = next
	return cmp.Or(err, next.seal())
}

// unchanged goes by the count where there are duplicates, since any of them can come first.
func unchanged(a, b match) bool {
	return a.count == b.count && (a.count > 1 || bytes.Equal(a.value, b.value))
}

// catchUp waits until the connector has applied what the topic holds now, and reports whether it did.
func (r *rechecker) catchUp(ctx context.Context) (bool, error) {
	c := r.c
	c.meter("waiting for the connector", 0)
	at, err := c.topicProgress(ctx)
	if err != nil {
		return false, err
	}
	limit := c.link.waitLimit(c.opts)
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

// awaitSettled waits until any change that the last reading missed has had time to show.
func (c *comparison) awaitSettled(ctx context.Context) error {
	wait := time.Until(c.readAt.Add(c.settle()))
	if wait > progressPoll {
		c.meter("letting changes settle", 0)
	}
	backoff.Sleep(ctx, wait)
	return ctx.Err()
}

// settle returns how long a change may be on its way unseen.
func (c *comparison) settle() time.Duration {
	switch {
	case c.source.fold != nil:
		return 0
	case c.heals() && !c.link.keyless:
		return cmp.Or(c.opts.Settle, healingSettle)
	case c.link != nil:
		return cmp.Or(c.opts.Settle, DefaultSettle)
	default:
		return c.opts.Settle
	}
}

// topicProgress returns nil if no connector writes the target.
func (c *comparison) topicProgress(ctx context.Context) (*topicProgress, error) {
	if c.link == nil {
		return nil, nil
	}
	return c.link.audit.Progress(ctx)
}

// readStates reads the keys that a table has again, on both sides, and returns their states.
func (c *comparison) readStates(ctx context.Context, keys *spillTable, at *topicProgress) (*spillTable, error) {
	tables := []*spillTable{c.store.newTable(), c.store.newTable()}
	defer tables[0].discard()
	defer tables[1].discard()
	if c.source.fold != nil {
		if err := c.source.fold.advance(ctx, at, c.meter); err != nil {
			return nil, err
		}
	}
	batches, err := c.keyBatches(ctx, keys)
	if err != nil {
		return nil, err
	}
	progress := c.meter("checking again", 0)
	err = c.both(ctx, func(ctx context.Context, i int, s *side) error {
		return tables[i].fill(progress, func(add visitor) error { return s.readKeys(ctx, &c.pairing, batches, add) })
	})
	c.readAt = time.Now()
	if err != nil {
		return nil, err
	}
	states := c.store.newTable()
	var record []byte
	err = join(ctx, append(tables, keys), func(key []byte, m []match) error {
		if m[2].count == 0 {
			return nil
		}
		record = keyState{m[0], m[1]}.encode(record[:0])
		return states.add(key, record)
	})
	return states, cmp.Or(err, states.seal())
}

// reread reads the keys of some states again. A key is pending if the topic has a change of it past at.
func (c *comparison) reread(ctx context.Context, suspects *spillTable, at *topicProgress,
	visit func(key []byte, before, now keyState, pending bool) error,
) error {
	states, err := c.readStates(ctx, suspects, at)
	if err != nil {
		return err
	}
	defer states.discard()
	ch := newChanges(c)
	if c.link != nil {
		if ch, err = c.changesSince(ctx, at); err != nil {
			return err
		}
		defer ch.discard()
	}
	return join(ctx, []*spillTable{suspects, states, ch.keys}, func(key []byte, m []match) error {
		if m[0].count == 0 {
			return nil
		}
		return visit(key, decodeState(m[0].value), decodeState(m[1].value), ch.all || m[2].count > 0)
	})
}

// keyBatches returns a spill table's keys in batches, or nil if they are too many.
func (c *comparison) keyBatches(ctx context.Context, p *spillTable) (batches [][]string, err error) {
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

package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakesink/lakesink/internal/config"
)

// This file is what an operator can do to one topic while the rest go on.

// ErrElsewhere is returned for a topic that this worker does not own.
var ErrElsewhere = errors.New("the topic is not this worker's")

// SetPaused says which topics are to be paused from now on, and returns once none of them is being written here.
// A paused topic keeps its owner, and its tables are fenced before their next write. It may be called before Run.
func (p *Processor) SetPaused(paused func(topic string) bool) {
	var changing sync.WaitGroup
	p.mu.Lock()
	p.paused = paused
	for topic, w := range p.workers {
		if w.paused != paused(topic) {
			changing.Go(func() { _ = p.interrupt(topic, func(*worker) error { return nil }) }) // it may have been given up
		}
	}
	p.mu.Unlock()
	changing.Wait()

	p.mu.Lock()
	workers := slices.Collect(maps.Values(p.workers))
	p.mu.Unlock()
	for _, w := range workers {
		if w.paused {
			select {
			case <-w.done:
			case <-time.After(requestTimeout):
				return // the brokers are away, which its status shows
			}
		}
	}
}

// interrupt ends a topic's worker, calls act while nothing else touches the topic, and starts the next worker.
func (p *Processor) interrupt(topic string, act func(*worker) error) error {
	w, err := p.owner(topic)
	if err != nil {
		return err
	}
	turn := w.turn
	turn.Lock()
	defer turn.Unlock()
	if w, err = p.owner(topic); err != nil || w.turn != turn {
		return ErrElsewhere
	}
	w.stop(writeGrace)
	err = act(w)

	p.mu.Lock()
	defer p.mu.Unlock()
	if !w.released {
		p.workers[topic] = p.startWorker(topic, w)
	}
	return err
}

func (p *Processor) owner(topic string) (*worker, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.workers[topic]; w != nil && !w.released {
		return w, nil
	}
	return nil, ErrElsewhere
}

// History returns what has lately been done for a topic.
func (p *Processor) History(topic string) (h History, err error) {
	w, err := p.owner(topic)
	if err == nil {
		w.status.change(func() { h = w.status.history })
	}
	return h, err
}

// Retry begins a topic again from its committed offsets, and forgets its warnings.
func (p *Processor) Retry(topic string) error {
	return p.interrupt(topic, func(w *worker) error {
		w.status.change(func() { clear(w.status.warnings) })
		return nil
	})
}

// Skip passes over the bad record that has stopped a topic. The record goes to the dead-letter topic if there is
// one, and otherwise the topic is marked incomplete.
func (p *Processor) Skip(topic string, at Place) error {
	w, err := p.owner(topic)
	if err != nil {
		return err
	}
	s := w.status.snapshot()
	switch {
	case s.Stuck == nil:
		return errors.New("the topic is not stopped by a bad record, so there is nothing to skip")
	case *s.Stuck != at:
		return fmt.Errorf("the topic is stopped at %s, and only that record can be skipped", place{s.Stuck.Partition, s.Stuck.Offset})
	}
	return p.interrupt(topic, func(w *worker) error {
		w.nextSkip = &stuck{errors.New("skipped by an operator: " + strings.TrimSuffix(s.Error, stuckAdvice)), place{at.Partition, at.Offset}}
		return nil
	})
}

// Rewind moves a topic back to a time, or to its start if that is zero, and returns by how many records. No
// partition moves forward.
func (p *Processor) Rewind(ctx context.Context, topic string, to time.Time) (records int64, err error) {
	err = p.amend(ctx, topic, func(w *worker, c *checkpoint) error {
		log, err := w.extent(ctx)
		offsets := log.starts
		if err == nil && !to.IsZero() {
			offsets, err = p.offsetsAfter(ctx, topic, to)
		}
		if err != nil {
			return err
		}
		records = c.rewind(offsets, w.mirror.settings.Mode)
		w.log.Warn("rewinding", "to", to, "records", records)
		return nil
	})
	return records, err
}

// rewind forgets what was remembered of the records that are going to be read again.
func (c *checkpoint) rewind(offsets []int64, mode config.Mode) (records int64) {
	for i := range min(len(offsets), len(c.partitions)) {
		p := &c.partitions[i]
		if end := p.furthestEnd(); end > p.offset { // an open intent may or may not have been applied
			p.Seen, c.Guessed = max(p.Seen, end), true
		}
		if p.Intent = nil; offsets[i] < p.offset {
			records += p.offset - offsets[i]
			*p = partitionState{offset: offsets[i], epoch: -1, Seen: max(p.Seen, p.offset), Settled: min(p.Settled, offsets[i]), Blind: p.Blind}
		}
	}
	// With their floors kept, truncates do not empty the table again, and nothing from before them comes back. The
	// other modes recognise each record by its offset.
	c.Floors = slices.DeleteFunc(c.Floors, func(f floor) bool { return f.Intended || mode == config.Append || mode == config.History })
	c.Unfenced, c.Snapshots, c.Shifting, c.provenance = true, nil, "", provenance{}
	return records
}

// amend commits a change to a topic's checkpoint.
func (p *Processor) amend(ctx context.Context, topic string, change func(*worker, *checkpoint) error) error {
	return p.interrupt(topic, func(w *worker) error {
		if err := w.setUp(); err != nil {
			return err
		}
		c, err := w.load(ctx)
		if err == nil {
			err = change(w, &c)
		}
		if err == nil {
			err = w.mirror.commit(ctx, c)
		}
		if err == nil {
			w.status.reached(c)
		}
		return err
	})
}

package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// elsewhere is what a run with Once knows of the topics that other workers own.
type elsewhere struct {
	done   map[string]bool
	looked time.Time
}

// ranOnce reports whether every topic has been applied up to its bounds, or has stopped.
func (p *Processor) ranOnce(ctx context.Context, others *elsewhere) (bool, error) {
	var stopped []error
	var unowned []string
	p.mu.Lock()
	done, joined := true, p.member != ""
	for _, topic := range slices.Sorted(maps.Keys(p.bounds)) {
		w := p.workers[topic]
		_, exists := p.topics[topic]
		switch {
		case !exists, others.done[topic]:
		case w == nil:
			unowned = append(unowned, topic)
		case !w.finished():
			done = false
		case w.err != nil:
			stopped = append(stopped, fmt.Errorf("topic %s %w: %w", topic, ErrStopped, w.err))
		default:
			for _, r := range w.status.snapshot().Reasons {
				stopped = append(stopped, fmt.Errorf("topic %s %w: %s", topic, ErrIncomplete, r))
			}
		}
	}
	p.mu.Unlock()

	if done && joined && len(unowned) > 0 && time.Since(others.looked) > time.Second {
		if others.done == nil {
			others.done = map[string]bool{}
			p.log.Info("waiting for other workers of the group", "topics", unowned)
		}
		others.looked = time.Now()
		for _, topic := range unowned {
			entries, err := p.committed(ctx, p.connector.Group, topic, len(p.bounds[topic]))
			others.done[topic] = err == nil && slices.EqualFunc(entries, p.bounds[topic], func(c committed, end int64) bool { return c.offset >= end })
		}
	}
	return done && len(unowned) == 0, errors.Join(stopped...)
}

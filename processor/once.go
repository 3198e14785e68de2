package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakesink/lakesink/processor/stream"
)

// onceRun finds out when a run with Once is over.
type onceRun struct {
	processor     *Processor
	doneElsewhere map[string]bool // of the topics that other workers own
	looked        time.Time
}

// check reports whether every topic has been applied up to its bounds, or has stopped.
func (r *onceRun) check(ctx context.Context) (bool, error) {
	p := r.processor
	joined, topics, tasks := p.group.joined(), p.topics.load(), p.group.tasks()
	var failures []error
	var unowned []string
	for _, topic := range slices.Sorted(maps.Keys(p.bounds)) {
		switch t := tasks[topic]; {
		case !topics.has(topic), r.doneElsewhere[topic]:
		case t == nil:
			unowned = append(unowned, topic)
		case !t.finished():
			return false, nil
		case t.err != nil:
			failures = append(failures, fmt.Errorf("topic %s %w: %w", topic, ErrStopped, t.err))
		default:
			for _, reason := range t.status.snapshot().Reasons {
				failures = append(failures, fmt.Errorf("topic %s %w: %s", topic, ErrIncomplete, reason))
			}
		}
	}
	if joined && len(unowned) > 0 && time.Since(r.looked) > time.Second {
		r.lookElsewhere(ctx, unowned)
	}
	return len(unowned) == 0, errors.Join(failures...)
}

func (r *onceRun) lookElsewhere(ctx context.Context, topics []string) {
	p := r.processor
	if r.doneElsewhere == nil {
		r.doneElsewhere = map[string]bool{}
		p.log.Info("waiting for other workers of the group", "topics", topics)
	}
	r.looked = time.Now()
	for _, topic := range topics {
		commits, err := p.broker.commits(ctx, p.connector.Group, topic, len(p.bounds[topic]))
		r.doneElsewhere[topic] = err == nil && slices.EqualFunc(commits, p.bounds[topic], func(c stream.Commit, end int64) bool {
			return c.Offset >= end
		})
	}
}

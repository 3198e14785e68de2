package processor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// sampleDepth is how many records at either end of a partition show which columns its topic has.
const sampleDepth = 100

// ruleFinder looks for the columns that rules hide, in all the topics of a connector, whoever owns them.
type ruleFinder struct {
	processor *Processor

	mu      sync.Mutex
	matched map[config.HidingRule]bool // false for one that has stopped a topic
	samples map[string]*sample
}

type sample struct {
	ends    []int64 // of its topic when it was taken
	columns map[string]bool
}

// matches reports whether some topic that the rule covers has its column.
func (r *ruleFinder) matches(ctx context.Context, rule config.HidingRule) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.matched[rule] {
		return true, nil
	}
	p := r.processor
	topics := p.topicNames()
	ends, err := p.stableEnds(ctx, topics...)
	if err != nil {
		return false, err
	}
	for _, topic := range topics {
		settings, err := p.connector.Topic(topic)
		if err != nil || !slices.Contains(settings.HidingRules(), rule) {
			continue
		}
		if s := r.samples[topic]; s == nil || !slices.Equal(s.ends, ends[topic]) {
			if r.samples[topic], err = r.sample(ctx, settings, ends[topic]); err != nil {
				return false, err
			}
		}
		for column := range r.samples[topic].columns {
			if rule.Covers(&settings.Columns, column) {
				r.matched[rule] = true
				return true, nil
			}
		}
	}
	r.matched[rule] = false
	return false, nil
}

func (r *ruleFinder) sample(ctx context.Context, settings *config.Topic, ends []int64) (*sample, error) {
	p, s := r.processor, &sample{ends, map[string]bool{}}
	decoders, err := schema.NewDecoders(settings.Format)
	if err != nil {
		return s, nil //nolint:nilerr // such a topic has no columns, and stops by itself
	}
	starts, err := listOffsets(ctx, p.admin.ListStartOffsets, settings.Name)
	if err != nil {
		return nil, err
	}
	decoder, seen := pipeline{decoder: decoders.New()}, map[*schema.Shape]bool{nil: true}
	take := func(record *kgo.Record) error {
		events, err := decoder.decode(ctx, []*kgo.Record{record})
		for _, e := range events {
			for _, shape := range []*schema.Shape{e.Shape, e.KeyShape} {
				if !seen[shape] {
					for _, c := range shape.Columns {
						s.columns[c.Name] = true
					}
				}
				seen[shape] = true
			}
		}
		return err
	}
	head, tail := slices.Clone(ends), slices.Clone(ends)
	for i, start := range starts[settings.Name][:min(len(ends), len(starts[settings.Name]))] {
		head[i] = min(ends[i], start+sampleDepth)
		tail[i] = max(head[i], ends[i]-sampleDepth)
	}
	if err := errors.Join(p.scan(ctx, settings.Name, starts[settings.Name], head, take), p.scan(ctx, settings.Name, tail, ends, take)); err != nil {
		return nil, err
	}
	return s, nil
}

// retryMatched lets the topics go on that were stopped by a rule whose column has turned up since, as it does when the
// table that has it comes late in a first snapshot.
func (r *ruleFinder) retryMatched(ctx context.Context, newTopics bool) {
	r.mu.Lock()
	missing := maps.Clone(r.matched)
	r.mu.Unlock()
	found := newTopics
	for rule, matched := range missing {
		if !matched {
			matched, _ = r.matches(ctx, rule) // after a failure it is asked again
			found = found || matched
		}
	}
	if !found {
		return
	}
	p := r.processor
	for _, topic := range p.topicNames() {
		if w, err := p.owner(topic); err == nil && w.finished() && errors.Is(w.err, sink.ErrUnmatchedRule) {
			_ = p.Retry(topic) // it fails only if the topic has moved, which retries it too
		}
	}
}

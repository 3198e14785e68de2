package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// dropsMaxAge lets the topics of one connector share a look at its schema changes.
const dropsMaxAge = time.Second

// dropReader follows the topics in which Debezium reports DDL, whether or not the connector is set to read them. A table
// that is dropped sends nothing to its own topic.
type dropReader struct {
	processor *Processor

	mu     sync.Mutex
	topics map[string]*dropTopic
}

type dropTopic struct {
	read    time.Time
	offsets []int64
	latest  map[schema.Source]int64 // when each table was last dropped
}

// drops returns those in a topic of schema changes, which has the name of its connector's topic prefix.
func (d *dropReader) drops(ctx context.Context, topic string, decoders *schema.Decoders) ([]sink.Drop, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	t := d.topics[topic]
	if t == nil {
		t = &dropTopic{latest: map[schema.Source]int64{}}
		d.topics[topic] = t
	}
	if time.Since(t.read) > dropsMaxAge {
		if err := d.catchUp(ctx, topic, t, decoders); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("reading %s for the tables that the source drops: %w", topic, err)
		}
		t.read = time.Now()
	}
	var drops []sink.Drop
	for source, emitted := range t.latest {
		drops = append(drops, sink.Drop{Source: source, Emitted: emitted})
	}
	return drops, nil
}

func (d *dropReader) catchUp(ctx context.Context, topic string, t *dropTopic, decoders *schema.Decoders) error {
	ends, err := d.processor.stableEnds(ctx, topic)
	if err != nil || slices.Equal(t.offsets, ends[topic]) {
		return err
	}
	if len(t.offsets) != len(ends[topic]) || t.offsets[0] > ends[topic][0] {
		t.offsets = make([]int64, len(ends[topic]))
	}
	decoder := pipeline{decoder: decoders.New()}
	err = d.processor.scan(ctx, topic, t.offsets, ends[topic], func(r *kgo.Record) error {
		events, err := decoder.decode(ctx, []*kgo.Record{r})
		for _, e := range events {
			for _, source := range e.Dropped {
				t.latest[source] = max(t.latest[source], e.Emitted)
			}
		}
		return err
	})
	if err == nil {
		t.offsets = ends[topic]
	}
	return err
}

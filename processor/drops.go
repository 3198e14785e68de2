package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// dropsMaxAge lets the topics of one connector share a look at its schema changes.
const dropsMaxAge = time.Second

// dropReader follows the topics in which Debezium reports DDL, whether or not the connector is set to read them. A table
// that is dropped sends nothing to its own topic. It is safe for concurrent use.
type dropReader struct {
	broker *broker

	mu     sync.Mutex
	topics map[string]*dropTopic
}

type dropTopic struct {
	read    time.Time
	offsets []int64
	latest  map[schema.Source]int64 // when each table was last dropped
}

func newDropReader(b *broker) *dropReader {
	return &dropReader{broker: b, topics: map[string]*dropTopic{}}
}

// read returns the drops in topics of schema changes, each of which has the name of its connector's topic prefix.
func (d *dropReader) read(ctx context.Context, decoders *schema.Decoders, topics []string) (drops []sink.Drop, failure error) {
	if len(topics) == 0 {
		return nil, nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, topic := range topics {
		t := d.topics[topic]
		if t == nil {
			t = &dropTopic{latest: map[schema.Source]int64{}}
			d.topics[topic] = t
		}
		if err := d.catchUp(ctx, decoders, topic, t); err != nil {
			failure = fmt.Errorf("reading %s for the tables that the source drops: %w", topic, err)
		}
		for source, emitted := range t.latest {
			drops = append(drops, sink.Drop{Source: source, Emitted: emitted})
		}
	}
	return drops, failure
}

func (d *dropReader) catchUp(ctx context.Context, decoders *schema.Decoders, topic string, t *dropTopic) error {
	if time.Since(t.read) <= dropsMaxAge {
		return nil
	}
	listed, err := d.broker.StableOffsets(ctx, topic)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	ends := listed[topic]
	if len(t.offsets) != len(ends) || len(ends) > 0 && t.offsets[0] > ends[0] { // the topic is not the one that was read
		t.offsets = make([]int64, len(ends))
	}
	for e, err := range d.broker.events(ctx, decoders, topic, t.offsets, ends) {
		if err != nil {
			return err
		}
		for _, source := range e.Dropped {
			t.latest[source] = max(t.latest[source], e.Emitted)
		}
	}
	t.offsets, t.read = slices.Clone(ends), time.Now()
	return nil
}

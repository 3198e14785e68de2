package topics

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/export"
	"github.com/lakesink/lakesink/internal/kafka"
)

// OffsetsTopic is where a source connector keeps its positions.
type OffsetsTopic struct {
	Cluster   kafka.Cluster
	Name      string
	Replicas  int16
	Connector string // other connectors may share the topic
}

// offsetKey and offsetValue are a record of the offsets topic.
type (
	offsetKey struct {
		Connector string `json:"connector"`
		Table     string `json:"table"`
	}
	offsetValue struct {
		Format int `json:"format"`
		export.Position
	}
)

// Ensure creates the topic if it is missing.
func (o OffsetsTopic) Ensure(ctx context.Context) error {
	client, err := o.Cluster.NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	configs := map[string]string{"cleanup.policy": "compact", "segment.bytes": "16777216"}
	ends, err := client.EnsureTopic(ctx, kafka.Topic{Name: o.Name, Partitions: 1, Replicas: o.Replicas, Configs: configs})
	if err == nil && len(ends) != 1 {
		err = fmt.Errorf("%s has %d partitions, and must have one; name a topic that does not exist yet in offsets.storage.topic",
			o.Name, len(ends))
	}
	return err
}

// Positions returns what the connector has committed, by table. It disturbs no writer.
func (o OffsetsTopic) Positions(ctx context.Context) (map[string]export.Position, error) {
	client, err := o.Cluster.NewClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	positions, err := o.read(ctx, client.StableOffsets)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, nil
	}
	return positions, err
}

type offsetLister = func(context.Context, ...string) (map[string][]int64, error)

func (o OffsetsTopic) read(ctx context.Context, until offsetLister) (map[string]export.Position, error) {
	ends, err := until(ctx, o.Name)
	if err != nil {
		return nil, fmt.Errorf("read the positions in %s: %w", o.Name, err)
	}
	latest := map[string][]byte{}
	ranges := kafka.TopicRanges(o.Name, []int64{0}, ends[o.Name])
	for r, err := range o.Cluster.Read(ctx, ranges, kafka.ReadOptions{Timeout: 2 * requestTimeout}) {
		if err != nil {
			return nil, fmt.Errorf("read the positions in %s: %w", o.Name, err)
		}
		var key offsetKey
		if err := json.Unmarshal(r.Key, &key); err == nil && !r.Attrs.IsControl() && key.Connector == o.Connector {
			latest[key.Table] = r.Value
		}
	}
	positions := map[string]export.Position{}
	for table, text := range latest {
		if text == nil {
			continue
		}
		var value offsetValue
		err := json.Unmarshal(text, &value)
		if err := cmp.Or(export.CheckFormat(value.Format), err, value.Check()); err != nil {
			return nil, fmt.Errorf("the position of %s in %s cannot be used: %w", table, o.Name, err)
		}
		positions[table] = value.Position
	}
	return positions, nil
}

// record returns a tombstone for a nil position.
func (o OffsetsTopic) record(table string, p *export.Position) *kgo.Record {
	r := &kgo.Record{Topic: o.Name}
	r.Key, _ = json.Marshal(offsetKey{o.Connector, table}) // both always marshal
	if p != nil {
		r.Value, _ = json.Marshal(offsetValue{export.PositionFormat, *p})
	}
	return r
}

// Connector is the destination of a source connector, and its export.PositionStore. A part's records and the position
// after them are one transaction. Opening it fences every earlier one of the connector, and only then reads the
// positions, so nobody else changes them while it works.
type Connector struct {
	*brokers
	offsets  OffsetsTopic
	producer *producer

	mu        sync.Mutex
	positions map[string]export.Position
}

// OpenConnector takes over as the only writer with a transactional id.
func OpenConnector(ctx context.Context, offsets OffsetsTopic, id string, opts Options) (*Connector, error) {
	b, err := connect(ctx, offsets.Cluster, opts)
	if err != nil {
		return nil, err
	}
	c := &Connector{brokers: b, offsets: offsets}
	err = offsets.Ensure(ctx)
	if err == nil {
		c.producer, err = b.newProducer(ctx, id, 32<<20)
	}
	if err == nil {
		c.positions, err = offsets.read(ctx, b.admin.EndOffsets)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close drops what has not been sent.
func (c *Connector) Close() {
	c.admin.Close()
	if c.producer != nil {
		c.producer.client.Close()
	}
}

// Broken is closed once a transaction has failed in a way that leaves the positions in doubt. Open another.
func (c *Connector) Broken() <-chan struct{} { return c.producer.broken }

// Err says why it is broken, or is nil.
func (c *Connector) Err() error { return c.producer.err() }

// Load implements export.PositionStore.
func (c *Connector) Load(_ context.Context, name string) (export.Position, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.positions[name], nil
}

// Save implements export.PositionStore.
func (c *Connector) Save(ctx context.Context, name string, p export.Position) error {
	return c.Move(ctx, map[string]*export.Position{name: &p})
}

// Move replaces the positions of some tables at once. A nil one is removed, and a nil map removes them all.
func (c *Connector) Move(ctx context.Context, positions map[string]*export.Position) error {
	if positions == nil {
		positions = map[string]*export.Position{}
		c.mu.Lock()
		for name := range c.positions {
			positions[name] = nil
		}
		c.mu.Unlock()
	}
	return c.producer.transact(ctx, func(tx *transaction) error { return c.commit(ctx, tx, positions) })
}

// commit adds positions to a transaction, and ends it.
func (c *Connector) commit(ctx context.Context, tx *transaction, positions map[string]*export.Position) error {
	for name, p := range positions {
		if err := tx.send(ctx, c.offsets.record(name, p)); err != nil {
			return err
		}
	}
	if err := tx.commit(ctx); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, p := range positions {
		c.positions[name] = *cmp.Or(p, &export.Position{})
	}
	return nil
}

// Open implements export.Destination.
func (c *Connector) Open(t *export.Table) export.Writer {
	return &connectorWriter{topicWriter{brokers: c.brokers, table: t}, c}
}

type connectorWriter struct {
	topicWriter
	connector *Connector
}

func (w *connectorWriter) Write(ctx context.Context, part export.Part) error {
	return w.connector.producer.transact(ctx, func(tx *transaction) error {
		if err := w.send(ctx, tx, part); err != nil {
			return err
		}
		return part.Commit(func(next export.Position) error {
			return w.connector.commit(ctx, tx, map[string]*export.Position{w.table.Spec.Name(): &next})
		})
	})
}

package export

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
)

// Transactions is the destination of a source connector. A part's records and the position after them are one transaction.
// Opening it fences every earlier one of the connector, and only then reads the positions, so they are always its own.
type Transactions struct {
	*State
	*brokers
	*producer
	connector, offsets string
}

// offsetKey and offsetValue are a record of the offsets topic.
type (
	offsetKey struct {
		Connector string `json:"connector"`
		Table     string `json:"table"`
	}
	offsetValue struct {
		Format int `json:"format"`
		Position
	}
)

// TopicsOf returns the topics of a source connector.
func TopicsOf(c *config.Connector) TopicOptions {
	opts := TopicOptions{c.Export.TopicPrefix, c.Export.Partitions, c.Export.Replicas}
	if c.Export.Query == "" {
		opts.Pattern += ".{schema}.{table}"
	}
	return opts
}

// EnsureOffsets creates a connector's offsets topic if it is missing.
func EnsureOffsets(ctx context.Context, client *kgo.Client, c *config.Connector) error {
	topic := c.Export.OffsetsTopic
	settings := map[string]*string{"cleanup.policy": new("compact"), "segment.bytes": new("16777216")}
	partitions, err := ensureTopic(ctx, client, topic, 1, c.Export.Replicas, settings)
	if err == nil && partitions != 1 {
		err = fmt.Errorf("%s has %d partitions, and must have one; name a topic that does not exist yet in offsets.storage.topic", topic, partitions)
	}
	return err
}

// OpenTransactions takes over as the connector's only writer.
func OpenTransactions(ctx context.Context, c *config.Connector) (*Transactions, error) {
	b, err := connect(ctx, TopicsOf(c), c.KafkaOptions())
	if err != nil {
		return nil, err
	}
	t := &Transactions{State: &State{}, brokers: b, connector: c.Name, offsets: c.Export.OffsetsTopic}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	if err = EnsureOffsets(ctx, b.admin, c); err == nil {
		t.producer, err = b.newProducer(ctx, c.Group, 32<<20)
	}
	if err == nil {
		t.tables, err = readPositions(ctx, c, (*kadm.Client).ListEndOffsets)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close drops what has not been sent.
func (t *Transactions) Close() {
	if t.admin.Close(); t.producer != nil {
		t.client.Close()
	}
}

// Positions returns what a connector has committed, by table. It disturbs no writer.
func Positions(ctx context.Context, c *config.Connector) (map[string]Position, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	positions, err := readPositions(ctx, c, (*kadm.Client).ListCommittedOffsets)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil, nil
	}
	return positions, err
}

func readPositions(ctx context.Context, c *config.Connector, endsOf func(*kadm.Client, context.Context, ...string) (kadm.ListedOffsets, error)) (map[string]Position, error) {
	topic := c.Export.OffsetsTopic
	client, err := kgo.NewClient(append(c.KafkaOptions(), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))...)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ends, err := endsOf(kadm.NewClient(client), ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil {
		return nil, fmt.Errorf("read the positions in %s: %w", topic, err)
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().AtStart()}})

	latest := map[string][]byte{}
	for next := int64(0); next < ends[topic][0].Offset; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("read the positions in %s: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			var key offsetKey
			if next = r.Offset + 1; !r.Attrs.IsControl() && json.Unmarshal(r.Key, &key) == nil && key.Connector == c.Name {
				latest[key.Table] = r.Value
			}
		}
	}
	positions := map[string]Position{}
	for table, text := range latest {
		if text == nil {
			continue
		}
		if positions[table], err = decodePosition(text); err != nil {
			return nil, fmt.Errorf("the position of %s in %s cannot be used: %w", table, topic, err)
		}
	}
	return positions, nil
}

func decodePosition(text []byte) (Position, error) {
	var value offsetValue
	err := json.Unmarshal(text, &value)
	return value.Position, cmp.Or(checkFormat(value.Format), err, value.check())
}

// Move replaces the positions of some tables at once. A nil one is removed.
func (t *Transactions) Move(ctx context.Context, positions map[string]*Position) error {
	return t.transact(ctx, func(s *sender) error {
		for name, p := range positions {
			if err := s.send(ctx, t.record(name, p)); err != nil {
				return err
			}
		}
		return t.commit(ctx, s)
	})
}

func (t *Transactions) record(name string, p *Position) *kgo.Record {
	r := &kgo.Record{Topic: t.offsets}
	r.Key, _ = json.Marshal(offsetKey{t.connector, name}) // both always marshal
	if p != nil {
		r.Value, _ = json.Marshal(offsetValue{stateFormat, *p})
	}
	return r
}

func (t *Transactions) save(ctx context.Context, name string, p Position) error {
	return t.transact(ctx, func(s *sender) error { return t.commitWith(s)(ctx, name, p) })
}

func (t *Transactions) write(ctx context.Context, r *run, p *part) error {
	return t.transact(ctx, func(s *sender) error {
		if err := t.sendPart(ctx, r, p, t.topic(r.spec), s); err != nil {
			return err
		}
		return r.advance(ctx, p, t.commitWith(s))
	})
}

// commitWith returns a saver that ends the open transaction.
func (t *Transactions) commitWith(s *sender) saver {
	return func(ctx context.Context, name string, p Position) error {
		if err := s.send(ctx, t.record(name, &p)); err != nil {
			return err
		}
		if err := t.commit(ctx, s); err != nil {
			return err
		}
		return t.State.save(ctx, name, p)
	}
}

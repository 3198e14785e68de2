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

const (
	transactionTimeout = 10 * time.Minute // brokers allow 15 by default
	// longestStep is when a part that is still being sent commits what it has, without its position, rather than never end.
	longestStep = 6 * time.Minute
)

// Transactions is Topics for a source connector. A part's records and the position after them are one transaction.
// Opening it fences every earlier one of the connector, and only then reads the positions, so they are always its own.
type Transactions struct {
	*Topics
	connector, offsets string

	turn   chan struct{} // is held during a transaction
	broken chan struct{}
	fault  error // is set before broken is closed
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
	state := &State{}
	topics, err := newTopics(ctx, state, TopicsOf(c), append(c.KafkaOptions(), kgo.TransactionalID(c.Group), kgo.TransactionTimeout(transactionTimeout)))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	if err = EnsureOffsets(ctx, topics.client, c); err == nil {
		if _, _, err = topics.client.ProducerID(ctx); err != nil {
			err = fmt.Errorf("begin as the transactional producer %s: %w", c.Group, err)
		}
	}
	if err == nil {
		state.tables, err = readPositions(ctx, c, (*kadm.Client).ListEndOffsets)
	}
	if err != nil {
		topics.Close()
		return nil, err
	}
	return &Transactions{Topics: topics, connector: c.Name, offsets: c.Export.OffsetsTopic, turn: make(chan struct{}, 1), broken: make(chan struct{})}, nil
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

// Broken is closed once a transaction has failed in a way that leaves the positions in doubt. Open another.
func (t *Transactions) Broken() <-chan struct{} { return t.broken }

// Fault says why it is broken, or is nil.
func (t *Transactions) Fault() error {
	select {
	case <-t.broken:
		return t.fault
	default:
		return nil
	}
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
		began := time.Now()
		err := t.sendPart(ctx, r, p, s, func() error {
			if time.Since(began) < longestStep {
				return nil
			}
			r.warn("one query's rows take too long for one transaction, so a crash would send some again; lower %s, or set %s", r.option("query-rows"), r.option("split-key"))
			if err := t.commit(ctx, s); err != nil {
				return err
			}
			began = time.Now()
			return t.orBreak(t.client.BeginTransaction())
		})
		if err != nil {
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

func (t *Transactions) commit(ctx context.Context, s *sender) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return t.orBreak(t.client.EndTransaction(ctx, kgo.TryCommit))
}

// transact begins a transaction, which fill must commit, and aborts it if fill fails.
func (t *Transactions) transact(ctx context.Context, fill func(*sender) error) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if t.Fault() != nil {
		return passing{errors.New("the producer is starting again")}
	}
	if err := t.orBreak(t.client.BeginTransaction()); err != nil {
		return err
	}
	s := &sender{client: t.client}
	err := fill(s)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		// After a record that was refused, this producer may have been fenced.
		refused := s.err()
		aborting := t.client.AbortBufferedRecords(ctx)
		if aborting == nil {
			aborting = t.client.EndTransaction(ctx, kgo.TryAbort)
		}
		_ = t.orBreak(cmp.Or(refused, aborting))
	}
	return err
}

// orBreak is called with the turn held.
func (t *Transactions) orBreak(err error) error {
	if err == nil {
		return nil
	}
	if t.Fault() == nil {
		t.fault = err
		close(t.broken)
	}
	return kafkaFault(fmt.Errorf("the transaction failed: %w", err))
}

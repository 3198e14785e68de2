package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var headers = []kgo.RecordHeader{
	{Key: "__debezium.context.connectorLogicalName", Value: []byte("shop")},
	{Key: "__debezium.context.taskId", Value: []byte("0")},
	{Key: "__debezium.context.connectorName", Value: []byte("postgresql")},
	{Key: "__debezium.context.runId", Value: []byte("01a2ae29-91f6-707d-8cca-f60763c9bbf2")},
}

// topic takes one source's changes in one format. Only one goroutine may send to it.
type topic struct {
	name    string
	encoder *encoder
	client  *kgo.Client
	clock   time.Time

	changes, records int // sent so far; records include tombstones
	onStored         func(*kgo.Record)

	mu     sync.Mutex
	failed error
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// createTopics makes n topics. The last part of each name, and so its table's, is its own.
func (b *bench) createTopics(ctx context.Context, n int, partitions int32, f format) ([]*topic, error) {
	var topics []*topic
	for range n {
		topics = append(topics, &topic{name: b.newName("shop.public.orders"), encoder: newEncoder(f), client: b.producer})
	}
	created, err := b.admin.CreateTopics(ctx, partitions, 1, nil, namesOf(topics)...)
	return topics, errors.Join(err, created.Error())
}

func (b *bench) createTopic(ctx context.Context, f format) (*topic, error) {
	topics, err := b.createTopics(ctx, 1, partitions, f)
	return topics[0], err
}

func (b *bench) deleteTopics(ctx context.Context, topics ...*topic) error {
	b.producer.PurgeTopicsFromClient(namesOf(topics)...)
	gone, err := b.admin.DeleteTopics(ctx, namesOf(topics)...)
	return errors.Join(err, gone.Error())
}

func namesOf(topics []*topic) (names []string) {
	for _, t := range topics {
		names = append(names, t.name)
	}
	return names
}

// table is where lakesink puts the topic by default.
func (t *topic) table() string { return "main." + t.name[len("shop."):] }

// send queues a change that was made at this time, and a tombstone after a delete.
func (t *topic) send(ctx context.Context, c change, at time.Time) {
	// Changes are told apart by time, so no two may share one.
	if at = at.Round(0); !at.After(t.clock) {
		at = t.clock.Add(time.Nanosecond)
	}
	t.clock = at
	buffer := buffers.Get().(*[]byte)
	key := t.encoder.appendKey((*buffer)[:0], c)
	*buffer = t.encoder.appendValue(key, c, at)
	record := &kgo.Record{Topic: t.name, Key: (*buffer)[:len(key)], Value: (*buffer)[len(key):], Headers: headers, Timestamp: at}
	t.client.Produce(ctx, record, func(r *kgo.Record, err error) {
		t.stored(r, err)
		buffers.Put(buffer)
	})
	t.changes++
	t.records++
	if c.op == 'd' {
		t.client.Produce(ctx, &kgo.Record{Topic: t.name, Key: t.encoder.appendKey(nil, c), Headers: headers, Timestamp: at}, t.stored)
		t.records++
	}
}

func (t *topic) stored(r *kgo.Record, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err != nil {
		t.failed = fmt.Errorf("produce to %s: %w", t.name, err)
	} else if t.onStored != nil {
		t.onStored(r)
	}
}

// flush waits until the broker has all that was sent.
func (t *topic) flush(ctx context.Context) error {
	err := t.client.Flush(ctx)
	t.mu.Lock()
	defer t.mu.Unlock()
	return errors.Join(err, t.failed)
}

// sendNow queues changes as fast as it can.
func (t *topic) sendNow(ctx context.Context, changes iter.Seq[change]) {
	for c := range changes {
		if ctx.Err() != nil {
			return
		}
		if t.send(ctx, c, time.Now()); t.changes%1_000_000 == 0 {
			log.Printf("%s has %s events", t.name, count(t.changes))
		}
	}
}

func (t *topic) produce(ctx context.Context, changes iter.Seq[change]) error {
	t.sendNow(ctx, changes)
	return t.flush(ctx)
}

// committed returns a connector's offsets, with their metadata.
func (b *bench) committed(ctx context.Context, connector string) (kadm.Offsets, error) {
	offsets, err := b.admin.FetchOffsets(ctx, "connect-"+connector)
	if errors.Is(err, kerr.CoordinatorNotAvailable) { // a new broker has yet to make its topic of offsets
		return nil, nil
	}
	return offsets.Offsets(), errors.Join(err, offsets.Error())
}

// caughtUp reports whether the offsets are past every record of the topics.
func caughtUp(offsets kadm.Offsets, topics ...*topic) bool {
	for _, t := range topics {
		left := int64(t.records)
		for _, o := range offsets[t.name] {
			left -= max(o.At, 0)
		}
		if left > 0 {
			return false
		}
	}
	return true
}

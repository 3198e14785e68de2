package worker

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/kafka"
)

// topic is one of the workers' own topics: a single partition, which every worker writes to and follows.
type topic struct {
	name  string
	log   *slog.Logger
	apply func(*kgo.Record) // is called for each record, in order

	mu       sync.Mutex
	client   *kafka.Client
	followed chan struct{} // closed when nothing more is read through that client
	next     int64         // the offset after the last record that was applied
	advanced chan struct{} // closed and replaced whenever next moves
}

// open creates the topic with the given settings if it is missing, and follows it from its start or its end.
func (t *topic) open(ctx context.Context, file *config.File, settings map[string]string, fromEnd bool) error {
	client, err := file.Kafka().NewClient()
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := client.EnsureTopic(ctx, kafka.Topic{Name: t.name, Partitions: 1, Replicas: file.Cluster.Replicas, Configs: settings})
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w; check bootstrap.servers and the security settings, or create the topic", t.name, err)
	}
	if len(ends) != 1 {
		return fmt.Errorf("%s has %d partitions, and must have one; name a topic that does not exist yet", t.name, len(ends))
	}
	if fromEnd {
		t.next = ends[0]
	}
	t.advanced = make(chan struct{})
	return t.connect(file)
}

// connect replaces the client. A worker that is not set up with the topic has a nil one.
func (t *topic) connect(file *config.File) error {
	if t == nil {
		return nil
	}
	t.close()
	t.mu.Lock()
	defer t.mu.Unlock()
	// The broker's limit counts compressed bytes, and the status of many topics shrinks to a twentieth. compression.type beats this.
	cluster := append(kafka.Cluster{kgo.ProducerBatchCompression(kgo.GzipCompression())}, file.Kafka()...)
	client, err := cluster.NewClient(
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{t.name: {0: kgo.NewOffset().At(t.next)}}),
		kgo.KeepControlRecords(),
		kgo.DefaultProduceTopic(t.name),
		kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(32<<20),
		kgo.DisableIdempotentWrite(), // an idempotent write cannot be given up
	)
	if err != nil {
		return err
	}
	t.client, t.followed = client, make(chan struct{})
	go t.follow(client, t.followed)
	return nil
}

func (t *topic) follow(client *kafka.Client, done chan struct{}) {
	defer close(done)
	for {
		fetches := client.PollFetches(context.Background())
		if fetches.IsClientClosed() {
			return
		}
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				t.apply(r)
			}
			t.mu.Lock()
			close(t.advanced)
			t.next, t.advanced = r.Offset+1, make(chan struct{})
			t.mu.Unlock()
		}
		if err := fetches.Err(); err != nil {
			t.log.Warn("cannot follow the topic; trying again", "topic", t.name, "error", err)
			time.Sleep(time.Second)
		}
	}
}

func (t *topic) state() (*kafka.Client, int64, chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.client, t.next, t.advanced
}

// write returns the offset of a record that is durable. A nil value is a tombstone.
func (t *topic) write(ctx context.Context, key string, value []byte) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	client, _, _ := t.state()
	r, err := client.ProduceSync(ctx, &kgo.Record{Key: []byte(key), Value: value}).First()
	if err != nil {
		return 0, refuse(Unavailable, "writing to %s: %v", t.name, err)
	}
	return r.Offset, nil
}

// catchUp returns once all that the topic holds now has been applied.
func (t *topic) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	client, _, _ := t.state()
	ends, err := client.EndOffsets(ctx, t.name)
	if err != nil {
		return refuse(Unavailable, "reading %s: %v", t.name, err)
	}
	return t.await(ctx, ends[t.name][0])
}

// await returns once the records before an offset have been applied.
func (t *topic) await(ctx context.Context, offset int64) error {
	for {
		_, next, advanced := t.state()
		if next >= offset {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return refuse(Unavailable, "reading %s: got to offset %d of %d", t.name, next, offset)
		}
	}
}

func (t *topic) close() {
	if t == nil {
		return
	}
	t.mu.Lock()
	client, followed := t.client, t.followed
	t.mu.Unlock()
	if client != nil {
		client.Close()
		<-followed
	}
}

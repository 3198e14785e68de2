package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
)

const (
	requestTimeout  = 30 * time.Second
	deliveryTimeout = 2 * time.Minute
	usualBatchBytes = 1_000_000
)

// TopicOptions say which topic a table goes to, and how to create it if it is missing.
type TopicOptions struct {
	Pattern    string // may hold {catalog}, {schema} and {table}
	Partitions int    // 0 is the broker's default
	Replicas   int16  // 0 or -1 is the broker's default
}

// Topic returns the topic of a table.
func (o TopicOptions) Topic(s Spec) string {
	t := s.Table
	return strings.NewReplacer("{catalog}", config.TopicPart(t.Catalog), "{schema}", config.TopicPart(t.Schema), "{table}", config.TopicPart(t.Table)).Replace(o.Pattern)
}

// Check returns an error unless each table has a topic of its own.
func (o TopicOptions) Check(specs []Spec) error {
	owners := map[string]string{}
	for _, s := range specs {
		topic := o.Topic(s)
		if topic != config.TopicPart(topic) || topic == "" || len(topic) > 249 {
			return fmt.Errorf("%q is not a topic's name, which has up to 249 letters, digits, dots, underscores and hyphens", topic)
		}
		if other, taken := owners[topic]; taken {
			return fmt.Errorf("%s and %s would both go to the topic %s", other, s.Name(), topic)
		}
		owners[topic] = s.Name()
	}
	return nil
}

// brokers is what the destinations in Kafka have in common.
type brokers struct {
	opts   TopicOptions
	kafka  []kgo.Opt
	admin  *kgo.Client
	limits sync.Map // the largest batch of each topic that has been opened
}

func connect(ctx context.Context, opts TopicOptions, kafka []kgo.Opt) (b *brokers, err error) {
	b = &brokers{opts: opts, kafka: kafka}
	if b.admin, err = kgo.NewClient(kafka...); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := b.admin.Ping(ctx); err != nil {
		b.admin.Close()
		return nil, kafkaFault(fmt.Errorf("no broker answers: %w; check their addresses and the security settings", err))
	}
	return b, nil
}

func (b *brokers) options() []kgo.Opt { return slices.Clone(b.kafka) }

func (b *brokers) largestBatch(topic string) int32 {
	if limit, ok := b.limits.Load(topic); ok {
		return limit.(int32)
	}
	return usualBatchBytes
}

func (b *brokers) identity() string    { return "kafka://" + b.opts.Pattern }
func (b *brokers) topic(s Spec) string { return b.opts.Topic(s) }
func (b *brokers) ordered() bool       { return true }
func (b *brokers) finish(*run) error   { return nil }

func (b *brokers) open(ctx context.Context, r *run) error {
	if err := r.checkKeys(); err != nil {
		return err
	}
	topic := b.opts.Topic(r.spec)
	if _, ok := b.limits.Load(topic); ok {
		return nil
	}
	if _, err := ensureTopic(ctx, b.admin, topic, int32(cmp.Or(b.opts.Partitions, -1)), b.opts.Replicas, nil); err != nil {
		return err
	}
	b.limits.Store(topic, b.batchLimit(ctx, topic))
	return nil
}

// CheckTable returns what in its definition would stop a table from going to Kafka. For one in Unity Catalog it
// wakes no warehouse.
func CheckTable(ctx context.Context, client *databricks.Client, spec Spec, opts Options) error {
	s := &source{Exporter: New(client, nil, opts), spec: spec}
	if err := s.describe(ctx); err != nil {
		return err
	}
	_, _, err := s.splitKey()
	return cmp.Or(err, s.checkKeys())
}

// batchLimit follows the topic's own limit, if that can be read.
func (b *brokers) batchLimit(ctx context.Context, topic string) int32 {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	described, _ := kadm.NewClient(b.admin).DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		for _, c := range resource.Configs {
			if n, err := strconv.Atoi(c.MaybeValue()); c.Key == "max.message.bytes" && err == nil {
				return int32(min(max(n, 512), 30<<20))
			}
		}
	}
	return usualBatchBytes
}

// ensureTopic creates a topic if it is missing, and returns its number of partitions.
func ensureTopic(ctx context.Context, client *kgo.Client, topic string, partitions int32, replicas int16, settings map[string]*string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	_, creating := admin.CreateTopic(ctx, partitions, cmp.Or(replicas, -1), settings, topic) // one may use a topic without this right
	for {
		ends, err := admin.ListEndOffsets(ctx, topic)
		if err = cmp.Or(err, ends.Error()); err == nil {
			return len(ends[topic]), nil
		}
		if creating != nil && !errors.Is(creating, kerr.TopicAlreadyExists) {
			return 0, kafkaFault(fmt.Errorf("the topic %s can be neither found nor created: %w", topic, creating))
		}
		select {
		case <-time.After(200 * time.Millisecond): // a new topic takes a moment to reach every broker
		case <-ctx.Done():
			return 0, kafkaFault(fmt.Errorf("look up the topic %s: %w", topic, err))
		}
	}
}

// sender produces records without waiting for each, and keeps the first failure.
type sender struct {
	client  *kgo.Client
	pending sync.WaitGroup
	failure atomic.Pointer[error]
	last    atomic.Pointer[kgo.Record] // that was acknowledged
}

func (s *sender) send(ctx context.Context, r *kgo.Record) error {
	s.pending.Add(1)
	s.client.Produce(ctx, r, s.answered)
	return s.err()
}

func (s *sender) answered(r *kgo.Record, err error) {
	defer s.pending.Done()
	if errors.Is(err, kerr.MessageTooLarge) {
		err = fmt.Errorf("%w. A record has %d bytes: raise the topic's max.message.bytes, or leave the column out", err, len(r.Key)+len(r.Value))
	}
	if err != nil {
		s.failure.CompareAndSwap(nil, new(kafkaFault(fmt.Errorf("write to the topic %s: %w", r.Topic, err))))
		return
	}
	s.last.Store(r)
}

func (s *sender) err() error {
	if err := s.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// flush waits for the brokers to answer for every record.
func (s *sender) flush(ctx context.Context) error {
	answered := make(chan struct{})
	go func() {
		s.pending.Wait()
		close(answered)
	}()
	select {
	case <-answered:
		return s.err()
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(deliveryTimeout):
		return passing{fmt.Errorf("the brokers have not acknowledged the records in %s", deliveryTimeout)}
	}
}

// passing marks a fault of Kafka's that may go away by itself.
type passing struct{ error }

func (p passing) Unwrap() error { return p.error }

// kafkaFault classifies an error from a broker. Only its refusals of a topic, a record or a principal are final.
func kafkaFault(err error) error {
	for _, final := range []error{
		kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTopicException, kerr.PolicyViolation,
		kerr.InvalidReplicationFactor, kerr.InvalidPartitions, kerr.TopicAuthorizationFailed, kerr.ClusterAuthorizationFailed,
		kerr.TransactionalIDAuthorizationFailed,
	} {
		if errors.Is(err, final) {
			return err
		}
	}
	return passing{err}
}

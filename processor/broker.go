package processor

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/processor/stream"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

// IsTransient reports whether an error of Kafka's, of a registry's or of a store's may go away by itself.
func IsTransient(err error) bool {
	return errors.Is(err, sink.ErrTransient) || errors.Is(err, kafka.ErrTransient)
}

func transient(err error) error { return batch.WithKind(err, kafka.ErrTransient) }

// broker asks a connector's brokers for all but its group's membership and its records. It is safe for concurrent use.
type broker struct {
	*kafka.Client
	connector *config.Connector
}

func newBroker(connector *config.Connector) (*broker, error) {
	client, err := connector.Kafka().NewClient(
		// A dead letter is as large as its record was, so the broker decides what is too large.
		kgo.ProducerBatchMaxBytesFn(func(string) int32 { return 90 << 20 }),
		// An idempotent write cannot be given up. A delivery timeout is no help: it counts from a record's own, old time.
		kgo.DisableIdempotentWrite(),
	)
	return &broker{client, connector}, err
}

type topicInfo struct {
	rawID      [16]byte
	partitions int
	knownAs    string // see stream.Checkpoint.Identify
}

// id is the topic's id as Kafka's tools print it.
func (t topicInfo) id() string {
	return cmp.Or(t.knownAs, base64.RawURLEncoding.EncodeToString(t.rawID[:]))
}

// metadata describes those of the named topics that the connector reads, or all if none is named. It also returns the
// cluster's id. It never answers from a cache.
func (b *broker) metadata(ctx context.Context, names ...string) (topics map[string]topicInfo, cluster string, _ error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, b.Client)
	if err != nil {
		return nil, "", transient(fmt.Errorf("the Kafka brokers did not answer: %w", err))
	}
	topics = map[string]topicInfo{}
	for _, t := range resp.Topics {
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case t.Topic == nil, t.IsInternal, errors.Is(err, kerr.UnknownTopicOrPartition), !b.connector.Matches(*t.Topic):
		case err != nil:
			return nil, "", kafka.Classify(fmt.Errorf("topic %s: %w", *t.Topic, err))
		case len(t.Partitions) > 0:
			topics[*t.Topic] = topicInfo{rawID: t.TopicID, partitions: len(t.Partitions)}
		}
	}
	if resp.ClusterID != nil {
		cluster = *resp.ClusterID
	}
	return topics, cluster, nil
}

// commits returns a group's entry for each partition of a topic.
func (b *broker) commits(ctx context.Context, group, topic string, partitions int) ([]stream.Commit, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.Topics = group, []kmsg.OffsetFetchRequestTopic{{Topic: topic}}
	for i := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, int32(i))
	}
	commits := slices.Repeat([]stream.Commit{{Offset: -1, LeaderEpoch: -1}}, partitions)
	resp, err := req.RequestWith(ctx, b.Client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
		for _, t := range resp.Topics {
			for _, o := range t.Partitions {
				if o.ErrorCode != 0 {
					err = kerr.ErrorForCode(o.ErrorCode)
				}
				commits[o.Partition] = stream.Commit{Offset: o.Offset, LeaderEpoch: o.LeaderEpoch}
				if o.Metadata != nil {
					commits[o.Partition].Metadata = *o.Metadata
				}
			}
		}
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, kafka.Classify(fmt.Errorf("reading the offsets of group %s: %w", group, err))
	}
	return commits, nil
}

var errNoTopic = errors.New("there is no topic")

// checkpoint returns a topic's checkpoint as the connector's group has committed it.
func (b *broker) checkpoint(ctx context.Context, topic string) (stream.Checkpoint, topicInfo, error) {
	topics, _, err := b.metadata(ctx, topic)
	info, exists := topics[topic]
	if err != nil {
		return stream.Checkpoint{}, info, err
	}
	if !exists {
		return stream.Checkpoint{}, info, transient(fmt.Errorf("%w %s", errNoTopic, topic))
	}
	commits, err := b.commits(ctx, b.connector.Group, topic, info.partitions)
	if err != nil {
		return stream.Checkpoint{}, info, err
	}
	c, err := stream.Decode(commits)
	info.knownAs = c.Identify(info.id())
	return c, info, err
}

// extent returns what a topic's partitions hold, up to the ends that listEnds gives.
func (b *broker) extent(ctx context.Context, topic string, partitions int,
	listEnds func(context.Context, ...string) (map[string][]int64, error),
) (stream.Extent, error) {
	starts, err := b.StartOffsets(ctx, topic)
	if err != nil {
		return stream.Extent{}, err
	}
	ends, err := listEnds(ctx, topic)
	if err == nil && (len(starts[topic]) != partitions || len(ends[topic]) != partitions) {
		err = transient(fmt.Errorf("the partitions of %s are changing; try again", topic))
	}
	return stream.Extent{Starts: starts[topic], Ends: ends[topic]}, err
}

// topicConfigs returns the topics' own settings in Kafka. A topic that may not be described has none.
func (b *broker) topicConfigs(ctx context.Context, topics ...string) (map[string]topicConfig, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	req := kmsg.NewPtrDescribeConfigsRequest()
	for _, topic := range topics {
		req.Resources = append(req.Resources, kmsg.DescribeConfigsRequestResource{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: topicConfigNames,
		})
	}
	resp, err := req.RequestWith(ctx, b.Client)
	if err != nil {
		return nil, kafka.Classify(err)
	}
	configs := map[string]topicConfig{}
	for _, topic := range resp.Resources {
		configs[topic.ResourceName] = topicConfig{}
		for _, c := range topic.Configs {
			if c.Value != nil {
				configs[topic.ResourceName][c.Name] = *c.Value
			}
		}
	}
	return configs, nil
}

// offsetsAfter returns each partition's first offset at or after a time, or else its end.
func (b *broker) offsetsAfter(ctx context.Context, topic string, at time.Time) ([]int64, error) {
	offsets, err := b.OffsetsAfter(ctx, at, topic)
	return offsets[topic], err
}

// records yields a topic's records from one offset of each partition up to another, outside the consumer group.
func (b *broker) records(ctx context.Context, topic string, from, to []int64) iter.Seq2[*kgo.Record, error] {
	return b.connector.Kafka().Read(ctx, kafka.TopicRanges(topic, from, to), kafka.ReadOptions{})
}

// events is records, decoded.
func (b *broker) events(ctx context.Context, decoders *schema.Decoders, topic string, from, to []int64) iter.Seq2[*stream.Event, error] {
	return func(yield func(*stream.Event, error) bool) {
		pipeline := NewPipeline(decoders, false)
		for r, err := range b.records(ctx, topic, from, to) {
			e := new(stream.Event)
			if err == nil {
				err = pipeline.decode(ctx, r, e)
			}
			if more := yield(e, err); !more {
				return
			}
		}
	}
}

// commitOutside commits offsets from outside the consumer group. A broker takes that only while the group is empty.
func (b *broker) commitOutside(ctx context.Context, offsets kadm.Offsets) error {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	return asActive(b.Admin.CommitAllOffsets(ctx, b.connector.Group, offsets))
}

// asActive returns ErrActive for a refusal that comes of the group having members.
func asActive(err error) error {
	refusals := []error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.GroupSubscribedToTopic,
		kerr.NonEmptyGroup}
	if slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		return ErrActive
	}
	return err
}

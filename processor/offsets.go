package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
)

// Offsets is the next record to read, by topic and partition.
type Offsets map[string]map[int32]int64

// NoOffset, given to MoveOffsets, removes a partition's offset.
const NoOffset = -1

// The refusals of MoveOffsets.
var (
	ErrActive = errors.New("some worker is still in the connector's consumer group")
	ErrOffset = errors.New("no such offset")
)

// CommittedOffsets returns those of a connector's consumer group.
func CommittedOffsets(ctx context.Context, c *config.Connector) (Offsets, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	admin, err := kadm.NewOptClient(c.KafkaOptions()...)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	return groupOffsets(ctx, admin, c.Group)
}

func groupOffsets(ctx context.Context, admin *kadm.Client, group string) (Offsets, error) {
	fetched, err := admin.FetchOffsets(ctx, group)
	if err == nil {
		err = fetched.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("reading the offsets of group %s: %w", group, err)
	}
	offsets := Offsets{}
	fetched.Each(func(o kadm.OffsetResponse) {
		if o.At >= 0 {
			offsets.Set(o.Topic, o.Partition, o.At)
		}
	})
	return offsets, nil
}

// Set stores one offset.
func (o Offsets) Set(topic string, partition int32, offset int64) {
	if o[topic] == nil {
		o[topic] = map[int32]int64{}
	}
	o[topic][partition] = offset
}

// MoveOffsets changes the offsets of a connector that no worker is running. Moving back is a rewind, and moving
// forward marks the tables. Either way they are fenced before the next write.
func MoveOffsets(ctx context.Context, c *config.Connector, moves Offsets) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client, err := kgo.NewClient(c.KafkaOptions()...)
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	current, err := groupOffsets(ctx, admin, c.Group)
	if err != nil {
		return err
	}

	commit, remove := kadm.Offsets{}, kadm.TopicsSet{}
	for _, topic := range slices.Sorted(maps.Keys(moves)) {
		if err := checkMoves(ctx, admin, c, topic, moves[topic]); err != nil {
			return err
		}
		offsets := map[int32]int64{}
		maps.Copy(offsets, current[topic])
		maps.Copy(offsets, moves[topic])
		metadata := movedMetadata(ctx, admin, c, topic, offsets)
		for partition, offset := range offsets {
			if _, has := current[topic][partition]; offset != NoOffset {
				commit.Add(kadm.Offset{Topic: topic, Partition: partition, At: offset, LeaderEpoch: -1, Metadata: metadata[partition]})
			} else if has {
				remove.Add(topic, partition)
			}
		}
	}
	if len(commit) > 0 {
		err = admin.CommitAllOffsets(ctx, c.Group, commit)
	}
	if len(remove) > 0 && err == nil {
		var removed kadm.DeleteOffsetsResponses
		if removed, err = admin.DeleteOffsets(ctx, c.Group, remove); err == nil {
			err = removed.Error()
		}
	}
	for _, refusal := range []error{kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.GroupSubscribedToTopic, kerr.NonEmptyGroup} {
		if errors.Is(err, refusal) {
			return ErrActive
		}
	}
	return err
}

// movedMetadata returns what a topic remembers once it is at the offsets. Where that cannot be told it returns nothing,
// and the topic begins as after Kafka's own tool.
func movedMetadata(ctx context.Context, admin *kadm.Client, connector *config.Connector, topic string, offsets map[int32]int64) map[int32]string {
	settings, settingsErr := connector.Topic(topic)
	fetched, err := admin.FetchOffsets(ctx, connector.Group)
	if err != nil || settingsErr != nil {
		return nil
	}
	entries, to := make([]committed, len(offsets)), make([]int64, len(offsets))
	for i := range entries {
		o, has := fetched.Lookup(topic, int32(i))
		if to[i] = offsets[int32(i)]; !has || to[i] == NoOffset {
			return nil
		}
		entries[i] = committed{o.At, o.LeaderEpoch, o.Metadata}
	}
	c, err := decodeCheckpoint(entries)
	if err != nil || c.topicID == "" {
		return nil
	}
	c.rewind(to, settings.Mode)
	for i := range c.partitions {
		if p := &c.partitions[i]; to[i] > p.offset {
			if p.offset, p.Cut = to[i], time.Now().UnixNano(); to[i] > p.Seen {
				c.Incomplete = incompleteMoved
			}
		}
	}
	entries, _ = c.encode() // it has only plain values
	metadata := map[int32]string{}
	for i, entry := range entries {
		metadata[int32(i)] = entry.metadata
	}
	return metadata
}

// checkMoves refuses an offset that would stop the topic as soon as it is read.
func checkMoves(ctx context.Context, admin *kadm.Client, c *config.Connector, topic string, moves map[int32]int64) error {
	if !slices.ContainsFunc(slices.Collect(maps.Values(moves)), func(offset int64) bool { return offset != NoOffset }) {
		return nil
	}
	if !c.Matches(topic) {
		return fmt.Errorf("%w: the connector does not read %s", ErrOffset, topic)
	}
	starts, startErr := listOffsets(ctx, admin.ListStartOffsets, topic)
	ends, endErr := listOffsets(ctx, admin.ListEndOffsets, topic)
	if err := errors.Join(startErr, endErr); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return fmt.Errorf("%w: there is no topic %s", ErrOffset, topic)
	} else if err != nil {
		return err
	}
	for partition, offset := range moves {
		switch {
		case partition < 0 || int(partition) >= min(len(starts[topic]), len(ends[topic])):
			return fmt.Errorf("%w: %s has no partition %d", ErrOffset, topic, partition)
		case offset != NoOffset && (offset < starts[topic][partition] || offset > ends[topic][partition]):
			return fmt.Errorf("%w: partition %d of %s runs from %d to %d", ErrOffset, partition, topic, starts[topic][partition], ends[topic][partition])
		}
	}
	return nil
}

// offsetsAfter returns each partition's first offset at or after a time, or else its end.
func (p *Processor) offsetsAfter(ctx context.Context, topic string, at time.Time) ([]int64, error) {
	listed, err := listOffsets(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return p.admin.ListOffsetsAfterMilli(ctx, max(0, at.UnixMilli()), topics...)
	}, topic)
	return listed[topic], err
}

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

// MoveOffsets changes the offsets of a connector that no worker is running. As after Kafka's own tool, nothing that
// was remembered of those topics is kept, and their tables are fenced before the next write.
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
		for partition, offset := range offsets {
			if _, has := current[topic][partition]; offset != NoOffset {
				commit.AddOffset(topic, partition, offset, -1)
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

package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/processor/stream"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

// Audit looks at one topic from outside its connector's consumer group, so that its tables can be compared and
// repaired. It is the OffsetStore of a topic whose connector has no workers. It is not safe for concurrent use.
type Audit struct {
	processor *Processor
	broker    *broker
	topic     string
	settings  *policy.Topic
	decoders  *schema.Decoders
}

// Progress is how far a topic had been applied at some moment.
type Progress struct {
	Applied     []int64 // by partition, the next record to apply
	Starts      []int64 // the oldest record that the topic still has
	Ends        []int64
	Running     bool // the connector's consumer group has members
	InSnapshot  bool
	Incomplete  string // a reason that the topic's tables are still to get
	DeadLetters int64

	at   stream.Checkpoint
	info topicInfo
}

// Audit returns the Audit of a topic. The Processor need not be run.
func (p *Processor) Audit(topic string) (*Audit, error) {
	settings, err := p.connector.Topic(topic)
	if err != nil {
		return nil, err
	}
	decoders, err := schema.NewDecoders(settings.Format)
	return &Audit{p, p.broker, topic, settings, decoders}, err
}

// Progress asks the brokers.
func (a *Audit) Progress(ctx context.Context) (*Progress, error) {
	c, info, err := a.broker.checkpoint(ctx, a.topic)
	if err != nil {
		return nil, err
	}
	log, logErr := a.broker.extent(ctx, a.topic, info.partitions, a.broker.StableOffsets)
	running, groupErr := a.running(ctx)
	if err := errors.Join(logErr, groupErr); err != nil {
		return nil, err
	}
	now := &Progress{
		Applied: c.Offsets(), Starts: log.Starts, Ends: log.Ends, Running: running,
		InSnapshot: len(c.Snapshots) > 0, Incomplete: c.PendingMarks().String(), DeadLetters: c.DeadLetters, at: c, info: info,
	}
	for i, offset := range now.Applied {
		if offset < 0 {
			now.Applied[i] = now.Starts[i]
		}
	}
	return now, nil
}

func (a *Audit) running(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	name := a.processor.connector.Group
	groups, err := a.broker.Admin.DescribeGroups(ctx, name)
	if err == nil {
		err = groups.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, fmt.Errorf("describing group %s: %w", name, err)
	}
	return len(groups[name].Members) > 0, nil
}

func (a *Audit) writerOptions(topicID string) sink.WriterOptions {
	return sink.WriterOptions{Topic: a.settings, TopicID: topicID, Cluster: a.processor.topics.load().cluster, NeedsFence: true}
}

// Projector returns a function that says what the topic's events write. See batch.Projector.
func (a *Audit) Projector(at *Progress) func(context.Context, *batch.Event) (batch.Projection, error) {
	writer := a.processor.sink.Writer(a.writerOptions(at.info.id()))
	planner := writer.Planner()
	planner.Neighbours.SameTable = a.processor.topics.load().sameTable(a.topic)
	return writer.Projector(planner)
}

// Repair writes rows to one of the topic's tables, for as long as the topic stays where it was at. It fails with
// ErrActive whenever the connector has workers, unless repair.Intend is set and vouches that they leave the topic alone.
func (a *Audit) Repair(ctx context.Context, at *Progress, repair sink.Repair) error {
	paused := repair.Intend
	repair.Intend = func(ctx context.Context) error {
		// This comes first: had the pause lapsed, the offsets must be those from after it was renewed.
		if paused != nil {
			if err := paused(ctx); err != nil {
				return err
			}
		}
		now, err := a.Progress(ctx)
		switch {
		case err != nil:
			return err
		case now.at.HasIntent() && !now.Running, now.InSnapshot:
			return fmt.Errorf("topic %s is in the middle of a batch or a snapshot; let a worker finish that, then repair", a.topic)
		case now.at.HasIntent(), now.info != at.info, !slices.Equal(now.at.Offsets(), at.at.Offsets()):
			return fmt.Errorf("topic %s has a batch under way, or has moved on; repair again", a.topic)
		case now.Running && paused == nil:
			return ErrActive
		case now.Running, now.at.NeedsFence, now.at.TopicID == "":
			return nil
		}
		now.at.NeedsFence = true // for the topic's next owner
		return a.Commit(ctx, now.at)
	}
	return a.processor.sink.Repair(ctx, a.writerOptions(at.info.id()), repair)
}

// MarkComplete is Controller.MarkComplete for a connector that no worker runs. It fails with ErrActive if one does.
func (a *Audit) MarkComplete(ctx context.Context) error {
	now, err := a.Progress(ctx)
	if err != nil {
		return err
	}
	if now.Running {
		return ErrActive
	}
	changes := func(ctx context.Context, connectors []string) []sink.SilentChange {
		changes, _ := a.processor.ddl.read(ctx, a.decoders, connectors) // one that is missed marks the table again
		return changes
	}
	writer := a.processor.sink.Writer(a.writerOptions(now.at.EventsID()))
	if err := markComplete(ctx, writer, &now.at, changes); err != nil || now.at.TopicID == "" {
		return err
	}
	return a.Commit(ctx, now.at)
}

// Commit fails with ErrActive if the connector has workers.
func (a *Audit) Commit(ctx context.Context, c stream.Checkpoint) error {
	commits, err := c.Encode()
	if err != nil {
		return err
	}
	offsets := kadm.Offsets{}
	for i, c := range commits {
		if c.Offset >= 0 {
			offsets.Add(kadm.Offset{Topic: a.topic, Partition: int32(i), At: c.Offset, LeaderEpoch: c.LeaderEpoch, Metadata: c.Metadata})
		}
	}
	return a.broker.commitOutside(ctx, offsets)
}

package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// Audit looks at one topic from outside its connector's consumer group, so that its tables can be compared and
// repaired. It is not safe for concurrent use.
type Audit struct {
	processor *Processor
	topic     string
	settings  *config.Topic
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

	at   checkpoint
	info topicInfo
}

// Audit returns the Audit of a topic. The Processor need not be run.
func (p *Processor) Audit(topic string) (*Audit, error) {
	settings, err := p.connector.Topic(topic)
	if err != nil {
		return nil, err
	}
	decoders, err := schema.NewDecoders(settings.Format)
	return &Audit{p, topic, settings, decoders}, err
}

// Progress asks the brokers.
func (a *Audit) Progress(ctx context.Context) (*Progress, error) {
	p := a.processor
	infos, _, err := p.metadata(ctx, a.topic)
	if err != nil {
		return nil, err
	}
	info, exists := infos[a.topic]
	if !exists {
		return nil, fmt.Errorf("there is no topic %s", a.topic)
	}
	entries, err := p.committed(ctx, p.connector.Group, a.topic, info.partitions)
	if err != nil {
		return nil, err
	}
	c, err := decodeCheckpoint(entries)
	if err != nil {
		return nil, err
	}
	starts, startErr := listOffsets(ctx, p.admin.ListStartOffsets, a.topic)
	ends, endErr := p.stableEnds(ctx, a.topic)
	running, groupErr := a.running(ctx)
	if err := errors.Join(startErr, endErr, groupErr); err != nil {
		return nil, err
	}
	now := &Progress{
		Applied: c.offsetList(), Starts: starts[a.topic], Ends: ends[a.topic], Running: running,
		InSnapshot: len(c.Snapshots) > 0, DeadLetters: c.DeadLetters, at: c, info: info,
	}
	if reason, ok := c.pending(); ok {
		now.Incomplete = reason.Text
	}
	if len(now.Starts) != info.partitions || len(now.Ends) != info.partitions {
		return nil, fmt.Errorf("the partitions of %s are changing; try again", a.topic)
	}
	for i, offset := range now.Applied {
		if offset < 0 {
			now.Applied[i] = now.Starts[i]
		}
	}
	return now, nil
}

func (a *Audit) running(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name := a.processor.connector.Group
	groups, err := a.processor.admin.DescribeGroups(ctx, name)
	if err == nil {
		err = groups.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, fmt.Errorf("describing group %s: %w", name, err)
	}
	return len(groups[name].Members) > 0, nil
}

func (a *Audit) feedOptions(at *Progress) sink.FeedOptions {
	return sink.FeedOptions{
		Topic: a.settings, TopicID: at.info.id(), Cluster: a.processor.cluster, Unsure: true,
		Rivals: func() []string { return a.processor.rivals(a.topic) }, Warn: func(string, string) {},
	}
}

// Projector returns a function that says what the topic's events write. See sink.Sink.Projector.
func (a *Audit) Projector(at *Progress) func(context.Context, *sink.Event) (sink.Projection, error) {
	return a.processor.sink.Projector(a.feedOptions(at))
}

// Mend writes rows to one of the topic's tables, for as long as the topic stays where it was at. It fails with
// ErrActive whenever the connector has workers, unless m.Intend is set and vouches that they leave the topic alone.
func (a *Audit) Mend(ctx context.Context, at *Progress, m sink.Mending) error {
	paused := m.Intend
	m.Intend = func(ctx context.Context) error {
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
		case now.at.hasIntent() && !now.Running, now.InSnapshot:
			return fmt.Errorf("topic %s is in the middle of a batch or a snapshot; let a worker finish that, then repair", a.topic)
		case now.at.hasIntent(), now.info != at.info, !slices.Equal(now.at.offsetList(), at.at.offsetList()):
			return fmt.Errorf("topic %s has a batch under way, or has moved on; repair again", a.topic)
		case !now.Running:
			return a.askForFence(ctx, now.at)
		case paused == nil:
			return ErrActive
		default:
			return nil
		}
	}
	return a.processor.sink.Mend(ctx, a.feedOptions(at), m)
}

// askForFence has the topic's next owner fence its tables.
func (a *Audit) askForFence(ctx context.Context, c checkpoint) error {
	if c.Unfenced || c.topicID == "" {
		return nil
	}
	c.Unfenced = true
	return a.commit(ctx, c)
}

// MarkComplete is Processor.MarkComplete for a connector that no worker runs. It fails with ErrActive if one does.
func (a *Audit) MarkComplete(ctx context.Context) error {
	now, err := a.Progress(ctx)
	if err != nil {
		return err
	}
	if now.Running {
		return ErrActive
	}
	options := a.feedOptions(now)
	options.Drops = func(ctx context.Context, topic string) ([]sink.Drop, error) {
		return a.processor.drops.drops(ctx, topic, a.decoders)
	}
	if err := now.at.complete(ctx, a.processor.sink, options); err != nil || now.at.topicID == "" {
		return err
	}
	return a.commit(ctx, now.at)
}

// commit stores a checkpoint from outside the consumer group. A broker takes that only while the group is empty.
func (a *Audit) commit(ctx context.Context, c checkpoint) error {
	entries, err := c.encode()
	if err != nil {
		return err
	}
	offsets := kadm.Offsets{}
	for i, e := range entries {
		if e.offset >= 0 {
			offsets.Add(kadm.Offset{Topic: a.topic, Partition: int32(i), At: e.offset, LeaderEpoch: e.epoch, Metadata: e.metadata})
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err = a.processor.admin.CommitAllOffsets(ctx, a.processor.connector.Group, offsets)
	if errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration) || errors.Is(err, kerr.RebalanceInProgress) {
		return ErrActive
	}
	return err
}

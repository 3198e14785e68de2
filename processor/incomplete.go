package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/sink"
)

// The reasons for which all of a topic's tables are incomplete. One is stored with the offsets until its table has it.
const (
	incompleteStart     = "the start of the topic had expired before it was first read"
	incompleteGap       = "changes were lost from the topic before they were applied"
	incompleteMoved     = "the offsets were moved, and may have passed over changes"
	incompleteCompacted = "the topic was compacted while it was not read for longer than its delete.retention.ms, so deletes may be lost"
	incompleteSkip      = "a record was skipped"
	incompleteLetters   = "records were set aside as dead letters"
)

func reasonOf(text string) mark.Reason {
	cause := mark.Lost
	switch text {
	case incompleteSkip:
		cause = mark.Skipped
	case incompleteLetters:
		cause = mark.DeadLetters
	}
	return mark.New(cause, nil, "%s", text)
}

// doubt notes a reason. Only one is kept, so that for dead letters, which a replay clears, gives way to any other.
func (t *topicState) doubt(text string) {
	if t.Incomplete == "" || text != incompleteLetters {
		t.Incomplete = text
	}
}

// pending returns the reason that has yet to reach a table. The start of a topic without rows is no loss.
func (c checkpoint) pending() (mark.Reason, bool) {
	rowless := c.LastWrite.IsZero() && c.untouched() && !slices.ContainsFunc(c.partitions, func(p partitionState) bool { return p.Cut != 0 })
	return reasonOf(c.Incomplete), c.Incomplete != "" && (c.Incomplete != incompleteStart || !rowless)
}

// ErrIncomplete is returned by a run with Once set, if some topic's table is marked.
var ErrIncomplete = errors.New("is incomplete")

// watchInterval is how often a topic's tables are looked at, so that a worker sends the catalog five requests a second at most.
func (p *Processor) watchInterval() time.Duration {
	return max(10*time.Second, time.Duration(p.budget.topics.Load())*200*time.Millisecond)
}

// Accept has a topic go on from a stop that came before a doubtful write, with its table marked.
func (p *Processor) Accept(ctx context.Context, topic string) error {
	const refusal = "the topic is not stopped by anything that can be accepted; its error in lakesink status has the way out"
	if w, err := p.owner(topic); err != nil {
		return err
	} else if !w.status.snapshot().Acceptable {
		return errors.New(refusal)
	}
	return p.interrupt(topic, func(w *worker) error {
		stop, ok := errors.AsType[*sink.Stop](w.err)
		if !ok {
			return errors.New(refusal)
		}
		monitor, _, err := w.survey(ctx)
		if err == nil {
			err = monitor.Accept(ctx, stop)
		}
		if err == nil {
			w.nextAccepts = stop.Reason.Cause
			w.log.Warn("accepted by an operator", "cause", stop.Reason.Text)
		}
		return err
	})
}

// survey reads the topic's tables outside of any reading.
func (w *worker) survey(ctx context.Context) (*sink.Monitor, sink.Standing, error) {
	options := w.mirror.options
	options.TopicID = w.info.id()
	monitor := w.processor.sink.Feed(options).Monitor()
	standing, err := monitor.Survey(ctx)
	return monitor, standing, err
}

// MarkComplete withdraws the doubts about a topic's tables, once they have been found equal to their source.
func (p *Processor) MarkComplete(ctx context.Context, topic string) error {
	return p.amend(ctx, topic, func(w *worker, c *checkpoint) error {
		err := c.complete(ctx, w.processor.sink, w.mirror.options)
		if err == nil {
			w.status.change(func() { clear(w.status.marks) })
		}
		return err
	})
}

func (c *checkpoint) complete(ctx context.Context, s *sink.Sink, options sink.FeedOptions) error {
	options.TopicID = c.eventsID()
	monitor := s.Feed(options).Monitor()
	exists, err := monitor.Complete(ctx, !c.LastWrite.IsZero())
	if err != nil {
		return err
	}
	if c.Incomplete, c.DeadLetters, c.Table = "", 0, monitor.Table; !exists {
		c.LastWrite = time.Time{}
	}
	for i := range c.partitions {
		c.partitions[i].Settled = c.partitions[i].offset
	}
	return nil
}

// Sweep removes the rows that a snapshot lacked and that were left for an operator to decide on, or keeps them. Either
// way it clears their mark. It returns how many it removed.
func (p *Processor) Sweep(ctx context.Context, topic string, keep bool) (removed int64, err error) {
	err = p.amend(ctx, topic, func(w *worker, c *checkpoint) error {
		if c.hasIntent() || len(c.Snapshots) > 0 || c.rewinding() {
			return errors.New("the topic is in the middle of a batch, a snapshot or a rewind; let it finish, then sweep")
		}
		options := w.mirror.options
		options.TopicID = c.eventsID()
		feed := p.sink.Feed(options)
		if err := feed.Begin(ctx, nil, c.LastWrite); err != nil {
			return err
		}
		removed, err = feed.Sweep(ctx, sink.Sweeping{
			Keep: keep,
			Since: func(ctx context.Context, offsets map[int32]int64, visit func(*sink.Event) error) error {
				return w.eachSince(ctx, offsets, *c, visit)
			},
			Intend: func(ctx context.Context) error {
				c.Unfenced = true
				return w.mirror.commit(ctx, *c)
			},
		})
		return err
	})
	return removed, err
}

// eachSince visits the events from some offsets up to a checkpoint, in no order across partitions.
func (w *worker) eachSince(ctx context.Context, offsets map[int32]int64, until checkpoint, visit func(*sink.Event) error) error {
	log, err := w.extent(ctx)
	if err != nil {
		return err
	}
	from := make([]int64, len(until.partitions))
	for i := range from {
		if from[i] = offsets[int32(i)]; from[i] < log.starts[i] && from[i] < until.partitions[i].offset {
			return fmt.Errorf("changes since the snapshot have expired from partition %d, so the rows that they wrote cannot be spared; %s", i, mark.Repair)
		}
	}
	audit := Audit{processor: w.processor, topic: w.topic, settings: w.mirror.settings, decoders: w.decoders}
	_, err = audit.Scan(ctx, from, until.offsetList(), func(e *sink.Event) (bool, error) { return true, visit(e) })
	return err
}

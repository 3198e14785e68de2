package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/processor/stream"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

// keeperGrace lets a write in flight end by itself. Nothing that a Keeper does is worth cancelling one.
const keeperGrace = time.Hour

// ErrBusy means that a topic is paused, stopped or held up, or in the middle of something. Ask again later.
var ErrBusy = errors.New("the topic is not ready for this")

// Keeper changes a topic's tables from within the worker, while the topic rests between two batches. It is valid only
// during the call that it is given to.
type Keeper struct {
	runner *runner
	writer *sink.Writer
	at     stream.Checkpoint
	log    stream.Extent
}

// Between calls act between two batches of a topic that is running, and otherwise returns ErrBusy or ErrElsewhere. The
// topic then goes on with its tables read anew. The tables that act finds have every mark that their past gives rise to.
func (c Controller) Between(ctx context.Context, act func(*Keeper) error) error {
	status, err := c.status()
	if err != nil {
		return err
	}
	if status.snapshot().State != Running || status.isRecovering() {
		return ErrBusy
	}
	return c.processor.group.interruptWithin(c.topic, keeperGrace, func(t *task) error {
		t.next = t.orders
		if t.paused || t.err != nil { // the next task comes to the same stop
			return ErrBusy
		}
		k, err := newKeeper(ctx, c.processor, t)
		if err != nil {
			return err
		}
		return act(k)
	})
}

func newKeeper(ctx context.Context, p *Processor, t *task) (_ *Keeper, err error) {
	k := &Keeper{}
	if k.runner, err = newRunner(p, t); err != nil {
		return nil, err
	}
	if k.at, k.log, err = (&starter{runner: k.runner}).load(ctx); err != nil {
		return nil, err
	}
	if k.at.HasIntent() {
		return nil, ErrBusy
	}
	k.writer = k.runner.writer(k.at.EventsID(), k.at.NeedsFence)
	lastWrite, memory := k.at.Remembered()
	monitor := k.writer.Monitor()
	if _, err := monitor.Survey(ctx, lastWrite); err != nil {
		return nil, err
	}
	if err := monitor.Start(ctx, memory, k.runner.silentChanges(ctx, monitor.SourceConnectors())); err != nil {
		return nil, err
	}
	if err := monitor.Mark(ctx, k.at.PendingMarks()...); err != nil {
		return nil, err
	}
	return k, k.commit(ctx)
}

// commit also shows that the topic is still ours.
func (k *Keeper) commit(ctx context.Context) error {
	k.at.TableMemory = k.writer.Memory()
	err := k.runner.Commit(ctx, k.at)
	if err == nil {
		k.runner.task.status.reached(k.at)
	}
	return err
}

// MarkTable gives one of the topic's tables reasons and properties, in one statement. A property with an empty value is unset
// after that. It fails with sink.ErrNoTable if the table is not there, and otherwise as Between.
func (c Controller) MarkTable(ctx context.Context, table catalog.Name, properties map[string]string, reasons ...mark.Reason) error {
	return c.Between(ctx, func(k *Keeper) error { return k.writer.Monitor().MarkTable(ctx, table, properties, reasons...) })
}

// Midway reports whether the topic is in a snapshot or a rewind, so that its tables say little of their source.
func (k *Keeper) Midway() bool { return k.at.Midway() }

// Offsets returns the committed offsets, and the partitions' ends.
func (k *Keeper) Offsets() (applied, ends []int64) { return k.at.Offsets(), k.log.Ends }

// Describe returns a table as it is now, or nil if there is none.
func (k *Keeper) Describe(ctx context.Context, table catalog.Name) (*catalog.Table, error) {
	return k.writer.Monitor().Describe(ctx, table)
}

// Stamp is sink.Monitor's. Call HandOver on each of the table's topics next.
func (k *Keeper) Stamp(ctx context.Context, table catalog.Name, attempt string, properties map[string]string) error {
	monitor := k.writer.Monitor()
	return monitor.Stamp(ctx, table, attempt, properties, k.runner.silentChanges(ctx, monitor.SourceConnectors()))
}

// HandOver leaves the reason that is stored with the offsets to the tables, which have it by now.
func (k *Keeper) HandOver(ctx context.Context) error {
	if len(k.at.PendingMarks()) == 0 {
		return nil
	}
	k.at.HandOver(k.runner.settings.NamesBySource())
	return k.commit(ctx)
}

// Settle comes before Clear, for each of the table's topics. The dead letters go with the last mark that stands for them.
func (k *Keeper) Settle(ctx context.Context, table catalog.Name, causes []mark.Cause) error {
	if slices.Contains(causes, mark.DeadLetters) && !k.writer.Monitor().OthersHave(table, mark.DeadLetters) {
		k.at.SettleLetters(nil)
	}
	return k.commit(ctx)
}

// Clear takes marks off a table, and sets properties as MarkTable does.
func (k *Keeper) Clear(ctx context.Context, table catalog.Name, causes []mark.Cause, properties map[string]string) error {
	properties = maps.Clone(properties)
	for _, cause := range causes {
		properties[cause.Property()] = ""
	}
	return k.writer.Monitor().MarkTable(ctx, table, properties)
}

// Unwritten counts a table's live rows, and those of them that the topic has not written from some offsets on. If asked to,
// it removes those.
func (k *Keeper) Unwritten(ctx context.Context, table catalog.Name, from []int64, remove bool) (live, unwritten int64, err error) {
	rewrite := sink.Rewrite{Table: table, Offsets: map[int32]int64{}}
	for i := range k.at.Partitions {
		rewrite.Offsets[int32(i)] = 0
		if i < len(from) {
			rewrite.Offsets[int32(i)] = from[i]
		}
	}
	rewrite.Events = func(visit func(*batch.Event) error) error {
		return eachSince(ctx, k.runner, rewrite.Offsets, k.at.Offsets(), k.log, visit)
	}
	if remove {
		rewrite.Intend = func(ctx context.Context) error {
			intent := k.at.Clone()
			intent.NeedsFence = true
			return k.runner.Commit(ctx, intent)
		}
	}
	planner := k.writer.Planner()
	planner.Neighbours.SameTable = k.runner.processor.topics.load().sameTable(k.runner.task.topic)
	if live, unwritten, err = k.writer.Unwritten(ctx, planner, rewrite); err != nil {
		return 0, 0, err
	}
	return live, unwritten, k.commit(ctx) // nothing is left to fence
}

// Letters returns the topic's dead letters that are not settled, or none if they are over a limit or one has no key that can
// be read. One whose value cannot be read is a tombstone with its Err set.
func (k *Keeper) Letters(ctx context.Context, limit int64) ([]*stream.Event, error) {
	if k.at.DeadLetters == 0 || k.at.DeadLetters > limit || k.runner.processor.connector.DeadLetterTopic == "" {
		return nil, nil
	}
	p := k.replayer()
	p.wantsKeys = true
	if err := p.collect(ctx); err != nil || int64(len(p.letters)) != k.at.DeadLetters {
		return nil, err
	}
	var events []*stream.Event
	for _, l := range p.letters {
		if l.Key == nil {
			return nil, nil
		}
		events = append(events, l.Event)
	}
	return events, nil
}

// Delete removes the rows that have the keys of some of Letters.
func (k *Keeper) Delete(ctx context.Context, events []*stream.Event) error {
	var letters []*stream.Letter
	for _, e := range events {
		tombstone := &stream.Event{Event: e.Event}
		tombstone.Change = schema.Change{
			Op: schema.Tombstone, KeyShape: e.KeyShape, Key: e.Key, Source: e.Source, Emitted: e.Emitted, SourceTime: e.SourceTime,
		}
		letters = append(letters, &stream.Letter{Event: tombstone})
	}
	if err := k.replayer().apply(ctx, letters); err != nil {
		return err
	}
	for _, l := range letters {
		if l.Err != nil {
			return fmt.Errorf("deleting the row of the dead letter from %s: %w", l.Place(), l.Err)
		}
	}
	return k.commit(ctx)
}

func (k *Keeper) replayer() *replayer {
	return &replayer{runner: k.runner, broker: k.runner.processor.broker, at: &k.at, setAside: map[Place]bool{}}
}

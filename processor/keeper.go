package processor

import (
	"context"
	"errors"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/processor/stream"
	"github.com/lakesink/lakesink/sink"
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
	if status.snapshot().State != Running {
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
	if err := monitor.Start(ctx, memory, k.runner.drops(ctx, monitor.SourceConnectors())); err != nil {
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

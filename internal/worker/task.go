package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	source "github.com/lakesink/lakesink/internal/export/connector"
	"github.com/lakesink/lakesink/processor"
)

// A connector that cannot start is tried again after these pauses, and any between.
const (
	firstPause   = time.Second
	longestPause = 30 * time.Second
)

// runner is a connector at work. *processor.Processor has the contract of each method.
type runner interface {
	Run(context.Context) error
	Status() processor.Status
	SetPaused(func(topic string) bool)
	SetBufferBytes(int64)
	Retry(topic string) error
	Close()
}

func (w *Worker) newRunner(ctx context.Context, c *config.Connector, bufferBytes int64, once bool) (runner, error) {
	if c.Plugin == config.Source {
		return source.New(ctx, c, once, w.log)
	}
	return processor.New(ctx, c, processor.Options{Once: once, BufferBytes: bufferBytes, SpoolDir: w.File().SpoolDir, Log: w.log})
}

// wish is what can change about a task without a restart.
type wish struct {
	all         bool     // is paused
	topics      []string // are paused
	bufferBytes int64
}

func (w wish) pauses(topic string) bool { return w.all || slices.Contains(w.topics, topic) }

// task runs one version of a connector on this worker, and starts it again for as long as it fails. A nil task
// is one that has ended.
type task struct {
	config  *config.Connector
	ctx     context.Context
	cancel  context.CancelFunc
	started chan struct{} // closed after the first attempt
	done    chan struct{}

	granting sync.Mutex // keeps wishes in order

	mu     sync.Mutex
	wanted wish
	runner runner // nil unless it is running
	fault  error  // why it is not
}

// startTask stops the task before it, if any, and starts once that has ended.
func (w *Worker) startTask(c *config.Connector, wanted wish, before *task) *task {
	t := &task{config: c, wanted: wanted, started: make(chan struct{}), done: make(chan struct{})}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	before.stop()
	w.tasks.Go(func() {
		defer close(t.done)
		if before != nil {
			<-before.done
		}
		started := sync.OnceFunc(func() { close(t.started); w.peers.poke() })
		defer started()
		for pause := firstPause; t.ctx.Err() == nil; pause = min(2*pause, longestPause) {
			err := t.attempt(w, started)
			if t.ctx.Err() != nil {
				return
			}
			if _, old := t.state(); (old == nil || old.Error() != err.Error()) && (!w.Starting() || w.Editable()) {
				w.log.Error("the connector cannot run; trying again", "connector", c.Name, "error", err)
			}
			t.set(nil, err)
			started()
			select {
			case <-time.After(pause):
			case <-t.ctx.Done():
			}
		}
	})
	return t
}

func (t *task) attempt(w *Worker, started func()) error {
	r, err := w.newRunner(t.ctx, t.config, 0, false)
	if err != nil {
		return err
	}
	defer r.Close()
	t.set(r, nil)
	defer t.set(nil, nil)
	t.grant()
	started()
	return errors.Join(r.Run(t.ctx), t.ctx.Err())
}

func (t *task) set(r runner, fault error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.runner, t.fault = r, fault
}

func (t *task) state() (runner, error) {
	if t == nil {
		return nil, nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.runner, t.fault
}

// wish has the task follow a wish, without waiting.
func (t *task) wish(wanted wish) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if wanted.all != t.wanted.all || wanted.bufferBytes != t.wanted.bufferBytes || !slices.Equal(wanted.topics, t.wanted.topics) {
		t.wanted = wanted
		go t.grant()
	}
}

// grant returns once the latest wish holds.
func (t *task) grant() {
	t.granting.Lock()
	defer t.granting.Unlock()
	t.mu.Lock()
	r, wanted := t.runner, t.wanted
	t.mu.Unlock()
	if r != nil {
		r.SetBufferBytes(wanted.bufferBytes)
		r.SetPaused(wanted.pauses)
	}
}

// awaitStart returns the outcome of the first attempt.
func (t *task) awaitStart(ctx context.Context) error {
	select {
	case <-t.started:
	case <-ctx.Done():
	}
	_, err := t.state()
	return err
}

// settle returns once the task does as it has been told, whether that is to pause or to end.
func (t *task) settle(ctx context.Context) error {
	if t == nil {
		return nil
	}
	step := t.started // which follows the end of the task before it
	if t.stopped() {
		step = t.done
	}
	select {
	case <-step:
		t.grant()
		return nil
	case <-ctx.Done():
		return refuse(Unavailable, "connector %s is still finishing a write", t.config.Name)
	}
}

func (t *task) stop() {
	if t != nil {
		t.cancel()
	}
}

func (t *task) stopped() bool { return t == nil || t.ctx.Err() != nil }

func (t *task) ended() bool {
	if t == nil {
		return true
	}
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// MoveSourceOffsets is MoveOffsets for a source connector.
func (w *Worker) MoveSourceOffsets(ctx context.Context, c *config.Connector, moves map[string]*source.Offset) error {
	if err := w.awaitStopped(ctx, c.Name); err != nil {
		return err
	}
	err := source.MoveOffsets(ctx, c, moves)
	if errors.Is(err, source.ErrOffset) {
		return refuse(Invalid, "%v", err)
	}
	return err
}

// awaitStopped refuses a connector that is not stopped, and otherwise returns once its task has ended on every worker.
func (w *Worker) awaitStopped(ctx context.Context, name string) error {
	if defined, _ := w.lookUp(name); defined.state != Stopped {
		return refuse(Invalid, "Connectors must be in the STOPPED state before their offsets can be modified: send PUT /connectors/%s/stop", name)
	}
	return w.askAll(ctx, request{Action: settle, Connector: name})
}

// RunOnce applies what the topics of every connector hold now. It leaves out what is paused or stopped.
func (w *Worker) RunOnce(ctx context.Context) error {
	w.mu.Lock()
	w.define()
	w.mu.Unlock()
	connectors := slices.DeleteFunc(w.snapshot(), func(c connector) bool { return c.state != Running })
	runners := make([]runner, len(connectors))
	for i, c := range connectors {
		err := c.fault
		if err == nil {
			runners[i], err = w.newRunner(ctx, c.config, w.File().BufferBytes/int64(len(connectors)), true)
		}
		if err != nil {
			return fmt.Errorf("connector %s: %w", c.name, err)
		}
		defer runners[i].Close()
		runners[i].SetPaused(wish{topics: c.paused}.pauses)
	}
	errs := make([]error, len(runners))
	var running sync.WaitGroup
	for i, r := range runners {
		running.Go(func() {
			if err := r.Run(ctx); err != nil {
				errs[i] = fmt.Errorf("connector %s: %w", connectors[i].name, err)
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}

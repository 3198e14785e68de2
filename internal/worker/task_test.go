package worker

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakesink/lakesink/internal/config"
)

// fakeRunner runs until it is stopped, and then takes a minute to finish its write.
type fakeRunner struct {
	runner
	paused atomic.Bool // the topic orders is
	closed atomic.Bool
}

func (r *fakeRunner) Run(ctx context.Context) error {
	<-ctx.Done()
	time.Sleep(time.Minute)
	return nil
}

func (r *fakeRunner) SetPaused(paused, _ func(string) bool) { r.paused.Store(paused("orders")) }
func (r *fakeRunner) SetBufferBytes(int64)                  {}
func (r *fakeRunner) Close()                                { r.closed.Store(true) }

func runTask(t *testing.T, previous *task, open func(context.Context) (runner, error), failed func(error)) *task {
	task := newTask(&config.Connector{Name: "shop"}, desiredState{paused: true})
	go task.run(previous, taskHooks{open: open, beside: func(context.Context, runner) {}, started: func() {}, failed: failed})
	t.Cleanup(func() { task.stop(); <-task.done })
	return task
}

func TestATaskRetriesAndLogsEachErrorOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		errs := []error{errors.New("down"), errors.New("down"), errors.New("refused"), nil}
		logged, r := make(chan string, len(errs)), &fakeRunner{}
		task := runTask(t, nil, func(context.Context) (runner, error) {
			err := errs[0]
			errs = errs[1:]
			return r, err
		}, func(err error) { logged <- err.Error() })
		equal(t, "the first attempt", task.awaitStart(t.Context()).Error(), "down")

		time.Sleep(time.Minute)
		running, err := task.state()
		equal(t, "running, error", []any{running == r, err}, []any{true, nil})
		equal(t, "logged", []any{<-logged, <-logged, len(logged)}, []any{"down", "refused", 0})
	})
}

func TestATaskWaitsForThePreviousOneAndFollowsItsDesiredState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old, next := &fakeRunner{}, &fakeRunner{}
		first := runTask(t, nil, func(context.Context) (runner, error) { return old, nil }, nil)
		synctest.Wait()
		equal(t, "paused from the start", old.paused.Load(), true)

		first.stop()
		second := runTask(t, first, func(context.Context) (runner, error) {
			equal(t, "the previous runner is closed", old.closed.Load(), true)
			return next, nil
		}, nil)
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		equal(t, "during the last write", KindOf(second.awaitDesired(impatient)), Unavailable)

		for _, topic := range []string{"orders", "payments"} {
			second.setDesired(desiredState{pausedTopics: []string{topic}})
			equal(t, "error", second.awaitDesired(t.Context()), nil)
			equal(t, "orders is paused with "+topic, next.paused.Load(), topic == "orders")
		}
	})
}

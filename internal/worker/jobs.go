package worker

import (
	"context"
	"sync"
)

// errStopping is why a job ends when its worker does.
var errStopping = refuse(Unavailable, "the worker is stopping")

// Jobs are the requests that run statements. A statement outlives its client, so a worker that stops cancels them, and
// waits until they have told the warehouse.
type Jobs struct {
	mu      sync.Mutex // no job is added once ctx has ended
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newJobs() *Jobs {
	ctx, cancel := context.WithCancel(context.Background())
	return &Jobs{ctx: ctx, cancel: cancel}
}

// Start returns a context that also ends when the worker stops. The worker does not end before done is called.
func (j *Jobs) Start(ctx context.Context) (_ context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.ctx.Err() != nil {
		cancel(errStopping)
		return ctx, func() {}
	}
	j.running.Add(1)
	unlink := context.AfterFunc(j.ctx, func() { cancel(errStopping) })
	return ctx, func() {
		unlink()
		cancel(nil)
		j.running.Done()
	}
}

func (j *Jobs) stop() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.cancel()
}

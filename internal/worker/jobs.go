package worker

import (
	"context"
	"sync"
)

// errStopping is why a job ends when its worker does.
var errStopping = refuse(Unavailable, "the worker is stopping")

// jobs are the requests that run statements. A statement outlives its client, so a worker that stops cancels them, and
// waits until they have told the warehouse.
type jobs struct {
	mu      sync.Mutex
	stopped bool
	cancels map[*context.CancelCauseFunc]bool
	running sync.WaitGroup
}

// Job returns a context that also ends when the worker stops. The worker does not end before done is called.
func (w *Worker) Job(ctx context.Context) (_ context.Context, done func()) {
	j := &w.jobs
	ctx, cancel := context.WithCancelCause(ctx)
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.stopped {
		cancel(errStopping)
		return ctx, func() {}
	}
	if j.cancels == nil {
		j.cancels = map[*context.CancelCauseFunc]bool{}
	}
	j.cancels[&cancel] = true
	j.running.Add(1)
	return ctx, func() {
		cancel(nil)
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.cancels, &cancel)
		j.running.Done()
	}
}

func (j *jobs) cancel() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.stopped = true
	for cancel := range j.cancels {
		(*cancel)(errStopping)
	}
}

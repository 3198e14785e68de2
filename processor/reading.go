package processor

import (
	"context"
	"errors"
	"time"

	"github.com/lakesink/lakesink/sink"
)

var errTopicChanged = errors.New("the topic's partitions have changed")

const (
	// slowWrite is when, and how often, a write that has not ended is asked about.
	slowWrite = 2 * time.Second
	// cleanupTimeout bounds deleting a batch's files, which also happens when its write was cancelled.
	cleanupTimeout = 5 * time.Second
)

// reading is one pass over a topic from its committed offsets. It builds and stages each batch while a second
// goroutine applies the one before.
type reading struct {
	*worker
	builder *builder
	in      *inbox

	writing  *job       // in flight, or nil
	written  chan error // its outcome
	wrote    bool
	failed   *job
	heldByUs int64     // of the budget
	watched  time.Time // when the tables were last looked at; the writer's, while there is one
}

// read returns nil when the run's bounds are reached. Ending ctx starts no more writes; ending writes cancels
// the one in flight. It also reports whether any batch was written.
func (w *worker) read(ctx, writes context.Context) (bool, error) {
	p := w.processor
	at, err := w.load(ctx)
	if err != nil {
		return false, err
	}
	var bounds []int64
	if p.opts.Once {
		bounds = make([]int64, len(at.partitions)) // a partition added since has nothing to apply
		copy(bounds, p.bounds[w.topic])
	}
	r := &reading{worker: w, written: make(chan error, 1), watched: time.Now()}
	if r.builder, err = w.mirror.begin(ctx, at, bounds); err != nil {
		return false, err
	}
	pipelines := make([]pipeline, len(at.partitions))
	for i := range pipelines {
		pipelines[i] = pipeline{decoder: w.decoders.New(), keepRaw: w.mirror.hasLetters && !w.mirror.settings.HidesColumns()}
	}
	r.in = newInbox(w.topic, p.fetcher.client, &p.budget, pipelines)
	w.inbox.Store(r.in)
	p.budget.topics.Add(1)
	p.budget.partitions.Add(int64(len(pipelines)))
	p.fetcher.attach(r.in, at)

	err = r.loop(ctx, writes)

	p.fetcher.detach(r.in)
	w.inbox.Store(nil)
	p.budget.topics.Add(-1)
	p.budget.partitions.Add(-int64(len(pipelines)))
	r.hold(0)
	release(writes, r.builder.job, false)
	if writeErr := r.awaitWrite(); writeErr != nil {
		err = writeErr
	}
	if r.failed != nil {
		err = w.mirror.learn(r.failed, err)
	}
	if err == nil && r.wrote {
		err = w.mirror.feed.Monitor().Watch(ctx)
	}
	return r.wrote, err
}

func (r *reading) loop(ctx, writes context.Context) error {
	b := r.builder
	timer := time.NewTimer(0)
	defer timer.Stop()
	var pause backoff
	for ctx.Err() == nil {
		if err := r.in.exchange(b); err != nil {
			return err
		}
		now := time.Now()
		outcome, err := b.fill(ctx, now)
		switch {
		case errors.Is(err, sink.ErrPassing):
			r.status.retrying(&r.status.reading, err)
			pause.wait(ctx)
			continue
		case errors.Is(err, errReorder), errors.Is(err, sink.ErrStale), err != nil && ctx.Err() != nil:
			return err
		case err != nil:
			// What came before the record that stops the topic is still written.
			if flushErr := r.flush(ctx, writes); flushErr != nil {
				return flushErr
			}
			return err
		}
		pause = backoff{}
		oldest := r.oldest()
		r.status.change(func() { r.status.oldest = oldest })

		arrived, drained := b.progress()
		if outcome == waiting && arrived && b.bounds != nil {
			if !drained {
				r.log.Info("half of a key change has no partner yet; it and what follows are left for the next run")
			}
			return r.flush(ctx, writes)
		}
		due, timed := b.due()
		bytes := b.job.batch.Memory()
		r.hold(bytes)
		// A batch that is due goes on growing while the one before it is being written.
		ripe := timed && r.writing == nil && (!now.Before(due) || drained && b.job.batch.Full(false))
		if ripe && b.holds(now) {
			ripe, due = false, b.job.touched.Add(shiftWait)
		}
		if outcome == cut || ripe || timed && r.processor.budget.squeezes(bytes) {
			if err := r.flush(ctx, writes); err != nil {
				return err
			}
			continue
		}

		wait := time.Hour
		if r.writing == nil {
			if err := r.watch(ctx); err != nil {
				return err
			}
			wait = time.Until(r.watched.Add(r.processor.watchInterval()))
		}
		switch {
		case outcome == busy:
			wait = 0
		case !drained || !b.observed:
			wait = min(wait, time.Second)
			r.wantsEnds.Store(b.bounds == nil)
		default:
			r.status.holdUp(&r.status.reading, "")
		}
		if timed && r.writing == nil {
			wait = min(wait, due.Sub(now))
		}
		if err := r.in.exchange(b); err != nil {
			return err
		}
		timer.Reset(wait)
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-r.in.wake:
		case <-r.again:
			return errTopicChanged
		case err := <-r.written:
			if r.noteWritten(err); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// watch looks at the tables if that is due. No write may be in flight.
func (r *reading) watch(ctx context.Context) error {
	if time.Since(r.watched) < r.processor.watchInterval() {
		return nil
	}
	r.watched = time.Now()
	return r.mirror.feed.Monitor().Watch(ctx)
}

func (r *reading) hold(bytes int64) {
	r.processor.budget.batchBytes.Add(bytes - r.heldByUs)
	r.heldByUs = bytes
}

// flush seals the batch, and hands it to the writer once the one before it is committed.
func (r *reading) flush(ctx, writes context.Context) error {
	if r.builder.job.began.IsZero() && !r.builder.replaying {
		return nil
	}
	j := r.builder.seal()
	r.hold(0)
	if r.writing != nil {
		_, _ = j.batch.Stage(ctx) // only a head start: the writer stages whatever is not
	}
	err := r.awaitWrite()
	if err == nil {
		err = ctx.Err()
	}
	if err != nil {
		release(writes, j, false)
		return err
	}
	r.writing = j
	go func() {
		err := r.writeUntilDone(ctx, writes, j)
		release(writes, j, err == nil)
		if err == nil {
			r.mirror.feed.Optimize(ctx)
			err = r.watch(ctx)
		}
		r.written <- err
	}()
	return nil
}

func (r *reading) awaitWrite() error {
	if r.writing == nil {
		return nil
	}
	err := <-r.written
	r.noteWritten(err)
	return err
}

func (r *reading) noteWritten(err error) {
	if err != nil {
		r.failed = r.writing
	}
	r.writing, r.wrote = nil, r.wrote || err == nil
}

// writeUntilDone retries a job through passing faults, for as long as the topic is being read.
func (w *worker) writeUntilDone(ctx, writes context.Context, j *job) error {
	defer w.status.holdUp(&w.status.writing, "")
	var pause backoff
	for {
		watching, stopWatching := context.WithCancel(writes)
		watched := make(chan struct{})
		go func() {
			defer close(watched)
			w.watchWarehouse(watching)
		}()
		err := w.mirror.write(writes, j)
		stopWatching()
		<-watched
		if !errors.Is(err, sink.ErrPassing) || ctx.Err() != nil {
			return err
		}
		w.status.retrying(&w.status.writing, err)
		if !pause.wait(ctx) || len(w.again) > 0 {
			return err
		}
	}
}

// watchWarehouse puts in the status that a write is slow because the warehouse is not running.
func (w *worker) watchWarehouse(ctx context.Context) {
	delayed := false
	for wait := slowWrite; sleep(ctx, wait); wait = min(2*wait, longestPause) {
		if delay := w.processor.sink.Delay(ctx); delay != "" || delayed {
			w.status.holdUp(&w.status.writing, delay)
			delayed = delay != ""
		}
	}
}

func release(ctx context.Context, j *job, committed bool) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	j.batch.Release(ctx, committed)
}

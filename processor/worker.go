package processor

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// maxStale is how often in a row a topic is planned again for a table that keeps turning out different.
const maxStale = 3

// worker runs one owned topic. Whatever goes wrong, it has one remedy: to begin again from the committed offsets.
type worker struct {
	processor      *Processor
	topic          string
	log            *slog.Logger
	status         *tracker
	paused         bool
	skip, nextSkip *stuck // a bad record to pass over, and one for the next worker
	// accepts is the cause of the stop that an operator has just accepted, and nextAccepts that for the next worker.
	accepts, nextAccepts mark.Cause
	turn                 *sync.Mutex // held by whoever interrupts the topic; its next worker here has the same
	released             bool        // the topic is being given up; guarded by the processor's lock

	quit  context.CancelFunc // start nothing new
	abort context.CancelFunc // and cancel the write in flight
	again chan struct{}
	done  chan struct{}
	err   error // why it stopped; set before done is closed

	inbox     atomic.Pointer[inbox]
	wantsEnds atomic.Bool

	mirror         *mirror
	decoders       *schema.Decoders
	info           topicInfo
	loss           *kgo.ErrDataLoss // to go on from at the next beginning
	hasLetterTopic bool
	settings       map[string]string // the topic's own, in Kafka
	described      time.Time         // when those were read
}

// startWorker needs the processor's lock. If the topic was ours already, before is its last worker.
func (p *Processor) startWorker(topic string, before *worker) *worker {
	log := p.log.With("topic", topic)
	w := &worker{
		processor: p, topic: topic, log: log, status: newTracker(topic, log), paused: p.paused(topic), turn: new(sync.Mutex),
		again: make(chan struct{}, 1), done: make(chan struct{}),
	}
	if before != nil {
		w.status, w.turn, w.skip, w.accepts = before.status, before.turn, before.nextSkip, before.nextAccepts
		w.loss = before.loss
	}
	w.status.renew(w.paused)
	w.wantsEnds.Store(before == nil && w.paused)
	var reading, writing context.Context
	writing, w.abort = context.WithCancel(context.Background())
	reading, w.quit = context.WithCancel(writing)
	go func() {
		defer close(w.done)
		if w.err = w.run(reading, writing); w.err != nil {
			w.status.stop(w.err)
		}
	}()
	return w
}

// stop lets a write in flight go on for the grace, and returns when the worker has ended.
func (w *worker) stop(grace time.Duration) {
	w.quit()
	timer := time.AfterFunc(grace, w.abort)
	<-w.done
	timer.Stop()
	w.abort()
}

func (w *worker) finished() bool {
	select {
	case <-w.done:
		return true
	default:
		return false
	}
}

// beginAgain tells the worker that its topic's id or partitions have changed.
func (w *worker) beginAgain() {
	select {
	case w.again <- struct{}{}:
	default:
	}
}

func (w *worker) setUp() error {
	p := w.processor
	settings, err := p.connector.Topic(w.topic)
	if err != nil {
		return err
	}
	if w.decoders, err = schema.NewDecoders(settings.Format); err != nil {
		return err
	}
	w.mirror = &mirror{
		settings: settings, sink: p.sink, ledger: w, status: w.status, log: w.log, skip: w.skip,
		hasLetters: settings.TolerateAll || w.skip != nil && p.connector.DeadLetterTopic != "",
		options: sink.FeedOptions{
			Topic: settings, Cluster: p.cluster, Warn: w.status.warn, Observe: w.status.sent,
			Rivals: func() []string { return p.rivals(w.topic) }, Marks: w.status.marked, Matched: p.rules.matches, Topics: p.topicNames,
			Drops: func(ctx context.Context, topic string) ([]sink.Drop, error) {
				return p.drops.drops(ctx, topic, w.decoders)
			},
		},
	}
	w.status.change(func() {
		w.status.status.Target, w.status.status.Mode = strings.Join(settings.Target[:], "."), string(settings.Mode)
	})
	return nil
}

// rest is all that a paused worker does. Whoever paused the topic may write to its tables, so they are to be fenced.
func (w *worker) rest(ctx, _ context.Context) (bool, error) {
	c, err := w.stored(ctx)
	if err != nil {
		return false, err
	}
	w.status.holdUp(&w.status.reading, "")
	if w.status.reached(c); c.topicID == w.info.id() && !c.Unfenced {
		c.Unfenced = true
		c.partitions = slices.DeleteFunc(c.partitions, func(p partitionState) bool { return p.offset < 0 }) // those added since
		if err := w.mirror.commit(ctx, c); err != nil {
			return false, err
		}
	}
	if _, _, err := w.survey(ctx); err != nil {
		w.log.Debug("the marks of a paused topic's tables are not known", "error", err)
	}
	return false, nil
}

func (w *worker) run(reading, writing context.Context) error {
	if err := w.setUp(); err != nil {
		return err
	}
	work := w.read
	if w.paused {
		work = w.rest
	}
	var pause backoff
	stale := 0
	for {
		wrote, err := work(reading, writing)
		if wrote {
			pause, stale = backoff{}, 0
		}
		var loss *kgo.ErrDataLoss
		switch {
		case err == nil, reading.Err() != nil:
			return w.end(writing)
		case errors.Is(err, errReorder), errors.Is(err, errHunting), errors.Is(err, errTopicChanged):
			w.log.Info("reading again from the committed offsets", "reason", err)
			continue
		case errors.As(err, &loss):
			w.loss = loss
		case errors.Is(err, sink.ErrStale) && stale < maxStale:
			stale++
		case !errors.Is(err, sink.ErrPassing):
			return err
		}
		w.status.retrying(&w.status.reading, err)
		if !pause.wait(reading) {
			return w.end(writing)
		}
	}
}

func (w *worker) end(ctx context.Context) error {
	if w.mirror.feed == nil || ctx.Err() != nil {
		return nil
	}
	return w.mirror.feed.End(ctx)
}

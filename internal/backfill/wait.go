package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/internal/signals"
)

const lookInterval = 500 * time.Millisecond

// Followed is a request, and how its snapshot stands.
type Followed struct {
	Ask
	*signals.Snapshot
}

// Waiter follows snapshots through Debezium's notifications. It is for one goroutine.
type Waiter struct{ queues []*queue }

// queue is the requests that one Debezium connector has yet to serve.
type queue struct {
	reader  *signals.Reader
	pending []Followed
	news    time.Time // when Debezium last showed that it is at work
	ends    []int64   // of the topic whose blocking snapshot is being read
}

// Listen returns a Waiter for requests that are about to be sent. The caller closes it.
func Listen(ctx context.Context, asks []Ask) (*Waiter, error) {
	w := &Waiter{}
	for _, group := range byChannel(asks) {
		reader, err := group[0].Channel.Open()
		if err != nil {
			w.Close()
			return nil, err
		}
		q := &queue{reader: reader}
		w.queues = append(w.queues, q)
		if reader.At, err = reader.End(ctx); err != nil {
			w.Close()
			return nil, err
		}
		for _, a := range group {
			q.pending = append(q.pending, Followed{a, signals.Follow(a.Request)})
		}
	}
	return w, nil
}

// Close releases the waiter's connections.
func (w *Waiter) Close() {
	for _, q := range w.queues {
		q.reader.Close()
	}
}

// Wait returns once every snapshot has ended. It often calls show with the one that is furthest on, and calls ended once for each. A
// snapshot whose connector is silent for longer than patience ends with an error that says what to check.
func (w *Waiter) Wait(ctx context.Context, patience time.Duration, show, ended func(Followed)) error {
	for _, q := range w.queues {
		q.news = time.Now()
	}
	for {
		var left []Followed
		for _, q := range w.queues {
			if err := q.look(ctx, patience); err != nil {
				return cmp.Or(ctx.Err(), err)
			}
			for _, f := range q.pending {
				if f.Ended() {
					ended(f)
				}
			}
			q.pending = slices.DeleteFunc(q.pending, func(f Followed) bool { return f.Ended() })
			left = append(left, q.pending...)
		}
		if len(left) == 0 {
			return nil
		}
		show(left[max(0, slices.IndexFunc(left, func(f Followed) bool { return f.Reading }))])
		if !backoff.Sleep(ctx, lookInterval) {
			return ctx.Err()
		}
	}
}

func (q *queue) look(ctx context.Context, patience time.Duration) error {
	if len(q.pending) == 0 {
		return nil
	}
	messages, err := q.reader.Read(ctx)
	if errors.Is(err, kafka.ErrTransient) && time.Since(q.news) <= patience {
		return nil
	} else if err != nil {
		return err
	}
	for _, f := range q.pending {
		heard := f.Heard
		if f.See(messages...); f.Heard > heard || f.Blocking && f.Reading && q.grows(ctx, f.Ask) {
			q.news = time.Now()
		}
	}
	for _, f := range q.pending {
		if !f.Ended() && time.Since(q.news) > patience {
			f.Err = fmt.Errorf("nothing was heard for %s, and the request still stands. %s", patience, f.Silence(f.Channel))
		}
	}
	return nil
}

// grows reports whether a topic has had records since the last look. A blocking snapshot sends no notification within a table.
func (q *queue) grows(ctx context.Context, a Ask) bool {
	before := q.ends
	if ends, err := endsOf(ctx, a.Channel.Cluster, a.Topic); err == nil {
		q.ends = ends
	}
	return !slices.Equal(before, q.ends)
}

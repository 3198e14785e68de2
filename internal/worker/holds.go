package worker

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lakesink/lakesink/internal/diff"
)

// The actions on a worker by which a repair keeps a topic paused.
const (
	hold    Action = "hold"
	release Action = "release"
)

// holds are the pauses that end by themselves. They are in memory only: a worker that has not heard of one fences
// the tables as after any pause, and the holder finds that the topic has moved.
type holds struct {
	mu     sync.Mutex
	leases map[heldTopic]lease
}

type heldTopic struct{ connector, topic string }

type lease struct {
	holder string
	until  time.Time
}

// set has a holder's lease end at some time, unless another has the topic.
func (h *holds) set(t heldTopic, holder string, until time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.leases[t]; l.holder != holder && time.Now().Before(l.until) {
		return refuse(Conflict, "another repair holds the topic %s. Let it end; if it was killed, its hold ends within %s", t.topic, diff.HoldLease)
	}
	if h.leases == nil {
		h.leases = map[heldTopic]lease{}
	}
	h.leases[t] = lease{holder, until}
	return nil
}

// with adds the topics of a connector that are held to those that are paused.
func (h *holds) with(connector string, paused []string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	paused = slices.Clone(paused)
	for t, l := range h.leases {
		if !time.Now().Before(l.until) {
			delete(h.leases, t)
		} else if t.connector == connector {
			paused = append(paused, t.topic)
		}
	}
	slices.Sort(paused)
	return slices.Compact(paused)
}

// Hold pauses a topic as diff.Steering describes. An operator's own pause is apart from it.
func (w *Worker) Hold(ctx context.Context, connector, topic, holder string) error {
	t, err := w.TopicStatus(connector, topic)
	if err != nil {
		return err
	}
	if t.Worker == "" && w.peers.topic == nil {
		return w.unowned(topic)
	}
	return w.askAll(ctx, request{Action: hold, Connector: connector, Topic: topic, Holder: holder})
}

// Release ends a hold early.
func (w *Worker) Release(ctx context.Context, connector, topic, holder string) error {
	return w.askAll(ctx, request{Action: release, Connector: connector, Topic: topic, Holder: holder})
}

// holdHere does this worker's part of a hold or a release.
func (w *Worker) holdHere(ctx context.Context, r request) error {
	t := heldTopic{r.Connector, r.Topic}
	var until time.Time
	if r.Action == hold {
		// The lease begins when the write in flight has ended, however long that takes.
		until = time.Now().Add(r.Action.patience())
		defer func() { _ = w.holds.set(t, r.Holder, time.Now().Add(diff.HoldLease)) }()
	}
	if err := w.holds.set(t, r.Holder, until); err != nil {
		return err
	}
	w.reconcile()
	c, err := w.lookUp(r.Connector)
	if err != nil {
		return err
	}
	return c.task.settle(ctx)
}

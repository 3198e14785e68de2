package worker

import (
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

// holds are pauses on a lease. They are in memory only: a worker that has not heard of one fences
// the tables as their offsets tell it to, and the holder finds that the topic has moved.
type holds struct {
	mu     sync.Mutex
	leases map[heldTopic]lease
}

type heldTopic struct{ connector, topic string }

type lease struct {
	holder string
	until  time.Time
}

// set makes a holder's lease end at a given time, unless another holder has the topic.
func (h *holds) set(t heldTopic, holder string, until time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.leases[t]; l.holder != holder && time.Now().Before(l.until) {
		return refuse(Conflict, "another repair holds the topic %s. Let it end; if it was killed, its hold ends within %s",
			t.topic, diff.HoldLease)
	}
	if h.leases == nil {
		h.leases = map[heldTopic]lease{}
	}
	h.leases[t] = lease{holder, until}
	return nil
}

// of returns the topics of a connector that are held, in order.
func (h *holds) of(connector string) (held []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for t, l := range h.leases {
		if !time.Now().Before(l.until) {
			delete(h.leases, t)
		} else if t.connector == connector {
			held = append(held, t.topic)
		}
	}
	slices.Sort(held)
	return held
}

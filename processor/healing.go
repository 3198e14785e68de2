package processor

import (
	"context"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/sink"
)

// Healing is how the healing of one of a topic's tables is going.
type Healing struct {
	Table   string       `json:"table"`
	Way     string       `json:"way,omitempty"` // source or signal
	Causes  []mark.Cause `json:"causes"`
	Phase   string       `json:"phase"`
	Done    int64        `json:"done"`  // rows of this phase
	Total   int64        `json:"total"` // 0 if unknown; an estimate for a snapshot
	Attempt int          `json:"attempt"`
	Since   time.Time    `json:"since"`           // when this worker took it up
	Error   string       `json:"error,omitempty"` // the last failure, or what it is held up by
	// GivenUp says that nothing more is tried until a person acts.
	GivenUp bool `json:"given_up,omitempty"`
}

// IsHealing reports whether all the topic's marks are on tables that lakesink has not given up on.
func (t *TopicStatus) IsHealing() bool {
	return len(t.Healing) > 0 && !slices.ContainsFunc(t.Healing, func(h Healing) bool { return h.GivenUp })
}

// Ward is an owned topic as its healer sees it while it runs. It is safe for concurrent use.
type Ward struct{ Controller }

// Show puts the healing of a table in the topic's status. Nil takes it out.
func (w Ward) Show(table string, h *Healing) {
	if status, err := w.status(); err == nil {
		status.setHealing(table, h)
	}
}

// Count counts an attempt that has ended.
func (w Ward) Count(finished bool) {
	if status, err := w.status(); err == nil {
		status.countHeal(finished)
	}
}

// Marks returns those of one table, as the topic last saw them. It sends no request.
func (w Ward) Marks(table string) (marks mark.List) {
	if status, err := w.status(); err == nil {
		marks = status.report.Marks(table)
	}
	return marks
}

// SameTable returns the connector's other topics that have the same target.
func (w Ward) SameTable() []string { return w.processor.topics.load().sameTable(w.topic) }

// Describe returns a table as it is now, or nil if there is none.
func (w Ward) Describe(ctx context.Context, table catalog.Name) (*catalog.Table, error) {
	settings, err := w.processor.connector.Topic(w.topic)
	if err != nil {
		return nil, err
	}
	return w.processor.sink.Writer(sink.WriterOptions{Topic: settings}).Monitor().Describe(ctx, table)
}

// Applied returns the committed offsets, and whether the topic is running and in no snapshot and no rewind. It sends no request.
func (w Ward) Applied() (offsets []int64, steady bool) {
	status, err := w.status()
	if err != nil {
		return nil, false
	}
	offsets, midway := status.position()
	return offsets, !midway && status.snapshot().State == Running
}

// CatchUp returns once the topic has applied what it holds now, and is steady.
func (w Ward) CatchUp(ctx context.Context) error {
	var goal []int64
	for listed := (time.Time{}); ; {
		if time.Since(listed) > discoveryInterval { // the topic may have been cut short or made again
			ends, err := w.processor.broker.StableOffsets(ctx, w.topic)
			if err != nil {
				return err
			}
			for i := range min(len(goal), len(ends[w.topic])) {
				ends[w.topic][i] = min(ends[w.topic][i], goal[i])
			}
			goal, listed = ends[w.topic], time.Now()
		}
		applied, steady := w.Applied()
		if steady && slices.EqualFunc(applied, goal, func(at, end int64) bool { return at >= end }) {
			return nil
		}
		if !backoff.Sleep(ctx, 100*time.Millisecond) {
			return ctx.Err()
		}
	}
}

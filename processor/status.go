package processor

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"
)

// State is what a topic is doing on this worker.
type State string

// The states of a topic.
const (
	Running    State = "running"
	Retrying   State = "retrying"   // held up by a passing fault, which Error names
	Stopped    State = "stopped"    // until the cause in Error is mended and the worker restarted
	Unassigned State = "unassigned" // another worker has it, or none does yet
)

// Status is a connector as this worker sees it.
type Status struct {
	Name   string        `json:"name"`
	Error  string        `json:"error,omitempty"` // a fault that holds up all its topics
	Topics []TopicStatus `json:"topics"`
}

// TopicStatus is one topic of a connector.
type TopicStatus struct {
	Topic     string    `json:"topic"`
	State     State     `json:"state"`
	Error     string    `json:"error,omitempty"`
	Tables    []string  `json:"tables,omitempty"` // those written since this worker took the topic
	Lag       int64     `json:"lag"`              // records in the topic past its committed offsets
	Events    int64     `json:"events"`           // changes written since this worker took the topic
	LastWrite time.Time `json:"last_write,omitzero"`
	// DeadLetters counts the records ever set aside. Each may have left its row stale.
	DeadLetters int64 `json:"dead_letters"`
	// Incomplete says why the tables may lack changes, until a whole snapshot has been loaded.
	Incomplete string   `json:"incomplete,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
}

// maxWarnings bounds what a topic with many tables or columns can pile up. All are logged.
const maxWarnings = 100

// tracker keeps a topic's status. It is safe for concurrent use.
type tracker struct {
	log *slog.Logger

	mu               sync.Mutex
	status           TopicStatus
	stopped          string
	reading, writing string // the passing fault of either side
	warnings         map[string]string
	offsets, ends    []int64
}

func newTracker(topic string, log *slog.Logger) *tracker {
	return &tracker{log: log, status: TopicStatus{Topic: topic}, warnings: map[string]string{}}
}

func (t *tracker) snapshot() TopicStatus {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.status
	switch s.Error = cmp.Or(t.stopped, t.writing, t.reading); {
	case t.stopped != "":
		s.State = Stopped
	case s.Error != "":
		s.State = Retrying
	default:
		s.State = Running
	}
	for i := range min(len(t.offsets), len(t.ends)) {
		s.Lag += max(0, t.ends[i]-t.offsets[i])
	}
	s.Tables, s.Warnings = slices.Clone(s.Tables), slices.Sorted(maps.Values(t.warnings))
	return s
}

func (t *tracker) warn(subject, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	before, known := t.warnings[subject]
	if text == "" {
		delete(t.warnings, subject)
		return
	}
	if text != before {
		t.log.Warn(text)
	}
	if known || len(t.warnings) < maxWarnings {
		t.warnings[subject] = text
	}
}

// holdUp records the passing fault of one side, which is &t.reading or &t.writing. Empty means that it is over.
func (t *tracker) holdUp(side *string, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if text != "" && text != *side {
		t.log.Warn("held up; trying again", "error", text)
	}
	*side = text
}

func (t *tracker) stop(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = err.Error()
	t.log.Error("stopped", "error", err)
}

// reached records the committed offsets.
func (t *tracker) reached(c checkpoint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.Incomplete != "" && c.Incomplete != t.status.Incomplete {
		t.log.Warn("incomplete until a whole snapshot is loaded; run lakesink backfill --blocking", "reason", c.Incomplete)
	}
	t.status.Incomplete, t.status.DeadLetters, t.status.LastWrite = c.Incomplete, c.DeadLetters, c.LastWrite
	t.offsets = t.offsets[:0]
	for _, p := range c.partitions {
		t.offsets = append(t.offsets, p.offset)
	}
}

func (t *tracker) wrote(j *job) {
	t.reached(j.to)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reading, t.writing = "", ""
	t.status.Events += int64(j.events)
	for _, table := range j.tables {
		if i, found := slices.BinarySearch(t.status.Tables, table); !found {
			t.status.Tables = slices.Insert(t.status.Tables, i, table)
		}
	}
}

func (t *tracker) sawEnds(ends []int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ends = ends
}

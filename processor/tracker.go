package processor

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/sink"
)

// These bound what a topic can pile up, as a worker may have hundreds. All warnings are logged.
const (
	maxWarnings = 100
	maxHistory  = 10
	maxSQLChars = 3000
)

// tracker keeps a topic's status. It is safe for concurrent use.
type tracker struct {
	log *slog.Logger

	mu               sync.Mutex
	status           TopicStatus
	paused           bool
	stopped          string
	reading, writing string // the passing fault of either side
	warnings         map[string]string
	marks            map[string]mark.List // by table
	pending          mark.List            // for the tables that lack it
	offsets, ends    []int64
	oldest           time.Time // of the records that are not committed, if known
	retention        time.Duration
	history          History
	statements       []Statement // since the last flush
}

func newTracker(topic string, log *slog.Logger) *tracker {
	return &tracker{log: log, status: TopicStatus{Topic: topic}, warnings: map[string]string{}, marks: map[string]mark.List{}}
}

func (t *tracker) change(change func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change()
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
	case t.paused:
		s.State = Paused
	default:
		s.State = Running
	}
	for i := range min(len(t.offsets), len(t.ends)) {
		s.Lag += max(0, t.ends[i]-max(0, t.offsets[i]))
	}
	if !t.oldest.IsZero() {
		s.LagSeconds = max(0, time.Since(t.oldest).Round(time.Millisecond).Seconds())
	}
	if t.retention > 0 {
		s.RetentionSeconds = new(t.retention.Seconds() - s.LagSeconds)
	}
	s.Tables, s.Warnings = slices.Clone(s.Tables), slices.Sorted(maps.Values(t.warnings))
	var all mark.List
	for _, table := range slices.Sorted(maps.Keys(t.marks)) {
		for _, r := range t.marks[table] {
			s.Reasons, all = append(s.Reasons, Reason{table, r}), all.With(r)
		}
	}
	for _, r := range t.pending {
		if !all.Has(r.Cause) {
			s.Reasons, all = append(s.Reasons, Reason{Reason: r}), all.With(r)
		}
	}
	s.Incomplete, s.Reasons = all.String(), s.Reasons[:min(len(s.Reasons), maxWarnings)]
	return s
}

// marked records the marks that a table has.
func (t *tracker) marked(table string, marks mark.List) {
	t.mu.Lock()
	defer t.mu.Unlock()
	marks = slices.Clone(marks)
	t.announce(table, t.marks[table], marks)
	if t.marks[table] = marks; len(marks) == 0 {
		delete(t.marks, table)
	}
}

// announce logs what is new in a list of marks. A reason that stands keeps its time.
func (t *tracker) announce(table string, before, now mark.List) {
	for i, r := range now {
		if was, _ := before.Find(r.Cause); was.Text != r.Text {
			t.log.Warn("incomplete", "table", table, "reason", r.Text, "to_clear", r.Remedy)
		} else {
			now[i].Since = was.Since
		}
	}
}

// renew forgets the faults of a topic's last worker.
func (t *tracker) renew(paused bool) {
	t.change(func() {
		t.paused, t.stopped, t.reading, t.writing, t.status.Stuck, t.status.Acceptable = paused, "", "", "", nil, false
	})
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

// retrying is holdUp for an attempt that has failed, and will be made again.
func (t *tracker) retrying(side *string, err error) {
	t.holdUp(side, err.Error())
	t.change(func() { t.status.Retries++ })
}

func (t *tracker) stop(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = err.Error()
	if bad := (stuck{}); errors.As(err, &bad) {
		t.status.Stuck = &Place{bad.at.partition, bad.at.offset}
	}
	_, t.status.Acceptable = errors.AsType[*sink.Stop](err)
	t.log.Error("stopped", "error", err)
}

// reached records the committed offsets.
func (t *tracker) reached(c checkpoint) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var pending mark.List
	if reason, ok := c.pending(); ok {
		pending = mark.List{reason}
	}
	t.announce(t.status.Target, t.pending, pending)
	t.pending, t.status.DeadLetters, t.status.LastWrite = pending, c.DeadLetters, c.LastWrite
	if offsets := c.offsetList(); !slices.Equal(offsets, t.offsets) {
		t.offsets, t.oldest = offsets, time.Time{}
	}
}

func (t *tracker) wrote(j *job, started time.Time) {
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
	if len(j.tables) > 0 {
		t.status.Flushes++
		t.history.Flushes = newestFirst(t.history.Flushes, Flush{started, time.Since(started).Seconds(), j.events, j.tables, t.statements})
		t.statements = nil
	}
}

// sent takes note of a statement that has ended.
func (t *tracker) sent(s sink.Sent) {
	statement := Statement{Time: time.Now().Add(-s.Took), Seconds: s.Took.Seconds(), SQL: fmt.Sprintf("%.*s", maxSQLChars, s.SQL)}
	if s.Err != nil {
		statement.Error = s.Err.Error()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.Statements++
	t.status.StatementSeconds += statement.Seconds
	t.statements = append(t.statements[max(0, len(t.statements)+1-maxHistory):], statement)
	if s.Err == nil && (strings.HasPrefix(s.SQL, "CREATE ") || strings.HasPrefix(s.SQL, "ALTER ") && !strings.Contains(s.SQL, " SET TBLPROPERTIES")) {
		t.history.SchemaChanges = newestFirst(t.history.SchemaChanges, statement)
	}
}

// newestFirst returns a new list, so that one which was handed out never changes.
func newestFirst[T any](list []T, newest T) []T {
	return append([]T{newest}, list[:min(len(list), maxHistory-1)]...)
}

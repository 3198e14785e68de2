package sink

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lakesink/lakesink/internal/mark"
)

// These bound what a topic holds, as a worker may have hundreds. All warnings are logged.
const (
	maxWarnings   = 100
	maxStatements = 10
	maxSQLChars   = 3000
)

// Report is what a topic's writers have to tell people: its warnings, its tables' marks, and its latest statements.
// It is safe for concurrent use.
type Report struct {
	log *slog.Logger

	mu         sync.Mutex
	heals      bool
	warnings   map[string]string    // by subject
	marks      map[string]mark.List // by table
	pending    mark.List            // for the tables that lack it
	statements []Statement
	summary    Summary
}

// Summary is a Report at some moment.
type Summary struct {
	Warnings         []string
	Reasons          []Reason
	Incomplete       string // all the reasons in one text
	Statements       int64
	StatementSeconds float64
	Approximated     int64       // values that were stored as the nearest that Delta can hold
	SchemaChanges    []Statement // the latest, newest first
}

// Reason is why one of a topic's tables is incomplete.
type Reason struct {
	Table string `json:"table,omitempty"` // empty if it is for a table that is still to be made
	mark.Reason
}

func (r Reason) String() string {
	if r.Table == "" {
		return r.Reason.String()
	}
	return r.Table + ": " + r.Reason.String()
}

// Statement is one that a store has run.
type Statement struct {
	Time    time.Time `json:"time"`
	Seconds float64   `json:"seconds"`
	SQL     string    `json:"sql"` // its start, if it is long
	Error   string    `json:"error,omitempty"`
}

// NewReport returns an empty Report, which logs what is new in it.
func NewReport(log *slog.Logger) *Report {
	return &Report{log: log, warnings: map[string]string{}, marks: map[string]mark.List{}}
}

// Summary returns the report as it is now.
func (r *Report) Summary() Summary {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.summary
	s.Warnings = slices.Sorted(maps.Values(r.warnings))
	var all mark.List
	for _, table := range slices.Sorted(maps.Keys(r.marks)) {
		for _, reason := range r.marks[table] {
			s.Reasons, all = append(s.Reasons, Reason{table, reason}), all.With(reason)
		}
	}
	for _, reason := range r.pending {
		if !all.Has(reason.Cause) {
			s.Reasons, all = append(s.Reasons, Reason{Reason: reason}), all.With(reason)
		}
	}
	s.Incomplete, s.Reasons = all.String(), s.Reasons[:min(len(s.Reasons), maxWarnings)]
	return s
}

// Warn reports what needs a person but stops nothing. A later call with the same subject replaces the text, and an empty
// text withdraws it.
func (r *Report) Warn(subject, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, known := r.warnings[subject]
	if text == "" {
		delete(r.warnings, subject)
		return
	}
	if text != before {
		r.log.Warn(text)
	}
	if known || len(r.warnings) < maxWarnings {
		r.warnings[subject] = text
	}
}

// WarnAll takes the warnings of a batch.Planner.
func (r *Report) WarnAll(warnings map[string]string) {
	for subject, text := range warnings {
		r.Warn(subject, text)
	}
}

// ClearWarnings withdraws all warnings.
func (r *Report) ClearWarnings() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.warnings)
}

// Marks returns those of one table.
func (r *Report) Marks(table string) mark.List {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.marks[table]
}

// SetHeals says whether the topic's tables heal by themselves, so that the log asks nobody to act.
func (r *Report) SetHeals(heals bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.heals = heals
}

// SetPending records the reasons that are stored with the topic's offsets until its target has them.
func (r *Report) SetPending(target string, reasons mark.List) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = r.announce(target, r.pending, reasons)
}

func (r *Report) setMarks(table string, marks mark.List) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.marks[table] = r.announce(table, r.marks[table], marks)
}

func (r *Report) clearMarks() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.marks)
}

// announce logs what is new in a list of marks, and returns a copy in which a reason that stands has kept its time.
func (r *Report) announce(table string, before, now mark.List) mark.List {
	now = slices.Clone(now)
	for i, reason := range now {
		if was, _ := before.Find(reason.Cause); was.Text != reason.Text {
			if r.heals {
				reason.Remedy = mark.Healing
			}
			r.log.Warn("incomplete", "table", table, "reason", reason.Text, "to_clear", reason.Remedy)
		} else {
			now[i].Since = was.Since
		}
	}
	return now
}

// Ran records a statement that has just ended. changesSchema says that it creates a table, or alters more than its properties.
func (r *Report) Ran(sql string, began time.Time, changesSchema bool, err error) {
	s := Statement{Time: began, Seconds: time.Since(began).Seconds(), SQL: fmt.Sprintf("%.*s", maxSQLChars, sql)}
	if err != nil {
		s.Error = err.Error()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.summary.Statements++
	r.summary.StatementSeconds += s.Seconds
	r.statements = append(r.statements[max(0, len(r.statements)+1-maxStatements):], s)
	if earlier := r.summary.SchemaChanges; changesSchema && err == nil {
		r.summary.SchemaChanges = append([]Statement{s}, earlier[:min(len(earlier), maxStatements-1)]...)
	}
}

// AddApproximated counts values that were stored as the nearest that Delta can hold.
func (r *Report) AddApproximated(n int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.summary.Approximated += n
}

// TakeStatements returns the latest statements since its last call, in order.
func (r *Report) TakeStatements() []Statement {
	r.mu.Lock()
	defer r.mu.Unlock()
	statements := r.statements
	r.statements = nil
	return statements
}

package diff

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/mark"
)

// Report is what a comparison found. Its counts are the sums of its tables'.
type Report struct {
	Counts
	Verdict Verdict   `json:"verdict"` // the worst of its tables', and no better than Unproven if any was skipped
	Started time.Time `json:"started"`
	Tables  []*Table  `json:"tables"`
	Skipped []string  `json:"skipped,omitempty"` // a connector's topics that could not be compared, each with why
	Empty   []string  `json:"empty,omitempty"`   // its topics that have had no rows, and whose source has none
}

// Counts is of rows on each side, and of keys that differ.
type Counts struct {
	SourceRows int64 `json:"source_rows"`
	TargetRows int64 `json:"target_rows"`
	Missing    int64 `json:"missing"` // from the target
	Extra      int64 `json:"extra"`   // in the target
	Changed    int64 `json:"changed"`
	Duplicated int64 `json:"duplicated"` // on either side
	// Unsettled keys differed, but were still changing or had changes on their way.
	Unsettled int64 `json:"unsettled"`
	// Unchecked keys are those that the source cannot answer for. Neither these nor the unsettled are known to differ.
	Unchecked int64 `json:"unchecked"`
}

// Add adds the counts of another table.
func (c *Counts) Add(o Counts) {
	*c = Counts{c.SourceRows + o.SourceRows, c.TargetRows + o.TargetRows, c.Missing + o.Missing, c.Extra + o.Extra,
		c.Changed + o.Changed, c.Duplicated + o.Duplicated, c.Unsettled + o.Unsettled, c.Unchecked + o.Unchecked}
}

// Differences returns how many keys differ.
func (c Counts) Differences() int64 { return c.Missing + c.Extra + c.Changed + c.Duplicated }

// Table is the report on one source and its target.
type Table struct {
	Counts
	Source string   `json:"source"`
	Target string   `json:"target"`
	Topic  string   `json:"topic,omitempty"` // that feeds the target
	Error  string   `json:"error,omitempty"` // why they could not be compared
	Key    []string `json:"key"`
	Method string   `json:"method"` // checksums, join or stream

	Verdict    Verdict   `json:"verdict"`
	Began      time.Time `json:"began"`             // before either side was read
	Against    string    `json:"against,omitempty"` // what the target was compared with, in words
	Offsets    []int64   `json:"offsets,omitempty"` // if that is a topic: by partition, the first record that was not read
	Omitted    []string  `json:"omitted,omitempty"` // what the options and the connector's settings leave out
	Doubts     []string  `json:"doubts,omitempty"`  // why the rest is not proven, even where no difference was found
	Incomplete mark.List `json:"incomplete,omitempty"`
	// ProvenEqual says that the target was proven equal to the database that feeds it, or was made so, in every row and
	// column and with no tolerance. That is the evidence which clears a mark from before Began.
	ProvenEqual bool `json:"proven_equal"`

	// ProvenAt is set with Options.Healing. The verdict holds once the connector has applied, by partition, the records before these.
	ProvenAt []int64 `json:"-"`
	// SourceGone says that Error is that the database has no such table.
	SourceGone bool `json:"-"`

	Schema  []SchemaDifference `json:"schema"`
	Columns []ComparedColumn   `json:"columns"` // the key's first
	Notes   []string           `json:"notes,omitempty"`
	Rows    []Row              `json:"rows"` // those with the lowest keys, up to Options.Limit
	Repair  *Repair            `json:"repair,omitempty"`

	keyless      bool // Key is all the columns, and equal rows are counted
	fromOrigin   bool // the source is the table that feeds the target
	othersUnseen bool // the target may have sources that the report lacks
}

// SchemaDifference is a column that one side lacks, whose type is then empty, or that has another kind of type.
type SchemaDifference struct {
	Column     string `json:"column"`
	SourceType string `json:"source_type,omitempty"`
	TargetType string `json:"target_type,omitempty"`
}

func (d SchemaDifference) String() string {
	switch {
	case d.TargetType == "":
		return fmt.Sprintf("%s (%s) is only in the source", d.Column, d.SourceType)
	case d.SourceType == "":
		return fmt.Sprintf("%s (%s) is only in the target", d.Column, d.TargetType)
	default:
		return fmt.Sprintf("%s is %s in the source, and %s in the target", d.Column, d.SourceType, d.TargetType)
	}
}

// ComparedColumn is a column that both sides have.
type ComparedColumn struct {
	Name    string `json:"name"`   // the target's, by which a Row knows it
	Source  string `json:"source"` // the source's name
	Changed int64  `json:"changed"`
}

// Row is a key that differs. A value is text, or nil for NULL. A topic may not know all of a source row's values.
type Row struct {
	Kind    Difference         `json:"kind"`
	Key     map[string]*string `json:"key"`
	Changed []string           `json:"changed,omitempty"` // columns
	Source  map[string]*string `json:"source,omitempty"`
	Target  map[string]*string `json:"target,omitempty"`
	// How many rows have a duplicated key, or are equal in a table without one. Source and Target are then any one of them.
	SourceRows int64 `json:"source_rows,omitempty"`
	TargetRows int64 `json:"target_rows,omitempty"`
}

// Difference is how a key differs.
type Difference string

// The kinds of Difference.
const (
	Missing    Difference = "missing"
	Extra      Difference = "extra"
	Changed    Difference = "changed"
	Duplicated Difference = "duplicated"

	same Difference = ""
)

// LacksColumns reports whether the source has a column that the target does not.
func (t *Table) LacksColumns() bool {
	return slices.ContainsFunc(t.Schema, func(d SchemaDifference) bool { return d.TargetType == "" })
}

// Verdict says in a word or two how a table stands.
type Verdict string

// The verdicts. Only the first three rest on proof.
const (
	Equal       Verdict = "equal"
	Repaired    Verdict = "repaired"      // it differed, and a repair has left no difference
	EqualInPart Verdict = "equal in part" // in all but what the options or the connector's settings leave out
	Unproven    Verdict = "not proven"    // no difference is known, but there are doubts
	Different   Verdict = "different"
	NotCompared Verdict = "not compared"
)

var bestFirst = []Verdict{Equal, Repaired, EqualInPart, Unproven, Different, NotCompared}

// Holds reports whether all that was to be compared is proven equal.
func (v Verdict) Holds() bool { return slices.Contains(bestFirst[:3], v) }

// Worse returns the less favourable of two verdicts. Any is worse than none.
func (v Verdict) Worse(other Verdict) Verdict {
	if slices.Index(bestFirst, other) > slices.Index(bestFirst, v) {
		return other
	}
	return v
}

func (t *Table) doubt(format string, args ...any) { addOnce(&t.Doubts, format, args...) }

func (t *Table) omit(format string, args ...any) { addOnce(&t.Omitted, format, args...) }

func addOnce(texts *[]string, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(*texts, text) {
		*texts = append(*texts, text)
	}
}

func (t *Table) verdict() Verdict {
	switch {
	case t.Error != "":
		return NotCompared
	case t.LacksColumns(), t.Differences() > 0 && !t.Repair.Complete():
		return Different
	case len(t.Doubts) > 0:
		return Unproven
	case t.Differences() > 0:
		return Repaired
	case len(t.Omitted) > 0:
		return EqualInPart
	default:
		return Equal
	}
}

// conclude gives the verdicts, on the tables as they stand now.
func (r *Report) conclude() {
	r.Counts, r.Verdict = Counts{}, ""
	for _, t := range r.Tables {
		t.Verdict = t.verdict()
		r.Add(t.Counts)
		r.Verdict = r.Verdict.Worse(t.Verdict)
	}
	if len(r.Skipped) > 0 {
		r.Verdict = r.Verdict.Worse(Unproven)
	}
	r.Verdict = cmp.Or(r.Verdict, Unproven)

	// A table with several sources is proven by all of them or by none.
	proven := map[string]bool{}
	for _, t := range r.Tables {
		so, seen := proven[t.Target]
		proven[t.Target] = (so || !seen) && t.fromOrigin && len(t.Omitted) == 0 && t.Verdict.Holds()
	}
	for _, t := range r.Tables {
		t.ProvenEqual = proven[t.Target] && !t.othersUnseen
	}
}

// Approve refuses each plan that is not among those that someone has seen and agreed to.
func (r *Report) Approve(ids []string) {
	for _, t := range r.Tables {
		if plan := t.Repair; plan != nil && plan.Refusal == "" && !slices.Contains(ids, plan.ID) {
			plan.Refusal = "the keys that differ now are not those of the plan that was approved; compare again"
		}
	}
}

package diff

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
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

	Schema  []SchemaDifference `json:"schema"`
	Columns []ComparedColumn   `json:"columns"` // the key's first
	Notes   []string           `json:"notes,omitempty"`
	Rows    []Row              `json:"rows"` // those with the lowest keys, up to Options.Limit
	Repair  *Repair            `json:"repair,omitempty"`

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
	// How many rows have a duplicated key. Source and Target are then any one of them.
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

func (c *comparison) note(format string, args ...any) {
	addOnce(&c.report.Notes, format, args...)
}

// tally counts the differences that were found, and picks those for the report.
func (c *comparison) tally(ctx context.Context) error {
	type sample struct{ key, value []byte }
	var samples []sample
	var beyond []byte // no key from here on can be among the lowest
	trim := func() {
		slices.SortFunc(samples, func(a, b sample) int { return c.compareKeys(a.key, b.key) })
		if len(samples) > c.opts.Limit {
			samples, beyond = samples[:c.opts.Limit], samples[c.opts.Limit].key
		}
	}
	t := c.report
	counters := map[Difference]*int64{Missing: &t.Missing, Extra: &t.Extra, Changed: &t.Changed, Duplicated: &t.Duplicated}
	progress := c.meter("counting", c.found.count)
	err := c.found.each(ctx, func(key, value []byte) error {
		progress.step()
		*counters[c.judge(decodeState(value), func(column int) { t.Columns[column].Changed++ })]++
		if beyond == nil || c.compareKeys(key, beyond) < 0 {
			if samples = append(samples, sample{bytes.Clone(key), bytes.Clone(value)}); len(samples)/2 > c.opts.Limit {
				trim()
			}
		}
		return nil
	})
	trim()
	t.Rows = mapped(samples, func(s sample) Row { return c.row(decodeState(s.value)) })
	return err
}

// compareKeys orders keys for people: whole numbers by size, and anything else by its bytes.
func (c *comparison) compareKeys(a, b schema.Row) int {
	var bufferA, bufferB [4]schema.Cell
	cellsB := b.Cells(bufferB[:0])
	for i, cell := range a.Cells(bufferA[:0]) {
		x, y, order := cell.Value, cellsB[i].Value, 0
		if c.pairs[i].by.exact() {
			negativeX, negativeY := bytes.HasPrefix(x, []byte("-")), bytes.HasPrefix(y, []byte("-"))
			if negativeX && negativeY {
				x, y = y, x
			}
			if order = cmp.Compare(len(x), len(y)); negativeX != negativeY {
				order = bytes.Compare(x, y) // the minus comes before every digit
			}
		}
		if order = cmp.Or(cmp.Compare(cell.State, cellsB[i].State), order, bytes.Compare(x, y)); order != 0 {
			return order
		}
	}
	return 0
}

func (c *comparison) row(s state) Row {
	var row Row
	row.Kind = c.judge(s, func(column int) { row.Changed = append(row.Changed, c.pairs[column].target.Name) })
	if row.Kind == Duplicated {
		row.SourceRows, row.TargetRows = s.source.count, s.target.count
	}
	values := func(m match, columns int) map[string]*string {
		if m.count == 0 {
			return nil
		}
		values := make(map[string]*string, columns)
		for i, cell := range schema.Row(m.value).Cells(nil)[:columns] {
			if name := c.pairs[i].target.Name; cell.State == schema.Present {
				values[name] = new(string(cell.Value))
			} else if cell.State == schema.Null {
				values[name] = nil
			}
		}
		return values
	}
	row.Key, row.Source, row.Target = values(s.either(), c.keys), values(s.source, len(c.pairs)), values(s.target, len(c.pairs))
	return row
}

// EachRow visits every row that differs, beyond Options.Limit, table by table and otherwise in no order.
func (r *Result) EachRow(ctx context.Context, visit func(*Table, Row) error) error {
	for _, c := range r.comparisons {
		if c.report.Error != "" {
			continue
		}
		if err := c.found.each(ctx, func(_, value []byte) error { return visit(c.report, c.row(decodeState(value))) }); err != nil {
			return err
		}
	}
	return nil
}

package diff

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// blindSpots is what a comparison could not check, though nobody asked it to leave that out.
type blindSpots struct {
	why    string // the source cannot say whether it has the target's other keys, if it cannot
	keys   *pile  // those keys
	values int64  // rows with a value that the topic does not have
}

// see takes a key that does not count as a difference. f is the source, if that is a topic.
func (b *blindSpots) see(key []byte, s state, f *fold, pairs []pair) error {
	switch {
	case s.source.count == 0 && b.why != "":
		return b.keys.add(key, nil)
	case f != nil && s.source.count > 0 && s.target.count > 0 && !f.vouches(s, pairs):
		b.values++
	}
	return nil
}

// vouches reports whether the topic has a word on each of the target's values. For a column that came after a row's
// last record, that is the column's default.
func (f *fold) vouches(s state, pairs []pair) bool {
	var sourceCells, targetCells [32]schema.Cell
	target := schema.Row(s.target.value).Cells(targetCells[:0])
	for i, cell := range schema.Row(s.source.value).Cells(sourceCells[:0]) {
		if !isGap(cell) {
			continue
		}
		p := &pairs[i]
		if cell.State == schema.Absent {
			cell = f.unsentAt(p.source.place)
			cell.Value = asStored(cell.Value, p.source.kind)
		}
		if isGap(cell) || !p.equal(cell, target[i], Tolerance{}) {
			return false
		}
	}
	return true
}

// unsentAt returns what a column holds in the rows whose records lack it. One that no record has had is NULL.
func (f *fold) unsentAt(place int) schema.Cell {
	if place < 0 || place >= len(f.unsent) {
		return schema.Cell{State: schema.Null}
	}
	return f.unsent[place]
}

// scope says on a finished comparison's report what was compared, and what stands in the way of proof.
type scope struct{ *comparison }

func (s scope) state(ctx context.Context) error {
	t := s.report
	s.nameSource()
	s.listOmitted()
	if t.Unsettled > 0 {
		t.doubt("%s differed, but had changes on the way or kept changing. See that the topic runs, then compare again.", counted(t.Unsettled, "key"))
	}
	if s.only == SourceKeys && t.SourceRows == 0 && t.TargetRows > 0 || s.only == TargetKeys && t.TargetRows == 0 && t.SourceRows > 0 {
		t.doubt("No row was compared, as the side whose keys were to be checked has none.")
	}
	if err := s.countUnchecked(ctx); err != nil {
		return err
	}
	if err := s.readMarks(ctx); err != nil {
		return err
	}
	if s.fold != nil {
		s.doubtTopic()
	}
	return nil
}

func counted(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return humanize.Comma(n) + " " + noun + "s"
}

var engineNames = map[string]string{"postgres": "PostgreSQL", "mysql": "MySQL", "databricks": "Databricks"}

func (s scope) nameSource() {
	t, l := s.report, s.link
	if s.fold != nil {
		t.Offsets = s.fold.at.Applied
		t.Against = fmt.Sprintf("topic %s up to offsets %v, not the source database", l.topic.Name, t.Offsets)
		return
	}
	engine := engineNames[s.source.columns[0].engine]
	if t.Against = fmt.Sprintf("table %s in %s", s.source.name, engine); s.source.isQuery {
		t.Against = "a query in " + engine
	}
	if l == nil {
		return
	}
	why := l.notFedBy(s.source.relation)
	if why != "" {
		s.note("This says nothing of the target's own source, as %s.", why)
	}
	t.fromOrigin = why == "" && len(s.opts.Map) == 0
	t.othersUnseen = l.shared && (l.topic.Shared || !s.opts.WholeConnector() || len(s.opts.Topics) > 0)
}

func (s scope) listOmitted() {
	t, o := s.report, s.opts
	if o.Source.Where+o.Target.Where != "" {
		t.omit("rows that do not meet the condition")
	}
	if s.source.rowSecurity || s.target.rowSecurity {
		t.omit("rows that row-level security hides from this user")
	}
	switch o.Only {
	case SourceKeys:
		t.omit("keys that only the target has")
	case TargetKeys:
		t.omit("keys that only the source has")
	}
	if s.narrowed {
		t.omit("some of the source's columns")
	}
	if o.Tolerance != (Tolerance{}) {
		t.omit("differences within the tolerance")
	}
}

// countUnchecked lets the sources of one table answer for each other's keys.
func (s scope) countUnchecked(ctx context.Context) error {
	t, b := s.report, &s.blind
	if t.Unchecked = b.values; b.values > 0 {
		t.doubt("The topic lacks a value of %s. Compare with the database.", counted(b.values, "row"))
	}
	if b.keys.count == 0 {
		return nil
	}
	var piles []*pile
	for _, other := range s.result.comparisons {
		if other.report.Target == t.Target && other.report.Error == "" && other.blind.why != "" && s.keyedAlike(other) {
			piles = append(piles, other.blind.keys)
		}
	}
	var strays int64
	err := join(ctx, piles, func(_ []byte, m []match) error {
		if !slices.ContainsFunc(m, func(m match) bool { return m.count == 0 }) {
			strays++
		}
		return nil
	})
	if t.Unchecked += strays; strays > 0 {
		t.doubt("%s, so %s of the target could not be checked. To leave those out, add --only source.", b.why, counted(strays, "key"))
	}
	return err
}

// keyedAlike reports whether another comparison reads the same rows of the target, and spells their keys as this one.
func (s scope) keyedAlike(other *comparison) bool {
	return slices.Equal(s.target.confined, other.target.confined) && slices.EqualFunc(s.pairs[:s.keys], other.pairs[:other.keys],
		func(a, b pair) bool { return a.by == b.by && a.target.Name == b.target.Name })
}

// readMarks reads the table anew, as the records that were compared may have marked it.
func (s scope) readMarks(ctx context.Context) error {
	t := s.report
	if s.target.lake != nil {
		table, err := s.opts.Target.Workspace.Table(ctx, s.target.lakeName)
		if err != nil {
			return s.target.blame(err)
		}
		t.Incomplete = mark.Read(cmp.Or(table, s.target.lake).Properties)
	}
	if s.link == nil {
		return nil
	}
	at := s.link.first
	if s.fold != nil {
		at = s.fold.at
	}
	if at.Incomplete != "" && !strings.Contains(t.Incomplete.String(), at.Incomplete) {
		t.Incomplete = append(t.Incomplete, mark.Reason{Cause: "topic", Since: t.Began, Text: at.Incomplete, Remedy: "compare the table with its database"})
	}
	return nil
}

func (s scope) doubtTopic() {
	t, f := s.report, s.fold
	if len(t.Incomplete) > 0 {
		t.doubt("The table is incomplete, which its topic cannot show. Compare it with its database.")
	}
	if f.at.InSnapshot {
		t.doubt("The topic is in the middle of a snapshot. Compare again after its end.")
	}
	if n := f.leftOut(); n > 0 {
		t.doubt("The table lacks %s that cannot be read or do not fit it. Compare it with its database.", counted(n, "record"))
	}
	if n := unapplied(f.at.Applied, s.link.first.Ends); n > 0 {
		t.doubt("The connector has yet to apply %s that the topic had at the start. See lakesink status, or raise --wait.", counted(n, "record"))
	}
}

// unapplied returns how many records lie between the applied offsets and a goal.
func unapplied(applied, goal []int64) (n int64) {
	for i, end := range goal {
		if i < len(applied) {
			end -= applied[i]
		}
		n += max(0, end)
	}
	return n
}

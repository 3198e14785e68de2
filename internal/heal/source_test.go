package heal

import (
	"testing"

	"github.com/lakesink/lakesink/internal/diff"
)

func (o outcome) word() string {
	switch {
	case o.orphaned:
		return "orphaned"
	case o.err != nil:
		return map[setback]string{failed: "failed", waiting: "waiting", unable: "unable"}[o.setback]
	case o.disproves != nil:
		return "proven"
	default:
		return "nothing"
	}
}

func TestWhatStandsInTheWayOfARepair(t *testing.T) {
	type tables = []*diff.Table
	gone := &diff.Table{SourceGone: true, Error: "no such table"}
	for name, c := range map[string]struct {
		tables tables
		want   string
	}{
		"rows differ":         {tables{{Repair: &diff.Repair{Insert: 1}}}, "nothing"},
		"no source":           {nil, "failed"},
		"its source is gone":  {tables{gone}, "orphaned"},
		"one of two is gone":  {tables{gone, {}}, "nothing"},
		"not compared":        {tables{{}, {Error: "denied"}}, "failed"},
		"a column is to come": {tables{{Schema: []diff.SchemaDifference{{Column: "c", SourceType: "text"}}}}, "waiting"},
		"a dropped column":    {tables{{Schema: []diff.SchemaDifference{{Column: "c", TargetType: "STRING"}}}}, "nothing"},
		"a refusal":           {tables{{Repair: &diff.Repair{Refusal: "no key"}}}, "failed"},
	} {
		if o, stands := obstacle(c.tables); o.word() != c.want || stands != (c.want != "nothing") {
			t.Errorf("%s: got %s (%v), %t", name, o.word(), o.err, stands)
		}
	}
}

func TestOnlyAWholeProofClearsAMark(t *testing.T) {
	some := diff.Counts{SourceRows: 5}
	repaired := func(r diff.Repair) diff.Table { return diff.Table{Counts: some, Verdict: diff.Repaired, Repair: &r} }
	for name, c := range map[string]struct {
		table         diff.Table
		want, ifKeeps string // the second is for a table that keeps the rows which its source lacks
	}{
		"equal":              {diff.Table{Counts: some, Verdict: diff.Equal}, "proven", "proven"},
		"repaired":           {repaired(diff.Repair{Done: true, Repaired: 2}), "proven", "proven"},
		"gone":               {diff.Table{SourceGone: true, Verdict: diff.NotCompared}, "proven", "proven"},
		"a column left out":  {diff.Table{Counts: some, Verdict: diff.EqualInPart, Omitted: []string{"column c"}}, "unable", "unable"},
		"a repair cut short": {repaired(diff.Repair{Error: "the topic moved"}), "waiting", "waiting"},
		"rows left":          {repaired(diff.Repair{Done: true, Left: 1}), "failed", "failed"},
		"changes on the way": {repaired(diff.Repair{Done: true, Pending: 1}), "waiting", "waiting"},
		"doubts":             {diff.Table{Counts: some, Verdict: diff.Unproven}, "waiting", "waiting"},
		"an empty source":    {diff.Table{Verdict: diff.Unproven}, "waiting", "proven"},
		"its own keys left out": {
			diff.Table{Counts: some, Verdict: diff.EqualInPart, Omitted: []string{"keys that only the target has"}}, "unable", "proven"},
		"keys unchecked": {diff.Table{Counts: diff.Counts{SourceRows: 5, Unchecked: 1}, Verdict: diff.EqualInPart}, "failed", "proven"},
	} {
		tables := []*diff.Table{{Counts: some, Verdict: diff.Equal}, &c.table}
		if got, ifKeeps := verdict(tables, false).word(), verdict(tables, true).word(); got != c.want || ifKeeps != c.ifKeeps {
			t.Errorf("%s: got %s and %s, want %s and %s", name, got, ifKeeps, c.want, c.ifKeeps)
		}
	}
}

package diff

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/policy"
)

// fakeTable is a database with one table, whose key is id. It takes no notice of conditions.
type fakeTable struct {
	lakehouse          // for its dialect
	shape     []string // "name TYPE"
	readings  []string // what each read finds, the last for ever: rows as "1,a 2,NULL"
	keyless   bool
}

func (f *fakeTable) describeTable(_ context.Context, name string) (*relation, error) {
	key := []string{"id"}
	if f.keyless {
		key = nil
	}
	return &relation{name: name, key: key, columns: mapped(f.shape, func(text string) column {
		name, typ, _ := strings.Cut(text, " ")
		return lakeColumn(Column{name, typ})
	})}, nil
}

func (f *fakeTable) query(_ context.Context, sql string, visit func([][]byte) error) error {
	selected, _, _ := strings.Cut(strings.TrimPrefix(sql, "SELECT "), "\n")
	reading := f.readings[0]
	f.readings = f.readings[min(1, len(f.readings)-1):]
	for line := range strings.FieldsSeq(reading) {
		err := visit(mapped(strings.Split(selected, ", "), func(ref string) []byte {
			at := slices.IndexFunc(f.shape, func(c string) bool { return strings.HasPrefix(c, strings.Trim(ref, "`")+" ") })
			if at < 0 || strings.Split(line, ",")[at] == "NULL" {
				return nil
			}
			return []byte(strings.Split(line, ",")[at])
		}))
		if err != nil {
			return err
		}
	}
	return nil
}

func idAndValue(readings ...string) *fakeTable {
	return &fakeTable{shape: []string{"id INT", "v STRING"}, readings: readings}
}

func newResult(t *testing.T, opts Options, source, target *fakeTable) *Result {
	opts.Stream, opts.Limit, opts.BatchSize, opts.SpoolDir = true, DefaultLimit, DefaultBatchSize, t.TempDir()
	opts.Source.Table, opts.Target.Table = "s", "t"
	r := &Result{opts: opts, source: source, target: target, seed: newSpillStore("").seed}
	t.Cleanup(r.Close)
	r.newComparison("s", "t")
	return r
}

func compared(t *testing.T, opts Options, source, target *fakeTable) *Result {
	t.Helper()
	r := newResult(t, opts, source, target)
	if err := r.compare(t.Context()); err != nil {
		t.Fatal(err)
	}
	return r
}

func differences(r *Result) string {
	return commas(mapped(r.Tables[0].Rows, func(row Row) string { return fmt.Sprint(row.Kind, " ", *row.Key["id"]) }))
}

func TestEachKindOfDifferenceIsFoundInTheOrderOfKeys(t *testing.T) {
	for only, want := range map[Only]string{
		BothSides:  "extra -3, changed 2, duplicated 4, missing 10",
		SourceKeys: "changed 2, duplicated 4, missing 10",
		TargetKeys: "extra -3, changed 2, duplicated 4",
	} {
		r := compared(t, Options{Only: only}, idAndValue("10,a 1,NULL 2, 4,d"), idAndValue("1,NULL 2,NULL -3,c 4,d 4,d"))
		if got := differences(r); got != want || r.Verdict != Different || r.SourceRows != 4 || r.TargetRows != 5 {
			t.Errorf("only %q: got %s; %+v", only, got, r.Report)
		}
	}
}

func TestOnlyAKeyThatStaysAsItIsCountsAsDamage(t *testing.T) {
	for _, c := range []struct {
		source, target *fakeTable
		want           Verdict
	}{
		{idAndValue("1,new"), idAndValue("1,old", "1,new"), Equal},
		{idAndValue("1,new"), idAndValue("1,old"), Different},
		{idAndValue("1,a", "1,b", "1,c", "1,d"), idAndValue("1,old"), Unproven},
		{idAndValue("1,b", "1,c", "1,d", "1,e"), idAndValue("1,a", "1,b", "1,c", "1,d"), Equal}, // always one step behind
	} {
		if r := compared(t, Options{Settle: time.Millisecond}, c.source, c.target); r.Verdict != c.want {
			t.Errorf("got %q with %+v, want %q", r.Verdict, r.Counts, c.want)
		}
	}
}

func TestColumnsArePairedByTheOptions(t *testing.T) {
	for _, c := range []struct {
		opts Options
		want Verdict
	}{
		{Options{}, Different},
		{Options{Map: map[string]string{"v": "w"}}, Equal},
		{Options{Ignore: []string{"V"}}, EqualInPart},
	} {
		target := &fakeTable{shape: []string{"w STRING", "ID INT"}, readings: []string{"a,1"}}
		if r := compared(t, c.opts, idAndValue("1,a"), target); r.Verdict != c.want {
			t.Errorf("%+v: got %q", c.opts, r.Verdict)
		}
	}
	err := newResult(t, Options{Key: []string{"x"}}, idAndValue(""), idAndValue("")).compare(t.Context())
	if err == nil || !strings.Contains(err.Error(), `--key: there is no column "x"`) {
		t.Errorf("got %v", err)
	}
}

func TestAConnectorsModeRestrictsTheTargetAndAddsColumns(t *testing.T) {
	target := &fakeTable{shape: []string{"id INT", "v STRING", "gone BOOLEAN"}}
	c := newResult(t, Options{}, idAndValue(), target).comparisons[0]
	topic := &policy.Topic{Mode: policy.SoftDelete, Operations: []string{"insert"}}
	topic.Columns.Deleted = "gone"
	c.attach(&link{topic: topic, first: &topicProgress{}})
	if err := c.prepare(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(c.target.fromWhere(""), "NOT coalesce(`gone`, false)") || c.pairing.only != SourceKeys || len(c.report.Schema) > 0 {
		t.Errorf("%s; only %q; %v", c.target.fromWhere(""), c.pairing.only, c.report.Schema)
	}
}

func TestAPlansIDChangesOnlyWithItsKeys(t *testing.T) {
	plans := map[string]*Repair{}
	for _, source := range []string{"1,a 2,b", "2,b 1,other", "1,a 3,b"} {
		r := compared(t, Options{}, idAndValue(source), idAndValue("1,z 9,z"))
		if err := r.PlanRepair(t.Context()); err != nil {
			t.Fatal(err)
		}
		plans[r.Tables[0].Repair.ID] = r.Tables[0].Repair
	}
	p := slices.Collect(maps.Values(plans))[0]
	if len(plans) != 2 || p.Insert != 1 || p.Update != 1 || p.Delete != 1 || !strings.Contains(p.Refusal, "only a Delta table") {
		t.Errorf("%d plans, such as %+v", len(plans), p)
	}
}

func TestReportsShowHostileTextAsText(t *testing.T) {
	r := compared(t, Options{}, idAndValue("1,=<b>"), idAndValue("1,NULL"))
	r.Tables[0].Source = "s\u202e\x1b"
	var text, csv, html strings.Builder
	for _, err := range []error{r.WriteText(&text, 10), r.WriteCSV(t.Context(), &csv), r.WriteHTML(&html)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if !strings.HasPrefix(text.String(), `s\u202e\x1b -> t: different`) || !strings.Contains(text.String(), `v: "=<b>" -> NULL`) {
		t.Error(text.String())
	}
	if want := "table,difference,key,column,source,target\n" + `t,changed,"{""id"":""1""}",v,'=<b>,` + "\n"; csv.String() != want {
		t.Error(csv.String())
	}
	if !strings.Contains(html.String(), "=&lt;b&gt;") {
		t.Error("the page lacks the escaped value")
	}
}

func TestNamesSplitAndJoin(t *testing.T) {
	for name, want := range map[string]string{"t": "t", `a . "b.c"`: `a."b.c"`, "`a``b`.c": "\"a`b\".c", "a.b.c": "", "a..b": ""} {
		parts, err := splitName(name, "schema", "table")
		if got := joinName(parts...); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestAURLThatMayHaveSplitAPasswordIsNotQuoted(t *testing.T) {
	for _, address := range []string{"postgres://me:se/cret@db/shop", "postgres://me:se#cret@db", "mysql://me:12?cret@db"} {
		if _, err := parseAddress(address); err == nil || strings.Contains(err.Error(), "cret") {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

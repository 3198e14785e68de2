package export

import (
	"encoding/json"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/databricks"
)

func described(spec Spec) (t *Table, err error) {
	spec.Table = orders.Table
	t = newTable(spec, Target{ID: "here"}, Options{})
	t.id, t.Keys = "t1", []string{"id"}
	t.Columns = []databricks.Column{
		{Name: "id", Type: "bigint"}, {Name: "unit price", Type: "double"}, {Name: "day", Type: "date"}, {Name: "updated", Type: "timestamp"},
	}
	t.selectColumns()
	if spec.Mode == Watermark {
		t.cursor, err = newCursor(t)
	}
	return t, err
}

func TestKeySplitter(t *testing.T) {
	for sample, want := range map[string]string{
		"a,b,c,d,e,f": "c,e", "a,a,a,a,a,b": "b", ",,,,a,b": "a", "a,a,a": "", "a,b,\xff,d,e,f": "d,e",
	} {
		s, values := keySplitter{parts: 3}, strings.Split(sample, ",")
		for _, value := range values {
			s.add(value, int64(len(values)))
		}
		if got := strings.Join(s.bounds, ","); got != want {
			t.Errorf("%q: got %q, want %q", sample, got, want)
		}
	}
}

func TestVersionSplitterKeepsCommitsWhole(t *testing.T) {
	s := versionSplitter{limit: 10}
	for i, rows := range []int64{50, 4, 6, 1} {
		s.add(string(rune('1'+i)), rows)
	}
	if !slices.Equal(s.bounds, []string{"2", "4"}) || s.total != 61 {
		t.Errorf("%+v", s)
	}
}

func TestPartsCoverEveryRowOnce(t *testing.T) {
	const name = "`main`.`shop`.`orders`"
	full, _ := described(Spec{Mode: Full, Columns: []string{"ID, unit price"}})
	ranges := &Plan{Kind: KindFull, Version: new(int64(7)), SplitKey: "id", Bounds: []string{"5", "9"}}
	for i, want := range []string{
		"(`id` < CAST('5' AS BIGINT) OR `id` IS NULL)",
		"(`id` >= CAST('5' AS BIGINT)) AND (`id` < CAST('9' AS BIGINT))",
		"(`id` >= CAST('9' AS BIGINT))",
	} {
		if got := ranges.partSQL(full, Position{}, i); got != "SELECT `id`, `unit price` FROM "+name+" VERSION AS OF 7 WHERE "+want {
			t.Errorf("range %d: %s", i, got)
		}
	}
	changes, _ := described(Spec{Mode: Changes})
	versions := &Plan{Kind: KindChanges, Version: new(int64(7)), Bounds: []string{"5"}}
	for i, want := range []string{", 3, 4) ORDER BY _commit_version, `id`,", ", 5, 7) ORDER BY"} {
		if got := versions.partSQL(changes, Position{Version: new(int64(2))}, i); !strings.Contains(got, want) {
			t.Errorf("versions %d: %s", i, got)
		}
	}
}

func TestCursors(t *testing.T) {
	for _, c := range []struct{ cursor, lookback, watermark, want string }{
		{"updated", "", "2026-01-01", "CAST('2026-01-01' AS TIMESTAMP) - INTERVAL 300 SECONDS"},
		{"day", "25h", "2026-01-01", "CAST('2026-01-01' AS DATE) - INTERVAL 2 DAYS"},
		{"id", "500", "7", "CAST('7' AS DECIMAL(38,0)) - 500"},
		{"id", "", "7", "CAST('7' AS BIGINT)"},
		{"id", "5m", "", "does not suit id"},
		{"unit price", "", "", "must be a date"},
		{"", "", "", "try --cursor updated (TIMESTAMP); others that would do are day, id"},
	} {
		table, err := described(Spec{Mode: Watermark, Cursor: c.cursor, Lookback: c.lookback})
		if c.watermark == "" && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %v", c, err)
		}
		if c.watermark != "" && (err != nil || table.cursor.windowStart(c.watermark) != c.want) {
			t.Errorf("%+v: got %s, %v", c, table.cursor.windowStart(c.watermark), err)
		}
	}
}

func TestTheHorizonAllowsForZonesAndClocks(t *testing.T) {
	for cursor, want := range map[string]string{"updated": "2026-01-01T12:05:00Z", "day": "2026-01-02", "id": ""} {
		table, _ := described(Spec{Mode: Watermark, Cursor: cursor})
		if got := table.cursor.horizon(time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)); got != want {
			t.Errorf("%s: got %q, want %q", cursor, got, want)
		}
	}
}

func TestLateRowsAreThoseOfChangedBucketsAndRanges(t *testing.T) {
	if got := changedBuckets([]string{"00a1", "00b1", "00d1"}, []string{"00a1", "00b2", "00c1"}); !slices.Equal(got, []string{"00b", "00c"}) {
		t.Error(got)
	}
	v := newRangeScan(&rangeSums{Width: big.NewInt(10), Sums: map[string]uint64{"0": 1, "10": 2}})
	v.add("0", "1", "1", "3", "3")    // as it was
	v.add("10", "5", "5", "11", "19") // changed
	v.add("20", "6", "6", "21", "21") // new
	v.add("30", "7", "", "30", "30")  // has only rows that the last window had
	if late := v.late(); len(v.changed) != 1 || v.changed[0].cursor != "11" || late.From != "21" || len(late.Names) != 1 || len(v.next.Sums) != 4 {
		t.Errorf("changed %v, late %+v, next %v", v.changed, late, v.next.Sums)
	}
}

func TestAPositionIsAdoptedOnlyByItsOwnExport(t *testing.T) {
	table, _ := described(Spec{Mode: Changes})
	version := new(int64(3))
	for _, c := range []struct {
		saved   Position
		refusal string
		resumes bool
	}{
		{Position{Mode: Changes, Version: version}, "", false},
		{Position{Mode: Watermark, Cursor: "id", Watermark: new("1")}, "for the mode watermark id", false},
		{Position{Mode: Changes, Version: version, TableID: "t0"}, "dropped and made again", false},
		{Position{Mode: Changes, Version: version, Selection: "other"}, "have changed", false},
		{Position{Pending: &Plan{Digest: "other"}}, "", false},
		{Position{Pending: &Plan{Digest: table.digest()}}, "", true},
	} {
		p, err := c.saved.adoptedBy(table)
		if (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) || (p.Pending != nil) != c.resumes {
			t.Errorf("%+v: got %+v, %v", c.saved, p, err)
		}
	}
}

func TestAPositionKeepsItsStoredForm(t *testing.T) {
	const stored = `{"mode":"watermark","cursor":"id","watermark":"5","census":{"width":2,"sums":{"4":9}},"pending":` +
		`{"began":"2026-01-01T00:00:00Z","kind":"rows","digest":"d","committing":{"part":1,"rows":2,"partition":3,"offset":4}}}`
	var p Position
	if err := json.Unmarshal([]byte(stored), &p); err != nil || p.Check() != nil {
		t.Fatal(err, p.Check())
	}
	if again, _ := json.Marshal(p); string(again) != stored {
		t.Errorf("got %s", again)
	}
	p.Watermark = nil
	if p.Check() == nil {
		t.Error("a run of late rows needs a watermark")
	}
}

package diff

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/origin/fingerprint"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

func TestEqualRowsAreCountedWithoutAKey(t *testing.T) {
	source, target := idAndValue("1,a 1,a 1,a 2,b 2,b 3,NULL"), idAndValue("1,a 2,b 2,b 3,NULL 3,NULL 4,d")
	source.keyless, target.keyless = true, true
	r := compared(t, Options{}, source, target)
	if got := differences(r); got != "missing 1, extra 3, extra 4" || r.Missing != 2 || r.Extra != 2 || r.Duplicated != 0 {
		t.Errorf("got %s; %+v", got, r.Counts)
	}
	var text, csv strings.Builder
	if r.WriteText(&text, 10) != nil || !strings.Contains(text.String(), `id=1, v="a": 3 in the source, 1 in the target`) ||
		strings.Contains(text.String(), "more") {
		t.Error(text.String())
	}
	if r.WriteCSV(t.Context(), &csv) != nil || strings.Count(csv.String(), "missing") != 2 {
		t.Error(csv.String())
	}
}

// paired returns a comparison through a connector with some rules, whose columns have been paired.
func paired(t *testing.T, opts Options, l *link, source, target string) (*comparison, error) {
	c := newResult(t, opts, &fakeTable{shape: strings.Split(source, ", ")}, &fakeTable{shape: strings.Split(target, ", ")}).comparisons[0]
	c.attach(l)
	for _, s := range []*side{&c.source, &c.target} {
		if err := s.describe(t.Context(), ""); err != nil {
			t.Fatal(err)
		}
	}
	return c, pairer{c.opts, l, &c.source, &c.target, &c.pairing, c.report}.run()
}

func TestARoundedColumnIsReadAsItIsStored(t *testing.T) {
	l := &link{topic: &policy.Topic{Columns: policy.Columns{Round: []string{"v"}}}}
	c, err := paired(t, Options{}, l, "id INT, v DOUBLE", "id INT, v DECIMAL(9,2)")
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]string{"1.005": "1.01", "-1.005": "-1.01", "-0.001": "0", "1.999": "2", "1e-7": "0", "NaN": "NaN"} {
		_, row := newEncoder(&c.pairing, &c.source).encode([][]byte{[]byte("1"), []byte(value)})
		if got := string(schema.Row(row).Cells(nil)[1].Value); got != want {
			t.Errorf("%s: got %s, want %s", value, got, want)
		}
	}
}

func TestAColumnThatMayBeAHiddenOneIsNotRead(t *testing.T) {
	topic := &policy.Topic{Columns: policy.Columns{Hash: []string{"ssn"}}, Hiding: []policy.HidingRule{{Column: "ssn"}}}
	for source, want := range map[string]string{
		"id INT, ssn STRING, note STRING":             "[] [id ssn note]",
		"id INT, ssn STRING, note STRING, new STRING": "[] [id ssn note]",
		"id INT, old STRING, note STRING":             "[old] [id note]",
		"id INT, old STRING, note STRING, ssn STRING": "[old note] [id ssn]",
		"id INT, note STRING, ssn STRING":             "[note] [id ssn]",
	} {
		l := &link{topic: topic, remembered: []string{"id", "ssn", "note"}}
		c, err := paired(t, Options{}, l, source, "id INT, ssn STRING, note STRING, old STRING")
		got := fmt.Sprint(c.pairing.withheld, mapped(c.pairing.pairs, func(p pair) string { return p.source.Name }))
		if err != nil || got != want || (len(c.report.Doubts) > 0) != (len(c.pairing.withheld) > 0) {
			t.Errorf("%s: got %s, %v, want %s", source, got, err, want)
		}
	}
}

func TestAHealLeavesOutOnlyTheColumnsThatTheEventsNeverHad(t *testing.T) {
	l := &link{topic: &policy.Topic{}, remembered: []string{"id"}}
	l.catalog = &fingerprint.Fingerprint{Columns: []fingerprint.Column{{Name: "id"}, {Name: "secret"}}}
	if c, err := paired(t, Options{Healing: true}, l, "id INT, secret STRING", "id INT, secret STRING"); err != nil || len(c.pairing.pairs) != 1 {
		t.Errorf("%d columns are compared: %v", len(c.pairing.pairs), err)
	}
	if c, _ := paired(t, Options{Healing: true}, l, "id INT, added STRING", "id INT"); !c.report.LacksColumns() {
		t.Error("a column that has appeared is not waited for")
	}
}

func TestAHealJudgesAKeyByItsChanges(t *testing.T) {
	row := func(text string) (r schema.Row) {
		for value := range strings.SplitSeq(text, ",") {
			if value == "?" {
				r = r.AppendState(schema.Unchanged)
			} else {
				r = r.Append([]byte(value))
			}
		}
		return r
	}
	side := func(rows string) (m match) {
		for text := range strings.FieldsSeq(rows) {
			m = match{m.count + 1, row(text)}
		}
		return m
	}
	// A change is its row, after - for a delete, > for one that moves a row with a gap, and < for one from before the heal.
	for _, tc := range []struct {
		source, target, changes string
		want                    fate
	}{
		{"1,a,x", "1,b,y", "", damaged},
		{"1,a,x", "1,b,y", "1,c,z", settled},
		{"1,a,x", "", "1,c,z", settled},
		{"", "1,b,y", "-1", settled},
		{"1,a,x", "1,b,x", "1,c,?", settled},
		{"1,a,x", "1,b,y", "1,c,?", damaged},
		{"1,a,x", "1,b,y", "1,c,? 1,?,z", settled},
		{"1,a,x", "", "1,c,?", damaged},
		{"1,a,x", "1,a,x 1,a,x", "1,c,z", damaged},
		{"1,a,x", "1,a,x", "<1,c,z", undecided},
		{"1,a,x", "1,b,y", "<1,c,z 1,d,z", settled},
		{"1,a,x", "1,a,y", ">1", escaped},
	} {
		c, err := paired(t, Options{Healing: true}, &link{topic: &policy.Topic{}}, "id INT, v STRING, big STRING", "id INT, v STRING, big STRING")
		if err != nil {
			t.Fatal(err)
		}
		c.began.clock = time.UnixMicro(5)
		ch := newChanges(c)
		for change := range strings.FieldsSeq(tc.changes) {
			e, p := &event{}, batch.Projection{Columns: []schema.Column{{Name: "id"}, {Name: "v"}, {Name: "big"}}}
			e.Op, e.SourceTime, p.Cells = schema.Update, 9, row(strings.TrimLeft(change, "-<>")).Cells(nil)
			switch change[0] {
			case '-':
				e.Op = schema.Delete
			case '<':
				e.SourceTime = 1
			case '>':
				p.Was, p.Cells = p.Cells, row("2,a,?").Cells(nil)
			}
			if err := ch.take(t.Context(), func(context.Context, *event) (batch.Projection, error) { return p, nil }, e); err != nil {
				t.Fatal(err)
			}
		}
		states, got := c.store.newTable(), fate(-1)
		err = errors.Join(states.add(row("1"), keyState{side(tc.source), side(tc.target)}.encode(nil)),
			ch.join(t.Context(), states, func(_, state []byte, of keyChanges) error {
				if state != nil {
					got = c.pairing.fateOf(decodeState(state), of)
				}
				return nil
			}))
		if err != nil || got != tc.want {
			t.Errorf("%+v: got %d, %v", tc, got, err)
		}
	}
}

func TestTheBinlogShowsWhetherATableHasUnsentRows(t *testing.T) {
	const rows, ours, others = "Write_rows table_id: 7", "Table_map table_id: 7 (shop.t)", "Table_map table_id: 8 (shop.tt)"
	for events, want := range map[string]bool{
		rows + ";Xid COMMIT;Query ALTER TABLE t":      false,
		rows + ";Xid COMMIT;" + others + ";" + rows:   false,
		rows + ";Xid COMMIT;" + ours + ";" + rows:     true,
		rows + ";" + rows + " flags: STMT_END_F;Xid ": true,
	} {
		scan := binlogScan{table: "(shop.t)"}
		for e := range strings.SplitSeq(events, ";") {
			kind, info, _ := strings.Cut(e, " ")
			scan.take(kind, info)
		}
		if scan.changed != want {
			t.Errorf("%s: got %t", events, scan.changed)
		}
	}
}

package heal

import (
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
)

type row = debezium.Row

const unchanged = "__debezium_unavailable_value"

func TestATallyFindsTheRowsThatWereNotWrittenWhole(t *testing.T) {
	for name, c := range map[string]struct {
		changes func(*debezium.Table)
		stale   string
	}{
		"whole changes":      {func(s *debezium.Table) { s.Insert(1, "a"); s.Update(1, "b") }, ""},
		"a partial update":   {func(s *debezium.Table) { s.Update(1, unchanged); s.Update(2, "b") }, `("id" = 1)`},
		"after its read":     {func(s *debezium.Table) { s.Snapshot(row{1, "a"}); s.Update(1, unchanged) }, ""},
		"before its read":    {func(s *debezium.Table) { s.Update(1, unchanged); s.Snapshot(row{1, "a"}) }, ""},
		"deleted since":      {func(s *debezium.Table) { s.Update(1, unchanged); s.Delete(1) }, ""},
		"moved to a new key": {func(s *debezium.Table) { s.Move(row{1}, row{2, unchanged}) }, `("id" = 2)`},
		"moved onto a key that was read": {func(s *debezium.Table) {
			s.Snapshot(row{2, "a"})
			s.Delete(2)
			s.Move(row{1}, row{2, unchanged})
		}, `("id" = 2)`},
	} {
		s := debezium.NewTable("p.s.t", 1, "id int32, doc string?")
		c.changes(s)
		var counted tally
		events := s.Events()
		for _, e := range events {
			counted.count(e)
		}
		for _, e := range events {
			counted.clear(e)
		}
		if got, _ := filterFor(counted.stale(), false); got != c.stale {
			t.Errorf("%s: got %q, want %q", name, got, c.stale)
		}
	}
}

func TestATallyNoticesAStaleRowThatMovesLater(t *testing.T) {
	s := debezium.NewTable("p.s.t", 1, "id int32, doc string?")
	s.Update(1, unchanged)
	var counted tally
	counted.count(s.Events()[0])
	s.Move(row{1}, row{2, unchanged})
	for _, e := range s.Events() {
		counted.clear(e)
	}
	if !counted.moved {
		t.Error("its values have gone to key 2 unnoticed")
	}
}

func TestEachRowOfASnapshotIsReadOrChanged(t *testing.T) {
	s := debezium.NewTable("p.s.t", 1, "id int32")
	s.Snapshot(row{1}, row{2})
	s.Update(3)
	s.Truncate()
	var counted tally
	for _, e := range s.Events() {
		counted.count(e)
	}
	if counted.reads != 2 || !counted.accountsFor(3) || counted.accountsFor(4) {
		t.Errorf("counted %+v", counted)
	}
}

func TestAFilterHasOnlyWhatNeedsNoEscaping(t *testing.T) {
	var many []row
	for id := range maxKeys + 1 {
		many = append(many, row{id})
	}
	for name, c := range map[string]struct {
		columns string
		rows    []row
		mysql   bool
		want    string // empty if there is no safe one
	}{
		"integers":     {"id int64", []row{{2}, {-1}, {2}}, false, `("id" = -1 OR "id" = 2)`},
		"two columns":  {"a int32, b string", []row{{1, "x-y@z.org"}}, true, "(`a` = 1 AND `b` = 'x-y@z.org')"},
		"a quote":      {"id string", []row{{"a"}, {"o'neil"}}, false, ""},
		"a backslash":  {"id string", []row{{`a\`}}, true, ""},
		"a line's end": {"id string", []row{{"a\n"}}, false, ""},
		"a null":       {"a int32, b string?", []row{{1, nil}}, false, ""},
		"a date":       {"id int32 io.debezium.time.Date", []row{{1}}, false, ""},
		"an odd name":  {`i"d int32`, []row{{1}}, false, ""},
		"a router's":   {"id int32, __dbz__physicalTableIdentifier string", []row{{1, "t"}}, false, ""},
		"none":         {"id int32", nil, false, ""},
		"too many":     {"id int32", many, false, ""},
	} {
		s := debezium.NewTable("p.s.t", 1, c.columns)
		for _, column := range s.Columns[1:] {
			s.Key = append(s.Key, column.Name)
		}
		for _, r := range c.rows {
			s.Insert(r...)
		}
		var keys []key
		for _, e := range s.Events() {
			keys = append(keys, keyOf(e))
		}
		if got, safe := filterFor(keys, c.mysql); got != c.want || safe != (c.want != "") {
			t.Errorf("%s: got %q, %t", name, got, safe)
		}
	}
}

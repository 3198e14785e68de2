//go:build !real

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestWhatASchemaChangeMeansForOlderRows(t *testing.T) {
	const zeroUUID = "00000000-0000-0000-0000-000000000000"
	add := func(column string, byDefault, value any) func(*debezium.Table) {
		return func(s *debezium.Table) {
			withDefault(s, "id int32, a string?, b int32?, "+column, byDefault)
			s.Insert(2, "a2", 2, value)
		}
	}
	become := func(columns string, values ...any) func(*debezium.Table) {
		return func(s *debezium.Table) {
			s.Columns = debezium.Columns(columns)
			s.Insert(values...)
		}
	}
	for name, c := range map[string]struct {
		change       func(*debezium.Table)
		column, mark string
		old          string // what row 1 has in the column
	}{
		"a constant default":                 {add("c string", "new", "x"), "c", "", "new"},
		"a default that a row leaves NULL":   {add("c int32?", 7, nil), "c", "", "7"},
		"a default of false":                 {add("c boolean", false, true), "c", "", "false"},
		"a default of 0 that an event shows": {add("c int32", 0, 0), "c", "", "0"},
		"a default of 0 that may be serial":  {add("c int32", 0, 2), "c", "sequence or a function", "0"},
		"now()":                              {add("c int64 io.debezium.time.MicroTimestamp", 0, 5), "c", "do not say what older rows hold", "NULL"},
		"a random UUID":                      {add("c string io.debezium.data.Uuid", zeroUUID, zeroUUID[1:]+"1"), "c", "do not say", "NULL"},
		"NOT NULL with no default":           {add("c bytes", nil, "AA=="), "c", "do not say", "NULL"},
		"no default":                         {add("c string?", nil, "x"), "c", "", "NULL"},
		"a rename":                           {become("id int32, c string?, b int32?", 2, "a2", 2), "c", "", "a1"},
		"a rename of the last column":        {become("id int32, a string?, c int32?", 2, "a2", 2), "c", "If the source renamed it", "NULL"},
		"a drop and an add":                  {become("id int32, b int32?, c string?", 2, 2, "x"), "c", "", "NULL"},
		"a drop and an add of one name":      {become("id int32, b int32?, a string?", 2, 2, "x"), "a", "has moved", "a1"},
		"integer to text":                    {become("id int32, a string?, b string?", 2, "a2", "2"), "b", "from INT to STRING", "1"},
		"integer to bigint":                  {become("id int32, a string?, b int64?", 2, "a2", 2), "b", "", "1"},
		"a column that returns": {func(s *debezium.Table) {
			become("id int32, a string?", 3, "a3")(s)
			become("id int32, a string?, b int32?", 2, "a2", 2)(s)
		}, "b", "", "NULL"},
	} {
		for _, restarts := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/", restarts), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				s := f.source("t", 2, "id int32, a string?, b int32?")
				config := f.config(nil)
				if s.Insert(1, "a1", 1); restarts {
					f.sync(config, s)
				}
				c.change(s)
				f.ends(config, s, c.mark)
				f.expect("SELECT "+c.column+" FROM $t WHERE id = 1", c.old)
			})
		}
	}
}

func TestADefaultOfZeroIsConfirmedByALaterEvent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	config := f.config(nil)
	s.Insert(1)
	withDefault(s, "id int32, n int32", 0)
	s.Insert(2, 5)
	f.marks(config, s, "sequence")
	s.Insert(3, 0)
	f.sync(config, s)
	f.expect("SELECT * FROM $t", "1 | 0", "2 | 5", "3 | 0")
}

func TestTextThatIsNotItsNumberIsNeverStoredAsOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, code int32")
	s.Insert(1, 7)
	s.Columns = debezium.Columns("id int32, code string")
	s.Insert(2, "007")
	f.stops(f.config(settings{"column.types": "code:INT"}), s, "offset 1", "column code")
	f.expect("SELECT * FROM $t", "1 | 7")
	f.marks(f.config(settings{"column.types": "code:STRING"}), s, "changed column code")
	f.expect("SELECT * FROM $t", "1 | 7", "2 | 007")
}

func TestKeysThatDifferBelowAMicrosecond(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	made, given := f.source("made", 1, "at int64 io.debezium.time.NanoTimestamp"), f.source("given", 1, "at int64 io.debezium.time.NanoTimestamp")
	f.sql("CREATE TABLE $given (`at` TIMESTAMP_NTZ) USING DELTA")
	for _, s := range []*debezium.Table{made, given} {
		s.Insert(1000)
		s.Insert(1001)
	}
	f.send(made)
	f.stops(f.config(nil), given, "offset 1", "two keys could become one")
	f.expect("SELECT count(*) FROM $made", "2")
}

func TestTheKeyGainsAColumn(t *testing.T) {
	change := func(f *fixture, byDefault any) (*debezium.Table, string) {
		s := f.source("t", 2, "id int32, v string")
		config := f.config(quickSession(nil))
		s.Insert(1, "a")
		s.Insert(2, "b")
		f.sync(config, s)
		withDefault(s, "id int32, v string, tenant int32", byDefault)
		s.Key = []string{"id", "tenant"}
		s.Update(1, "c", 5)
		return s, config
	}
	t.Run("with a constant default", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s, config := change(f, 5)
		s.Delete(2, "", 5)
		s.Insert(1, "d", 6)
		f.sync(config, s)
		f.expect("SELECT * FROM $t", "1 | c | 5", "1 | d | 6")
	})
	t.Run("that is serial", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s, config := change(f, 0)
		f.stops(config, s, "the key now has column tenant", "lakesink accept")
		f.expect("SELECT * FROM $t", "1 | a", "2 | b")

		p, _ := f.startWorker(config)
		p.awaitState(s.Topic, processor.Stopped)
		p.steer(0, "accept", s.Topic)
		f.await("SELECT * FROM $t", "1 | a | 0", "2 | b | 0", "1 | c | 5")
		p.stop()
		f.marks(config, s, "the key now has column tenant")
	})
}

func TestEventsFromBeforeAChangeOfColumnsAreNoNewChange(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, n int32")
	config := f.config(nil)
	s.Insert(1, 1)
	s.Delete(1)
	s.Insert(1, 2)
	f.sync(config, s)
	withDefault(s, "id int32, n int64, c string?", "new")
	s.Insert(2, 2, nil)
	f.sync(config, s)
	f.setOffsets("connect-"+f.name, s.Topic, 0)
	f.runOnce(f.config(settings{"flush.rows": 1}))
	f.expect("SELECT * FROM $t", "1 | 2 | new", "2 | 2 | NULL")
}

func TestASwitchToSoftDeleteIsFinishedAfterAFailure(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	insertRange(s, 0, 10)
	f.sync(f.config(nil), s)
	failed := false
	env.Workspace.OnStatement(func(st *workspace.Statement) {
		if f.sent(st.SQL) && strings.Contains(st.SQL, "= false WHERE") && !failed {
			failed = true
			st.Fail("DELTA_CONCURRENT_APPEND", "another writer came first")
		}
	})
	defer env.Workspace.OnStatement(nil)
	s.Insert(10)
	f.sync(f.config(settings{"table.mode": "soft-delete"}), s)
	f.expect("SELECT count(*) FROM $t WHERE NOT _deleted", "11")
	if updates := f.statements("= false WHERE"); len(updates) != 2 {
		t.Errorf("it sent %q", updates)
	}
}

func TestAFieldThatOnlyTheBeforeImageHasBecomesNull(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	plain(s, `{"id":1}`, `{"before":null,"after":{"id":1,"v":"a"},"source":{"table":"t"},"op":"c"}`)
	f.sync(f.config(nil), s)
	plain(s, `{"id":1}`, `{"before":{"id":1,"v":"a"},"after":{"id":1},"source":{"table":"t"},"op":"u"}`)
	f.sync(f.config(nil), s)
	f.expect("SELECT * FROM $t", "1 | NULL")
}

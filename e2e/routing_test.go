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

// as emits a change of another source table into the topic of s.
func as(s *debezium.Table, schema, table string, change func()) {
	s.Schema, s.Name = schema, table
	change()
}

func TestOneTopicFeedsSeveralTables(t *testing.T) {
	f := newFixture(t)
	s := f.source("all", 1, "id int32, v string")
	config := f.config(settings{"table.name": f.name + ".{source.table}"})
	as(s, "public", "a", func() { s.Insert(1, "a") })
	as(s, "public", "b", func() { s.Insert(1, "b") })
	as(s, "public", "a", func() { s.Insert(2, "a") })

	f.onMerge("`b` AS t", func(n int, st *workspace.Statement) {
		if n == 1 {
			st.Fail("INSUFFICIENT_PERMISSIONS", "no MODIFY")
		}
	})
	f.stops(config, s, f.table("b"), "INSUFFICIENT_PERMISSIONS")
	if at := f.committed(s.Topic); at > 1 {
		t.Errorf("offset %d is committed, past a record that is not written", at)
	}

	as(s, "public", "a", s.Truncate)
	as(s, "public", "a", func() { s.Insert(3, "a") })
	f.sync(config, s)
	f.expect("SELECT * FROM $a", "3 | a")
	f.expect("SELECT * FROM $b", "1 | b")
}

func TestNamesThatRunTogetherAreRefused(t *testing.T) {
	t.Run("of topics", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		first := f.sourceAt("db.a_b.c", 1, "id int32")
		config := f.config(settings{"table.name": f.name + ".{schema}_{table}"})
		first.Insert(1)
		f.sync(config, first)
		second := f.sourceAt("other.a.b_c", 1, "id int32")
		second.Insert(2)
		first.Insert(3)
		f.send(first)
		f.stops(config, second, first.Topic, second.Topic, "table.shared")
		f.expect("SELECT * FROM $a_b_c", "1", "3")
	})
	t.Run("of source tables", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s := f.source("all", 1, "id int32")
		as(s, "a_b", "c", func() { s.Insert(1) })
		as(s, "a", "b_c", func() { s.Insert(2) })
		f.stops(f.config(settings{"table.name": f.name + ".{source.schema}_{source.table}"}), s, "a_b.c", "a.b_c")
		f.expect("SELECT * FROM $a_b_c", "1")
	})
}

func TestATruncateSparesTheRowsOfOtherSources(t *testing.T) {
	for name, c := range map[string]struct {
		settings settings
		mark     string
		rows     []string
	}{
		"tied by a key column": {settings{"column.add": "source.schema:shard", "table.keys": "shard, id"}, "", []string{"2 | west", "3 | east"}},
		"not tied":             {nil, "nothing was removed", []string{"1 | east", "2 | west", "3 | east"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			east, west := f.sourceAt("db.east.orders", 2, "id int32, v string"), f.sourceAt("db.west.orders", 2, "id int32, v string")
			config := f.config(merged(settings{"table.name": f.name + ".orders"}, c.settings))
			east.Insert(1, "east")
			west.Insert(2, "west")
			f.sync(config, east, west)
			east.Truncate()
			east.Insert(3, "east")
			f.ends(config, east, c.mark)
			f.expect("SELECT id, v FROM $orders", c.rows...)
		})
	}
	t.Run("tied by the router's key field", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s := f.source("orders", 1, "id int32, __dbz__physicalTableIdentifier string")
		s.Key = []string{"id", "__dbz__physicalTableIdentifier"}
		as(s, "east", "orders", func() { s.Insert(1, s.Prefix+".east.orders") })
		as(s, "west", "orders", func() { s.Insert(1, s.Prefix+".west.orders") })
		as(s, "east", "orders", s.Truncate)
		f.sync(f.config(nil), s)
		f.expect("SELECT * FROM $orders", "1 | "+s.Prefix+".west.orders")
	})
}

func TestTopicsComeAndGoWhileRunning(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	stays, goes := f.source("stays", 1, "id int32"), f.source("goes", 1, "id int32")
	stays.Insert(1)
	goes.Insert(1)
	f.send(stays, goes)
	p := f.start("run", "-c", f.config(quickSession(nil)))
	f.await("SELECT * FROM $goes", "1")

	_, err := f.admin().DeleteTopic(f.Context(), goes.Topic)
	f.must(err)
	_, err = f.admin().CreatePartitions(f.Context(), 2, stays.Topic)
	f.must(err)
	stays.Partitions = 3
	comes := f.source("comes", 2, "id int32")
	comes.Insert(1)
	for id := 2; id <= 8; id++ {
		stays.Insert(id)
	}
	f.send(comes, stays)
	f.await("SELECT * FROM $comes", "1")
	f.await("SELECT count(*) FROM $stays", "8")
	f.expect("SELECT * FROM $goes", "1")
	p.awaitState(stays.Topic, processor.Running)
	p.stop()
}

func TestAWorkerCanStartBeforeAnyTopicExists(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	p := f.start("run", "-c", f.config(nil))
	f.eventually(func() error { return mentions(p.output(), "no topic matches") })
	s := f.source("t", 1, "id int32")
	s.Insert(1)
	f.send(s)
	f.await("SELECT * FROM $t", "1")
	p.stop()
}

func TestWorkersShareTopicsAndMoveFew(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	var sources []*debezium.Table
	for i := range 4 {
		sources = append(sources, f.source(fmt.Sprint("t", i), 3, "id int32"))
		sources[i].Insert(1)
	}
	f.send(sources...)
	config := f.config(quickSession(settings{"consumer.override.session.timeout.ms": 6000}))
	// owns waits until a worker has n topics, and returns how many events it has written to those.
	owns := func(p *process, n int) (events int64) {
		f.eventually(func() error {
			owned := 0
			events = 0
			for _, s := range sources {
				if status := p.status(s.Topic); status.State == processor.Running {
					owned, events = owned+1, events+status.Events
				}
			}
			if owned != n {
				return fmt.Errorf("a worker has %d topics, not %d", owned, n)
			}
			return nil
		})
		return events
	}
	first := f.start("run", "-c", config)
	f.eventually(func() error { return mentions(fmt.Sprint(owns(first, 4)), "4") })

	second := f.start("run", "-c", config)
	owns(second, 2)
	if kept := owns(first, 2); kept != 2 {
		t.Errorf("the topics that stayed were begun again: they count %d events", kept)
	}
	first.stop()
	for _, s := range sources {
		s.Insert(2)
	}
	f.send(sources...)
	for i := range sources {
		f.await(fmt.Sprint("SELECT * FROM $t", i), "1", "2")
	}
	second.stop()
	if fences := f.statements("lakesink.fence"); len(fences) > 0 {
		t.Errorf("an orderly handover needs no fence: %s", strings.Join(fences, "\n"))
	}
}

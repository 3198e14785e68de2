//go:build !real

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
)

var appending = settings{"table.mode": "append"}

func TestChangesThatAreSentAgainTakeEffectOnce(t *testing.T) {
	for name, prepare := range map[string]func(*debezium.Table, []debezium.Change){
		"without a runId":          func(s *debezium.Table, _ []debezium.Change) { s.Run = "" },
		"from MySQL without runId": func(s *debezium.Table, _ []debezium.Change) { s.Run, s.Server = "", 1 },
		"in the first transaction after a snapshot": func(_ *debezium.Table, changes []debezium.Change) {
			for i := range debezium.Together(changes...) {
				changes[i].Commit = 0
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			mirror, events := f.source("mirror", 2, "id int32, doc string?"), f.source("events", 2, "id int32, doc string?")
			config := f.config(settings{"overrides": "e", "overrides.e.topics": ".*events", "overrides.e.table.mode": "append"})
			var again []debezium.Change
			for _, s := range []*debezium.Table{mirror, events} {
				changes := slices.Concat([]debezium.Change{s.Next("c", nil, row{1, "first"})}, s.Halves(row{1}, row{4, unchanged}),
					[]debezium.Change{s.Next("c", nil, row{1, "second"})})
				prepare(s, changes)
				s.Emit(changes...)
				again = changes[1:3]
			}
			f.sync(config, mirror, events)
			for _, s := range []*debezium.Table{mirror, events} {
				if s.Run != "" {
					s.Restart()
				}
				s.Emit(again...)
			}
			f.sync(config, mirror, events)
			f.expect("SELECT * FROM $mirror", "4 | first", "1 | second")
			f.expect("SELECT id, _op, _unchanged FROM $events", "1 | INSERT | NULL", "1 | DELETE | NULL", `4 | INSERT | ["doc"]`, "1 | INSERT | NULL")
		})
	}
}

func TestRecordsThatTheProducerSendsTwiceTakeEffectOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	insertRange(s, 0, 3)
	s.Records = append(s.Records, s.Records[1:]...)
	f.sync(f.config(appending), s)
	f.expect("SELECT id FROM $t", "0", "1", "2")
}

func TestManyChangesAtOnePositionAreSentAgain(t *testing.T) {
	for _, run := range []string{"", "run-0"} {
		t.Run(run, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32")
			s.Run = run
			copied := slices.Repeat([]debezium.Change{s.Next("c", nil, nil)}, 100)
			for id := range copied {
				copied[id].After = row{id}
			}
			config := f.config(appending)
			s.Emit(copied[:6]...)
			f.sync(config, s)
			s.Emit(copied[6:70]...)
			f.sync(config, s)
			if run != "" {
				s.Restart()
			}
			s.Emit(copied[3:]...)
			f.sync(config, s)
			f.expect("SELECT count(*), count(DISTINCT id) FROM $t", "100 | 100")
		})
	}
}

func TestRepeatsThatCannotBeRecognisedMarkTheTable(t *testing.T) {
	for name, c := range map[string]struct{ before, between func(*debezium.Table) }{
		"records without keys": {func(s *debezium.Table) { s.Key = nil }, func(*debezium.Table) {}},
		"a MySQL failover":     {func(s *debezium.Table) { s.Server = 1 }, func(s *debezium.Table) { s.Server = 2 }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32")
			c.before(s)
			s.Insert(1)
			s.Restart()
			last := s.Next("c", nil, row{2})
			s.Emit(last)
			f.sync(f.config(appending), s) // a restart that repeats nothing
			s.Restart()
			c.between(s)
			s.Emit(last)
			f.marks(f.config(appending), s, "some may be here twice")
		})
	}
}

func TestARewindCopiesNoLaterRowsValue(t *testing.T) {
	for _, rows := range []int{1, 1000} {
		t.Run(fmt.Sprint(rows), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32, doc string?")
			s.Insert(1, "first")
			s.Now = s.Now.Add(time.Minute)
			middle := s.Now.Add(-30 * time.Second)
			s.Move(row{1}, row{4, unchanged})
			s.Move(row{4}, row{5, unchanged})
			s.Insert(1, "second")
			f.send(s)
			p, _ := f.startWorker(f.config(quickSession(settings{"flush.rows": rows})))
			for _, to := range []string{middle.Format(time.RFC3339), "start"} {
				f.awaitCommitted(s.Topic, 8)
				p.steer(0, "rewind", s.Topic, "--to", to)
				f.awaitCommitted(s.Topic, 8)
				f.expect("SELECT * FROM $t", "5 | first", "1 | second")
				f.expectCauses("t")
			}
			if rows == 1 && len(f.statements("incomplete.rewinding' =")) != 2 {
				t.Error("it was not marked while it was back in time")
			}
		})
	}
}

func TestADeletedConsumerGroupReplaysNoTruncate(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 2, "id int32")
	config := f.config(nil)
	s.Insert(1)
	s.Truncate()
	s.Insert(2)
	f.sync(config, s)
	f.sql("INSERT INTO $t VALUES (9)") // as a repair might
	_, err := f.admin().DeleteGroup(f.Context(), "connect-"+f.name)
	f.must(err)
	s.Insert(3)
	f.sync(config, s)
	f.expect("SELECT * FROM $t", "2", "3", "9")

	_, err = f.admin().DeleteGroup(f.Context(), "connect-"+f.name)
	f.must(err)
	s.Truncate() // this one is new
	s.Insert(4)
	f.sync(config, s)
	f.expect("SELECT * FROM $t", "4")
}

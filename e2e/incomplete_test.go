//go:build !real

package e2e

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/recording"
)

// ends is marks, or sync if the reason is empty.
func (f *fixture) ends(config string, t *debezium.Table, reason string) string {
	f.Helper()
	if reason == "" {
		return f.sync(config, t)
	}
	return f.marks(config, t, reason)
}

func TestATableThatHasDriftedIsMarked(t *testing.T) {
	inserts := func(s *debezium.Table) { s.Insert(9, "x") }
	for name, c := range map[string]struct {
		sql    []string
		events func(*debezium.Table)
		reason string
	}{
		"it is dropped":               {[]string{"DROP TABLE $t"}, inserts, "lacks the earlier rows"},
		"it is dropped, and all idle": {[]string{"DROP TABLE $t"}, func(*debezium.Table) {}, "lacks the earlier rows"},
		"it is replaced":              {[]string{"CREATE OR REPLACE TABLE $t (id INT, v STRING) USING DELTA"}, inserts, "not the one"},
		"it is made again with our properties": {
			[]string{"DROP TABLE $t", "CREATE TABLE $t (id INT, v STRING) USING DELTA TBLPROPERTIES ('lakesink.format' = '1')"}, inserts, "not the one"},
		"it is emptied":                {[]string{"DELETE FROM $t"}, func(s *debezium.Table) { s.Update(1, "x") }, "found no row"},
		"a delete finds no row":        {[]string{"DELETE FROM $t"}, func(s *debezium.Table) { s.Delete(1) }, "found no row"},
		"a key has two rows":           {[]string{"INSERT INTO $t VALUES (1, 'a')"}, func(s *debezium.Table) { s.Update(1, "x") }, "more than one row"},
		"its source is made again":     {nil, func(s *debezium.Table) { s.Insert(1, "x") }, "dropped and made again"},
		"and twice in the same batch":  {nil, func(s *debezium.Table) { inserts(s); inserts(s) }, "dropped and made again"},
		"a large value has no row yet": {nil, func(s *debezium.Table) { s.Move(row{7}, row{8, unchanged}) }, "left column v out"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32, v string?")
			s.Snapshot(row{1, "a"}, row{2, "b"})
			f.sync(f.config(nil), s)
			f.sql(c.sql...)
			c.events(s)
			f.marks(f.config(nil), s, c.reason)
			f.marks(f.config(settings{"flush.rows": 7}), s, c.reason)

			s.Restart()
			s.Snapshot(row{1, "c"}, row{2, "d"}, row{8, "e"}, row{9, "f"})
			if name == "a key has two rows" {
				f.marks(f.config(nil), s, c.reason) // no snapshot removes those
			} else {
				f.sync(f.config(nil), s)
			}
		})
	}
}

func TestAMarkOutlastsTheConsumerGroupUntilItIsCleared(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("renamed", 1, "id int32")
	config := f.config(quickSession(settings{"table.name": f.name + ".{source.table}"}))
	s.Update(1)
	f.marks(config, s, "renamed")
	_, err := f.admin().DeleteGroup(f.Context(), "connect-"+f.name)
	f.must(err)
	f.marks(config, s, "renamed")

	p, api := f.startWorker(config)
	p.awaitIncomplete(s.Topic, "found no row")
	api.await("/metrics", fmt.Sprintf(`lakesink_topic_incomplete{connector=%q,topic=%q} 1`, f.name, s.Topic))
	p.steer(0, "retry", s.Topic)
	f.mentions(f.start("status", "--url", p.url()).expectExit(1), f.table("renamed"), "To clear this")
	p.steer(0, "mark-complete", s.Topic)
	f.expectCauses("renamed")
	f.start("status", "--url", p.url()).expectExit(0)
}

func TestWhatOthersDoShowsWhileATopicIsIdleOrOnlyInserts(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	dropped, emptied := f.source("dropped", 1, "id int32"), f.source("emptied", 1, "id int32")
	dropped.Insert(1)
	emptied.Insert(0)
	f.send(dropped, emptied)
	p, _ := f.startWorker(f.config(quickSession(settings{"flush.rows": 1, "flush.rows.behind": 1})))
	f.awaitCommitted(dropped.Topic, 1)
	f.awaitCommitted(emptied.Topic, 1)
	f.sql("DROP TABLE $dropped", "TRUNCATE TABLE $emptied")
	insertRange(emptied, 1, 55)
	f.send(emptied)
	p.awaitIncomplete(emptied.Topic, "someone else removed rows")
	p.awaitIncomplete(dropped.Topic, "lacks the earlier rows")

	p.steer(0, "mark-complete", emptied.Topic)
	p.steer(0, "pause", emptied.Topic)
	p.steer(0, "resume", emptied.Topic) // which has the history read again
	emptied.Insert(55)
	f.send(emptied)
	f.awaitCommitted(emptied.Topic, 56)
	f.expectCauses("emptied")

	p.steer(0, "rewind", dropped.Topic, "--to", "start")
	f.await("SELECT * FROM $dropped", "1")
	p.awaitIncomplete(dropped.Topic)
}

func TestATableThatMySQLDropsIsMarked(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Server = 1
	f.createTopics(map[string]int32{s.Prefix: 1})
	drop := func(table string) {
		s.Now = s.Now.Add(time.Millisecond)
		f.produce(recording.Record{Topic: s.Prefix, Time: s.Now, Value: fmt.Appendf(nil,
			`{"source":{"connector":"mysql","name":%q,"db":"db","table":%q,"server_id":1,"file":"binlog.000001","pos":4,"row":0},"ts_ms":%d,`+
				`"databaseName":"db","ddl":"DROP TABLE %[2]s","tableChanges":[{"type":"DROP","id":"\"db\".\"%[2]s\""}]}`, s.Prefix, table, s.Now.UnixMilli())})
	}
	config := f.config(settings{"topics.regex": nil, "topics": s.Topic})
	drop("t") // before its first row
	s.Insert(1)
	drop("other")
	f.sync(config, s)
	drop("t")
	s.Insert(2)
	f.marks(config, s, "the source dropped or renamed its table")
	s.Restart()
	s.Snapshot(row{1}, row{2})
	f.sync(config, s)
}

func TestACompactedTopic(t *testing.T) {
	for life, reason := range map[string]string{"0": "deletes may be lost", "86400000": ""} {
		t.Run(life, func(t *testing.T) {
			f := newFixture(t)
			s := debezium.NewTable(f.prefix+"db.public.t", 1, "id int32, v string")
			s.Now = s.Now.Add(-time.Minute)
			_, err := f.admin().CreateTopic(f.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact"), "delete.retention.ms": &life}, s.Topic)
			f.must(err)
			compact := func(id int) {
				f.send(s)
				s.Insert(id, "in the active segment")
				f.send(s)
				env.FakeKafka.Compact()
			}
			s.Insert(1, "a")
			s.Insert(2, "a")
			s.Update(2, "b") // whose insert is compacted away
			compact(8)
			f.runOnce(f.config(nil))
			s.Delete(1)
			compact(9)
			if f.ends(f.config(nil), s, reason); reason == "" {
				f.expect("SELECT id FROM $t", "2", "8", "9")
			}
		})
	}
}

func TestAnOperatorDecidesOnTheRowsThatASnapshotLacked(t *testing.T) {
	for mode, live := range liveIn {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32, v string")
			config := f.config(quickSession(settings{"table.mode": mode, "snapshot.file.rows": 3}))
			s.Snapshot(rowsFrom(0, 10, "old")...)
			s.Snapshot(rowsFrom(1, 10, "old")...)
			f.marks(config, s, "1 rows that a snapshot lacked", "lakesink sweep --keep")
			p, api := f.startWorker(config)
			p.awaitIncomplete(s.Topic, "lacked")
			api.expect("POST "+f.topicPath(s.Topic, "/sweep"), settings{}, http.StatusBadRequest, "set keep")
			p.steer(0, "sweep", s.Topic, "--keep")
			f.expect("SELECT count(*) FROM $t WHERE "+live, "10")
			f.mentions(p.steer(2, "sweep", s.Topic), "no table of the topic has rows that wait")

			s.Snapshot(rowsFrom(3, 10, "new")...)
			s.Update(2, "changed since")
			s.Insert(20, "added since")
			f.send(s)
			f.await("SELECT v FROM $t WHERE id = 20", "added since")
			p.awaitIncomplete(s.Topic, "3 rows")
			f.mentions(p.steer(0, "sweep", s.Topic), "Removed 2 rows")
			f.expect("SELECT v, count(*) FROM $t WHERE "+live+" GROUP BY v", "new | 7", "changed since | 1", "added since | 1")
			f.expectCauses("t")
			f.eventually(func() error { return mentions(fmt.Sprint(f.stagedFiles()), "[]") })
		})
	}
}

func TestOnlyAWholeSnapshotClearsAMarkForMissingRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string?")
	config := f.config(nil)
	s.Insert(1, "a")
	s.Update(2, unchanged)
	f.marks(config, s)
	f.expectCauses("t", "missing", "unchanged")
	s.Snapshot(row{1, "a"}, row{2, "b"}) // it has all that the table has, but may be filtered
	f.marks(config, s)
	f.expectCauses("t", "missing")
	s.Restart()
	s.Snapshot(row{2, "b"}, row{3, "c"}) // its sweep is refused
	f.marks(config, s)
	f.expectCauses("t", "missing", "unswept")
	s.Truncate()
	f.sync(config, s)
}

func TestLostRecordsCanBeAccepted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	config := f.config(quickSession(nil))
	insertRange(s, 0, 2)
	f.sync(config, s)
	insertRange(s, 2, 5)
	f.expire(s, 4)
	p, _ := f.startWorker(config)
	p.awaitState(s.Topic, processor.Stopped, "expired", "lakesink accept")
	p.steer(0, "accept", s.Topic)
	f.await("SELECT * FROM $t", "0", "1", "4")
	p.stop()
	insertRange(s, 5, 8)
	f.expire(s, 7)
	f.marks(config, s, "expired") // the choice holds while the mark does
}

func TestOffsetsThatAreMovedForwardMarkTheTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Insert(0)
	f.sync(f.config(nil), s)
	insertRange(s, 1, 4)
	f.send(s)
	f.setOffsets("connect-"+f.name, s.Topic, 3)
	f.marks(f.config(nil), s, "offsets were moved")
}

func TestDebeziumsOwnTopicsLoseNothingWhenTheyExpire(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, transactions, notes := f.source("t", 1, "id int32"), f.sourceAt("db.transaction.x", 1, "id int32"), f.sourceAt("other.public.notes", 1, "id int32")
	transactions.Topic = s.Prefix + ".transaction"
	f.createTopics(map[string]int32{transactions.Topic: 1})
	for range 3 {
		plain(transactions, `{"id":"1"}`, `{"status":"BEGIN","id":"1","event_count":null,"data_collections":null,"ts_ms":1}`)
		plain(notes, `{"serverName":"db"}`, `{"ts_ms":1}`)
	}
	f.expire(transactions, 3)
	f.expire(notes, 2)
	s.Insert(1)
	f.sync(f.config(nil), s)
}

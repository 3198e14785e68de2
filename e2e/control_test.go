//go:build !real

package e2e

import (
	"net/http"
	"testing"
	"time"

	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/recording"
)

// steer runs one of the commands for a topic of the fixture's connector.
func (p *process) steer(code int, verb, topic string, more ...string) string {
	p.f.Helper()
	return p.f.start(append([]string{verb, p.f.name, topic, "--url", p.url()}, more...)...).expectExit(code)
}

func TestAPausedTopicWaitsWhileTheOthersGoOn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	a, b := f.source("a", 2, "id int32"), f.source("b", 1, "id int32")
	a.Insert(1)
	f.send(a)
	p, _ := f.startWorker(f.config(quickSession(nil)))
	f.await("SELECT * FROM $a", "1")
	f.mentions(p.steer(2, "pause", "nowhere"), "has no topic nowhere")
	p.steer(0, "pause", a.Topic)
	a.Insert(2)
	b.Insert(1)
	f.send(a, b)
	f.await("SELECT * FROM $b", "1")
	p.rest().await(f.topicPath(a.Topic, ""), `"state":"paused"`, `"lag":1`)
	f.expect("SELECT * FROM $a", "1")
	p.steer(0, "resume", a.Topic)
	f.await("SELECT * FROM $a", "1", "2")
}

func TestRetryGoesOnOnceTheCauseIsMended(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, n int32")
	f.sql("CREATE TABLE $t (id INT, n DATE)")
	s.Insert(1, 300)
	f.send(s)
	p, _ := f.startWorker(f.config(quickSession(nil)))
	p.awaitState(s.Topic, processor.Stopped, "DATE")
	f.mentions(f.start("status", "--url", p.url()).expectExit(1), "stopped", "error: "+s.Topic)
	f.sql("DROP TABLE $t")
	p.steer(0, "retry", s.Topic)
	f.await("SELECT * FROM $t", "1 | 300")
}

func TestSkipPassesOverOneRecordAndLeavesAMark(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, n int32")
	s.Insert(1, 1)
	s.Insert(2, 300)
	s.Records = append(s.Records, recording.Record{Topic: s.Topic, Value: []byte(`{"schema": {"type`), Time: s.Now})
	s.Insert(3, 3)
	f.send(s)
	p, api := f.startWorker(f.config(quickSession(settings{"column.types": "n:TINYINT"})))
	p.awaitState(s.Topic, processor.Stopped, "offset 1")
	f.mentions(p.steer(0, "skip", s.Topic), "offset 1")
	p.awaitState(s.Topic, processor.Stopped, "offset 2")
	api.expect("POST "+f.topicPath(s.Topic, "/skip"), settings{"partition": 0, "offset": 1}, http.StatusConflict, "only that record")
	p.steer(0, "skip", s.Topic)
	f.await("SELECT * FROM $t", "1 | 1", "3 | 3")
	api.await(f.topicPath(s.Topic, ""), `"state":"running"`, `"incomplete":"`)
	f.mentions(p.steer(2, "skip", s.Topic), "nothing to skip")

	p.steer(0, "mark-complete", s.Topic)
	if doubt := p.status(s.Topic).Incomplete; doubt != "" {
		t.Errorf("it is still incomplete: %s", doubt)
	}
}

func TestARewindMendsRowsAndEmptiesNoTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 2, "id int32, v string")
	s.Insert(1, "truncated")
	s.Truncate()
	s.Insert(2, "early")
	s.Now = s.Now.Add(time.Minute)
	middle := s.Now.Add(-30 * time.Second)
	s.Insert(3, "late")
	s.Insert(4, "deleted")
	s.Delete(4)
	f.send(s)
	p, _ := f.startWorker(f.config(quickSession(nil)))
	caughtUp := func(rows ...string) {
		f.Helper()
		f.await("SELECT * FROM $t", rows...)
		f.awaitCommitted(s.Topic, 7)
		f.expect("SELECT * FROM $t", rows...)
	}
	caughtUp("2 | early", "3 | late")
	f.sql("UPDATE $t SET v = 'damaged'", "INSERT INTO $t VALUES (9, 'not in the topic')")

	f.mentions(p.steer(2, "rewind", s.Topic, "--to", "yesterday"), "2026-01-31T09:30:00Z")
	f.mentions(p.steer(0, "rewind", s.Topic, "--to", middle.Format(time.RFC3339)), "by 4 records")
	caughtUp("2 | damaged", "3 | late", "9 | not in the topic")
	f.mentions(p.steer(0, "rewind", s.Topic, "--to", "start"), "by 7 records")
	caughtUp("2 | early", "3 | late", "9 | not in the topic")
	if fences := f.statements("lakesink.fence"); len(fences) > 0 {
		t.Errorf("two rewinds sent these fences: %q", fences)
	}
}

func TestReplayedDeadLettersOverwriteNoNewerRow(t *testing.T) {
	for mode, current := range map[string]string{"mirror": "true", "soft-delete": "NOT _deleted", "history": "_valid_to IS NULL"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32, n int32")
			s.Insert(1, 1)
			s.Update(1, 301) // is still the latest
			s.Insert(2, 302)
			s.Update(2, 2)
			s.Insert(3, 303)
			s.Delete(3)
			s.Insert(4, 304)
			s.Update(4, 305)
			s.Insert(5, 100_000) // does not fit the wider column either
			f.send(s)
			_, api := f.startWorker(f.clusterConfig(nil))
			put := func(columnType string, status int) {
				api.expect("PUT "+f.path("/config"), f.connector(merged(f.tolerant(), settings{"table.mode": mode, "column.types": "n:" + columnType})), status)
			}
			put("TINYINT", http.StatusCreated)
			f.awaitCommitted(s.Topic, 10)
			api.await(f.topicPath(s.Topic, ""), `"dead_letters":6`)
			api.expect("GET "+f.topicPath(s.Topic, "/dead-letters"), nil, http.StatusOK, `"stage":"TASK_PUT"`, "TINYINT")

			f.sql("ALTER TABLE $t SET TBLPROPERTIES ('delta.enableTypeWidening' = 'true')", "ALTER TABLE $t ALTER COLUMN n TYPE SMALLINT")
			put("SMALLINT", http.StatusOK)
			api.await(f.topicPath(s.Topic, ""), `"state":"running"`, `"set_aside":0`)
			replay := func() string { return f.start("replay", f.name, s.Topic, "--url", api.url).expectExit(1) }
			f.mentions(replay(), "3 applied, 2 superseded by later changes, 1 left", "SMALLINT")
			f.expect("SELECT id, n FROM $t WHERE "+current, "1 | 301", "2 | 2", "4 | 305")
			api.await(f.topicPath(s.Topic, ""), `"dead_letters":1`)

			s.Update(1, 7)
			f.send(s)
			f.awaitCommitted(s.Topic, 11)
			replay()
			f.expect("SELECT id, n FROM $t WHERE "+current, "1 | 7", "2 | 2", "4 | 305")
		})
	}
}

//go:build !real

package e2e

import (
	"errors"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/processor"
)

// In these recordings, the order of events decides what a topic folds to.
func TestDiffFindsTheRecordingsEqualToTheirTopics(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"pg-key-moves", "pg-truncate", "pg-restart", "pg-evolve"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			r, config := f.replay(name), f.config(nil)
			f.runOnce(config)
			rows := 0
			for _, table := range r.Tables {
				rows += len(table.Rows)
			}
			if report := f.diff(0, "-c", config, "--source", "kafka").counts(rows, rows); report.Unsettled != 0 || len(report.Tables) != len(r.Tables) {
				t.Errorf("%d tables, with %d keys unsettled", len(report.Tables), report.Unsettled)
			}
		})
	}
}

func TestDiffRepairsEveryTypeIntoTheColumnsThatAUserChose(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.replay("pg-types")
	config := f.config(settings{"column.types": "c_int_array:ARRAY<INT>, c_text_array:ARRAY<STRING>, c_jsonb:VARIANT, c_timestamp6:TIMESTAMP, " +
		"c_timestamptz:STRING, c_date:TIMESTAMP_NTZ, c_numeric:STRING, c_numeric_38_10:DOUBLE, c_real:DOUBLE, c_bytea:STRING"})
	f.runOnce(config)
	rows := f.query(f.expand("SELECT * FROM $all_types"))
	f.diff(0, "-c", config, "--source", "kafka").counts(len(rows), len(rows))
	f.sql("DELETE FROM $all_types")
	f.diff(0, "-c", config, "--source", "kafka", "--repair", "--url", f.noWorker()).counts(len(rows), 0)
	f.expect("SELECT * FROM $all_types", rows...)
}

func TestDiffRepairsEachModeFromItsTopic(t *testing.T) {
	t.Parallel()
	for mode, current := range map[string]string{"mirror": "true", "soft-delete": "NOT _deleted", "history": "_valid_to IS NULL"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32, v string, doc string?")
			config := f.config(settings{"table.mode": mode})
			for id := 1; id <= 5; id++ {
				s.Insert(id, "old", "doc")
			}
			s.Update(1, "new", unchanged)
			s.Delete(4)
			s.Move(row{5, "old", nil}, row{6, "moved", unchanged})
			f.sync(config, s)
			args := []string{"-c", config, "--source", "kafka"}
			f.diff(0, args...).counts(4, 4)

			f.sql("UPDATE $t SET v = 'bad' WHERE id = 1", "UPDATE $t SET id = 9 WHERE id = 2", "UPDATE $t SET v = 'bad' WHERE id = 3")
			s.Update(3, "on its way", "doc")
			f.send(s)
			f.diff(1, args...).finds("changed 1: v", "missing 2", "extra 9").says("1 unsettled", "No worker runs")
			f.diff(1, append(args, "--repair", "--url", f.noWorker())...).says("3 repaired", ": not proven\n")
			f.expect("SELECT id, v, doc FROM $t WHERE "+current, "1 | new | doc", "2 | old | doc", "3 | bad | doc", "6 | moved | doc")

			f.runOnce(config)
			f.diff(0, args...).counts(4, 4).says(": equal\n")
			if staged := f.stagedFiles(); len(staged) > 0 {
				t.Errorf("files are left in staging: %q", staged)
			}
		})
	}
}

func TestDiffAppliesAConnectorsColumnRules(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, source := f.origin("t", 1, "id int32, email string, card string, note string, old string")
	s.Insert(1, "a@example.com", "4111", "n", "o")
	s.Insert(2, "c@example.com", "4222", "n", "p")
	config := f.config(settings{"column.hash": "email", "column.hash.key": "a key of the test", "column.redact": "card", "column.exclude": "note", "column.rename": "old:new"})
	f.sync(config, s)
	f.sql("CREATE TABLE "+source+" (id INT, email STRING, card STRING, note STRING, old STRING)",
		"INSERT INTO "+source+" VALUES (1, 'a@example.com', '4111', 'n', 'o'), (2, 'c@example.com', '4333', 'other', 'p')",
		"UPDATE $t SET email = repeat('0', 64), new = 'o' WHERE id = 2")

	args := []string{"--source", "databricks", "--source-table", source, "--target-table", "$t", "--key", "id", "--settle", "1ms", "--repair", "--url", f.noWorker()}
	f.diff(2, args...).says("a repair must not race it")
	report := f.diff(0, append(args, "-c", config)...).finds("changed 2: email new").says("1 repaired")
	if strings.Contains(report.text, "example.com") {
		t.Error("the report shows a value that the connector hides")
	}
	f.expect("SELECT id, length(email), card, new FROM $t", "1 | 64 | NULL | o", "2 | 64 | NULL | p")
}

func TestDiffTellsLagFromDamageAndPausesToRepair(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, source := f.origin("t", 2, "id int32, n int32")
	s.Insert(1, 1)
	s.Insert(2, 2)
	f.send(s)
	config := f.config(quickSession(merged(f.tolerant(), settings{"topics.regex": s.Topic})))
	p, _ := f.startWorker(config)
	f.awaitCommitted(s.Topic, 2)
	f.sql("ALTER TABLE $t ADD CONSTRAINT no_three CHECK (n <> 3)")
	s.Insert(3, 3)
	f.send(s)
	f.awaitCommitted(s.Topic, 3)
	f.sql("ALTER TABLE $t DROP CONSTRAINT no_three", "CREATE TABLE "+source+" (id INT, n INT)", "INSERT INTO "+source+" VALUES (1, 10), (2, 2), (3, 3)")
	args := []string{"-c", config, "--source", "databricks", "--source-table", source, "--target-table", "$t", "--settle", "1ms", "--url", p.url()}

	// The change of row 1 waits in the topic; that of row 3 was set aside.
	p.steer(0, "pause", s.Topic)
	s.Update(1, 10)
	f.send(s)
	f.diff(1, append(args, "--wait", "1ms")...).finds("missing 3").says("1 unsettled", "did not catch up")
	reads := f.diffReads("t")
	waiting := f.startDiff(append(args, "--format", "json")...)
	f.eventually(func() error {
		if f.diffReads("t") < reads+2 {
			return errors.New("the diff has not had its second look")
		}
		return nil
	})
	p.steer(0, "resume", s.Topic)
	f.mentions(waiting.expectExit(1), `"missing": 1`, `"changed": 0`, `"unsettled": 0`)

	f.diff(2, append(args, "--repair", "--url", f.noWorker())...).says("cannot be paused, so nothing was written")
	f.expect("SELECT * FROM $t", "1 | 10", "2 | 2")
	f.diff(0, append(args, "--repair")...).says("1 repaired", "now marked complete")
	s.Insert(4, 4)
	f.send(s)
	f.await("SELECT * FROM $t", "1 | 10", "2 | 2", "3 | 3", "4 | 4")
	if status := p.status(s.Topic); status.State != processor.Running || status.DeadLetters != 0 {
		t.Errorf("after the repair: %+v", status)
	}
}

func TestDiffGoesOnPastATableThatItCannotCompare(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	a, b, events := f.source("a", 1, "id int32"), f.source("b", 1, "id int32"), f.source("events", 1, "id int32")
	a.Insert(1)
	b.Insert(1)
	events.Insert(1)
	config := f.config(settings{"overrides": "log", "overrides.log.topics": ".*events", "overrides.log.table.mode": "append"})
	f.sync(config, a, b, events)
	f.sql("DROP TABLE $a", "DELETE FROM $b")
	f.diff(2, "-c", config, "--source", "kafka").finds("missing 1").says("not compared", "there is no table "+f.table("a"), "skipped "+events.Topic)
	f.diff(1, "-c", config, "--source", "kafka", "--topic", b.Topic).finds("missing 1")
	f.diff(1, "-c", config, "--source", "kafka", "--target-table", f.name+".b").finds("missing 1")
}

//go:build !real

package e2e

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/recording"
)

// is expects this verdict on the whole.
func (r diffReport) is(want diff.Verdict) diffReport {
	r.f.Helper()
	if r.Verdict != want {
		r.f.Fatalf("the verdict is %q, want %q:\n%s", r.Verdict, want, r.text)
	}
	return r
}

// origin makes a topic as source does, and names a table of the workspace that can stand for the one behind it.
func (f *fixture) origin(name string, partitions int32, columns string) (*debezium.Table, string) {
	f.Helper()
	schema := f.name + "_origin"
	f.query("CREATE SCHEMA IF NOT EXISTS main." + schema)
	return f.sourceAt("db."+schema+"."+name, partitions, columns), "main." + schema + "." + name
}

func TestDiffProvesNothingWhileChangesWait(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, source := f.origin("t", 1, "id int32")
	config := f.config(nil)
	s.Insert(1)
	f.sync(config, s)
	topic, database := []string{"-c", config, "--source", "kafka"}, []string{"-c", config, "--source", "databricks", "--settle", "1ms"}
	s.Insert(2)
	s.Insert(3)
	f.send(s)
	f.sql("CREATE TABLE "+source+" (id INT)", "INSERT INTO "+source+" VALUES (1), (2), (3)")

	f.diff(1, database...).is(diff.Unproven).counts(3, 1).says("2 unsettled")
	f.diff(1, append(database, "--repair", "--url", f.noWorker())...).is(diff.Unproven)
	f.diff(1, topic...).is(diff.Unproven).says("has yet to apply 2 records", "up to offsets [1], not the source database")
	for _, name := range []string{"report.html", "report.csv"} {
		path := filepath.Join(f.TempDir(), name)
		f.startDiff(append(topic, "-o", path)...).expectExit(1)
		text, err := os.ReadFile(path)
		f.must(err)
		if f.mentions(string(text), "has yet to apply 2 records"); strings.Contains(string(text), `class="good"`) {
			t.Errorf("%s shows something as good:\n%s", name, text)
		}
	}

	f.runOnce(config)
	f.diff(0, database...).is(diff.Equal).says("against  table " + source + " in Databricks")
	if r := f.diff(0, topic...).is(diff.Equal); !slices.Equal(r.Tables[0].Offsets, []int64{3}) {
		t.Errorf("the report names the offsets %v", r.Tables[0].Offsets)
	}
	f.produce(recording.Record{Topic: s.Topic, Value: []byte("{no record")})
	f.diff(1, topic...).is(diff.Unproven).says("has yet to apply 1 record")
}

func TestDiffProvesNothingOfWhatItDidNotRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	a, source := f.origin("a", 1, "id int32, doc string")
	empty, emptySource := f.origin("empty", 1, "id int32")
	events := f.source("events", 1, "id int32")
	a.Insert(1, "one")
	a.Insert(2, "two")
	a.Update(2, unchanged)
	a.Insert(3, "three")
	events.Insert(1)
	config := f.config(settings{"overrides": "log", "overrides.log.topics": ".*events", "overrides.log.table.mode": "append"})
	f.sync(config, a, events)
	f.sql("CREATE TABLE "+source+" (id INT, doc STRING)", "INSERT INTO "+source+" VALUES (1, 'one'), (2, 'two'), (3, 'three')", "CREATE TABLE "+emptySource+" (id INT)")

	f.diff(1, "-c", config, "--source", "kafka").is(diff.Unproven).says(": equal\n", "skipped "+events.Topic)
	database := []string{"-c", config, "--source", "databricks", "--topic", a.Topic + "," + empty.Topic}
	f.diff(0, database...).is(diff.Equal).says("no rows  " + empty.Topic)
	f.sql("INSERT INTO " + emptySource + " VALUES (1)")
	f.diff(1, database...).is(diff.Unproven).says("skipped "+empty.Topic, "has rows")

	var expired kadm.Offsets
	expired.AddOffset(a.Topic, 0, 2, -1)
	_, err := f.admin().DeleteRecords(f.Context(), expired)
	f.must(err)
	topic := []string{"-c", config, "--source", "kafka", "--topic", a.Topic}
	f.diff(1, topic...).is(diff.Unproven).says("2 unchecked", "has expired, so 1 key", "lacks a value of 1 row")
	f.diff(0, append(topic, "--only", "source", "--ignore", "doc")...).is(diff.EqualInPart)
	f.sql("DELETE FROM $a")
	f.diff(1, append(topic, "--only", "target")...).is(diff.Unproven).says("No row was compared")
}

func TestOnlyItsDatabaseProvesAnIncompleteTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, source := f.origin("t", 1, "id int32, n int32")
	config := f.config(nil)
	s.Insert(1, 1)
	f.sync(config, s)
	f.sql("CREATE TABLE "+source+" (id INT, n INT)", "INSERT INTO "+source+" VALUES (1, 1)", "CREATE TABLE $other (id INT, n INT)", "INSERT INTO $other VALUES (1, 1)")
	const marks = `ALTER TABLE $t SET TBLPROPERTIES ('lakesink.incomplete.lost' = '{"since":"2026-01-01T00:00:00Z","text":"rows were lost","remedy":"compare"}')`
	f.sql(marks)
	f.diff(1, "-c", config, "--source", "kafka").is(diff.Unproven).says("incomplete: rows were lost")

	for args, proves := range map[string]bool{
		"":                  true,
		"--target-table $t": true,
		"--where id>0":      false,
		"--ignore n":        false,
		"--only source":     false,
		"--tolerance 1":     false,
		"--target-table $t --source-table $other": false,
	} {
		f.sql(marks)
		r := f.diff(0, append([]string{"-c", config, "--source", "databricks"}, strings.Fields(args)...)...).says("incomplete: rows were lost")
		if r.Tables[0].ProvenEqual != proves || (len(f.causes("t")) == 0) != proves {
			t.Errorf("with %q, that the table is proven equal and loses its mark should be %t", args, proves)
		}
	}

	f.sql(marks)
	p, _ := f.startWorker(config)
	p.awaitIncomplete(s.Topic, "rows were lost")
	f.diff(0, "-c", config, "--source", "databricks", "--url", f.noWorker()).says("could not be marked complete")
	f.diff(0, "-c", config, "--source", "databricks", "--url", p.url()).says("is now marked complete")
	p.awaitIncomplete(s.Topic)
}

func TestTheSourcesOfOneTableAnswerForEachOthersKeys(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	a, b := f.source("a", 1, "id int32"), f.source("b", 1, "id int32")
	a.Insert(1)
	b.Insert(2)
	config := f.config(settings{"table.name": f.name + ".both"})
	f.sync(config, a, b)
	f.diff(0, "-c", config, "--source", "kafka").is(diff.Equal)
	f.sql("INSERT INTO $both VALUES (3)")
	f.diff(1, "-c", config, "--source", "kafka").is(diff.Unproven).says("so 1 key of the target could not be checked")
}

func TestDiffDoesNotTakeTextForItsNumber(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, source := f.origin("t", 1, "id int32, code int32")
	config := f.config(f.tolerant())
	s.Insert(1, 7)
	s.Insert(2, 8)
	f.sync(config, s)
	f.sql("CREATE TABLE "+source+" (id INT, code STRING)", "INSERT INTO "+source+" VALUES (1, '007'), (2, '8')")
	database := []string{"-c", config, "--source", "databricks", "--settle", "1ms"}
	f.diff(1, database...).finds("changed 1: code").says("007 -> 7")
	f.diff(1, append(database, "--repair", "--url", f.noWorker())...).says("cannot keep the source's text")

	// The offsets pass the record as they did for a sink that stored it as 7.
	s.Columns = debezium.Columns("id int32, code string")
	topic := []string{"-c", config, "--source", "kafka"}
	for i, step := range []struct {
		text string
		code int
	}{{"007", 1}, {"7.0", 1}, {"7", 0}} {
		s.Update(1, step.text)
		f.send(s)
		f.setOffsets("connect-"+f.name, s.Topic, int64(3+i))
		f.diff(step.code, topic...)
	}

	f.sql("CREATE TABLE $a (id STRING)", "CREATE TABLE $b (id INT)", "INSERT INTO $a VALUES ('007')", "INSERT INTO $b VALUES (7)")
	f.diff(2, diffAB("--key", "id", "--repair")...).finds("missing 007", "extra 7").says("refused", "cannot keep the source's text")
	f.expect("SELECT * FROM $b", "7")
}

func TestATopicVouchesForOldRowsOnlyByANewColumnsDefault(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Insert(1)
	s.Columns = debezium.Columns("id int32, note string?, state string")
	s.Columns[2].Default = "new"
	s.Insert(2, "n", "paid")
	config := f.config(nil)
	f.sync(config, s)
	for set, code := range map[string]int{"note = NULL, state = 'new'": 0, "note = NULL, state = NULL": 1, "note = 'made up', state = 'new'": 1} {
		f.sql("UPDATE $t SET " + set + " WHERE id = 1")
		f.diff(code, "-c", config, "--source", "kafka")
	}
}

// The table is set by hand, so that the topic is held to the source's rows and not to the sink's.
func TestATopicFoldsAShiftOfKeysAsItsSourceDoes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 2, "id int32, v string")
	config := f.config(nil)
	for id, v := range []string{"a", "b", "c", "c"} {
		s.Insert(id, v)
	}
	f.sync(config, s)
	var commit int64
	for id, v := range []string{"a", "b", "c", "c"} {
		halves := s.Halves(row{id, v}, row{id + 1, v})
		commit = cmp.Or(commit, halves[0].Commit)
		halves[0].Commit, halves[1].Commit = commit, commit
		s.Emit(halves...)
	}
	f.send(s)
	ends, err := f.admin().ListEndOffsets(f.Context(), s.Topic)
	f.must(err)
	f.setOffsets("connect-"+f.name, s.Topic, ends[s.Topic][0].Offset, ends[s.Topic][1].Offset)

	f.sql("DELETE FROM $t", "INSERT INTO $t VALUES (4, 'c')")
	f.diff(1, "-c", config, "--source", "kafka").finds("missing 1", "missing 2", "missing 3")
	f.sql("INSERT INTO $t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
	f.diff(0, "-c", config, "--source", "kafka").counts(4, 4)
}

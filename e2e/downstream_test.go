//go:build real

package e2e

import (
	"bufio"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestAChangeFeedReaderFollowsAFenceATruncateAndANewColumn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string?")
	config := f.config(settings{"table.change.feed": true})
	s.Insert(1, "a")
	f.sync(config, s)

	f.setOffsets("connect-"+f.name, s.Topic, 1) // offsets that are not ours call for a fence
	s.Update(1, "b")
	s.Truncate()
	s.Insert(2, "c")
	s.Columns = debezium.Columns("id int32, v string?, added int32?")
	s.Insert(3, "d", 7)
	f.marks(config, s, "the offsets were moved")
	if fences := f.statements("lakesink.fence"); len(fences) != 1 {
		t.Fatalf("fences: %q", fences)
	}

	name := strings.ReplaceAll(workspace.SparkName(f.table("t")), "`", "")
	rows, err := env.Workspace.SparkSQL(f.Context(), "SELECT concat_ws(' ', _change_type, id, v, added) FROM table_changes('"+name+"', 0) "+
		"ORDER BY _commit_version, id, v")
	f.must(err)
	var got []string
	for _, r := range rows {
		got = append(got, *r[0])
	}
	want := []string{"insert 1 a", "update_preimage 1 a", "update_postimage 1 b", "delete 1 b", "insert 2 c", "insert 3 d 7"}
	if !slices.Equal(got, want) {
		t.Errorf("the change feed is %q, want %q", got, want)
	}
}

// Databricks says that a change of properties ends a streaming read. Delta's own reader goes on.
func TestAStreamingReaderOnSparkOutlastsAFence(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	config := f.config(settings{"table.change.feed": true})
	s.Insert(1)
	f.sync(config, s)

	reader, err := env.Workspace.PySpark(f.Context(), "testdata/stream_changes.py", workspace.SparkName(f.table("t")), t.TempDir())
	f.must(err)
	var complaints strings.Builder
	reader.Stderr = &complaints
	input, err := reader.StdinPipe()
	f.must(err)
	pipe, err := reader.StdoutPipe()
	f.must(err)
	f.must(reader.Start())
	output := bufio.NewReader(pipe)
	first, _ := output.ReadString('\n') // all is judged once it has ended

	f.setOffsets("connect-"+f.name, s.Topic, 1) // offsets that are not ours call for a fence
	s.Insert(2)
	f.marks(config, s, "the offsets were moved")
	f.must(input.Close())
	rest, _ := io.ReadAll(output)
	fences := f.statements("lakesink.fence")
	if err := reader.Wait(); err != nil || first+string(rest) != "started\ninsert 1\ninsert 2\n" || len(fences) != 1 {
		t.Errorf("after the fences %q the reader ended with %v:\n%s%s%s", fences, err, first, rest, &complaints)
	}
}

// It changes Spark's settings, so it is not parallel.
func TestTimestampsWithoutAZoneAreNotMovedToTheWarehouses(t *testing.T) {
	f := newFixture(t)
	for key, value := range map[string]string{
		"spark.sql.session.timeZone": "America/New_York", "spark.sql.parquet.inferTimestampNTZ.enabled": "false",
	} {
		was, err := env.Workspace.SparkSQL(f.Context(), "SET "+key)
		f.must(err)
		_, err = env.Workspace.SparkSQL(f.Context(), "SET "+key+"="+value)
		f.must(err)
		defer func() {
			_, err := env.Workspace.SparkSQL(f.Context(), "SET "+key+"="+*was[0][1])
			f.must(err)
		}()
	}
	s := f.source("t", 1, "id int32, at int64 io.debezium.time.MicroTimestamp")
	s.Insert(1, time.Date(2026, 3, 8, 2, 30, 0, 123456000, time.UTC).UnixMicro()) // New York has no such time
	s.Insert(2, time.Date(1, 1, 1, 0, 0, 0, 1000, time.UTC).UnixMicro())
	f.sync(f.config(nil), s)
	f.expect("SELECT CAST(at AS STRING) FROM $t", "2026-03-08 02:30:00.123456", "0001-01-01 00:00:00.000001")
}

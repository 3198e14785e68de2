//go:build !real

package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
)

func rowsFrom(first, end int, value string) []row {
	var rows []row
	for id := first; id < end; id++ {
		rows = append(rows, row{id, value})
	}
	return rows
}

func TestASecondSnapshot(t *testing.T) {
	const swept, unswept = "new | 19", "old | 1"
	whole := func(s *debezium.Table) { s.Snapshot(rowsFrom(1, 20, "new")...) }
	for name, c := range map[string]struct {
		settings settings
		snapshot func(s *debezium.Table)
		mark     string
		rows     []string
	}{
		"sweeps":           {nil, whole, "", []string{swept}},
		"truncates":        {settings{"snapshot.replace": "truncate"}, whole, "", []string{swept}},
		"replaces nothing": {settings{"snapshot.replace": "off"}, whole, "", []string{swept, unswept}},
		"as literals":      {settings{"staging": "none"}, whole, "staging=none has no place", []string{swept, unswept}},
		"of a shared table": {settings{"table.shared": true, "snapshot.replace": "truncate"}, whole, "other sources feed",
			[]string{swept, unswept}},
		"that lacks too many": {nil, func(s *debezium.Table) { s.Snapshot(rowsFrom(3, 20, "new")...) },
			"3 of 20 rows would go", []string{"new | 17", "old | 3"}},
		"in the middle of a run": {nil, func(s *debezium.Table) {
			s.Run = "run-0"
			whole(s)
		}, "may be filtered", []string{swept, unswept}},
		"that is a quiet table's first news of a run": {nil, func(s *debezium.Table) {
			for _, read := range s.Reads(rowsFrom(1, 20, "new")...) {
				read.Commit = read.LSN - 1
				s.Emit(read)
			}
		}, "may be filtered", []string{swept, unswept}},
		"without a runId": {nil, func(s *debezium.Table) {
			s.Run = ""
			whole(s)
		}, "may be filtered", []string{swept, unswept}},
		"in the middle of a run, that lacks nothing": {nil, func(s *debezium.Table) {
			s.Run = "run-0"
			s.Snapshot(rowsFrom(0, 20, "new")...)
		}, "", []string{"new | 20"}},
		"without a start marker": {nil, func(s *debezium.Table) { s.Emit(s.Reads(rowsFrom(0, 20, "new")...)[1:]...) },
			"start marker was not seen", []string{swept, unswept}},
		"with a streamed change in it": {nil, func(s *debezium.Table) {
			reads := s.Reads(rowsFrom(1, 20, "new")...)
			s.Emit(reads[:9]...)
			s.Update(1, "new")
			s.Emit(reads[9:]...)
		}, "a streamed change came before", []string{swept, unswept}},
		"that is interrupted and begun again": {nil, func(s *debezium.Table) {
			s.Emit(s.Reads(rowsFrom(0, 20, "first try")...)[:12]...)
			s.Restart()
			whole(s)
		}, "", []string{swept}},
		"that is incremental": {nil, func(s *debezium.Table) {
			for _, read := range s.Reads(rowsFrom(1, 20, "new")...) {
				read.Snapshot = "incremental"
				s.Emit(read)
			}
		}, "", []string{swept, unswept}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 3, "id int32, v string")
			config := f.config(merged(settings{"snapshot.file.rows": 8}, c.settings))
			s.Snapshot(rowsFrom(0, 20, "old")...)
			if log := f.sync(config, s); strings.Contains(log, "WARN") || len(f.statements("BY SOURCE")) > 0 {
				t.Errorf("a snapshot into a new table has nothing to replace:\n%s", log)
			}
			if loads := len(f.statements("parquet.")) + len(f.statements("FROM (VALUES")); loads != 3 {
				t.Errorf("20 rows took %d loads of 8", loads)
			}
			s.Restart()
			c.snapshot(s)
			if log := f.ends(config, s, c.mark); len(f.statements("BY SOURCE")) > 0 {
				f.mentions(log, "RESTORE TABLE")
			}
			f.expect("SELECT v, count(*) FROM $t GROUP BY v", c.rows...)
			if files := f.stagedFiles(); len(files) > 0 && !strings.Contains(strings.Join(f.statements("ALTER"), ""), `"sweep":`) {
				t.Errorf("files are left: %v", files)
			}
		})
	}
}

func TestASnapshotThatTruncatesInTheModesThatKeepRows(t *testing.T) {
	for mode, c := range map[string]struct{ current, rows string }{"soft-delete": {"NOT _deleted", "6"}, "history": {"_valid_to IS NULL", "11"}} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32, v string")
			s.Snapshot(rowsFrom(0, 6, "old")...)
			s.Snapshot(rowsFrom(1, 6, "new")...)
			f.sync(f.config(settings{"table.mode": mode, "snapshot.replace": "truncate", "snapshot.file.rows": 2}), s)
			f.expect("SELECT v, count(*) FROM $t WHERE "+c.current+" GROUP BY v", "new | 5")
			f.expect("SELECT count(*) FROM $t", c.rows)
		})
	}
}

func (f *fixture) files(method, path string) {
	f.Helper()
	req, err := http.NewRequestWithContext(f.Context(), method, env.Workspace.URL+"/api/2.0/fs/files"+path, strings.NewReader("x"))
	f.must(err)
	req.Header.Set("Authorization", "Bearer "+env.Workspace.Token)
	req.Header.Set("Content-Type", "application/octet-stream")
	resp, err := http.DefaultClient.Do(req)
	f.must(err)
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusNoContent {
		f.Fatalf("%s %s: %s", method, path, resp.Status)
	}
}

func TestASnapshotAcrossRestarts(t *testing.T) {
	for _, lose := range []bool{false, true} {
		t.Run(map[bool]string{false: "keeps its keys", true: "with a key file lost"}[lose], func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32, v string")
			config := f.config(settings{"snapshot.file.rows": 4, "snapshot.sweep.limit": "100%"})
			s.Snapshot(rowsFrom(0, 20, "old")...)
			s.Restart()
			reads := s.Reads(rowsFrom(1, 20, "new")...)
			s.Emit(reads[:12]...)
			f.sync(config, s)

			keys := f.stagedFiles()
			if len(keys) != 3 {
				t.Fatalf("three loads left %v", keys)
			}
			dir := keys[0][:strings.LastIndex(keys[0], "/")]
			f.files(http.MethodPut, dir+"/batch-"+strings.Repeat("a", 26)+".parquet") // as a crash leaves it
			f.files(http.MethodPut, dir+"/notes.txt")
			want, mark := []string{"new | 19"}, ""
			if lose {
				f.files(http.MethodDelete, keys[1])
				want, mark = append(want, "old | 1"), "a file of its keys is gone"
			}
			s.Emit(reads[12:]...)
			f.ends(config, s, mark)
			f.expect("SELECT v, count(*) FROM $t GROUP BY v", want...)
			f.ends(config, s, mark)
			if left := f.stagedFiles(); len(left) != 1 || left[0] != dir+"/notes.txt" {
				t.Errorf("only the user's file should be left, not %v", left)
			}
		})
	}
}

func TestSQLRunsAroundSnapshotsAndStreams(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string")
	f.sql("CREATE TABLE $calls (n BIGINT, hook STRING, seen BIGINT) USING DELTA")
	hooks := settings{}
	for _, hook := range []string{"before.snapshot", "after.snapshot", "before.stream", "after.stream"} {
		hooks["sql."+hook] = f.expand("INSERT INTO $calls SELECT (SELECT count(*) FROM $calls), '" + hook + "', count(*) FROM {table}")
	}
	s.Insert(0, "a")
	s.Snapshot(rowsFrom(0, 3, "b")...)
	s.Insert(3, "c")
	f.sync(f.config(hooks), s)
	f.expect("SELECT * FROM $calls", "0 | before.stream | 0", "1 | after.stream | 1", "2 | before.snapshot | 1", "3 | after.snapshot | 3",
		"4 | before.stream | 3", "5 | after.stream | 4")

	s.Insert(4, "d")
	f.stops(f.config(settings{"sql.before.stream": "SELECT nothing FROM {table}"}), s, "sql.before", "UNRESOLVED_COLUMN")
}

func TestASweepByAKeyThatIsATimestampWithoutAZone(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "at int64 io.debezium.time.MicroTimestamp, v int32")
	config := f.config(settings{"snapshot.file.rows": 2, "snapshot.sweep.limit": "50%"})
	s.Snapshot(row{-1, 1}, row{1, 2}, row{2, 3}, row{3, 4})
	f.sync(config, s)
	s.Restart()
	s.Snapshot(row{-1, 1}, row{1, 2}, row{3, 4})
	f.sync(config, s)
	f.expect("SELECT v FROM $t", "1", "2", "4")
}

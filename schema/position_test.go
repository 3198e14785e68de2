package schema_test

import (
	"fmt"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

func position(t testing.TB, source string) schema.Position {
	t.Helper()
	value := `{"op":"t","before":null,"after":null,"source":{` + source + `}}`
	return decode(t, newDecoder(t, schema.Options{}), record("", value)).Position
}

func postgres(commit string, lsn int) string {
	if commit != "null" {
		commit = `\"` + commit + `\"`
	}
	return fmt.Sprintf(`"sequence":"[%s,\"%d\"]","lsn":%[2]d`, commit, lsn)
}

func mysql(server int, file string, pos, row int) string {
	return fmt.Sprintf(`"server_id":%d,"file":%q,"pos":%d,"row":%d,"sequence":null`, server, file, pos, row)
}

func gtid(id, file string, pos int) string {
	return fmt.Sprintf(`"gtid":%q,`, id) + mysql(1, file, pos, 0)
}

func sqlServer(commit, change string, serial int) string {
	return fmt.Sprintf(`"commit_lsn":%q,"change_lsn":%q,"event_serial_no":%d`, commit, change, serial)
}

func TestComparePositions(t *testing.T) {
	sign := func(order int, ok bool) string {
		if !ok {
			return "?"
		}
		return []string{"<", "=", ">"}[order+1]
	}
	const low, high = "00000027:00000758:0005", "00000027:00000a00:0001"
	for _, c := range []struct{ name, p, q, stream, truncate string }{
		{"commit order, not lsn", postgres("10", 200), postgres("210", 150), "<", ">"},
		{"numbers, not text", postgres("9", 99), postgres("10", 100), "<", "<"},
		{"equal", postgres("9", 99), postgres("9", 99), "=", "="},
		{"snapshot row", postgres("null", 50), postgres("9", 99), "?", "<"},
		{"incremental row", `"sequence":"[\"9\",\"50\"]","lsn":null`, postgres("9", 99), "<", "?"},
		{"another connector", `"name":"a",` + postgres("1", 2), `"name":"b",` + postgres("3", 4), "?", "?"},
		{"none", "", "", "?", "?"},
		{"another database", postgres("1", 2), mysql(1, "binlog.000001", 4, 0), "?", "?"},
		{"file number", mysql(1, "binlog.999999", 900, 0), mysql(1, "binlog.1000000", 4, 0), "<", "<"},
		{"row", mysql(1, "binlog.000001", 4, 2), mysql(1, "binlog.000001", 4, 1), "=", "="},
		{"no server", `"file":"b.000001","pos":4,"row":0`, `"file":"b.000002","pos":4,"row":0`, "?", "<"},
		{"GTIDs agree", gtid("a:9", "b.000001", 4), gtid("a:10", "b.000002", 4), "<", "<"},
		{"one transaction", gtid("a:9", "b.000001", 4), gtid("a:9", "b.000001", 90), "<", "<"},
		{"another replica", gtid("a:10", "b.000001", 4), gtid("a:9", "b.000002", 4), "?", "?"},
		{"one transaction on two replicas", gtid("a:9", "b.000001", 4), gtid("a:9", "b.000002", 4), "?", "?"},
		{"a new server with the old id", gtid("a:1", "b.000001", 4), gtid("b:9", "b.000002", 4), "?", "?"},
		{"MariaDB", gtid("0-1-9", "b.000001", 4), gtid("0-1-10", "b.000002", 4), "<", "<"},
		{"another MariaDB replica", gtid("0-1-10", "b.000001", 4), gtid("0-1-9", "b.000002", 4), "?", "?"},
		{"another server", mysql(1, "binlog.000001", 4, 0), mysql(2, "binlog.000002", 4, 0), "?", "?"},
		{"another log", mysql(1, "a.000001", 4, 0), mysql(1, "b.000002", 4, 0), "?", "?"},
		{"MySQL snapshot row", mysql(0, "binlog.000001", 4, 0), mysql(1, "binlog.000001", 90, 0), "?", "<"},
		{"commit_lsn first", sqlServer(low, high, 2), sqlServer(high, low, 1), "<", "<"},
		{"serial", sqlServer(low, low, 2), sqlServer(low, low, 1), "=", "="},
		{"within a commit", sqlServer(high, high, 1), sqlServer(high, low, 1), "=", "="},
		{"SQL Server snapshot row", `"commit_lsn":"` + low + `"`, sqlServer(high, low, 1), "?", "?"},
		{"commit_scn first", `"commit_scn":"9","scn":"8"`, `"commit_scn":"10","scn":"7"`, "<", "<"},
		{"Oracle tie", `"commit_scn":"9","scn":"8"`, `"commit_scn":"9","scn":"8"`, "=", "?"},
		{"one commit_scn", `"commit_scn":"9","scn":"7","txId":"b"`, `"commit_scn":"9","scn":"8","txId":"a"`, "=", "?"},
		{"one redo thread", `"commit_scn":"9","scn":"8","redo_thread":2`, `"commit_scn":"10","scn":"7","redo_thread":2`, "<", "<"},
		{"two redo threads", `"commit_scn":"9","scn":"8","redo_thread":2`, `"commit_scn":"10","scn":"7","redo_thread":1`, "?", "<"},
		{"TiCDC", `"table":"a","commit_ts":1`, `"table":"a","commit_ts":2`, "<", "<"},
		{"two tables of TiCDC", `"table":"a","commit_ts":1`, `"table":"b","commit_ts":2`, "?", "?"},
		{"again in the first transaction", postgres("null", 50), postgres("null", 50), "=", "="},
		{"Oracle snapshot row", `"scn":"5"`, `"commit_scn":"9","scn":"8"`, "?", "<"},
	} {
		p, q := position(t, c.p), position(t, c.q)
		if stream, truncate := sign(p.Compare(q)), sign(p.CompareToTruncate(q)); stream != c.stream || truncate != c.truncate {
			t.Errorf("%s: %s and %s, want %s and %s", c.name, stream, truncate, c.stream, c.truncate)
		}
	}
}

// The stored forms are in users' consumer groups: a change here needs a new format version.
func TestPositionText(t *testing.T) {
	for _, c := range []struct{ source, shown, stored string }{
		{"", "", ""},
		{`"name":"shop",` + postgres("36", 1296), "36/1296", "p.3r000m4h48j7v.10.100.100"},
		{postgres("null", 35), "-/35", "p.2o0obdq5l91b3..z.z"},
		{mysql(7, "binlog.000012", 4, 1), "12/4/1", "m.267onu7stwue8.c.4.1.7"},
		{sqlServer("ffffff27:00000758:0005", "00000027:00000758:0004", 2), "ffffff27:00000758:0005/00000027:00000758:0004/2", "s.4hk40ymxlq0d.1ekf.3vooly9goubyd.0.3037h06aex0.2"},
		{`"connector":"db2","commit_lsn":"00000000:0000188a:000000000004b7f8"`, "00000000:0000188a:000000000004b7f8/-", "d.4hk40ymxlq0d.4ui.6mm0"},
		{`"commit_scn":"9","scn":"8"`, "9/8", "o.2o0obdq5l91b3.9.8"},
	} {
		p := position(t, c.source)
		text, _ := p.MarshalText()
		var back schema.Position
		if err := back.UnmarshalText(text); err != nil || back != p || p.String() != c.shown || string(text) != c.stored {
			t.Errorf("%s: shown %q, stored %q, read back as %v, %v", c.stored, p, text, back, err)
		}
	}
}

// These were stored before positions had a GTID, a redo thread or a table.
func TestShorterStoredPositionsCompare(t *testing.T) {
	for stored, later := range map[string]string{
		"m.267onu7stwue8.c.4.1.1": gtid("a:9", "binlog.000013", 4),
		"o.2o0obdq5l91b3.9.8":     `"commit_scn":"10","scn":"7","redo_thread":1`,
		"t.2o0obdq5l91b3.9":       `"table":"a","commit_ts":10`,
	} {
		var p schema.Position
		if err := p.UnmarshalText([]byte(stored)); err != nil {
			t.Fatal(err)
		}
		if order, ok := p.Compare(position(t, later)); order != -1 || !ok {
			t.Errorf("%s: got %d, %t", stored, order, ok)
		}
	}
}

func FuzzPositionText(f *testing.F) {
	f.Add([]byte("p.1..z.z"))
	f.Add([]byte("s.3w5e11264sgsf.1.2.3.4.5"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var p, back schema.Position
		if p.UnmarshalText(text) != nil {
			return
		}
		again, _ := p.MarshalText()
		if err := back.UnmarshalText(again); err != nil || back != p || len(again) > 85 {
			t.Errorf("%q (%s) is written as %q: %v", text, p, again, err)
		}
	})
}

//go:build !real

package e2e

import (
	"encoding/csv"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/testenv/workspace"
)

// diffAB has lakesink diff compare the fixture's tables a and b.
func diffAB(more ...string) []string {
	return append([]string{"--source", "databricks", "--source-table", "$a", "--target-table", "$b"}, more...)
}

// profile makes the profile named other lead to a workspace.
func (f *fixture) profile(other *workspace.Server) {
	f.Helper()
	path := filepath.Join(f.TempDir(), "databrickscfg")
	f.must(os.WriteFile(path, fmt.Appendf(nil, "[other]\nhost = %s\ntoken = %s\nwarehouse_id = %s\n", other.URL, other.Token, other.WarehouseID), 0o600))
	f.environ = append(f.environ, "DATABRICKS_CONFIG_FILE="+path)
}

func TestDiffFindsEachKindOfDifferenceByEveryMethod(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sql("CREATE TABLE $a (k1 STRING, k2 INT, v STRING, n DECIMAL(38,18), at TIMESTAMP)",
		"CREATE TABLE $b (K1 STRING, K2 BIGINT, V STRING, N DECIMAL(38,18), AT TIMESTAMP)",
		`INSERT INTO $a VALUES ('a1', 2, 'x', 1, NULL), ('a', 12, 'x', 1, NULL), ('a', NULL, 'x', 1, NULL), ('it\'s', 1, NULL, 1, NULL),
			('A', 12, 'x', 1.000000000000000001, NULL), ('t', 1, 'x', 1, TIMESTAMP'2026-01-01 00:00:00.000001Z'), ('gone', 1, 'x', 1, NULL),
			('twice', 1, 'x', 1, NULL), ('both', 1, 'x', 1, NULL), ('both', 1, 'x', 1, NULL)`,
		`INSERT INTO $b VALUES ('a1', 2, 'x', 1, NULL), ('a', 12, 'x', 1, NULL), ('a', NULL, 'y', 1, NULL), ('it\'s', 1, '', 1, NULL),
			('A', 12, 'x', 1, NULL), ('t', 1, 'x', 1, TIMESTAMP'2026-01-01 00:00:00.000002Z'), ('gone ', 1, 'x', 1, NULL),
			('twice', 1, 'x', 1, NULL), ('twice', 1, 'x', 1, NULL), ('both', 1, 'x', 1, NULL), ('both', 1, 'x', 1, NULL)`)
	want := []string{"changed a,NULL: V", "changed it's,1: V", "changed A,12: N", "changed t,1: AT",
		"missing gone,1", "extra gone ,1", "duplicated twice,1", "duplicated both,1"}
	args := diffAB("--key", "k1,k2")
	f.diff(1, args...).finds(want...).counts(10, 11).says("by join", `V: NULL -> ""`, "V 2, N 1, AT 1")
	f.diff(1, append(args, "--stream")...).finds(want...).counts(10, 11).says("by stream")
	f.profile(env.Workspace)
	f.diff(1, append(args, "--source", "databricks://other")...).finds(want...).counts(10, 11).says("by checksums")

	f.diff(1, append(args, "--only", "source", "--ignore", "v", "--tolerance", "0.001", "--time-tolerance", "1us", "--where", "k1 <> 'both'")...).
		finds("missing gone,1", "duplicated twice,1")
	f.diff(1, append(args, "--only", "target", "--columns", "n", "--source-where", "k1 < 'h'", "--target-where", "k1 < 'h'", "--where", "k1 <> 'both'")...).
		finds("changed A,12: N", "extra gone ,1")
}

func TestDiffTakesAnyNameAndPairsColumns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	schema := "main.`" + f.name + "-x`"
	f.sql("CREATE SCHEMA "+schema, "CREATE SCHEMA hive_metastore."+f.name,
		"CREATE TABLE "+schema+".`order` (`select` INT NOT NULL, `from` STRING, lost INT, PRIMARY KEY (`select`))",
		"CREATE TABLE hive_metastore."+f.name+".copy (`select` INT, origin STRING, own INT)",
		"CREATE VIEW $view AS SELECT `select`, `from` FROM "+schema+".`order`",
		"INSERT INTO "+schema+".`order` VALUES (1, 'a', 0), (2, 'b', 0)",
		"INSERT INTO hive_metastore."+f.name+".copy VALUES (1, 'a', 0), (2, 'b', 0)")
	config := filepath.Join(f.TempDir(), "workspace.yaml")
	f.must(os.WriteFile(config, []byte("databricks.catalog: main\n"), 0o600))
	args := []string{"-c", config, "--source", "databricks", "--target-table", "hive_metastore." + f.name + ".copy", "--map", "FROM=origin"}

	short := append(slices.Clone(args), "--source-table", f.name+"-x.order")
	f.diff(1, short...).finds().counts(2, 2).says("main."+f.name+"-x.order -> ", "lost (INT) is only in the source", "own (INT) is only in the target")
	f.diff(0, append(short, "--ignore", "lost")...).says(": equal in part\n", "some of the source's columns")
	f.diff(0, append(args, "--source-table", "$view", "--key", "select")...).counts(2, 2)
	f.diff(1, append(args, "--source-query", "SELECT 1 AS `select`, 'z' AS `from` -- a comment", "--key", "select")...).finds("changed 1: origin", "extra 2")
}

func TestDiffComparesNestedValuesByValue(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sql("CREATE TABLE $a (id INT, doc STRING, list STRING, pairs MAP<STRING, INT>)", "CREATE TABLE $b (id INT, doc VARIANT, list ARRAY<BIGINT>, pairs MAP<STRING, INT>)",
		`INSERT INTO $a VALUES (1, '{"b": 1.50, "a": "\\u00e9"}', '[1, null]', map('x', 1, 'y', 2)), (2, '{"n": 9007199254740993}', '[1,2]', map('x', 1)), (3, 'null', '[]', NULL)`,
		`INSERT INTO $b SELECT 1, parse_json('{"a":"é","b":1.5}'), array(1, NULL), map('y', 2, 'x', 1)
			UNION ALL SELECT 2, parse_json('{"n": 9007199254740992}'), array(2, 1), map('X', 1) UNION ALL SELECT 3, NULL, NULL, NULL`)
	f.diff(1, diffAB("--key", "id")...).finds("changed 2: doc list pairs", "changed 3: doc list")
}

func TestDiffReportsKeepValuesText(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sql("CREATE TABLE $a (id INT, v STRING)", "CREATE TABLE $b (id INT, v STRING)",
		`INSERT INTO $a VALUES (1, '=1+1'), (2, '<script>alert(1)</script>'), (3, '\u001b[2J'), (4, 'a,"b"')`, "INSERT INTO $b VALUES (1, '-5'), (2, NULL), (3, '')")
	report := func(format string) string {
		path := filepath.Join(f.TempDir(), "report."+format)
		if shown := f.startDiff(diffAB("--key", "id", "--limit", "3", "-o", path)...).expectExit(1); strings.Contains(shown, "\x1b") || !strings.Contains(shown, "and 1 more") {
			t.Errorf("the terminal was shown %q", shown)
		}
		text, err := os.ReadFile(path)
		f.must(err)
		return string(text)
	}

	page := report("html")
	f.mentions(page, "<mark>&lt;script&gt;alert(1)&lt;/script&gt;</mark>", `<mark><i class="faint">NULL</i></mark>`, "<code>1</code>", "3 of 4")
	for _, outside := range []string{"<script", "src=", "http://", "https://"} {
		if strings.Contains(page, outside) {
			t.Errorf("the page has %s", outside)
		}
	}

	sheet := report("csv")
	f.mentions(sheet, ",v,'=1+1,-5\n", "</script>,\n", "[2J,\"\"\n")
	lines, err := csv.NewReader(strings.NewReader(sheet)).ReadAll()
	f.must(err)
	missing := []string{f.table("b"), "missing", `{"id":"4"}`, "", `{"id":"4","v":"a,\"b\""}`, ""}
	if len(lines) != 5 || !slices.ContainsFunc(lines, func(line []string) bool { return slices.Equal(line, missing) }) {
		t.Errorf("the CSV has %q", lines)
	}
	f.mentions(f.startDiff(diffAB("--key", "id", "--format", "json")...).expectExit(1),
		"{\n  \"source_rows\": 4,\n  \"target_rows\": 3,\n  \"missing\": 1,\n  \"extra\": 0,\n  \"changed\": 3,")
}

func TestDiffRefusesWhatItCannotRun(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sql("CREATE TABLE $a (id INT)", "CREATE TABLE $b (id INT)")
	for want, args := range map[string][]string{
		`there is no column "nope"`:  diffAB("--key", "id", "--ignore", "nope"),
		"there is no table":          diffAB("--target-table", "$c"),
		"names no catalog":           diffAB("--target-table", "s.t"),
		"not both":                   diffAB("--source-query", "SELECT 1"),
		"--format \"xml\"":           diffAB("--format", "xml"),
		"--output":                   diffAB("--output", filepath.Join(f.TempDir(), "nowhere", "r.html")),
		"--only is source or target": diffAB("--only", "left"),
		"begins with postgres://":    diffAB("--source", "oracle://me:hunter2@db/x"),
		"In a password":              diffAB("--source", "postgres://me:hunter2/@db/x"),
		"it is none of":              diffAB("--source", "host=db password=hunter2"),
		"name what to compare":       {"--source", "kafka"},
		"say where the source is":    nil,
	} {
		if output := f.startDiff(args...).expectExit(2); !strings.Contains(output, want) || strings.Contains(output, "hunter2") {
			t.Errorf("%q: %s", args, output)
		}
	}
}

func TestDiffWaitsForAWarehouseAndCancelsItsStatements(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	other, err := workspace.Start(workspace.Options{Dir: t.TempDir()})
	f.must(err)
	defer other.Close()
	args := []string{"--source", "databricks://other", "--target", "databricks://other", "--key", "id", "--source-query", "SELECT 1 AS id", "--target-query", "SELECT 1 AS id"}
	f.profile(other)
	other.StopWarehouse(500 * time.Millisecond)
	f.diff(0, args...).counts(1, 1)

	held := make(chan *workspace.Statement, 1)
	other.OnStatement(func(st *workspace.Statement) {
		st.HoldQueued()
		held <- st
	})
	for _, timeout := range []string{"1h", "2s"} {
		p := f.startDiff(append(args, "--timeout", timeout)...)
		st := <-held
		if timeout == "1h" {
			p.signal(os.Interrupt)
		}
		if p.expectExit(2); st.State() != "CANCELED" {
			t.Errorf("with --timeout %s, the statement is %s", timeout, st.State())
		}
	}
}

func TestDiffReadsButNeverRepairsWhatIsNotADeltaTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	other, err := workspace.Start(workspace.Options{Dir: t.TempDir()})
	f.must(err)
	defer other.Close()
	f.profile(other)
	for _, sql := range []string{"CREATE SCHEMA main.s", "CREATE TABLE main.s.t (id INT)"} {
		_, err := other.Query(f.Context(), sql)
		f.must(err)
	}
	// The last is a foreign table that the catalog has not heard of yet.
	for _, kind := range []string{"MATERIALIZED_VIEW", "STREAMING_TABLE", "FOREIGN", ""} {
		other.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if !strings.HasSuffix(r.URL.Path, "/tables/main.s.t") {
				next.ServeHTTP(w, r)
			} else if kind == "" {
				http.Error(w, `{"error_code": "TABLE_DOES_NOT_EXIST", "message": "no such table"}`, http.StatusNotFound)
			} else {
				fmt.Fprintf(w, `{"table_type": %q}`, kind)
			}
		})
		f.diff(2, "--source", "databricks", "--source-query", "SELECT 1 AS id", "--target", "databricks://other", "--target-table", "main.s.t", "--key", "id", "--repair").
			finds("missing 1").says("only a Delta table")
	}
}

func TestDiffRepairsATableThatNoConnectorWrites(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sql("CREATE TABLE $a (id INT, v STRING, at TIMESTAMP, raw BINARY)", "CREATE TABLE $b (id INT, v STRING, at TIMESTAMP, raw BINARY, own INT)",
		`INSERT INTO $a VALUES (1, 'it\'s \\', TIMESTAMP'2026-01-01 00:00:00.000001Z', X'00ff'), (2, NULL, NULL, NULL), (3, 'c', NULL, NULL), (NULL, 'n', NULL, NULL), (7, 'hidden', NULL, NULL)`,
		`INSERT INTO $b (id, v, own) VALUES (2, 'b', 7), (3, 'c', 0), (3, 'd', 0), (4, 'extra', 0), (7, 'stale', 0)`)
	args := diffAB("--key", "id", "--repair", "--batch-size", "2", "--where", "v IS DISTINCT FROM 'hidden'")
	f.diff(1, append(args, "--dry-run")...).says("insert 2, update 1, delete 2, rewrite 1 duplicated")
	f.expect("SELECT count(*) FROM $b WHERE v = 'extra'", "1")
	f.diff(0, args...).says("Repairing", "6 repaired")
	f.diff(0, diffAB("--key", "id")...).counts(5, 5)
	f.expect("SELECT own FROM $b WHERE id = 2", "7")
}

func TestARepairLeavesWhatItCannotRepairAndSaysWhy(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sql("CREATE TABLE $a (id INT, n BIGINT, d DECIMAL(9,3))", "CREATE TABLE $b (id INT, n TINYINT NOT NULL, d DECIMAL(9,2))",
		"INSERT INTO $a VALUES (1, 1, 1), (2, 300, 1), (3, NULL, 1), (4, 1, 1.005), (5, 1, 1), (5, 2, 1)")
	columns := f.query(f.expand("SHOW CREATE TABLE $b"))
	f.diff(1, diffAB("--key", "id", "--repair", "--ignore", "d")...).says("5 not repaired", "only some of its columns")
	f.diff(1, diffAB("--key", "id", "--repair")...).says("1 repaired, 4 not repaired", "column n", "column d", "more than one row for a key")
	f.expect("SELECT * FROM $b", "1 | 1 | 1.00")
	f.expect("SHOW CREATE TABLE $b", columns...)
}

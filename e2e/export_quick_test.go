//go:build !real

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func numbered(rows int) []string {
	return []string{"CREATE TABLE $t (id BIGINT NOT NULL, CONSTRAINT pk PRIMARY KEY (id))", fmt.Sprintf("INSERT INTO $t SELECT * FROM range(%d)", rows)}
}

var byID = []string{"--table", "$t", "--mode", "watermark", "--cursor", "id"}

func TestExportCutsByTheRealDistribution(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $t (id BIGINT, skewed BIGINT, text STRING)",
		`INSERT INTO $t SELECT id, CASE WHEN id > 9 THEN id * id * id * id END, CASE WHEN id % 2 = 0 THEN 'it\'s\\' ELSE 'é' END || id FROM range(1000) AS r(id)`,
		"CREATE VIEW $v AS SELECT * FROM $t")
	all := o.do("SELECT id FROM $t")
	for _, key := range []string{"skewed", "text"} {
		o.ws.Reset()
		o.export("--table", "$t", "--columns", "id", "--split-key", key, "--query-rows", "250").end(0, "1,000 rows")
		var sizes []string
		for _, path := range o.files("$t") {
			text, err := os.ReadFile(path)
			o.must(err)
			sizes = append(sizes, fmt.Sprint(strings.Count(string(text), "\n")-1))
		}
		o.equal(sizes, "250", "250", "250", "250")
		if pinned := strings.Count(strings.Join(o.ws.Statements(), ""), "VERSION AS OF 1 WHERE (`"+key); pinned != 4 {
			t.Errorf("%d ranges of 4 name the version: %q", pinned, o.ws.Statements())
		}
	}
	o.equal(o.take("$t"), all...) // the second export has replaced the first

	o.export("--table", "$v", "--columns", "id", "--split-key", "skewed", "--query-rows", "250").end(0, "not consistent under writes")
	o.equal(o.take("$v"), all...)
}

func TestExportOfManyTables(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $a1 (id INT, `unit price` INT) TBLPROPERTIES ('delta.columnMapping.mode' = 'name')", "INSERT INTO $a1 VALUES (1, 5), (2, 6)",
		"CREATE TABLE $a2 (id INT)", "CREATE SCHEMA hive_metastore.old", "CREATE TABLE hive_metastore.old.h (id INT)", "INSERT INTO hive_metastore.old.h VALUES (7)")
	o.export("--table", "$a*,hive_metastore.old.*,$missing").end(2, "a1: 2 rows", "a2: 0 rows", "old.h: 1 row", "missing: there is no such table")
	o.equal(o.take("$a1"), "1,5", "2,6")
	o.equal(o.take("hive_metastore.old.h"), "7")
	o.export("--table", "$a2", "--format", "parquet", "--reset").end(0)
	o.equal(o.do("SELECT count(id) FROM "+o.asTable(o.files("$a2")[0])), "0")

	got := o.export("--table", "$a1", "--to", "-", "--columns", "unit price", "--columns", "nvl(id, 0) * 2 AS twice", "--where", "id > :low -- only", "-p", "low:INT=1").end(0)
	o.equal([]string{got}, "unit price,twice\n6,4\n")
}

func TestParquetOfManyChunksAndRowGroups(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $t (id BIGINT, wide STRING, list ARRAY<BIGINT>, m MAP<STRING,BIGINT>, st STRUCT<a:BIGINT>)",
		`INSERT INTO $t SELECT id, repeat('x', 40000) || id, CASE WHEN id % 3 > 0 THEN array(id, NULL) END, map('k', id),
			CASE WHEN id % 7 > 0 THEN named_struct('a', id) END FROM range(650) AS r(id)`)
	o.export("--table", "$t", "--format", "parquet").end(0)
	const spelt = "SELECT id, md5(wide), to_json(list), to_json(m), to_json(st) FROM "
	o.equal(o.do(spelt+o.asTable(o.files("$t")[0])), o.do(spelt+"$t")...)
}

func TestAnInterruptedExportResumes(t *testing.T) {
	o := ownOutlet(t, numbered(900)...)
	args := []string{"--table", "$t", "--query-rows", "300", "--max-queries", "1"}
	held := o.holding(">= CAST('600'")
	first := o.export(args...)
	<-held
	o.export(args...).end(2, "another export is using")
	o.must(first.cmd.Process.Kill())
	first.end(-1)
	success := filepath.Join(o.out, o.table("t"), "_SUCCESS")
	if _, err := os.Stat(success); err == nil || len(o.files("$t")) != 2 {
		t.Fatalf("want two files and no %s, got %q", success, o.files("$t"))
	}

	o.export(args...).end(0, "300 rows (resumed)")
	summary, err := os.ReadFile(success)
	o.must(err)
	o.mentions(string(summary), `"rows": 900`, `"version": 1`)
	o.equal(o.take("$t"), o.do("SELECT * FROM $t")...)
}

func TestAChunkThatFailsMovesNoWatermark(t *testing.T) {
	for name, fail := range map[string]func(w http.ResponseWriter, body []byte){
		"an expired link": func(w http.ResponseWriter, _ []byte) { http.Error(w, "Request has expired", http.StatusForbidden) },
		"half a body":     func(w http.ResponseWriter, body []byte) { _, _ = w.Write(body[:len(body)/2]) },
		"no rows":         func(w http.ResponseWriter, body []byte) { _, _ = w.Write(body[:8+int(body[4])]) }, // the schema alone
	} {
		t.Run(name, func(t *testing.T) {
			o := ownOutlet(t, numbered(1)...)
			config := filepath.Join(o.home, "lakesink.yaml")
			o.must(os.WriteFile(config, []byte("databricks.retry.backoff: 1ms\n"), 0o600))
			args := append([]string{"-c", config}, byID...)
			o.export(args...).end(0)
			o.equal(o.take("$t"), "0")

			var failures atomic.Int32
			o.ws.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if !strings.HasPrefix(r.URL.Path, "/results/") || !strings.HasSuffix(r.URL.Path, "/1") || failures.Add(-1) < 0 {
					next.ServeHTTP(w, r)
					return
				}
				whole := httptest.NewRecorder()
				next.ServeHTTP(whole, r)
				fail(w, whole.Body.Bytes())
			})
			o.do("INSERT INTO $t SELECT * FROM range(1, 301)")
			failures.Store(1000)
			o.export(args...).end(2, "read chunk 1")
			o.equal(o.files("$t"))
			failures.Store(1)
			o.export(args...).end(0, "up to id 300")
			o.equal(o.take("$t"), o.do("SELECT * FROM $t WHERE id > 0")...)
		})
	}
}

func TestAFullDiskLosesNothing(t *testing.T) {
	o := ownOutlet(t, numbered(5000)...)
	for _, format := range []string{"parquet", "csv"} {
		o.wrapper = []string{"sh", "-c", `ulimit -f 8; exec "$@"`, "sh"}
		o.export(append(byID, "--format", format)...).end(2, "Make room")
		left, err := os.ReadDir(filepath.Join(o.out, o.table("t")))
		if o.must(err); len(left) > 0 {
			t.Fatalf("left behind: %v", left)
		}
	}
	o.wrapper = nil
	o.export(byID...).end(0)
	o.equal(o.take("$t"), o.do("SELECT * FROM $t")...)
}

func TestWatermarksOfDatesAndIntegersLookBack(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $t (id BIGINT, day DATE)", "INSERT INTO $t VALUES (100, DATE '2026-01-10')")
	poll := func(cursor, back string) []string {
		state := filepath.Join(o.home, cursor+".json")
		return sortedLines(o.export("--table", "$t", "--to", "-", "--columns", "id", "--mode", "watermark", "--cursor", cursor, "--lookback", back, "--state", state).end(0))
	}
	o.equal(poll("id", "10"), "100", "id")
	o.equal(poll("day", "2d"), "100", "id")
	o.do("INSERT INTO $t VALUES (89, DATE '2026-01-08'), (90, DATE '2026-01-07'), (101, DATE '2026-01-10')")
	o.equal(poll("id", "10"), "101", "89", "90", "id")
	o.equal(poll("day", "2d"), "101", "89", "90", "id")
}

func TestExportExplainsBadInput(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $t (id INT, name STRING, created DATE, updated_at TIMESTAMP)", "INSERT INTO $t VALUES (1, 'a', NULL, NULL)",
		"CREATE VIEW $v AS SELECT * FROM $t")
	for args, words := range map[string]string{
		"--table $t --mode watermark":                           "try --cursor updated_at",
		"--table $t --mode watermark --cursor name":             "must be a date, a timestamp or an integer",
		"--table $t --mode watermark --cursor nope":             `no column "nope"`,
		"--table $t --mode watermark --cursor id --lookback 1h": "does not suit id",
		"--table $t --mode changes":                             "SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')",
		"--table $v --mode changes":                             "not a Delta table",
		"--table $t --mode changes --to -":                      "--state FILE",
		"--table $t --split-key nope":                           `no column "nope"`,
		"--table $t --where true);DELETE":                       "second statement",
		"--table $t,$v --to -":                                  "takes one table",
		"--table $t --to s3://bucket":                           "write files",
		"--table $x*":                                           "no table that this principal may see",
	} {
		o.export(strings.Fields(args)...).end(2, words)
	}
	o.export("--query", "DELETE FROM $t").end(2, "DELETE stands where a query should begin")
	o.ws.Deny("SELECT")
	o.export(byID...).end(2, "grant USE CATALOG, USE SCHEMA and SELECT")
	o.ws.Deny()
	o.export(byID...).end(0, "1 row")

	o.export("--table", "$t").end(2, "saved position is for the mode watermark id", "--reset")
	o.do("DROP TABLE $t", "CREATE TABLE $t (id INT)", "INSERT INTO $t VALUES (0)")
	o.export(byID...).end(2, "dropped and made again", "--reset")
	o.export(append(byID, "--reset")...).end(0, "1 row, up to id 0")
}

func TestADataWorksJob(t *testing.T) {
	o := ownOutlet(t, "CREATE SCHEMA main.shop", "CREATE TABLE main.shop.orders (id INT, city STRING)",
		"INSERT INTO main.shop.orders VALUES (1, 'Oslo'), (2, '杭州'), (3, '北京'), (4, 'Lima')")
	saved, err := os.ReadFile("testdata/dataworks-job.json")
	o.must(err)
	run := func(edit *strings.Replacer, more ...string) *invocation {
		path := filepath.Join(o.TempDir(), "job.json")
		o.must(os.WriteFile(path, []byte(edit.Replace(string(saved))), 0o600))
		return o.begin(append([]string{"export", "--job", path}, more...)...)
	}
	edit := strings.NewReplacer
	run(edit()).end(2, `datasource names the profile "lake"`)
	profile := fmt.Sprintf("[lake]\nhost = %s\ntoken = %s\nwarehouse_id = %s\n", o.ws.URL, o.ws.Token, o.ws.WarehouseID)
	o.must(os.WriteFile(filepath.Join(o.home, ".databrickscfg"), []byte(profile), 0o600))

	rows := func(c *invocation) []string { return strings.Fields(strings.SplitN(c.end(0), "\n", 2)[1]) }
	for _, same := range []*strings.Replacer{
		edit(),
		edit("{\n  \"type\"", "\ufeff{ // 注释\r\n  \"type\"", "\n", "\r\n", `"id * 10"]`, `"id * 10",]`, `"concurrent": 2`, `"concurrent": "2"`),
		edit("id > 1", "id > ${low}"),
	} {
		o.equal(rows(run(same, "--query-rows", "1", "-p", "low=1")), "3,北京,30", "4,Lima,40")
	}
	run(edit("id > 1", "id > ${low}")).end(2, "--param low=VALUE")
	run(edit(`"concurrent": 2`, `"concurrent": 0`)).end(2, "setting.speed.concurrent")
	run(edit(`"databricks"`, `"mysql"`)).end(2, `its reader is "mysql"`)
	run(edit("杭州", "\xba\xbc\xd6\xdd")).end(2, "UTF-8")
	run(edit(`"stream"`, `"odps"`)).end(2, `its writer is "odps"`, "--to")
	run(edit(`"stream"`, `"odps"`), "--to", o.out, "--format", "csv").end(0)
	o.equal(o.take("main.shop.orders"), "3,北京,30", "4,Lima,40")
}

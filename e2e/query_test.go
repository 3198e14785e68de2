//go:build !real

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakesink/lakesink/testenv/workspace"
)

// ownOutlet has a workspace to itself, so it may set hooks. Its results have chunks of 100 rows.
func ownOutlet(t *testing.T, setUp ...string) *outlet {
	t.Helper()
	t.Parallel()
	f := newFixture(t)
	ws, err := workspace.Start(workspace.Options{Dir: t.TempDir(), ChunkRows: 100})
	f.must(err)
	t.Cleanup(func() { f.must(ws.Close()) })
	return f.outlet(ws, setUp...)
}

// holding keeps the next statement with this text in the queue, and delivers it.
func (o *outlet) holding(text string) <-chan *workspace.Statement {
	held := make(chan *workspace.Statement, 1)
	var taken atomic.Bool
	o.ws.OnStatement(func(st *workspace.Statement) {
		if strings.Contains(st.SQL, text) && !taken.Swap(true) {
			st.HoldQueued()
			held <- st
		}
	})
	return held
}

func TestQueryFormats(t *testing.T) {
	o := ownOutlet(t)
	const sql = "SELECT :id AS id, :text AS text, '' AS empty, CAST(NULL AS STRING) AS none, TIMESTAMP '2026-03-08 02:00:00.000001' AS at;"
	for format, want := range map[string]string{
		"csv":  "id,text,empty,none,at\n9007199254740993,\"'=it's, \"\"x\"\"\",\"\",,2026-03-08T02:00:00.000001Z\n",
		"json": "[\n" + `{"id":9007199254740993,"text":"=it's, \"x\"","empty":"","none":null,"at":"2026-03-08T02:00:00.000001Z"}` + "\n]\n",
	} {
		o.equal([]string{o.begin("query", sql, "--format", format, "-p", "id:BIGINT=9007199254740993", "-p", `text==it's, "x"`).end(0)}, want)
	}
	table := o.begin("query", sql, "-p", "id:INT=7", "-p", "text=a\x1b[2Jb").end(0)
	if o.mentions(table, "NULL", "2026-03-08T02:00:00.000001Z", "1 row"); strings.Contains(table, "\x1b") {
		t.Errorf("a value reaches the terminal as a control sequence: %q", table)
	}

	want := "id\n"
	for id := range 950 {
		want += fmt.Sprintln(id)
	}
	const many = "SELECT id FROM range(950) AS r(id) ORDER BY 1"
	o.equal([]string{o.begin("query", many, "--format", "csv").end(0)}, want)
	o.equal([]string{o.begin("query", many, "--format", "csv", "--limit", "2").end(0, "more rows")}, "id\n0\n1\n")
}

func TestQueryWritesOnlyWhenToldAndOnce(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $t (id INT)")
	o.begin("query", "WITH a AS (SELECT 1) INSERT INTO $t SELECT * FROM a").end(2, "--write")
	o.begin("query", "SELECT 1; DROP TABLE $t").end(2, "second statement")
	o.equal(o.ws.Requests())
	o.mentions(o.begin("query", "SHOW CREATE TABLE $t").end(0), "CREATE TABLE")

	var refusal atomic.Int32
	o.ws.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPost || refusal.Load() == 0 {
			next.ServeHTTP(w, r)
			return
		}
		status := int(refusal.Swap(0))
		if status != http.StatusTooManyRequests {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(status)
	})
	refusal.Store(http.StatusTooManyRequests)
	o.begin("query", "--write", "INSERT INTO $t VALUES (429)").end(0)
	refusal.Store(http.StatusServiceUnavailable)
	o.begin("query", "--write", "INSERT INTO $t VALUES (503)").end(2, "may have taken effect")
	o.eventually(func() error { return mentions(fmt.Sprint(o.do("SELECT * FROM $t")), "[429 503]") })
}

func TestQueryCancelsOnTheWarehouse(t *testing.T) {
	o := ownOutlet(t)
	held := o.holding("SELECT 1")
	interrupted := o.begin("query", "SELECT 1")
	st := <-held
	o.must(interrupted.cmd.Process.Signal(os.Interrupt))
	interrupted.end(2)
	o.eventually(func() error { return mentions(st.State(), "CANCELED") })

	held = o.holding("SELECT 2")
	o.begin("query", "SELECT 2", "--timeout", "500ms").end(2, "--timeout")
	st = <-held
	o.eventually(func() error { return mentions(st.State(), "CANCELED") })
}

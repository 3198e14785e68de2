package workspace_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/testenv/workspace"
)

// submit sends SQL without waiting, and returns its statement after hook has seen it.
func (c client) submit(sql string, hook func(*workspace.Statement)) *workspace.Statement {
	c.t.Helper()
	seen := make(chan *workspace.Statement, 1)
	c.OnStatement(func(st *workspace.Statement) { hook(st); seen <- st })
	defer c.OnStatement(nil)
	c.expect(http.StatusOK, "PENDING", "POST", statements, c.statement(sql, "wait_timeout", "0s"))
	return <-seen
}

func TestHeldStatements(t *testing.T) {
	const file = "/Volumes/main/default/files/held.parquet"
	deleteFile := func(c client, _ string) { c.expect(http.StatusNoContent, "", "DELETE", "/api/2.0/fs/files"+file, nil) }
	setProperty := func(c client, _ string) { c.rows("ALTER TABLE held SET TBLPROPERTIES ('fence' = '1')") }
	cancel := func(c client, id string) { c.expect(http.StatusOK, "{}", "POST", statements+"/"+id+"/cancel", nil) }
	queued, running := (*workspace.Statement).HoldQueued, (*workspace.Statement).HoldRunning
	stubborn := func(st *workspace.Statement) { st.IgnoreCancel(); st.HoldRunning() }
	failing := func(st *workspace.Statement) { st.HoldRunning(); st.Fail("DELTA_CONCURRENT_APPEND", "Try again.") }

	for _, each := range []struct {
		name      string
		hold      func(*workspace.Statement)
		state     string
		meanwhile func(c client, id string)
		failure   string
	}{
		{"queued loses its file", queued, "PENDING", deleteFile, "PATH_NOT_FOUND"},
		{"queued ignores a new property", queued, "PENDING", setProperty, ""},
		{"queued is cancelled", queued, "PENDING", cancel, "canceled"},
		{"running has read its file", running, "RUNNING", deleteFile, ""},
		{"running meets a new property", running, "RUNNING", setProperty, "DELTA_METADATA_CHANGED"},
		{"running is cancelled", running, "RUNNING", cancel, "canceled"},
		{"running outruns a cancel", stubborn, "RUNNING", cancel, ""},
		{"running is made to fail", failing, "RUNNING", deleteFile, "DELTA_CONCURRENT_APPEND"},
	} {
		t.Run(each.name, func(t *testing.T) {
			c := connect(t, shared)
			c.stage(file)
			c.rows("CREATE OR REPLACE TABLE held (id BIGINT)")
			st := c.submit("MERGE INTO held t USING parquet.`"+file+"` s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *", each.hold)
			c.expect(http.StatusOK, each.state, "GET", statements+"/"+st.ID, nil)
			each.meanwhile(c, st.ID)

			err, rows := st.Release(), "3"
			if each.failure != "" {
				rows = "0"
			}
			if (err == nil) != (each.failure == "") || err != nil && !strings.Contains(err.Error(), each.failure) {
				t.Errorf("got %v, want %q", err, each.failure)
			}
			if got := c.rows("SELECT count(*) FROM held"); got != rows {
				t.Errorf("the table has %s rows, want %s", got, rows)
			}
		})
	}
}

func TestCancelStopsAQueryThatIsRunning(t *testing.T) {
	c := connect(t, shared)
	st := c.submit("SELECT max(n % 7) FROM range(100000000000000) AS r (n)", func(*workspace.Statement) {})
	c.expect(http.StatusOK, "RUNNING", "GET", statements+"/"+st.ID, nil)
	c.expect(http.StatusOK, st.ID, "GET", "/api/2.0/sql/history/queries?filter_by.statuses=RUNNING", nil)
	c.expect(http.StatusOK, "{}", "POST", statements+"/"+st.ID+"/cancel", nil)
	if err := st.Release(); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want a cancellation", err)
	}
}

func TestHistoryCountsOnlyCommits(t *testing.T) {
	c := connect(t, shared)
	c.rows("CREATE OR REPLACE TABLE versions (id INT)")
	c.rows("INSERT INTO versions VALUES (1)")
	c.rows("MERGE INTO versions t USING (SELECT 2 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE")
	c.rows("ALTER TABLE versions SET TBLPROPERTIES ('a' = 'b')")
	if got := c.rows("DESCRIBE HISTORY versions LIMIT 1"); !strings.HasPrefix(got, "2 | ") || strings.Contains(got, "\n") {
		t.Errorf("got %s, want version 2 alone", got)
	}
}

func TestOnCommitSeesEachWrite(t *testing.T) {
	c := start(t, workspace.Options{})
	seen := make(chan string, 10)
	c.OnCommit(func(table string) { seen <- table + " " + c.rows("SELECT count(*) FROM "+table) })
	for _, sql := range []string{"CREATE TABLE t (id INT)", "INSERT INTO t VALUES (1)", "SELECT 1", "INSERT INTO t VALUES ('x')"} {
		c.send("POST", statements, c.statement(sql))
	}
	if len(seen) != 1 || <-seen != "main.default.t 1" {
		t.Error("want one call, after the INSERT that succeeded")
	}
	if c.Reset(); len(c.Statements())+len(c.Requests()) > 0 {
		t.Error("Reset left the logs")
	}
}

func TestInterceptCanLoseAnAnswer(t *testing.T) {
	c := start(t, workspace.Options{})
	c.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(httptest.NewRecorder(), r)
		w.WriteHeader(http.StatusBadGateway)
	})
	c.expect(http.StatusBadGateway, "", "POST", statements, c.statement("CREATE TABLE t (id INT)"))
	c.Intercept(nil)
	c.expect(http.StatusOK, `"table_exists":true`, "GET", catalog+"tables/main.default.t/exists", nil)
}

func TestAStoppedWarehouseStartsOnDemand(t *testing.T) {
	c := start(t, workspace.Options{})
	warehouse := "/api/2.0/sql/warehouses/" + c.WarehouseID
	c.StopWarehouse(time.Hour)
	c.expect(http.StatusOK, "main", "GET", catalog+"catalogs", nil)
	c.expect(http.StatusOK, "STOPPED", "GET", warehouse, nil)
	c.expect(http.StatusOK, "{}", "POST", warehouse+"/start", nil)
	st := c.submit("SELECT 1", func(*workspace.Statement) {})
	c.expect(http.StatusOK, "STARTING", "GET", warehouse, nil)
	c.expect(http.StatusOK, "PENDING", "GET", statements+"/"+st.ID, nil)

	c.StopWarehouse(time.Millisecond)
	c.expect(http.StatusOK, "SUCCEEDED", "POST", statements, c.statement("SELECT 1"))
	c.expect(http.StatusOK, "RUNNING", "GET", warehouse, nil)
}

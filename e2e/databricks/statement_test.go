package databricks_test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakesink/lakesink/testenv/workspace"

	. "github.com/lakesink/lakesink/internal/databricks"
)

const (
	insert         = "INSERT INTO main.s.t VALUES (1)"
	statementsPath = "/api/2.0/sql/statements"
	submit         = "POST " + statementsPath
)

func startWithTable(t *testing.T) *workspace.Server {
	t.Helper()
	ws := startWorkspace(t)
	direct(t, ws, "CREATE SCHEMA main.s", "CREATE TABLE main.s.t (id INT) USING DELTA")
	return ws
}

func direct(t *testing.T, ws *workspace.Server, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		_, err := ws.Query(t.Context(), sql)
		must(t, err)
	}
}

func rowsIn(t *testing.T, ws *workspace.Server) int {
	t.Helper()
	rows, err := ws.Query(t.Context(), "SELECT * FROM main.s.t")
	must(t, err)
	return len(rows)
}

// holdNext holds each statement running, and sends it to the channel.
func holdNext(ws *workspace.Server) <-chan *workspace.Statement {
	held := make(chan *workspace.Statement, 10)
	ws.OnStatement(func(st *workspace.Statement) {
		st.HoldRunning()
		held <- st
	})
	return held
}

func TestExecReturnsCounts(t *testing.T) {
	result, err := connect(t, startWithTable(t)).Exec(t.Context(), insert+", (2)")
	must(t, err)
	n, ok := result.Count("num_inserted_rows")
	_, other := result.Count("num_deleted_rows")
	equal(t, "counts", []any{n, ok, other}, []any{int64(2), true, false})
}

func TestQueryReadsEveryChunk(t *testing.T) {
	ws := startWorkspace(t)
	c := connect(t, ws)
	values := make([]string, 25)
	for i := range values {
		values[i] = "(" + strconv.Itoa(i) + ")"
	}
	sql := "SELECT n, NULL AS nothing FROM (VALUES " + strings.Join(values, ",") + ") AS v(n) ORDER BY n"
	check := func() {
		t.Helper()
		result, err := c.Query(t.Context(), sql)
		must(t, err)
		equal(t, "result", []any{result.Columns, len(result.Rows), *result.Rows[24][0], result.Rows[24][1] == nil},
			[]any{[]string{"n", "nothing"}, 25, "24", true})
	}
	check()

	// Too large to come inline, it comes by links, which are not sent the token.
	inject(ws, submit, 1, answer(200, `{"statement_id":"big","status":{"state":"FAILED","error":{"error_code":"BAD_REQUEST","message":"Inline byte limit exceeded."}}}`))
	check()
	equal(t, "downloads", requests(ws, "GET /results/"), 3)

	inject(ws, "/chunks/1", 1, answer(200, `{}`))
	_, err := c.Query(t.Context(), sql)
	wantError(t, err, Transient, "15 rows of 25")
}

func TestQuotedStringsSurviveTheWarehouse(t *testing.T) {
	c := connect(t, startWorkspace(t))
	for _, s := range []string{"", "it's", `a\`, `\'; DROP TABLE t; --`, "${env:HOME}", "$${x}", `$\{`, "a\x001\r\n\t", `\u0041\n\%`, "日本🙂"} {
		result, err := c.Query(t.Context(), "SELECT "+Quote(s)+" AS "+Ident("a`b").String())
		must(t, err)
		equal(t, "column and value", []string{result.Columns[0], *result.Rows[0][0]}, []string{"a`b", s})
	}
}

func TestAWriteIsResentOnlyIfItWasTurnedAway(t *testing.T) {
	ws := startWithTable(t)
	c := connect(t, ws)
	for name, tc := range map[string]struct {
		fault  fault
		resent bool
	}{
		"429":         {answer(429, ""), true},
		"own 503":     {answer(503, `{"error_code":"TEMPORARILY_UNAVAILABLE"}`), false},
		"gateway 503": {answer(503, "upstream connect error"), false},
		"500":         {answer(500, ""), false},
		"502":         {answer(502, ""), false},
		"504":         {answer(504, ""), false},
		"lost answer": {loseAnswer, false},
		"cut short":   {cutAnswerShort, false},
		"not JSON":    {answer(200, "<html>"), false},
	} {
		ws.Reset()
		inject(ws, submit, 1, tc.fault)
		_, err := c.Exec(t.Context(), insert)
		if tc.resent {
			equal(t, name, []any{err, requests(ws, submit)}, []any{nil, 2})
		} else {
			equal(t, name, []any{KindOf(err), Settled(err), Ended(err), requests(ws, submit)}, []any{Transient, false, false, 1})
		}
	}

	inject(ws, submit, 100, answer(429, ""))
	_, err := c.Exec(t.Context(), insert)
	equal(t, "always busy", []any{KindOf(err), Settled(err)}, []any{Transient, true})
}

func TestAWriteThatReachedNobodyIsSettled(t *testing.T) {
	gone, err := workspace.Start(workspace.Options{Dir: t.TempDir()})
	must(t, err)
	must(t, gone.Close())
	_, err = connect(t, gone).Exec(t.Context(), insert)
	equal(t, "kind and settled", []any{KindOf(err), Settled(err)}, []any{Transient, true})
}

func TestFailedStatements(t *testing.T) {
	ws := startWithTable(t)
	c := connect(t, ws)
	for sql, want := range map[string]Kind{
		"INSERT INTO main.s.t SELECT * FROM parquet.`dbfs:/gone.parquet`": MissingFile,
		"INSERT INTO main.s.t VALUES (CAST('x' AS INT))":                  BadData,
		"INSERT INTO main.s.gone VALUES (1)":                              StaleSchema,
		"ALTER TABLE main.s.t ADD COLUMNS (id INT)":                       StaleSchema,
		"INSERT main.s.t VALUES ('private'":                               Refused,
	} {
		_, err := c.Exec(t.Context(), sql)
		if KindOf(err) != want || !Settled(err) || strings.Contains(err.Error(), "private") {
			t.Errorf("%s: got %v (%v, settled %t), want %v and settled", sql, err, KindOf(err), Settled(err), want)
		}
	}
}

func TestTimeoutCancels(t *testing.T) {
	ws := startWithTable(t)
	c := connect(t, ws, func(c *Config) { c.Timeout = time.Millisecond })
	held := holdNext(ws)
	_, err := c.Exec(t.Context(), insert)
	wantError(t, err, Timeout, "databricks.statement.timeout")
	equal(t, "state, settled, ended, rows", []any{(<-held).State(), Settled(err), Ended(err), rowsIn(t, ws)}, []any{"CANCELED", false, true, 0})

	// Queued on a running warehouse counts too.
	ws.OnStatement((*workspace.Statement).HoldQueued)
	_, err = c.Exec(t.Context(), insert)
	wantError(t, err, Timeout, "did not finish")
}

func TestASuccessThatBeatsTheCancelIsASuccess(t *testing.T) {
	ws := startWithTable(t)
	held := holdNext(ws)
	inject(ws, "/cancel", 1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		equal(t, "the statement's error", (<-held).Release(), nil)
		next.ServeHTTP(w, r)
	})
	result, err := connect(t, ws, func(c *Config) { c.Timeout = time.Millisecond }).Exec(t.Context(), insert)
	must(t, err)
	n, _ := result.Count("num_inserted_rows")
	equal(t, "rows", n, 1)
}

func TestAContextThatEndsDuringTheSubmitStillCancels(t *testing.T) {
	ws := startWithTable(t)
	ctx, cancel := context.WithCancel(t.Context())
	held := make(chan *workspace.Statement, 1)
	ws.OnStatement(func(st *workspace.Statement) {
		st.HoldQueued()
		held <- st
		cancel()
	})
	c := connect(t, ws)
	_, err := c.Exec(ctx, insert)
	equal(t, "cause, state, settled", []any{errors.Is(err, context.Canceled), (<-held).State(), Settled(err)}, []any{true, "CANCELED", false})

	_, err = c.Exec(ctx, insert)
	equal(t, "with a context that had ended", []any{Settled(err), len(ws.Statements())}, []any{true, 1})
}

func TestWaitingForTheWarehouseIsNoTimeout(t *testing.T) {
	ws := startWithTable(t)
	ws.StopWarehouse(time.Hour)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var checks atomic.Int32
	inject(ws, "warehouses", 100, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		next.ServeHTTP(w, r)
		if checks.Add(1) == 10 { // by now it has waited many times its timeout
			cancel()
		}
	})
	_, err := connect(t, ws, func(c *Config) { c.Timeout = time.Millisecond }).Exec(ctx, insert)
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it to wait until told to stop", err)
	}
}

func TestALostStatementIsNotSettled(t *testing.T) {
	ws := startWithTable(t)
	c := connect(t, ws)
	holdNext(ws)
	for _, f := range []fault{answer(404, ""), answer(502, ""), answer(403, `{"error_code":"PERMISSION_DENIED"}`)} {
		inject(ws, "GET "+statementsPath, 100, f)
		_, err := c.Exec(t.Context(), insert)
		equal(t, "failed, settled, ended", []bool{err != nil, Settled(err), Ended(err)}, []bool{true, false, false})
	}
	equal(t, "cancels", requests(ws, "/cancel"), 3)
}

func TestClosedMeansCommitted(t *testing.T) {
	ws := startWithTable(t)
	c := connect(t, ws)
	inject(ws, "GET "+statementsPath, 2, answer(200, `{"status":{"state":"CLOSED"}}`))
	result, err := c.Exec(t.Context(), insert)
	equal(t, "a write", []any{result, err}, []any{&Result{}, nil})
	_, err = c.Query(t.Context(), "SELECT 1")
	wantError(t, err, Transient, "expired")
}

func TestCancelMatching(t *testing.T) {
	ws := startWithTable(t)
	c := connect(t, ws)
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var all []*workspace.Statement
	submitted := make(chan *workspace.Statement, 1)
	for sql, hold := range map[string]func(*workspace.Statement){
		"/* ours */ " + insert:          (*workspace.Statement).HoldQueued,
		"/* ours, too */ " + insert:     (*workspace.Statement).HoldRunning,
		"/* someone else's */" + insert: (*workspace.Statement).HoldQueued,
	} {
		ws.OnStatement(func(st *workspace.Statement) {
			hold(st)
			submitted <- st
		})
		running.Go(func() { _, _ = c.Tagged(sql[:len("/* ours")]).Exec(ctx, sql) })
		all = append(all, <-submitted)
	}
	must(t, c.CancelMatching(t.Context(), "/* ours"))
	for _, st := range all {
		equal(t, st.SQL+" is cancelled", st.State() == "CANCELED", strings.Contains(st.SQL, "ours"))
	}
	wantError(t, c.CancelMatching(t.Context(), ""), Refused, "match them all")
}

func TestAStatementThatShowsNeitherTextNorTagIsWaitedOut(t *testing.T) {
	ws := startWithTable(t)
	held := holdNext(ws)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { _, _ = connect(t, ws).Exec(t.Context(), insert) })
	st := <-held
	c := connect(t, ws, func(c *Config) { c.Timeout = 50 * time.Millisecond })
	wantError(t, c.CancelMatching(t.Context(), "ours"), Transient, "may be an earlier write")
	equal(t, "its state", st.State(), "RUNNING")
	must(t, st.Release())
	must(t, c.CancelMatching(t.Context(), "ours"))
}

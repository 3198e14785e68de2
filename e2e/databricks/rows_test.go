package databricks_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	. "github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/testenv/workspace"
)

// countUp reads a result whose one column counts up from 0, and returns how far it got.
func countUp(t *testing.T, ctx context.Context, rows *Rows, budget *Budget) (n int64, err error) {
	t.Helper()
	for batch, err := range rows.Batches(ctx, budget) {
		if err != nil {
			return n, err
		}
		for _, id := range batch.Column(0).(*array.Int64).Int64Values() {
			equal(t, "the next row", id, n)
			n++
		}
	}
	return n, nil
}

const ninetyFive = "SELECT * FROM range(95) ORDER BY 1"

func TestRowsSurviveTheirStorage(t *testing.T) {
	cut := func(keep func([]byte) []byte) fault {
		return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			whole := httptest.NewRecorder()
			next.ServeHTTP(whole, r)
			_, _ = w.Write(keep(whole.Body.Bytes()))
		}
	}
	faults := map[string]fault{
		"answered HTTP 403": func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			r.URL.RawQuery = "expires=1"
			next.ServeHTTP(w, r)
		},
		"did not send rows": cut(func([]byte) []byte { return []byte("<html>Sign in to the proxy</html>") }),
		"broke off":         cut(func(b []byte) []byte { return b[:len(b)-20] }),
		"0 rows of 10":      cut(func(b []byte) []byte { return b[:4+bytes.Index(b[4:], b[:4])] }), // ends after the schema
	}
	ws := startWorkspace(t)
	ids := make(chan string, 1)
	ws.OnStatement(func(st *workspace.Statement) { ids <- st.ID })
	rows, err := connect(t, ws).Open(t.Context(), Statement{SQL: ninetyFive})
	must(t, err)
	second := fmt.Sprintf("/results/%s/1", <-ids)
	budget := NewBudget(1) // any that a failure kept would stop the next read
	for text, f := range faults {
		inject(ws, second, 2, f)
		n, err := countUp(t, t.Context(), rows, nil)
		must(t, err)
		equal(t, "rows after a transient fault", n, 95)

		inject(ws, second, 100, f)
		n, err = countUp(t, t.Context(), rows, budget)
		wantError(t, err, Transient, text)
		equal(t, "rows before a lasting fault", n, 10)
	}
}

func TestRowsStayWithinTheirBudget(t *testing.T) {
	ws := startWorkspace(t)
	rows, err := connect(t, ws).Open(t.Context(), Statement{SQL: ninetyFive})
	must(t, err)
	var chunkBytes atomic.Int64
	inject(ws, "GET /results/", 1, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		first := httptest.NewRecorder()
		next.ServeHTTP(first, r)
		chunkBytes.Store(int64(first.Body.Len()))
		_, _ = first.Body.WriteTo(w)
	})
	_, err = countUp(t, t.Context(), rows, NewBudget(1))
	must(t, err)
	before := requests(ws, "GET /results/")
	budget, visited := NewBudget(2*chunkBytes.Load()), 0
	for _, err := range rows.Batches(t.Context(), budget) {
		must(t, err)
		if fetched := requests(ws, "GET /results/") - before; fetched > visited+2 {
			t.Errorf("%d chunks were fetched while chunk %d was in use", fetched, visited)
		}
		if visited++; visited == 5 {
			break
		}
	}

	// A chunk that is larger than the budget waits until all of it is free.
	wide, err := connect(t, ws).Open(t.Context(), Statement{SQL: "SELECT *, '" + strings.Repeat("x", 5000) + "' AS pad FROM range(1)"})
	must(t, err)
	limited, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	_, err = countUp(t, limited, wide, budget)
	must(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := countUp(t, ctx, rows, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled read ended with %v", err)
	}
	rows.Count++
	_, err = countUp(t, t.Context(), rows, nil)
	wantError(t, err, Transient, "95 rows of 96")
}

func TestOpenTakesParametersAndALimit(t *testing.T) {
	rows, err := connect(t, startWorkspace(t)).Open(t.Context(), Statement{
		SQL: "SELECT :n AS n, :none AS s FROM range(30)", RowLimit: 12,
		Parameters: []Parameter{{Name: "n", Value: new("1.50"), Type: "DECIMAL(5,2)"}, {Name: "none"}},
	})
	must(t, err)
	equal(t, "columns", rows.Columns, []ResultColumn{{Name: "n", Type: "DECIMAL(5,2)"}, {Name: "s", Type: "STRING"}})
	equal(t, "count and truncation", fmt.Sprint(rows.Count, rows.Truncated), "12 true")
}

func TestListingsArePagedAndWakeNoWarehouse(t *testing.T) {
	ws := startWorkspace(t)
	c := connect(t, ws)
	for i := range 60 {
		_, err := ws.Query(t.Context(), fmt.Sprintf("CREATE TABLE main.default.t%02d (id INT)", i))
		must(t, err)
	}
	catalogs, err := c.Catalog.Catalogs(t.Context())
	must(t, err)
	equal(t, "catalogs", catalogs, []Listed{{Name: "main"}})
	schemas, err := c.Catalog.Schemas(t.Context(), "main")
	must(t, err)
	equal(t, "schemas", schemas, []Listed{{Name: "default"}})
	tables, err := c.Catalog.Tables(t.Context(), "main", "default")
	must(t, err)
	equal(t, "the last tables", tables[58:], []Listed{{Name: "t58", Type: "MANAGED"}, {Name: "t59", Type: "MANAGED"}})
	equal(t, "pages", requests(ws, "unity-catalog/tables"), 2)
	equal(t, "statements", len(ws.Statements()), 0)
	_, err = c.Catalog.Tables(t.Context(), "main", "nowhere")
	wantError(t, err, Refused, "does not exist")
}

func TestRowsBeyondALimitAreLeftOut(t *testing.T) {
	c := connect(t, startWorkspace(t))
	for _, st := range []Statement{{SQL: ninetyFive, RowLimit: 12}, {SQL: ninetyFive + " LIMIT 12"}} {
		rows, err := c.Open(t.Context(), st)
		must(t, err)
		n, err := countUp(t, t.Context(), rows, nil)
		must(t, err)
		equal(t, "rows", n, 12)
	}
}

func TestAResultThatClosesWithItsLastChunkIsReadWhole(t *testing.T) {
	for name, c := range map[string]struct {
		rows   int
		broken string // the download that fails once
	}{"one chunk": {5, "/0"}, "an earlier chunk is retried": {35, "/1"}, "the last is retried": {35, "/3"}} {
		t.Run(name, func(t *testing.T) {
			ws := startWorkspace(t)
			var closed, failed atomic.Bool
			closed.Store(c.rows < 10) // its one link comes with the status
			ws.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				switch path := r.URL.Path; {
				case strings.Contains(path, "/chunks/") && closed.Load():
					answer(http.StatusNotFound, `{"error_code":"NOT_FOUND"}`)(w, r, next)
				case strings.HasPrefix(path, "/results/") && strings.HasSuffix(path, c.broken) && !failed.Swap(true):
					time.Sleep(100 * time.Millisecond) // a client that reads ahead has the last link by now
					panic(http.ErrAbortHandler)
				default:
					closed.CompareAndSwap(false, strings.HasSuffix(path, "/chunks/3"))
					w.Header().Set("Connection", "close") // or Go would send the broken download again by itself
					next.ServeHTTP(w, r)
				}
			})
			rows, err := connect(t, ws).Open(t.Context(), Statement{SQL: fmt.Sprintf("SELECT * FROM range(%d) ORDER BY 1", c.rows)})
			must(t, err)
			n, err := countUp(t, t.Context(), rows, nil)
			must(t, err)
			equal(t, "rows", n, int64(c.rows))
		})
	}
}

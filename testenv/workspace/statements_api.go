package workspace

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

const (
	statementsPath    = "/api/2.0/sql/statements"
	maxStatementBytes = 16 << 20
	maxParameters     = 256
	maxParameterBytes = 1 << 20

	// pollWait is how long a poll waits for a statement that is free to end, so
	// that tests do not spend their time asleep between polls.
	pollWait = 2 * time.Second
)

// submission is the body of a request to run a statement.
type submission struct {
	Statement     string                `json:"statement"`
	WarehouseID   string                `json:"warehouse_id"`
	Catalog       string                `json:"catalog"`
	Schema        string                `json:"schema"`
	WaitTimeout   string                `json:"wait_timeout"`
	OnWaitTimeout string                `json:"on_wait_timeout"`
	Disposition   string                `json:"disposition"`
	Format        string                `json:"format"`
	RowLimit      *int                  `json:"row_limit"`
	ByteLimit     *int                  `json:"byte_limit"`
	Parameters    []lakehouse.Parameter `json:"parameters"`
	QueryTags     []object              `json:"query_tags"`
}

// check fills in the defaults, and returns how long to wait for the result.
func (req *submission) check() (time.Duration, error) {
	req.Disposition, req.Format = cmp.Or(req.Disposition, "INLINE"), cmp.Or(req.Format, "JSON_ARRAY")
	digits, inSeconds := strings.CutSuffix(cmp.Or(req.WaitTimeout, "10s"), "s")
	seconds, err := strconv.Atoi(digits)
	parameterBytes := 0
	for _, p := range req.Parameters {
		if p.Value != nil {
			parameterBytes += len(*p.Value)
		}
	}
	switch {
	case req.Statement == "" || req.WarehouseID == "":
		return 0, invalid("The statement and warehouse_id fields are required.")
	case len(req.Statement) > maxStatementBytes:
		return 0, invalid("The statement is longer than 16 MiB.")
	case err != nil || !inSeconds || seconds != 0 && (seconds < 5 || seconds > 50):
		return 0, invalid("The wait_timeout field must be 0 seconds (disables wait), or between 5 seconds and 50 seconds.")
	case !slices.Contains([]string{"", "CONTINUE", "CANCEL"}, req.OnWaitTimeout):
		return 0, invalid("The on_wait_timeout field must be CONTINUE or CANCEL.")
	case req.Disposition != "INLINE" && req.Disposition != "EXTERNAL_LINKS":
		return 0, invalid("The disposition field must be INLINE or EXTERNAL_LINKS.")
	case encoders[req.Format] == nil || req.Disposition == "INLINE" && req.Format != "JSON_ARRAY":
		return 0, invalid("The format %s is not supported with the disposition %s.", req.Format, req.Disposition)
	case len(req.Parameters) > maxParameters || parameterBytes > maxParameterBytes:
		return 0, invalid("A statement takes at most %d parameters, of %d characters in all.", maxParameters, maxParameterBytes)
	case req.RowLimit != nil && *req.RowLimit < 0:
		return 0, invalid("The row_limit field cannot be negative.")
	}
	return time.Duration(seconds) * time.Second, nil
}

func (s *Server) routeStatements() {
	route := func(method, suffix string, e func(*http.Request, *Statement) (any, error)) {
		s.handle(method+" "+statementsPath+"/{id}"+suffix, func(_ http.ResponseWriter, r *http.Request) (any, error) {
			st, err := s.statement(r)
			if err != nil {
				return nil, err
			}
			return e(r, st)
		})
	}
	s.handle("POST "+statementsPath, s.submit)
	s.handle("POST "+statementsPath+"/{$}", s.submit)
	route("GET", "", func(r *http.Request, st *Statement) (any, error) {
		if !st.isHeld() && s.warehouseState() == "RUNNING" {
			st.await(r.Context(), pollWait)
		}
		return s.status(st), nil
	})
	route("POST", "/cancel", func(_ *http.Request, st *Statement) (any, error) {
		st.requestCancel()
		return object{}, nil
	})
	route("GET", "/result/chunks/{chunk}", func(r *http.Request, st *Statement) (any, error) {
		index, err := st.chunkIndex(r)
		if err != nil {
			return nil, err
		}
		return s.chunkBody(st, index), nil
	})
	s.handleOpen("GET /results/{id}/{chunk}", s.serveLink)
	s.handle("GET /api/2.0/sql/history/queries", s.history)
}

func (s *Server) statement(r *http.Request) (*Statement, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if st := s.statements[r.PathValue("id")]; st != nil {
		return st, nil
	}
	return nil, refuse(http.StatusNotFound, "NOT_FOUND", "The statement %s was not found.", r.PathValue("id"))
}

func (s *Server) submit(_ http.ResponseWriter, r *http.Request) (any, error) {
	var req submission
	if err := readJSON(r, &req); err != nil {
		return nil, err
	}
	wait, err := req.check()
	if err := cmp.Or(err, s.checkWarehouse(req.WarehouseID)); err != nil {
		return nil, err
	}
	st := s.start(req, s.principal(r))
	if wait == 0 {
		return object{"statement_id": st.ID, "status": object{"state": "PENDING"}}, nil
	}
	if st.await(r.Context(), wait); req.OnWaitTimeout == "CANCEL" && r.Context().Err() == nil {
		st.requestCancel()
		st.await(r.Context(), pollWait)
	}
	return s.status(st), nil
}

func (st *Statement) await(ctx context.Context, limit time.Duration) {
	select {
	case <-st.done:
	case <-ctx.Done():
	case <-time.After(limit):
	}
}

func (s *Server) status(st *Statement) object {
	state := st.State()
	status := object{"state": state}
	body := object{"statement_id": st.ID, "status": status}
	switch state {
	case "FAILED":
		status["error"] = describeFailure(st)
	case "SUCCEEDED":
		body["manifest"], body["result"] = st.result.manifest(st.request), object{}
		if len(st.result.chunks) > 0 {
			body["result"] = s.chunkBody(st, 0)
		}
	}
	return body
}

// errorCodes are the coarse codes that a failure without a class can have.
var errorCodes = strings.Fields(`ABORTED DEADLINE_EXCEEDED INTERNAL_ERROR IO_ERROR RESOURCE_EXHAUSTED
	SERVICE_UNDER_MAINTENANCE TEMPORARILY_UNAVAILABLE UNKNOWN WORKSPACE_TEMPORARILY_UNAVAILABLE`)

func describeFailure(st *Statement) object {
	failure, ok := errors.AsType[*sqltree.Error](st.err)
	switch {
	case !ok:
		return object{"error_code": "INTERNAL_ERROR", "message": st.err.Error()}
	case slices.Contains(errorCodes, failure.Class):
		return object{"error_code": failure.Class, "message": failure.Message}
	case failure.Class == "PARSE_SYNTAX_ERROR": // quotes the statement, rows and all
		return object{"error_code": "BAD_REQUEST", "message": "\n" + failure.Error() + "\n\n== SQL ==\n" + st.SQL}
	}
	return object{"error_code": "BAD_REQUEST", "message": failure.Error()}
}

var historyStatuses = map[string]string{"PENDING": "QUEUED", "SUCCEEDED": "FINISHED"}

func (s *Server) history(_ http.ResponseWriter, r *http.Request) (any, error) {
	query := r.URL.Query()
	if size, _ := strconv.Atoi(query.Get("max_results")); size >= 1000 {
		return nil, invalid("The max_results field must be less than 1000.")
	}
	wanted := func(filter, value string) bool {
		values := query["filter_by."+filter]
		return values == nil || slices.Contains(values, value)
	}
	from, _ := strconv.ParseInt(query.Get("filter_by.query_start_time_range.start_time_ms"), 10, 64)
	until, _ := strconv.ParseInt(query.Get("filter_by.query_start_time_range.end_time_ms"), 10, 64)
	var all []*Statement
	s.locked(func() { all = slices.Clone(s.submitted) })

	var entries []object
	for _, st := range slices.Backward(all) {
		state, at := st.State(), st.submitted.UnixMilli()
		status := cmp.Or(historyStatuses[state], state)
		if !wanted("statuses", status) || !wanted("statement_ids", st.ID) || !wanted("warehouse_ids", s.WarehouseID) ||
			!wanted("user_ids", strconv.Itoa(userID)) || at < from || until > 0 && at > until {
			continue
		}
		// Only account admins and the group databricks_pii_access see the text. See https://github.com/datahub-project/datahub/pull/19351.
		entry := object{
			"query_id": st.ID, "status": status, "query_text": "<REDACTED>", "query_tags": st.request.QueryTags,
			"user_id": userID, "user_name": st.user,
			"warehouse_id": s.WarehouseID, "query_start_time_ms": at, "is_final": state != "PENDING" && state != "RUNNING",
		}
		if state == "FAILED" {
			entry["error_message"] = st.err.Error()
		}
		entries = append(entries, entry)
	}
	body := page(r, "res", entries, "max_results", 100)
	body["has_next_page"] = body["next_page_token"] != nil
	return body, nil
}

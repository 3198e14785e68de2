package databricks

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
)

const (
	statementsPath = "/api/2.0/sql/statements"

	firstPoll     = 4 * time.Millisecond
	slowestPoll   = time.Second
	warehousePoll = 5 * time.Second
	submitGrace   = 2 * time.Second // for a submit to answer once its caller has given up
	cancelGrace   = 8 * time.Second // for a cancel to show: a statement's status can lag by 5 s
)

// statement is a statement's status and result, as the API reports them.
type statement struct {
	ID     string `json:"statement_id"`
	Status struct {
		State    string `json:"state"`
		SQLState string `json:"sql_state"`
		Error    struct {
			Code    string `json:"error_code"`
			Message string `json:"message"`
		} `json:"error"`
	} `json:"status"`
	Manifest manifest `json:"manifest"`
	Result   *chunk   `json:"result"`
}

// committed is true of CLOSED too, which is a success whose result is gone.
func (s *statement) committed() bool {
	return s.Status.State == "SUCCEEDED" || s.Status.State == "CLOSED"
}

func (s *statement) ended() bool {
	return s.committed() || s.Status.State == "FAILED" || s.Status.State == "CANCELED"
}

func (s *statement) op() string     { return "statement " + s.ID }
func (s *statement) readOp() string { return "read the result of " + s.op() }
func (s *statement) path() string   { return statementsPath + "/" + url.PathEscape(s.ID) }

// err says why a statement that has ended did not commit.
func (s *statement) err() error {
	switch {
	case s.committed():
		return nil
	case s.Status.State == "CANCELED":
		return &Error{Kind: Transient, Op: s.op(), Message: "was cancelled on the warehouse", Ended: true}
	}
	e := statementError(s.Status.Error.Code, s.Status.SQLState, s.Status.Error.Message)
	e.Op = s.op()
	return e
}

// warehouse takes a statement from its submission to its end, through the Statement Execution API.
// See https://docs.databricks.com/api/workspace/statementexecution.
//
// A write is never submitted twice once it may have arrived, and a statement that is given up is always cancelled.
type warehouse struct {
	rest *rest
	tags []queryTag
}

func (w warehouse) describe(ctx context.Context) (*Warehouse, error) {
	var info Warehouse
	err := w.rest.call(ctx, get(w.describeOp(), "/api/2.0/sql/warehouses/"+w.rest.cfg.Warehouse), &info)
	switch e := errorIn(err); {
	case e.Status == http.StatusForbidden:
		return nil, withHint(err, "give this principal CAN USE on the warehouse")
	case e.Status == http.StatusNotFound && e.Code == "":
		return nil, withHint(err, "check databricks.host and databricks.warehouse.id")
	case err != nil:
		return nil, withHint(err, "set databricks.warehouse.id to the id or the HTTP path of a SQL warehouse in this workspace")
	case info.State == "":
		return nil, &Error{Kind: Refused, Op: w.describeOp(), Message: "the reply describes no warehouse", Hint: hintHost}
	}
	return &info, nil
}

func (w warehouse) describeOp() string {
	return fmt.Sprintf("look up warehouse %s at %s", w.rest.cfg.Warehouse, w.rest.cfg.Host)
}

// run returns a statement that has succeeded.
func (w warehouse) run(ctx context.Context, st Statement, disposition, format string) (*statement, error) {
	s, err := w.submit(ctx, st, disposition, format)
	if err != nil {
		return nil, err
	}
	s, interrupted := w.await(ctx, s)
	if interrupted == nil {
		return s, s.err()
	}
	// A statement that nobody polls runs on, so it has to be cancelled. It may finish first.
	last := w.cancel(ctx, s)
	if last.committed() || last.Status.State == "FAILED" && Settled(last.err()) {
		return last, last.err()
	}
	e := errorIn(interrupted)
	e.Settled, e.Ended = false, last.ended()
	if e.Ended {
		e.Message += " (it was cancelled)"
	} else {
		e.Message += " (it may still be running)"
	}
	return nil, &e
}

// submit asks for no waiting, in order to learn the statement's id at once.
func (w warehouse) submit(ctx context.Context, st Statement, disposition, format string) (*statement, error) {
	r := post("submit a statement", statementsPath, struct {
		Statement   string      `json:"statement"`
		Warehouse   string      `json:"warehouse_id"`
		Wait        string      `json:"wait_timeout"`
		Disposition string      `json:"disposition"`
		Format      string      `json:"format"`
		Catalog     string      `json:"catalog,omitempty"`
		Schema      string      `json:"schema,omitempty"`
		RowLimit    int64       `json:"row_limit,omitempty"`
		Parameters  []Parameter `json:"parameters,omitempty"`
		Tags        []queryTag  `json:"query_tags,omitempty"`
	}{st.SQL, w.rest.cfg.Warehouse, "0s", disposition, format, st.Catalog, st.Schema, st.RowLimit, st.Parameters, w.tags})
	r.once = st.Writes
	if err := ctx.Err(); err != nil {
		return nil, &Error{Kind: Transient, Op: r.op, Message: err.Error(), Settled: true, Err: err}
	}

	// Without the id there is nothing to cancel, so the request outlives ctx a little.
	graceCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(submitGrace, stop) })()

	var s statement
	if err := w.rest.call(graceCtx, r, &s); err != nil {
		return nil, err
	}
	if s.ID == "" {
		return nil, &Error{Kind: Transient, Op: r.op, Message: "the reply names no statement", Hint: hintHost}
	}
	return &s, nil
}

// await polls s until it ends, or else returns its last known state and the reason for giving up.
func (w warehouse) await(ctx context.Context, s *statement) (*statement, error) {
	var (
		started = time.Now()
		checked = started // when the warehouse's state was last read
		waking  bool      // the warehouse was not running then
	)
	for wait := firstPoll; !s.ended(); wait = nextPoll(wait) {
		was, now := waking, time.Now()
		if s.Status.State != "PENDING" {
			waking = false
		} else if now.Sub(checked) > min(warehousePoll, w.rest.cfg.Timeout/4) {
			waking, checked = w.waking(ctx), now
		}
		if waking && !was {
			w.rest.log.InfoContext(ctx, "waiting for the warehouse to start", "warehouse", w.rest.cfg.Warehouse)
		}
		if waking || was {
			started = now
		}
		if now.Sub(started) > w.rest.cfg.Timeout {
			return s, &Error{
				Kind:    Timeout,
				Op:      s.op(),
				Message: fmt.Sprintf("did not finish in %s", w.rest.cfg.Timeout),
				Hint:    "raise databricks.statement.timeout, lower flush.rows or use a larger warehouse",
			}
		}
		next, err := w.poll(ctx, s, wait)
		if err != nil {
			return s, err
		}
		s = next
	}
	return s, nil
}

// nextPoll grows slowly, so that the wait adds only a fraction to a statement's own time.
func nextPoll(wait time.Duration) time.Duration { return min(wait+wait/4, slowestPoll) }

// waking reports whether the warehouse is known to be stopped or starting.
func (w warehouse) waking(ctx context.Context) bool {
	info, err := w.describe(ctx)
	return err == nil && (info.State == "STARTING" || info.State == "STOPPED" || info.State == "STOPPING")
}

// poll waits, then reads the state of s.
func (w warehouse) poll(ctx context.Context, s *statement, wait time.Duration) (*statement, error) {
	if !backoff.Sleep(ctx, wait) {
		return nil, &Error{Kind: Transient, Op: s.op(), Message: ctx.Err().Error(), Err: ctx.Err()}
	}
	var next statement
	err := w.rest.call(ctx, get(s.op(), s.path()), &next)
	if NotFound(err) {
		return nil, &Error{Kind: Transient, Op: s.op(), Message: "the workspace no longer knows of it"}
	}
	next.ID = cmp.Or(next.ID, s.ID)
	return &next, err
}

// cancel asks the warehouse to stop s, even if ctx has ended, and returns its last known state.
func (w warehouse) cancel(ctx context.Context, s *statement) *statement {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelGrace)
	defer stop()
	if err := w.rest.call(ctx, post("cancel "+s.op(), s.path()+"/cancel", struct{}{}), nil); err != nil {
		w.rest.log.WarnContext(ctx, "a statement could not be cancelled and may still commit", "error", err)
	}
	for wait := firstPoll; !s.ended(); wait = nextPoll(wait) {
		next, err := w.poll(ctx, s, wait)
		if err != nil {
			break
		}
		s = next
	}
	return s
}

package databricks

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"
)

const (
	statementsPath = "/api/2.0/sql/statements"

	firstPoll     = 4 * time.Millisecond
	slowestPoll   = time.Second
	warehousePoll = 5 * time.Second
	submitGrace   = 2 * time.Second // for a submit to answer once its caller has given up
	cancelGrace   = 8 * time.Second // for a cancel to show: a statement's status can lag by 5 s
)

// statement is the API's account of one statement.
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
		return &Error{Kind: Passing, Op: s.op(), Message: "was cancelled on the warehouse", Ended: true}
	}
	e := statementError(s.Status.Error.Code, s.Status.SQLState, s.Status.Error.Message)
	e.Op = s.op()
	return e
}

// Exec runs a statement that writes. It returns no error if and only if the statement is known to have committed;
// the result is empty if the warehouse no longer has it. After an error, ask Settled whether it may have.
//
// Exec never sends a statement that may already have arrived. It waits for a stopped warehouse for as long as that
// takes. When the timeout passes or ctx ends it cancels the statement, which can take it some seconds longer.
func (c *Client) Exec(ctx context.Context, sql string) (*Result, error) {
	s, err := c.run(ctx, Statement{SQL: sql, Writes: true}, "INLINE", "JSON_ARRAY")
	if err != nil {
		return nil, err
	}
	result, err := c.fetch(ctx, s)
	if err != nil {
		c.log.DebugContext(ctx, "a statement committed, but its result is lost", "error", err)
		return &Result{}, nil
	}
	return result, nil
}

// Query runs a statement that only reads, and returns all its rows. It may send the statement more than once.
func (c *Client) Query(ctx context.Context, sql string) (*Result, error) {
	s, err := c.run(ctx, Statement{SQL: sql}, "INLINE", "JSON_ARRAY")
	// This failure has neither a class nor a code of its own.
	if strings.HasPrefix(errorIn(err).Message, "Inline byte limit exceeded") {
		s, err = c.run(ctx, Statement{SQL: sql}, "EXTERNAL_LINKS", "JSON_ARRAY")
	}
	if err != nil {
		return nil, err
	}
	return c.fetch(ctx, s)
}

// run returns a statement that has succeeded.
func (c *Client) run(ctx context.Context, st Statement, disposition, format string) (*statement, error) {
	s, err := c.submit(ctx, st, disposition, format)
	if err != nil {
		return nil, err
	}
	s, interrupted := c.await(ctx, s)
	if interrupted == nil {
		return s, s.err()
	}
	// A statement that nobody polls runs on, so it has to be cancelled. It may finish first.
	last := c.cancel(ctx, s)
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
func (c *Client) submit(ctx context.Context, st Statement, disposition, format string) (*statement, error) {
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
	}{st.SQL, c.cfg.Warehouse, "0s", disposition, format, st.Catalog, st.Schema, st.RowLimit, st.Parameters})
	r.once = st.Writes
	if err := ctx.Err(); err != nil {
		return nil, &Error{Kind: Passing, Op: r.op, Message: err.Error(), Settled: true, Err: err}
	}

	// Without the id there is nothing to cancel, so the request outlives ctx a little.
	lingering, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(submitGrace, stop) })()

	var s statement
	if err := c.call(lingering, r, &s); err != nil {
		return nil, err
	}
	if s.ID == "" {
		return nil, &Error{Kind: Passing, Op: r.op, Message: "the reply names no statement", Hint: hintHost}
	}
	return &s, nil
}

// await polls s until it ends, or else returns its last known state and the reason for giving up.
func (c *Client) await(ctx context.Context, s *statement) (*statement, error) {
	var (
		started = time.Now()
		checked = started // when the warehouse's state was last read
		waking  bool      // the warehouse was not running then
	)
	for wait := firstPoll; !s.ended(); wait = nextPoll(wait) {
		was, now := waking, time.Now()
		if s.Status.State != "PENDING" {
			waking = false
		} else if now.Sub(checked) > min(warehousePoll, c.cfg.Timeout/4) {
			waking, checked = c.waking(ctx), now
		}
		if waking && !was {
			c.log.InfoContext(ctx, "waiting for the warehouse to start", "warehouse", c.cfg.Warehouse)
		}
		if waking || was {
			started = now
		}
		if now.Sub(started) > c.cfg.Timeout {
			return s, &Error{
				Kind:    Timeout,
				Op:      s.op(),
				Message: fmt.Sprintf("did not finish in %s", c.cfg.Timeout),
				Hint:    "raise databricks.statement.timeout, lower flush.rows or use a larger warehouse",
			}
		}
		next, err := c.poll(ctx, s, wait)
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
func (c *Client) waking(ctx context.Context) bool {
	w, err := c.Warehouse(ctx)
	return err == nil && (w.State == "STARTING" || w.State == "STOPPED" || w.State == "STOPPING")
}

// poll waits, then reads the state of s.
func (c *Client) poll(ctx context.Context, s *statement, wait time.Duration) (*statement, error) {
	select {
	case <-time.After(wait):
	case <-ctx.Done():
		return nil, &Error{Kind: Passing, Op: s.op(), Message: ctx.Err().Error(), Err: ctx.Err()}
	}
	var next statement
	err := c.call(ctx, get(s.op(), s.path()), &next)
	if NotFound(err) {
		return nil, &Error{Kind: Passing, Op: s.op(), Message: "the workspace no longer knows of it"}
	}
	next.ID = cmp.Or(next.ID, s.ID)
	return &next, err
}

// cancel asks the warehouse to stop s, even if ctx has ended, and returns its last known state.
func (c *Client) cancel(ctx context.Context, s *statement) *statement {
	ctx, stop := context.WithTimeout(context.WithoutCancel(ctx), cancelGrace)
	defer stop()
	if err := c.call(ctx, post("cancel "+s.op(), s.path()+"/cancel", struct{}{}), nil); err != nil {
		c.log.WarnContext(ctx, "a statement could not be cancelled and may still commit", "error", err)
	}
	for wait := firstPoll; !s.ended(); wait = nextPoll(wait) {
		next, err := c.poll(ctx, s, wait)
		if err != nil {
			break
		}
		s = next
	}
	return s
}

// CancelMatching cancels the warehouse's queued and running statements whose text contains text, and waits briefly
// for each to end. It finds them in query history, which can lag, so a nil error does not prove that none is left.
func (c *Client) CancelMatching(ctx context.Context, text string) error {
	if text == "" {
		return &Error{Kind: Refused, Op: "cancel statements", Message: "an empty text would match them all"}
	}
	type page struct {
		paged
		Queries []struct {
			ID   string `json:"query_id"`
			Text string `json:"query_text"`
		} `json:"res"`
	}
	var found []*statement
	// Queued comes first, so that one that starts between the two listings is in the second.
	for _, status := range []string{"QUEUED", "RUNNING"} {
		query := url.Values{"filter_by.statuses": {status}, "filter_by.warehouse_ids": {c.cfg.Warehouse}, "max_results": {"500"}}
		err := pages(ctx, c, "read query history", "/api/2.0/sql/history/queries", query, func(p page) {
			for _, q := range p.Queries {
				if strings.Contains(q.Text, text) {
					found = append(found, &statement{ID: q.ID})
				}
			}
		})
		if err != nil {
			return err
		}
	}
	var err error
	for _, s := range found {
		if !c.cancel(ctx, s).ended() {
			err = &Error{Kind: Passing, Op: s.op(), Message: "has not ended since it was cancelled"}
		}
	}
	return err
}

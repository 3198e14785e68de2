package databricks

import (
	"context"
	"errors"
	"strings"
)

// Statement is a statement whose result may be large.
type Statement struct {
	SQL             string
	Parameters      []Parameter
	Catalog, Schema string // for names that lack them
	RowLimit        int64  // 0 means all the rows
	Writes          bool   // it is never sent again once it may have arrived
}

// Parameter is the value of a :name marker.
type Parameter struct {
	Name  string  `json:"name"`
	Value *string `json:"value,omitempty"` // nil is NULL
	Type  string  `json:"type,omitempty"`  // STRING unless set
}

// Exec runs a statement that writes. It returns no error if and only if the statement is known to have committed;
// the result is empty if the warehouse no longer has it. After an error, ask Settled whether it may have.
//
// Exec never sends a statement that may already have arrived. It waits for a stopped warehouse for as long as that
// takes. When the timeout passes or ctx ends it cancels the statement, which can take it some seconds longer.
func (c *Client) Exec(ctx context.Context, sql string) (*Result, error) {
	s, err := c.warehouse.run(ctx, Statement{SQL: sql, Writes: true}, "INLINE", "JSON_ARRAY")
	if err != nil {
		return nil, err
	}
	result, err := c.warehouse.fetch(ctx, s)
	if err != nil {
		c.rest.log.DebugContext(ctx, "a statement committed, but its result is lost", "error", err)
		return &Result{}, nil
	}
	return result, nil
}

// Query runs a statement that only reads, and returns all its rows. It may send the statement more than once.
func (c *Client) Query(ctx context.Context, sql string) (*Result, error) {
	s, err := c.warehouse.run(ctx, Statement{SQL: sql}, "INLINE", "JSON_ARRAY")
	// This failure has neither a class nor a code of its own.
	if strings.HasPrefix(errorIn(err).Message, "Inline byte limit exceeded") {
		s, err = c.warehouse.run(ctx, Statement{SQL: sql}, "EXTERNAL_LINKS", "JSON_ARRAY")
	}
	if err != nil {
		return nil, err
	}
	return c.warehouse.fetch(ctx, s)
}

// Open runs a statement, and fetches none of its rows yet. It waits and cancels as Exec does. A write has committed
// if there is no error.
func (c *Client) Open(ctx context.Context, st Statement) (*Rows, error) {
	s, err := c.warehouse.run(ctx, st, "EXTERNAL_LINKS", "ARROW_STREAM")
	if e, ok := errors.AsType[*Error](err); ok && e.Kind == Timeout {
		e.Hint = "raise --timeout or databricks.statement.timeout, or use a larger warehouse"
	}
	if err != nil {
		return nil, err
	}
	m := s.Manifest
	rows := &Rows{Count: int64(m.Rows), Truncated: m.Truncated, Chunks: m.Chunks, rest: c.rest, statement: s}
	for _, column := range m.Schema.Columns {
		rows.Columns = append(rows.Columns, ResultColumn{column.Name, column.Type})
	}
	switch {
	case st.Writes:
	case s.Status.State == "CLOSED":
		return nil, &Error{Kind: Transient, Op: s.readOp(), Message: "it has expired"}
	case m.Truncated && (st.RowLimit == 0 || rows.Count < st.RowLimit):
		return nil, &Error{Kind: Refused, Op: s.readOp(),
			Message: "the warehouse cut it short, as it does at 100 GiB", Hint: "ask for fewer rows at a time"}
	}
	return rows, nil
}

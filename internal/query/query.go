// Package query runs one statement and writes its rows as text. It also judges whether a statement only reads.
package query

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
)

// Open runs a statement, and returns its result unread. Unless st.Writes allows more, the statement must be
// read-only. When ctx ends or the client's timeout passes, it is cancelled on the warehouse.
func Open(ctx context.Context, client *databricks.Client, st databricks.Statement) (*databricks.Rows, error) {
	sql, err := ReadOnly(st.SQL)
	switch {
	case err == nil:
		st.SQL, st.Writes = sql, false
	case !st.Writes || !errors.Is(err, ErrWrites):
		return nil, err
	}
	rows, err := client.Open(ctx, st)
	if err != nil && ctx.Err() != nil {
		err = interrupted(context.Cause(ctx), err)
	}
	if err != nil && st.Writes && !databricks.Settled(err) {
		err = fmt.Errorf("%w. The write may have taken effect: look before you send it again", err)
	}
	return rows, err
}

// interruption says what became of a statement that was given up.
type interruption struct {
	text string
	error
}

func (i interruption) Error() string { return i.text }
func (i interruption) Unwrap() error { return i.error }

func interrupted(why, err error) error {
	switch {
	case databricks.Settled(err) && !errors.Is(err, context.Canceled):
		return err // it failed first
	case databricks.Settled(err):
		return interruption{fmt.Sprintf("%v, and the statement was not sent", why), err}
	case databricks.Ended(err):
		return interruption{fmt.Sprintf("%v, and the warehouse has stopped the statement", why), err}
	default:
		return interruption{fmt.Sprintf("%v, but the statement may still be running: look for it in the warehouse's query history (%v)", why, err), err}
	}
}

// Write streams a result to w. After an error, what has been written is not the whole result.
func Write(ctx context.Context, w io.Writer, rows *databricks.Rows, style Style) error {
	out := NewEncoder(w, rows.Columns, style)
	for batch, err := range rows.Batches(ctx, nil) {
		if err == nil {
			err = out.Write(batch)
		}
		if err != nil {
			return err
		}
	}
	out.truncated = rows.Truncated
	return out.Close()
}

var parameterForm = regexp.MustCompile(`(?s)^:?(\w+)(?::([^=]+))?(?:=(.*))?$`)

// ParseParameter reads name=value or name:TYPE=value. With a type and no =, the value is NULL.
func ParseParameter(text string) (databricks.Parameter, error) {
	m, valued := parameterForm.FindStringSubmatch(text), strings.Contains(text, "=")
	if m == nil || !valued && m[2] == "" {
		return databricks.Parameter{}, fmt.Errorf("the parameter %.60q is not of the form name=value or name:TYPE=value", text)
	}
	p := databricks.Parameter{Name: m[1], Type: strings.ToUpper(m[2])}
	if valued {
		p.Value = &m[3]
	}
	return p, nil
}

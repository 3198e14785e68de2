package batch

import (
	"errors"
	"fmt"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
)

// The kinds of failure that a caller can do something about, to be tested with errors.Is. Any other stops the topic.
var (
	// ErrBadRecord means that the event does not fit its table. The batch is unharmed.
	ErrBadRecord = errors.New("bad record")
	// ErrStale means that the batch is of no use, as when its table has changed since it was planned. Build it again.
	ErrStale = errors.New("the batch must be built again")
	// ErrSpool means that a scratch file failed, as on a full disk. It comes with ErrStale, and may pass by itself.
	ErrSpool = errors.New("the spool failed")
	// ErrUnmatchedRule means that a rule hides nothing. The topic can go on once some topic has the rule's column.
	ErrUnmatchedRule = errors.New("a rule matches no column")
)

// WithKind gives an error kinds for errors.Is to find, without changing its text.
func WithKind(err error, kinds ...error) error { return kindError{err, kinds} }

type kindError struct {
	error
	kinds []error
}

func (e kindError) Unwrap() []error { return append([]error{e.error}, e.kinds...) }

func badRecord(format string, args ...any) error {
	return WithKind(fmt.Errorf(format, args...), ErrBadRecord)
}

// Rejection is a store's refusal of a part, with rows that it is sure to refuse. There may be others.
type Rejection struct {
	Err  error
	Rows []RejectedRow
}

// RejectedRow names the record that a Row came from.
type RejectedRow struct {
	Partition int32
	Offset    int64
	Err       error
}

func (r *Rejection) Error() string { return r.Err.Error() }

func (r *Rejection) Unwrap() error { return r.Err }

// Stop is the error that comes before a write which may be wrong. An operator may accept it, and the topic then goes on
// with its table marked.
type Stop struct {
	Table  catalog.Name // zero for all of the topic's
	Reason mark.Reason  // has no cause if going on leaves nothing in doubt
	Advice string       // the other way out
}

func (s *Stop) Error() string {
	text := s.Reason.Text + ". " + s.Advice
	if s.Table != (catalog.Name{}) {
		text = s.Table.String() + ": " + text
	}
	if s.Reason.Cause != "" {
		text += ". To go on as it is, with the table marked incomplete, run lakesink accept"
	}
	return text
}

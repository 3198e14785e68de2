package databricks

import (
	"errors"
	"fmt"
	"strings"
)

// Kind says what a caller can do about an error.
type Kind int

// The kinds of error. The zero Kind is that of an error that is not the workspace's.
const (
	Transient   Kind = iota + 1 // the network, a busy or broken service, a sign-in that may succeed later: try again
	Conflict                    // another writer committed first: try again
	Timeout                     // the statement ran past its timeout and was cancelled
	MissingFile                 // the statement reads a file that is not there
	BadData                     // some row does not fit the table
	StaleSchema                 // the table is not as it was read: read it again
	Refused                     // permissions, settings or a bug: trying again will not help
)

func (k Kind) String() string {
	names := [...]string{"other", "transient", "conflict", "timeout", "missing file", "bad data", "stale schema", "refused"}
	if k < 0 || int(k) >= len(names) {
		return fmt.Sprintf("Kind(%d)", int(k))
	}
	return names[k]
}

// Error is a failure of the workspace, of its storage or of the way to them. It holds no secret and no SQL text,
// but a warehouse's message can quote a value from a row.
type Error struct {
	Kind    Kind
	Op      string // what was being done
	Status  int    // the HTTP status of a request that was not accepted
	Code    string // the API's error_code
	Class   string // a statement's error class without its subclass, such as DELTA_CONCURRENT_APPEND
	Message string
	Hint    string // what to do next

	// Settled is true if the statement surely did not commit and never will.
	Settled bool
	// Ended is true if the statement will not commit from now on. A cancelled one may already have.
	Ended bool

	Err error // the cause, for errors.Is; its text is not shown
}

func (e *Error) Error() string {
	text := e.Message
	if e.Op != "" {
		text = e.Op + ": " + text
	}
	if e.Hint != "" {
		text = strings.TrimRight(text, ". ") + "; " + e.Hint
	}
	return text
}

func (e *Error) Unwrap() error { return e.Err }

// KindOf returns the kind of the Error in err's chain, or 0 if there is none.
func KindOf(err error) Kind { return errorIn(err).Kind }

// Settled reports whether the statement that failed with err surely did not commit and never will.
// After any other error from Exec, the caller must assume that it did, or still may.
func Settled(err error) bool { return errorIn(err).Settled }

// Ended reports whether the statement that failed with err is known to have stopped, committed or not.
func Ended(err error) bool { return errorIn(err).Ended || Settled(err) }

// errorIn returns a copy of the Error in err's chain, or the zero Error.
func errorIn(err error) Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return *e
	}
	return Error{}
}

// withHint says what to do about err, unless it already does or is transient.
func withHint(err error, hint string) error {
	if e, ok := errors.AsType[*Error](err); ok && e.Hint == "" && e.Kind == Refused {
		e.Hint = hint
	}
	return err
}

// shorten makes s one line of about n bytes at most.
func shorten(s string, n int) string {
	s = strings.Join(strings.Fields(s), " ")
	if len(s) <= n {
		return s
	}
	return strings.ToValidUTF8(s[:n], "") + "..."
}

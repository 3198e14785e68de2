package sink

import (
	"errors"
	"fmt"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
)

// What a caller should do about an error, to be tested with errors.Is. Any other error stops the topic.
var (
	// ErrCut means that the event was not added because it must start a batch. An empty batch never returns it.
	ErrCut = errors.New("the event must start a new batch")
	// ErrBadRecord means that the event was not added because it does not fit its table. The batch is unharmed.
	ErrBadRecord = errors.New("bad record")
	// ErrPassing means that the same call may succeed later.
	ErrPassing = errors.New("passing fault")
	// ErrRejected means that a table refused some row of the batch and took none. Begin again with smaller batches.
	ErrRejected = errors.New("rows rejected")
	// ErrStale means that the batch is of no use, as when its table has changed since it was planned. Begin again.
	ErrStale = errors.New("the batch must be built again")
)

// Stop is the error that comes before a write which may be wrong, where an operator may choose to go on with the
// table marked. Monitor.Accept records that choice.
type Stop struct {
	Table  databricks.Name // zero for all of the topic's
	Reason mark.Reason     // with no cause if going on leaves nothing in doubt
	Advice string          // the other way out
}

func (s *Stop) Error() string {
	text := s.Reason.Text + ". " + s.Advice
	if s.Table != (databricks.Name{}) {
		text = s.Table.String() + ": " + text
	}
	if s.Reason.Cause != "" {
		text += ". To go on as it is, with the table marked incomplete, run lakesink accept"
	}
	return text
}

// kindError gives an error one of the kinds above without changing its text.
type kindError struct {
	error
	kind error
}

func (e kindError) Unwrap() []error { return []error{e.error, e.kind} }

func badRecord(format string, args ...any) error {
	return kindError{fmt.Errorf(format, args...), ErrBadRecord}
}

// classify turns the workspace's kinds of failure into ours.
func classify(err error) error {
	if err == nil {
		return nil
	}
	switch databricks.KindOf(err) {
	case databricks.Transient, databricks.Conflict, databricks.Timeout, databricks.MissingFile:
		return kindError{err, ErrPassing}
	case databricks.BadData:
		return kindError{err, ErrRejected}
	case databricks.StaleSchema:
		if isMetadataConflict(err) {
			return kindError{err, ErrPassing}
		}
		return kindError{err, ErrStale}
	default:
		return err
	}
}

// blameless drops the kind of a failure that no record is to blame for, and that planning again will not fix.
func blameless(what string, err error) error {
	if err == nil || errors.Is(classify(err), ErrPassing) {
		return err
	}
	return fmt.Errorf("%s failed: %s", what, err.Error())
}

// isMetadataConflict reports whether a statement lost to another writer's ALTER TABLE, which need not have
// changed anything that we rely on.
func isMetadataConflict(err error) bool {
	var e *databricks.Error
	return errors.As(err, &e) && (e.Class == "DELTA_METADATA_CHANGED" || e.Class == "DELTA_PROTOCOL_CHANGED")
}

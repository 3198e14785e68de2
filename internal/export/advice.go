package export

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/lakesink/lakesink/internal/databricks"
)

// option spells a flag, or the connector's setting of the same meaning.
func (e *Exporter) option(flag string) string {
	if e.opts.Connector {
		return "export." + strings.ReplaceAll(flag, "-", ".")
	}
	return "--" + flag
}

func (e *Exporter) resetAdvice() string {
	if e.opts.Connector {
		return "stop the connector and delete this table's offset, to begin again with a full export"
	}
	return "add --reset, to begin again with a full export"
}

func (s *source) warn(format string, args ...any) {
	s.opts.Warn(s.spec.Name(), fmt.Sprintf(format, args...))
}

// goneClasses begin the error classes for a version whose files, log or change data cannot be read any more.
var goneClasses = []string{
	"DELTA_MISSING_CHANGE_DATA", "DELTA_CHANGE_DATA_FILE_NOT_FOUND", "DELTA_CHANGE_DATA_FEED_INCOMPATIBLE", "DELTA_CHANGE_TABLE_FEED_DISABLED",
	"DELTA_FILE_NOT_FOUND", "DELTA_MISSING_FILES_UNEXPECTED_VERSION", "DELTA_TRUNCATED_TRANSACTION_LOG", "DELTA_VERSION_NOT_FOUND",
	"DELTA_VERSIONS_NOT_CONTIGUOUS", "DELTA_UNSUPPORTED_TIME_TRAVEL_BEYOND", "DELTA_LOG_FILE_NOT_FOUND",
}

var errLogGone = errors.New("the table's history no longer has the next version")

func isGone(err error) bool {
	e, ok := errors.AsType[*databricks.Error](err)
	if !ok {
		return errors.Is(err, errLogGone)
	}
	for _, class := range goneClasses {
		if strings.HasPrefix(e.Class, class) {
			return true
		}
	}
	return e.Kind == databricks.MissingFile
}

// explain says what to do about the error of a run.
func (r *run) explain(err error) error {
	switch e, _ := errors.AsType[*databricks.Error](err); {
	case isGone(err) && r.position.Version != nil:
		return fmt.Errorf("the changes after version %d cannot be read, as happens after VACUUM, a change of schema or a time without the feed. "+
			"Nothing was skipped: %s. The cause: %v", *r.position.Version, r.resetAdvice(), err.Error())
	case isGone(err) && r.spec.Mode == Changes:
		return fmt.Errorf("the version of its first snapshot can no longer be read: %s. The cause: %v", r.resetAdvice(), err.Error())
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return fmt.Errorf("%w. Make room and run it again: no position has moved past what was written", err)
	case e == nil:
	case e.Class == "INSUFFICIENT_PERMISSIONS", e.Class == "PERMISSION_DENIED", e.Code == "PERMISSION_DENIED":
		e.Hint = "grant USE CATALOG, USE SCHEMA and SELECT"
	case e.Kind == databricks.Refused && r.plan.Version != nil && r.spec.Mode != Changes && strings.Contains(strings.ToLower(e.Message), "time travel"):
		e.Hint = "set " + r.option("split-key") + " to none, to read it with one query and no version"
	}
	return err
}

package lakehouse

import (
	"context"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// pin is a table that a job reads at a version.
type pin struct {
	table   *Table
	version int64
}

// pin consumes VERSION AS OF n for an engine that has only a table's latest version. Run checks that n is that one.
func (j *Job) pin(c *sqltree.Cursor, t *Table) {
	if t != nil && !t.View && !j.lake.engine.Concurrent() && c.Accept("VERSION AS OF") {
		j.pins = append(j.pins, pin{t, int64(c.Int())})
	}
}

func (j *Job) checkPins(ctx context.Context) error {
	for _, p := range j.pins {
		unlock := j.lake.lock(p.table.Name) // a write is in the history by the time that it lets go
		history, err := j.lake.engine.Maintain(ctx, p.table, "DESCRIBE HISTORY", sqltree.Join("LIMIT", number(1)))
		if unlock(); err != nil {
			return err
		}
		if len(history.Rows) == 0 || history.Rows[0][0] != p.version {
			return sqltree.Errorf("UNSUPPORTED_FEATURE", "The duckdb engine does not support time travel to any version but the latest. Use the spark engine.")
		}
	}
	return nil
}

package signals

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// blockingRuns is what has been seen of a connector's blocking snapshots. Debezium runs them one at a time, in the order of their
// signals, and their notifications do not repeat a signal's id. So any run that begins after the request and reads its table will do.
type blockingRuns struct {
	ahead   int  // signals before the request, less the runs that have begun
	running bool // one that began after the request
	tables  bool // it has come to some table
	scanned bool // it has read all of ours
}

func (s *Snapshot) seeBlocking(m Message) {
	switch {
	case m.signal == nil:
		if m.notification.Aggregate == blockingAggregate {
			s.Heard++
			s.seeRun(m.notification)
		}
	case m.signal.ID == s.request.ID:
		s.Sent = true
	case !s.Sent && strings.EqualFold(m.signal.Data.Type, "BLOCKING"):
		s.runs.ahead++
	}
}

func (s *Snapshot) seeRun(n *notification) {
	r, name := &s.runs, s.request.Table.String()
	switch {
	case n.Type == "STARTED" && s.Taken:
		s.spoil("Debezium has restarted")
	case n.Type == "STARTED":
		*r = blockingRuns{ahead: r.ahead - 1, running: s.Sent}
		if !s.Sent {
			r.ahead = max(0, r.ahead)
		}
	case !r.running:
	case n.Type == "IN_PROGRESS":
		r.tables = true
		if n.Data["current_collection_in_progress"] == name {
			s.Taken, s.Reading = true, true
		}
	case n.Type == "TABLE_SCAN_COMPLETED" && n.Data["scanned_collection"] == name:
		s.Taken, r.scanned = true, true
		s.Rows, _ = strconv.ParseInt(n.Data["total_rows_scanned"], 10, 64)
		if status := n.Data["status"]; status != "SUCCEEDED" {
			s.Err = unreadable(s.request.Table, status)
		}
	case n.Type == "COMPLETED" && r.scanned:
		s.Finished = true
	case n.Type == "COMPLETED" && !r.tables && r.ahead < 0:
		s.Err = unknown(s.request.Table)
	case n.Type == "ABORTED" && (s.Taken || !r.tables && r.ahead < 0):
		s.Err = errors.New("Debezium has given the snapshot up; its log has the cause")
	}
}

func unknown(t Table) error {
	return fmt.Errorf("Debezium skipped %s: %w. Check its table.include.list", t, ErrUnknownTable)
}

func unreadable(t Table, status string) error {
	return fmt.Errorf("Debezium could not read %s (%s), as when a table is gone; its log has the cause", t, status)
}

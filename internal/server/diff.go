package server

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/worker"
)

const progressInterval = 200 * time.Millisecond

// diffLine is a line of the reply to a diff. The last has the report or an error.
type diffLine struct {
	Progress *diff.Progress `json:"progress,omitempty"`
	Report   *diff.Report   `json:"report,omitempty"`
	Error    string         `json:"error,omitempty"`
}

// runDiff streams its progress. A client that goes away cancels the statements.
func (s *Server) runDiff(w http.ResponseWriter, r *http.Request) (any, error) {
	var request worker.Comparison
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	if err := s.checkWrites(); request.RepairUpTo > 0 && err != nil {
		return nil, err
	}
	var last diff.Progress
	var sent time.Time
	send := func(line diffLine) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		w.Header().Set("X-Accel-Buffering", "no") // or nginx holds the progress back
		if json.NewEncoder(w).Encode(line) == nil {
			_ = http.NewResponseController(w).Flush() // it fails only if the client has gone
		}
		sent = time.Now()
	}
	report, err := s.worker.Compare(r.Context(), request, func(p diff.Progress) {
		if p.Table != last.Table || p.Phase != last.Phase || time.Since(sent) > progressInterval {
			last = p
			send(diffLine{Progress: &p})
		}
	})
	switch {
	case err == nil:
		send(diffLine{Report: report})
	case sent.IsZero():
		return nil, err
	default:
		send(diffLine{Error: err.Error()})
	}
	s.log.Info("diff", "source", request.Source, "target", request.Target, "repair_up_to", request.RepairUpTo, "from", r.RemoteAddr)
	return written, nil
}

// ofSide gives a route the side that its query names.
func (s *Server) ofSide(next func(*http.Request, diff.Side) (any, error)) route {
	return s.caughtUp(func(_ http.ResponseWriter, r *http.Request) (any, error) {
		side, release, err := s.worker.OpenSide(worker.Side{From: r.FormValue("from"), Table: r.FormValue("table")})
		if err != nil {
			return nil, err
		}
		defer release()
		result, err := next(r, side)
		return result, refused(err)
	})
}

func sideTables(r *http.Request, side diff.Side) (any, error) {
	tables, err := diff.Tables(r.Context(), side, r.FormValue("within"))
	return append([]string{}, tables...), err
}

func sideColumns(r *http.Request, side diff.Side) (any, error) {
	if side.Table == "" {
		return nil, fail(http.StatusBadRequest, "name the table")
	}
	return diff.Describe(r.Context(), side)
}

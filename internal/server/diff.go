package server

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/worker"
)

const (
	progressInterval = 200 * time.Millisecond
	sendTimeout      = time.Minute
)

// diffLine is a line of the reply to a diff. The last has the report or an error.
type diffLine struct {
	Progress *diff.Progress `json:"progress,omitempty"`
	Report   *diff.Report   `json:"report,omitempty"`
	Error    string         `json:"error,omitempty"`
}

// runDiff streams its progress. A client that goes away cancels a comparison, but not a repair.
func (s *Server) runDiff(w http.ResponseWriter, r *http.Request) (any, error) {
	var request worker.Comparison
	if err := decode(r, &request); err != nil {
		return nil, err
	}
	if err := s.checkWrites(); request.Repairs() && err != nil {
		return nil, err
	}
	var last diff.Progress
	var sent time.Time
	send := func(line diffLine) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		w.Header().Set("X-Accel-Buffering", "no")                                       // or nginx holds the progress back
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(sendTimeout)) // a client that stalls must not hold up a repair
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
	s.log.Info("diff", "source", request.Source, "target", request.Target, "repair", request.Repairs(), "from", r.RemoteAddr)
	return written, nil
}

func (s *Server) holdTopic(_ http.ResponseWriter, r *http.Request) (any, error) {
	return nil, s.worker.Hold(r.Context(), r.PathValue("name"), r.PathValue("topic"), r.PathValue("holder"))
}

func (s *Server) releaseTopic(_ http.ResponseWriter, r *http.Request) (any, error) {
	return nil, s.worker.Release(r.Context(), r.PathValue("name"), r.PathValue("topic"), r.PathValue("holder"))
}

// Hold pauses the topic as diff.Steering describes.
func (t TopicClient) Hold(ctx context.Context, holder string) error {
	return t.client.call(ctx, http.MethodPut, t.path+"/holds/"+url.PathEscape(holder), nil, nil)
}

// Release ends a hold early.
func (t TopicClient) Release(ctx context.Context, holder string) error {
	return t.client.call(ctx, http.MethodDelete, t.path+"/holds/"+url.PathEscape(holder), nil, nil)
}

// ofSide gives a route the side that its query names.
func (s *Server) ofSide(next func(*http.Request, diff.Side) (any, error)) route {
	return s.caughtUp(func(_ http.ResponseWriter, r *http.Request) (any, error) {
		side, release, err := s.worker.OpenSide(worker.Side{From: r.FormValue("from"), Table: r.FormValue("table")})
		if err != nil {
			return nil, err
		}
		defer release()
		ctx, done := s.worker.Job(r.Context())
		defer done()
		result, err := next(r.WithContext(ctx), side)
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

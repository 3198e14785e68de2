package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
)

// queries are the running statements that their senders have named, in order to cancel one and still hear how it ends.
type queries struct{ cancels sync.Map }

var errCancelAsked = errors.New("a cancel was asked for")

// track returns a context that cancelQuery can end, until forget is called.
func (q *queries) track(ctx context.Context, id string) (_ context.Context, forget func(), _ error) {
	if id == "" {
		return ctx, func() {}, nil
	}
	ctx, cancel := context.WithCancelCause(ctx)
	if _, taken := q.cancels.LoadOrStore(id, cancel); taken {
		cancel(nil)
		return nil, nil, fail(http.StatusConflict, "a query with the id %q is running; give each its own", id)
	}
	return ctx, func() { q.cancels.Delete(id); cancel(nil) }, nil
}

func (s *Server) cancelQuery(_ http.ResponseWriter, r *http.Request) (any, error) {
	cancel, running := s.queries.cancels.Load(r.PathValue("id"))
	if !running {
		return nil, fail(http.StatusNotFound, "this worker runs no query with that id: it has ended, or another worker has it")
	}
	cancel.(context.CancelCauseFunc)(errCancelAsked)
	return accepted, nil
}

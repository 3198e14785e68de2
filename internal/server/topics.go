package server

import (
	"net/http"
	"time"

	"github.com/lakesink/lakesink/internal/worker"
)

func (s *Server) topicStatus(_ http.ResponseWriter, r *http.Request) (any, error) {
	return s.worker.TopicStatus(r.PathValue("name"), r.PathValue("topic"))
}

func (s *Server) act(action worker.Action, read func(*http.Request) (worker.Arguments, error)) route {
	return func(_ http.ResponseWriter, r *http.Request) (_ any, err error) {
		var args worker.Arguments
		if read != nil {
			if args, err = read(r); err != nil {
				return nil, err
			}
		}
		return s.worker.Act(r.Context(), r.PathValue("name"), r.PathValue("topic"), action, args)
	}
}

func (s *Server) pauseTopic(paused bool) route {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		return nil, s.worker.PauseTopic(r.Context(), r.PathValue("name"), r.PathValue("topic"), paused)
	}
}

// skipArguments has the record named, so that a request which is sent twice skips no second one.
func skipArguments(r *http.Request) (args worker.Arguments, err error) {
	var body struct {
		Partition *int32 `json:"partition"`
		Offset    *int64 `json:"offset"`
	}
	if err := decode(r, &body); err != nil {
		return args, err
	}
	if body.Partition == nil || body.Offset == nil {
		return args, fail(http.StatusBadRequest, "name the record by partition and offset, as the topic's status does under stuck")
	}
	args.Record.Partition, args.Record.Offset = *body.Partition, *body.Offset
	return args, nil
}

type sweepBody struct {
	Keep *bool `json:"keep"`
}

// sweepArguments has the choice spelled out, as one of the two removes rows.
func sweepArguments(r *http.Request) (args worker.Arguments, err error) {
	var body sweepBody
	if err := decode(r, &body); err != nil {
		return args, err
	}
	if body.Keep == nil {
		return args, fail(http.StatusBadRequest, "set keep to false to remove the rows that the snapshot lacked, or to true to keep them")
	}
	args.Keep = *body.Keep
	return args, nil
}

type rewindBody struct {
	To string `json:"to"`
}

func rewindArguments(r *http.Request) (args worker.Arguments, err error) {
	var body rewindBody
	if err := decode(r, &body); err != nil || body.To == "start" {
		return args, err
	}
	if args.To, err = time.Parse(time.RFC3339, body.To); err != nil {
		return args, fail(http.StatusBadRequest, "to is %q, which is neither start nor a time with its zone, such as 2026-01-31T09:30:00Z", body.To)
	}
	return args, nil
}

func (s *Server) replaceCredentials(_ http.ResponseWriter, r *http.Request) (any, error) {
	credentials, err := decodeSettings(r)
	if err != nil {
		return nil, err
	}
	return nil, s.worker.ReplaceCredentials(r.Context(), r.PathValue("name"), credentials)
}

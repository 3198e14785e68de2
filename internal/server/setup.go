package server

import (
	"net/http"

	"github.com/lakesink/lakesink/internal/check"
	"github.com/lakesink/lakesink/internal/config"
)

// This file has the routes that lead up to a new connector. None of them starts a warehouse.

func (s *Server) listConnections(http.ResponseWriter, *http.Request) (any, error) {
	return s.worker.Connections(), nil
}

func (s *Server) getConnection(w http.ResponseWriter, r *http.Request) (any, error) {
	shown, ok := s.worker.Connections()[r.PathValue("name")]
	if !ok {
		return nil, fail(http.StatusNotFound, "there is no connection %q", r.PathValue("name"))
	}
	w.Header().Set("ETag", entityTag(shown))
	return shown, nil
}

func (s *Server) saveConnection(_ http.ResponseWriter, r *http.Request) (any, error) {
	sent, err := decodeSettings(r)
	if err != nil {
		return nil, err
	}
	return nil, s.worker.SaveConnection(r.Context(), r.PathValue("name"), sent, precondition(r, "connection"))
}

func (s *Server) deleteConnection(_ http.ResponseWriter, r *http.Request) (any, error) {
	return nil, s.worker.DeleteConnection(r.Context(), r.PathValue("name"))
}

func (s *Server) checkConnection(_ http.ResponseWriter, r *http.Request) (any, error) {
	sent, err := decodeSettings(r)
	if err != nil {
		return nil, err
	}
	c, err := s.worker.Connection(r.PathValue("name"), sent)
	if err != nil {
		return nil, err
	}
	return check.Workspace(r.Context(), c, s.worker.File().SpoolDir), nil
}

func (s *Server) listTopics(_ http.ResponseWriter, r *http.Request) (any, error) {
	topics, err := s.worker.KafkaTopics(r.Context())
	return append([]string{}, topics...), err
}

func (s *Server) checkConnector(_ http.ResponseWriter, r *http.Request) (any, error) {
	sent, err := decodeSettings(r)
	if err != nil {
		return nil, err
	}
	c, err := s.worker.Preview(sent)
	if err != nil {
		return nil, err
	}
	if c.Plugin != config.Sink {
		return nil, fail(http.StatusBadRequest, "only a sink connector can be checked")
	}
	return check.Connector(r.Context(), c, s.worker.File().SpoolDir), nil
}

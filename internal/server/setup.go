package server

import (
	"net/http"

	"github.com/lakesink/lakesink/internal/check"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/worker"
)

// setupAPI serves the steps before a new connector: connections, topics and checks. None of them starts a warehouse.
type setupAPI struct{ worker *worker.Worker }

func (a setupAPI) listConnections(http.ResponseWriter, *http.Request) (any, error) {
	return a.worker.Connections.List(), nil
}

func (a setupAPI) getConnection(w http.ResponseWriter, r *http.Request) (any, error) {
	shown, ok := a.worker.Connections.List()[r.PathValue("name")]
	if !ok {
		return nil, fail(http.StatusNotFound, "there is no connection %q", r.PathValue("name"))
	}
	w.Header().Set("ETag", entityTag(shown))
	return shown, nil
}

func (a setupAPI) saveConnection(_ http.ResponseWriter, r *http.Request, sent map[string]string) (any, error) {
	return nil, a.worker.Connections.Save(r.Context(), r.PathValue("name"), sent, precondition(r, "connection"))
}

func (a setupAPI) deleteConnection(_ http.ResponseWriter, r *http.Request) (any, error) {
	return nil, a.worker.Connections.Delete(r.Context(), r.PathValue("name"))
}

func (a setupAPI) checkConnection(_ http.ResponseWriter, r *http.Request, sent map[string]string) (any, error) {
	c, err := a.worker.Connections.Build(r.PathValue("name"), sent)
	if err != nil {
		return nil, err
	}
	return check.Workspace(r.Context(), c, a.worker.File().SpoolDir), nil
}

func (a setupAPI) listTopics(_ http.ResponseWriter, r *http.Request) (any, error) {
	topics, err := a.worker.KafkaTopics(r.Context())
	return orEmpty(topics), err
}

func (a setupAPI) checkConnector(_ http.ResponseWriter, r *http.Request, sent map[string]string) (any, error) {
	c, err := a.worker.Connectors.Preview(sent)
	if err != nil {
		return nil, err
	}
	if c.Plugin != config.Sink {
		return nil, fail(http.StatusBadRequest, "only a sink connector can be checked")
	}
	return check.Connector(r.Context(), c, a.worker.File().SpoolDir), nil
}

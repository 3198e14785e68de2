package server

import (
	_ "embed"
	"maps"
	"net/http"
	"slices"

	"github.com/lakesink/lakesink/internal/worker"
)

//go:embed openapi.yaml
var openAPI []byte

// ownRoutes are under ownPrefix.
func (s *Server) ownRoutes() map[string]route {
	const topic = "/connectors/{name}/topics/{topic}"
	return map[string]route{
		"GET /openapi.yaml": describe,
		"GET /worker":       s.caughtUp(s.aboutWorker),
		"GET /status":       func(http.ResponseWriter, *http.Request) (any, error) { return s.worker.Status(), nil },

		"GET " + topic:                   s.topicStatus,
		"GET " + topic + "/history":      s.act(worker.History, nil),
		"GET " + topic + "/dead-letters": s.act(worker.DeadLetters, nil),
		"POST " + topic + "/pause":       s.caughtUp(s.pauseTopic(true)),
		"POST " + topic + "/resume":      s.caughtUp(s.pauseTopic(false)),
		"POST " + topic + "/retry":       s.act(worker.Retry, nil),
		"POST " + topic + "/skip":        s.act(worker.Skip, skipArguments),
		"POST " + topic + "/rewind":      s.act(worker.Rewind, rewindArguments),
		"POST " + topic + "/replay":      s.act(worker.Replay, nil),
		"POST " + topic + "/complete":    s.act(worker.Complete, nil),
		"POST " + topic + "/accept":      s.act(worker.Accept, nil),
		"POST " + topic + "/sweep":       s.act(worker.Sweep, sweepArguments),

		"PUT " + topic + "/holds/{holder}":    s.holdTopic,
		"DELETE " + topic + "/holds/{holder}": s.releaseTopic,

		"PUT /connectors/{name}/credentials": s.caughtUp(s.replaceCredentials),

		"GET /connections":               s.caughtUp(s.listConnections),
		"GET /connections/{name}":        s.caughtUp(s.getConnection),
		"PUT /connections/{name}":        s.saveConnection,
		"DELETE /connections/{name}":     s.deleteConnection,
		"POST /connections/{name}/check": s.caughtUp(s.checkConnection),
		"GET /topics":                    s.listTopics,
		"POST /check":                    s.caughtUp(s.checkConnector),

		"GET /workspaces/{workspace}/catalog": s.inWorkspace(browse),
		"POST /workspaces/{workspace}/query":  s.inWorkspace(s.runQuery),
		"POST /workspaces/{workspace}/tables": s.inWorkspace(s.createTable),
		"POST /queries/{id}/cancel":           s.cancelQuery,

		"POST /diff":        s.caughtUp(s.runDiff),
		"GET /diff/tables":  s.ofSide(sideTables),
		"GET /diff/columns": s.ofSide(sideColumns),
	}
}

func describe(w http.ResponseWriter, _ *http.Request) (any, error) {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI) // it fails only if the client has gone
	return written, nil
}

// aboutWorker says what a client can offer its user.
func (s *Server) aboutWorker(http.ResponseWriter, *http.Request) (any, error) {
	api := s.api()
	return map[string]any{
		"id": s.worker.ID(), "version": s.build.Version, "editable": s.worker.Editable(), "allow_writes": api.AllowWrites,
		"workspaces": s.worker.Workspaces(), "sources": append([]string{}, slices.Sorted(maps.Keys(api.Sources))...),
	}, nil
}

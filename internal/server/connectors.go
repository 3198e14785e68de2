package server

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/internal/worker"
)

// connectRoutes is Kafka Connect's REST API. A task is a connector on one worker.
func (s *Server) connectRoutes() map[string]route {
	return map[string]route{
		"GET /connectors":                              s.listConnectors,
		"POST /connectors":                             s.createConnector,
		"GET /connectors/{name}":                       s.tagged(connector.info),
		"DELETE /connectors/{name}":                    s.deleteConnector,
		"GET /connectors/{name}/config":                s.tagged(func(c connector) any { return c.settings }),
		"PUT /connectors/{name}/config":                s.putConfig,
		"PATCH /connectors/{name}/config":              s.patchConfig,
		"GET /connectors/{name}/status":                s.about(func(c connector) any { return c.status() }),
		"PUT /connectors/{name}/pause":                 s.setState(worker.Paused, accepted),
		"PUT /connectors/{name}/resume":                s.setState(worker.Running, accepted),
		"PUT /connectors/{name}/stop":                  s.setState(worker.Stopped, nil),
		"POST /connectors/{name}/restart":              s.restartConnector,
		"GET /connectors/{name}/tasks":                 s.about(connector.tasks),
		"GET /connectors/{name}/tasks-config":          s.about(connector.taskConfigs),
		"GET /connectors/{name}/tasks/{task}/status":   s.taskStatus,
		"POST /connectors/{name}/tasks/{task}/restart": s.restartTask,
		"GET /connectors/{name}/topics":                s.about(connector.topics),
		// The topics are looked up anew each time, so there is nothing to forget.
		"PUT /connectors/{name}/topics/reset": s.about(func(connector) any { return accepted }),

		"GET /connectors/{name}/offsets":    s.getOffsets,
		"PATCH /connectors/{name}/offsets":  s.patchOffsets,
		"DELETE /connectors/{name}/offsets": s.deleteOffsets,

		"GET /connector-plugins":                          s.listPlugins,
		"GET /connector-plugins/{plugin}/config":          pluginKeys,
		"PUT /connector-plugins/{plugin}/config/validate": s.validate,

		"GET /admin/loggers":          s.listLoggers,
		"GET /admin/loggers/{logger}": s.getLogger,
		"PUT /admin/loggers/{logger}": s.setLogger,
	}
}

// connector is all that Connect's replies are made of.
type connector struct {
	worker.ConnectorStatus
	settings map[string]string
	self     string // this worker's id
	version  string
}

func (s *Server) connector(name string) (c connector, err error) {
	c.self, c.version = s.worker.ID(), s.build.Version
	if c.ConnectorStatus, err = s.worker.ConnectorStatus(name); err == nil {
		c.settings, err = s.worker.Settings(name)
	}
	return c, err
}

func (s *Server) about(view func(connector) any) route {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		c, err := s.connector(r.PathValue("name"))
		if err != nil {
			return nil, err
		}
		return view(c), nil
	}
}

// tagged is about for a view with the settings, whose version a later change can name in If-Match.
func (s *Server) tagged(view func(connector) any) route {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		return s.about(func(c connector) any {
			w.Header().Set("ETag", entityTag(c.settings))
			return view(c)
		})(w, r)
	}
}

type taskID struct {
	Connector string `json:"connector"`
	Task      int    `json:"task"`
}

func (c connector) info() any {
	tasks := []taskID{}
	for _, t := range c.Tasks {
		tasks = append(tasks, taskID{c.Name, t.ID})
	}
	return map[string]any{"name": c.Name, "config": c.settings, "tasks": tasks, "type": c.Type}
}

func (c connector) status() any {
	state := map[string]any{"state": c.State, "worker_id": c.self, "version": c.version}
	if len(c.Tasks) > 0 {
		state["worker_id"] = c.Tasks[0].Worker
	}
	if c.State == worker.Failed {
		state["trace"] = c.Error
	}
	tasks := []taskStatus{}
	for _, t := range c.Tasks {
		tasks = append(tasks, taskStatus{t, c.version})
	}
	return map[string]any{"name": c.Name, "connector": state, "tasks": tasks, "type": c.Type}
}

type taskStatus struct {
	worker.Task
	Version string `json:"version"`
}

func (c connector) tasks() any {
	tasks := []any{}
	for _, t := range c.Tasks {
		tasks = append(tasks, map[string]any{"id": taskID{c.Name, t.ID}, "config": c.settings})
	}
	return tasks
}

func (c connector) taskConfigs() any {
	configs := map[string]any{}
	for _, t := range c.Tasks {
		configs[fmt.Sprintf("%s-%d", c.Name, t.ID)] = c.settings
	}
	return configs
}

func (c connector) topics() any {
	topics := []string{}
	for _, t := range c.Topics {
		topics = append(topics, t.Topic)
	}
	return map[string]any{c.Name: map[string]any{"topics": topics}}
}

func (s *Server) listConnectors(_ http.ResponseWriter, r *http.Request) (any, error) {
	expand, expanded := r.URL.Query()["expand"], map[string]map[string]any{}
	for _, status := range s.worker.Status().Connectors {
		settings, err := s.worker.Settings(status.Name)
		if err != nil {
			continue // it has just been deleted
		}
		c := connector{status, settings, s.worker.ID(), s.build.Version}
		parts := map[string]any{"status": c.status(), "info": c.info()}
		maps.DeleteFunc(parts, func(part string, _ any) bool { return !slices.Contains(expand, part) })
		expanded[c.Name] = parts
	}
	if len(expand) == 0 {
		return append([]string{}, slices.Sorted(maps.Keys(expanded))...), nil
	}
	return expanded, nil
}

func (s *Server) createConnector(w http.ResponseWriter, r *http.Request) (any, error) {
	var body struct {
		Name         string   `json:"name"`
		Config       settings `json:"config"`
		InitialState string   `json:"initial_state"`
		// What GET returns can be sent back as it is.
		Tasks any `json:"tasks"`
		Type  any `json:"type"`
	}
	if err := decode(r, &body); err != nil {
		return nil, err
	}
	name, state := strings.TrimSpace(body.Name), worker.State(strings.ToUpper(cmp.Or(body.InitialState, "RUNNING")))
	if state != worker.Running && state != worker.Paused && state != worker.Stopped {
		return nil, fail(http.StatusBadRequest, "initial_state is one of RUNNING, PAUSED and STOPPED")
	}
	if err := s.worker.Create(r.Context(), name, body.Config.texts(), state); err != nil {
		return nil, err
	}
	return s.created(w, name)
}

func (s *Server) created(w http.ResponseWriter, name string) (any, error) {
	c, err := s.connector(name)
	w.Header().Set("Location", "/connectors/"+url.PathEscape(name))
	return reply{http.StatusCreated, c.info()}, err
}

func (s *Server) putConfig(w http.ResponseWriter, r *http.Request) (any, error) {
	sent, err := decodeSettings(r)
	if err != nil {
		return nil, err
	}
	created, err := s.worker.Put(r.Context(), r.PathValue("name"), sent, precondition(r, "connector"))
	switch {
	case err != nil:
		return nil, err
	case created:
		return s.created(w, r.PathValue("name"))
	default:
		return s.tagged(connector.info)(w, r)
	}
}

func (s *Server) patchConfig(w http.ResponseWriter, r *http.Request) (any, error) {
	var sent settings
	if err := decode(r, &sent); err != nil {
		return nil, err
	}
	changes := map[string]*string{}
	for key, value := range sent {
		changes[key] = (*string)(value)
	}
	if err := s.worker.Patch(r.Context(), r.PathValue("name"), changes, precondition(r, "connector")); err != nil {
		return nil, err
	}
	return s.tagged(connector.info)(w, r)
}

func (s *Server) deleteConnector(_ http.ResponseWriter, r *http.Request) (any, error) {
	return nil, s.worker.Delete(r.Context(), r.PathValue("name"))
}

func (s *Server) setState(state worker.State, answer any) route {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		return answer, s.worker.SetState(r.Context(), r.PathValue("name"), state)
	}
}

func (s *Server) restartConnector(_ http.ResponseWriter, r *http.Request) (any, error) {
	c, err := s.connector(r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	flag := func(name string) bool { return strings.EqualFold(r.URL.Query().Get(name), "true") }
	includeTasks, onlyFailed := flag("includeTasks"), flag("onlyFailed")
	// Nothing here is like Connect's connector object. Without its tasks, to restart it is to try what has failed.
	everything := includeTasks && !onlyFailed
	if err := s.worker.Restart(context.WithoutCancel(r.Context()), c.Name, !everything); err != nil || !includeTasks && !onlyFailed {
		return nil, err
	}
	for i, t := range c.Tasks {
		if everything || t.State == worker.Failed {
			c.Tasks[i].State, c.Tasks[i].Trace = worker.Restarting, ""
		}
	}
	if c.State == worker.Failed || everything && c.State != worker.Stopped {
		c.State = worker.Restarting
	}
	return reply{http.StatusAccepted, c.status()}, nil
}

func (s *Server) task(r *http.Request) (worker.Task, error) {
	c, err := s.worker.ConnectorStatus(r.PathValue("name"))
	if err != nil {
		return worker.Task{}, err
	}
	if i, err := strconv.Atoi(r.PathValue("task")); err == nil && i >= 0 && i < len(c.Tasks) {
		return c.Tasks[i], nil
	}
	return worker.Task{}, fail(http.StatusNotFound, "Unknown task: %s-%s", c.Name, r.PathValue("task"))
}

func (s *Server) taskStatus(_ http.ResponseWriter, r *http.Request) (any, error) {
	t, err := s.task(r)
	return taskStatus{t, s.build.Version}, err
}

func (s *Server) restartTask(_ http.ResponseWriter, r *http.Request) (any, error) {
	t, err := s.task(r)
	if err != nil {
		return nil, err
	}
	return nil, s.worker.Restart(r.Context(), r.PathValue("name"), false, t.Worker)
}

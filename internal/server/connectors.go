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

// connectorsAPI serves Kafka Connect's /connectors. A task is a connector on one worker.
type connectorsAPI struct {
	worker  *worker.Worker
	version string
}

// connector has what Connect's replies are built from.
type connector struct {
	worker.ConnectorStatus
	settings map[string]string
	self     string // this worker's id
	version  string
}

func (a connectorsAPI) connector(name string) (c connector, err error) {
	c.self, c.version = a.worker.ID(), a.version
	c.ConnectorStatus, err = a.worker.Monitor.Connector(name)
	if err == nil {
		c.settings, err = a.worker.Connectors.Settings(name)
	}
	return c, err
}

func (a connectorsAPI) view(render func(connector) any) route {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		c, err := a.connector(r.PathValue("name"))
		if err != nil {
			return nil, err
		}
		return render(c), nil
	}
}

// withETag is view for a reply with the settings, whose version a later change can name in If-Match.
func (a connectorsAPI) withETag(render func(connector) any) route {
	return func(w http.ResponseWriter, r *http.Request) (any, error) {
		return a.view(func(c connector) any {
			w.Header().Set("ETag", entityTag(c.settings))
			return render(c)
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

func (a connectorsAPI) list(_ http.ResponseWriter, r *http.Request) (any, error) {
	expand, expanded := r.URL.Query()["expand"], map[string]map[string]any{}
	for _, status := range a.worker.Monitor.Status().Connectors {
		settings, err := a.worker.Connectors.Settings(status.Name)
		if err != nil {
			continue // it has just been deleted
		}
		c := connector{status, settings, a.worker.ID(), a.version}
		parts := map[string]any{"status": c.status(), "info": c.info()}
		maps.DeleteFunc(parts, func(part string, _ any) bool { return !slices.Contains(expand, part) })
		expanded[c.Name] = parts
	}
	if len(expand) == 0 {
		return orEmpty(slices.Sorted(maps.Keys(expanded))), nil
	}
	return expanded, nil
}

func (a connectorsAPI) create(w http.ResponseWriter, r *http.Request) (any, error) {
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
	if err := a.worker.Connectors.Create(r.Context(), name, body.Config.texts(), state); err != nil {
		return nil, err
	}
	return a.created(w, name)
}

func (a connectorsAPI) created(w http.ResponseWriter, name string) (any, error) {
	c, err := a.connector(name)
	w.Header().Set("Location", "/connectors/"+url.PathEscape(name))
	return reply{http.StatusCreated, c.info()}, err
}

func (a connectorsAPI) putConfig(w http.ResponseWriter, r *http.Request, sent map[string]string) (any, error) {
	created, err := a.worker.Connectors.Put(r.Context(), r.PathValue("name"), sent, precondition(r, "connector"))
	switch {
	case err != nil:
		return nil, err
	case created:
		return a.created(w, r.PathValue("name"))
	default:
		return a.withETag(connector.info)(w, r)
	}
}

func (a connectorsAPI) patchConfig(w http.ResponseWriter, r *http.Request) (any, error) {
	var sent settings
	if err := decode(r, &sent); err != nil {
		return nil, err
	}
	changes := map[string]*string{}
	for key, value := range sent {
		changes[key] = (*string)(value)
	}
	if err := a.worker.Connectors.Patch(r.Context(), r.PathValue("name"), changes, precondition(r, "connector")); err != nil {
		return nil, err
	}
	return a.withETag(connector.info)(w, r)
}

func (a connectorsAPI) delete(_ http.ResponseWriter, r *http.Request) (any, error) {
	return nil, a.worker.Connectors.Delete(r.Context(), r.PathValue("name"))
}

func (a connectorsAPI) setState(state worker.State, answer any) route {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		return answer, a.worker.Connectors.SetState(r.Context(), r.PathValue("name"), state)
	}
}

func (a connectorsAPI) restart(_ http.ResponseWriter, r *http.Request) (any, error) {
	c, err := a.connector(r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	flag := func(name string) bool { return strings.EqualFold(r.URL.Query().Get(name), "true") }
	includeTasks, onlyFailed := flag("includeTasks"), flag("onlyFailed")
	// lakesink has no connector object apart from its tasks, so a restart without them retries what has failed.
	everything := includeTasks && !onlyFailed
	err = a.worker.Control.Restart(context.WithoutCancel(r.Context()), c.Name, !everything)
	if err != nil || !includeTasks && !onlyFailed {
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

func (a connectorsAPI) task(r *http.Request) (worker.Task, error) {
	c, err := a.worker.Monitor.Connector(r.PathValue("name"))
	if err != nil {
		return worker.Task{}, err
	}
	if i, err := strconv.Atoi(r.PathValue("task")); err == nil && i >= 0 && i < len(c.Tasks) {
		return c.Tasks[i], nil
	}
	return worker.Task{}, fail(http.StatusNotFound, "Unknown task: %s-%s", c.Name, r.PathValue("task"))
}

func (a connectorsAPI) taskStatus(_ http.ResponseWriter, r *http.Request) (any, error) {
	t, err := a.task(r)
	return taskStatus{t, a.version}, err
}

func (a connectorsAPI) restartTask(_ http.ResponseWriter, r *http.Request) (any, error) {
	t, err := a.task(r)
	if err != nil {
		return nil, err
	}
	return nil, a.worker.Control.Restart(r.Context(), r.PathValue("name"), false, t.Worker)
}

func (a connectorsAPI) replaceCredentials(_ http.ResponseWriter, r *http.Request, sent map[string]string) (any, error) {
	return nil, a.worker.Connectors.ReplaceCredentials(r.Context(), r.PathValue("name"), sent)
}

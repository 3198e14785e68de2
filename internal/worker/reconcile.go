package worker

import (
	"cmp"
	"maps"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
)

// State is one of Kafka Connect's, for a connector or a task. Its clients know no others.
type State string

// The states. A connector is asked to be in one of the first three.
const (
	Running    State = "RUNNING"
	Paused     State = "PAUSED"
	Stopped    State = "STOPPED"
	Failed     State = "FAILED"
	Unassigned State = "UNASSIGNED"
	Restarting State = "RESTARTING"
)

// connector is what this worker has made of a connector's definition.
type connector struct {
	name     string
	inFile   bool
	deleted  bool              // it is kept until its task has ended, which one of the same name must wait for
	settings map[string]string // as they are shown
	state    State
	paused   []string

	config   *config.Connector // the last that was valid here, if any
	warnings []string
	fault    error // why the definition as it is now is not
	from     origin

	task *task
}

// origin is all that a stored connector is built from, but for the files that it refers to.
type origin struct {
	file                  *config.File
	connector, connection *record
}

// reconcile makes what runs here equal to what is defined. It waits for nothing.
func (w *Worker) reconcile() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopping.Load() {
		return
	}
	w.define()
	active := 0
	for _, c := range w.connectors {
		if c.runs() {
			active++
		}
	}
	for name, c := range w.connectors {
		if !c.runs() {
			if c.task.stop(); c.deleted && c.task.ended() {
				delete(w.connectors, name)
			}
			continue
		}
		wish := wish{all: c.state == Paused, topics: w.holds.with(name, c.paused), bufferBytes: w.File().BufferBytes / int64(active)}
		if c.task == nil || c.task.stopped() || !c.task.config.Same(c.config) {
			c.task = w.startTask(c.config, wish, c.task)
		}
		c.task.wish(wish)
	}
	w.peers.poke()
}

func (c *connector) runs() bool { return !c.deleted && c.config != nil && c.state != Stopped }

// define brings the connectors' definitions up to date. The file's come first.
func (w *Worker) define() {
	file, defined := w.File(), map[string]bool{}
	entry := func(name string) *connector {
		c := w.connectors[name]
		if c == nil {
			c = &connector{name: name}
		} else if c.deleted {
			c = &connector{name: name, task: c.task}
		}
		state := cmp.Or(w.store.get(stateKey+name), &record{})
		c.state, c.paused = cmp.Or(state.State, Running), state.Paused
		w.connectors[name], defined[name] = c, true
		return c
	}
	for _, built := range file.Connectors {
		if c := entry(built.Name); c.config != built {
			c.inFile, c.config, c.settings, c.warnings, c.fault, c.from = true, built, built.Settings(), nil, nil, origin{}
		}
	}
	for name, stored := range w.store.all(connectorKey) {
		if defined[name] {
			continue
		}
		c, from := entry(name), origin{file, stored, w.store.get(connectionKey + stored.Settings[connectionSetting])}
		if c.from == from {
			continue
		}
		c.inFile, c.from, c.settings = false, from, config.Masked(stored.Settings)
		built, warnings, err := w.build(stored.Settings)
		if err != nil && (c.fault == nil || c.fault.Error() != err.Error()) {
			w.log.Error("the connector's config is not valid on this worker", "connector", name, "error", err)
		}
		if c.fault = err; err == nil {
			c.config, c.warnings = built, warnings
		} else if c.config != nil && c.config.NeedsWrites() && !file.API.AllowWrites {
			c.config = nil // the last valid version must not outlive its permission
		}
	}
	for name, c := range w.connectors {
		c.deleted = !defined[name]
	}
}

// forgetStale has the connectors built again whose secrets have changed, or could not be read.
func (w *Worker) forgetStale() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range w.connectors {
		if !c.inFile && (c.fault != nil || c.config.Stale()) {
			c.from = origin{}
		}
	}
}

// build makes a connector of settings from the API. An error is a *config.Error.
func (w *Worker) build(settings map[string]string) (*config.Connector, []string, error) {
	name := settings[connectionSetting]
	whole := map[string]string{}
	if name != "" {
		connection := w.store.get(connectionKey + name)
		if connection == nil {
			return nil, nil, problem(connectionSetting, "there is no connection %q; save it first", name)
		}
		if own := slices.Sorted(maps.Keys(settings)); slices.ContainsFunc(own, config.IsWorkspaceAccess) {
			return nil, nil, problem(own[slices.IndexFunc(own, config.IsWorkspaceAccess)], "belongs to the connection %q: change it there", name)
		}
		maps.Copy(whole, connection.Settings)
	}
	maps.Copy(whole, settings)
	delete(whole, connectionSetting)
	return w.File().Connector(whole)
}

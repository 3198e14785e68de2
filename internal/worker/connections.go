package worker

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
)

// connectionSetting names the saved connection that a connector takes its workspace and staging settings from.
const connectionSetting = "connection"

var connectionName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

// Connections returns the settings of each saved connection, with secrets masked.
func (w *Worker) Connections() map[string]map[string]string {
	all := map[string]map[string]string{}
	for name, r := range w.store.all(connectionKey) {
		all[name] = config.Masked(r.Settings)
	}
	return all
}

// Connection builds a connector that has these settings of a connection, and no topic. A mask among them stands for
// the secret that is saved under the name.
func (w *Worker) Connection(name string, sent map[string]string) (*config.Connector, error) {
	_, c, err := w.buildConnection(sent, w.store.get(connectionKey+name))
	return c, invalid(err)
}

// ownWorkspace names the one that the worker's file or its variables give.
const ownWorkspace = "worker"

// Workspaces lists the ways into a workspace that Workspace takes.
func (w *Worker) Workspaces() []string {
	names := []string{}
	for _, c := range w.snapshot() {
		names = append(names, "connector:"+c.name)
	}
	for _, name := range slices.Sorted(maps.Keys(w.store.all(connectionKey))) {
		names = append(names, "connection:"+name)
	}
	if _, err := w.Workspace(ownWorkspace); err == nil {
		names = append(names, ownWorkspace)
	}
	return names
}

// Workspace returns a connector for its workspace and staging settings.
func (w *Worker) Workspace(which string) (*config.Connector, error) {
	switch kind, name, _ := strings.Cut(which, ":"); {
	case which == ownWorkspace:
		return w.Connection("", nil)
	case kind == "connector":
		return w.Config(name)
	case kind == "connection":
		if saved := w.store.get(connectionKey + name); saved != nil {
			return w.Connection(name, saved.Settings)
		}
	}
	return nil, refuse(NotFound, "there is no workspace %q; name one as connector:NAME, connection:NAME or %s", which, ownWorkspace)
}

func (w *Worker) buildConnection(sent map[string]string, saved *record) (map[string]string, *config.Connector, error) {
	for _, key := range slices.Sorted(maps.Keys(sent)) {
		if !config.IsConnectionSetting(key) {
			return nil, nil, problem(key, "a connection has only databricks.* and staging.* settings")
		}
	}
	if saved == nil {
		saved = &record{}
	}
	settings, err := config.Unmasked(sent, saved.Settings)
	if err != nil {
		return nil, nil, err
	}
	whole := map[string]string{"name": "connection", "topics.regex": "$^"}
	maps.Copy(whole, settings)
	c, _, err := w.File().Connector(whole)
	return settings, c, err
}

// SaveConnection creates or replaces a connection. The connectors that use it follow.
func (w *Worker) SaveConnection(ctx context.Context, name string, sent map[string]string, expected Precondition) error {
	if !w.Editable() {
		return refuse(ReadOnly, "connections are saved in the config topic: set config.storage.topic")
	}
	if !connectionName.MatchString(name) {
		return refuse(Invalid, "a connection's name has up to 100 letters, digits, dots, underscores and hyphens")
	}
	defer w.reconcile()
	return invalid(w.store.update(ctx, connectionKey+name, func(saved *record) (*record, error) {
		if err := expected.check(saved.settings()); err != nil {
			return nil, err
		}
		settings, _, err := w.buildConnection(sent, saved)
		return &record{Settings: settings}, err
	}))
}

// DeleteConnection removes a connection that no connector uses.
func (w *Worker) DeleteConnection(ctx context.Context, name string) error {
	return w.store.update(ctx, connectionKey+name, func(saved *record) (*record, error) {
		users := w.store.all(connectorKey)
		maps.DeleteFunc(users, func(_ string, r *record) bool { return r.Settings[connectionSetting] != name })
		switch {
		case saved == nil:
			return nil, refuse(NotFound, "there is no connection %q", name)
		case len(users) > 0:
			return nil, refuse(Conflict, "the connection is in use by %s", strings.Join(slices.Sorted(maps.Keys(users)), ", "))
		}
		return nil, nil
	})
}

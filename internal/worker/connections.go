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

// Connections are the saved workspace and staging settings that connectors share.
type Connections struct {
	file       *configFile
	store      *store
	local      *supervisor
	connectors *Connectors
}

// List returns the settings of each saved connection, with secrets masked.
func (cs *Connections) List() map[string]map[string]string {
	all := map[string]map[string]string{}
	for name, r := range cs.store.all(connectionKey) {
		all[name] = config.Masked(r.Settings)
	}
	return all
}

// Build returns a connector that has these settings of a connection, and no topic. A mask among them stands for
// the secret that is saved under the name.
func (cs *Connections) Build(name string, sent map[string]string) (*config.Connector, error) {
	_, c, err := cs.build(sent, cs.store.get(connectionKey+name))
	return c, invalid(err)
}

// ownWorkspace names the workspace that the worker's file or its variables give.
const ownWorkspace = "worker"

// Workspaces lists the names that Workspace takes.
func (cs *Connections) Workspaces() []string {
	names := []string{}
	for _, c := range cs.local.snapshot() {
		names = append(names, "connector:"+c.name)
	}
	for _, name := range slices.Sorted(maps.Keys(cs.store.all(connectionKey))) {
		names = append(names, "connection:"+name)
	}
	if _, err := cs.Workspace(ownWorkspace); err == nil {
		names = append(names, ownWorkspace)
	}
	return names
}

// Workspace returns a connector for its workspace and staging settings.
func (cs *Connections) Workspace(which string) (*config.Connector, error) {
	switch kind, name, _ := strings.Cut(which, ":"); {
	case which == ownWorkspace:
		return cs.Build("", nil)
	case kind == "connector":
		return cs.connectors.Config(name)
	case kind == "connection":
		if saved := cs.store.get(connectionKey + name); saved != nil {
			return cs.Build(name, saved.Settings)
		}
	}
	return nil, refuse(NotFound, "there is no workspace %q; name one as connector:NAME, connection:NAME or %s", which, ownWorkspace)
}

func (cs *Connections) build(sent map[string]string, saved *record) (map[string]string, *config.Connector, error) {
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
	c, _, err := cs.file.get().Connector(whole)
	return settings, c, err
}

// Save creates or replaces a connection. The connectors that use it follow.
func (cs *Connections) Save(ctx context.Context, name string, sent map[string]string, expected Precondition) error {
	if !cs.store.durable() {
		return refuse(ReadOnly, "connections are saved in the config topic: set config.storage.topic")
	}
	if !connectionName.MatchString(name) {
		return refuse(Invalid, "a connection's name has up to 100 letters, digits, dots, underscores and hyphens")
	}
	defer cs.local.reconcile()
	return invalid(cs.store.update(ctx, connectionKey+name, func(saved *record) (*record, error) {
		if err := expected.check(saved.settings()); err != nil {
			return nil, err
		}
		settings, _, err := cs.build(sent, saved)
		return &record{Settings: settings}, err
	}))
}

// Delete removes a connection that no connector uses.
func (cs *Connections) Delete(ctx context.Context, name string) error {
	return cs.store.update(ctx, connectionKey+name, func(saved *record) (*record, error) {
		users := cs.store.all(connectorKey)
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

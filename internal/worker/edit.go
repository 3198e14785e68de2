package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/processor"
)

// This file changes what is defined. Each call returns once this worker follows the change; the others do so within moments.

// CatchUp has the worker follow all that the others have changed so far, unless the brokers are slow to say.
func (w *Worker) CatchUp(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if w.store.topic != nil && w.store.catchUp(ctx) == nil {
		w.reconcile()
	}
}

// Precondition says why a definition is not the one that a caller means to replace. It is given the settings as they
// are shown, or nil if there are none, at the moment of the change.
type Precondition func(shown map[string]string) error

func (p Precondition) check(stored map[string]string) error {
	if stored == nil {
		return p(nil)
	}
	return p(config.Masked(stored))
}

// Editable reports whether connectors can be defined through the API.
func (w *Worker) Editable() bool { return w.store.topic != nil }

func (w *Worker) checkEditable(name string) error {
	file := w.File()
	switch {
	case slices.ContainsFunc(file.Connectors, func(c *config.Connector) bool { return c.Name == name }):
		return refuse(ReadOnly, "Connector %s is defined in %s. Edit that file, which is read again when it changes", name, file.Path)
	case !w.Editable():
		return refuse(ReadOnly, "Connectors come from %s, which is read again when it changes. To define them through the API, set config.storage.topic", file.Path)
	}
	return nil
}

// Validate builds a connector as it would be if these settings replaced those of the same name. It stores nothing.
// An error is a *config.Error.
func (w *Worker) Validate(sent map[string]string) (*config.Connector, []string, error) {
	settings, err := config.Unmasked(sent, w.store.get(connectorKey+sent["name"]).settings())
	if err != nil {
		return nil, nil, err
	}
	c, warnings, err := w.buildNew(settings)
	if err == nil && w.Editable() {
		err = w.store.keyring().checkSealable(settings)
	}
	return c, warnings, err
}

// Preview is Validate for a caller that wants the connector, or else a refusal.
func (w *Worker) Preview(sent map[string]string) (*config.Connector, error) {
	c, _, err := w.Validate(sent)
	return c, invalid(err)
}

func (w *Worker) buildNew(settings map[string]string) (*config.Connector, []string, error) {
	c, warnings, err := w.build(settings)
	if err != nil {
		return nil, nil, err
	}
	for _, other := range w.snapshot() {
		if other.name != c.Name && other.config != nil && other.config.Group == c.Group {
			return nil, nil, problem("consumer.override.group.id", "connector %s has the consumer group %s: give each its own", other.name, c.Group)
		}
	}
	return c, warnings, nil
}

// edit stores the settings that change makes of a connector's own, which are nil if there is no such connector.
func (w *Worker) edit(ctx context.Context, name string, change func(stored map[string]string) (map[string]string, error)) error {
	if err := w.checkEditable(name); err != nil {
		return err
	}
	err := w.store.update(ctx, connectorKey+name, func(old *record) (*record, error) {
		settings, err := change(old.settings())
		if err != nil {
			return nil, err
		}
		if given, ok := settings["name"]; ok && strings.TrimSpace(given) != name {
			return nil, refuse(Invalid, "Connector name configuration (%s) doesn't match the connector's name (%s)", given, name)
		}
		settings["name"] = name
		c, _, err := w.buildNew(settings)
		if err == nil && c.Name != name {
			err = problem("name", "must be plain text, with no reference and no space at either end")
		}
		return &record{Settings: settings}, err
	})
	w.reconcile()
	return invalid(err)
}

// Create defines a connector that does not exist, in the given state.
func (w *Worker) Create(ctx context.Context, name string, sent map[string]string, state State) error {
	exists := refuse(Conflict, "Connector %s already exists", name)
	if _, err := w.lookUp(name); err == nil {
		return exists
	}
	if err := w.checkEditable(name); err != nil {
		return err
	}
	// The state goes first, so that a connector which is to be paused never runs.
	if state != Running {
		sent := maps.Clone(sent)
		sent["name"] = name
		if _, _, err := w.Validate(sent); err != nil {
			return invalid(err)
		}
	}
	if err := w.resetState(ctx, name, state); err != nil {
		return err
	}
	return w.edit(ctx, name, func(stored map[string]string) (map[string]string, error) {
		if stored != nil {
			return nil, exists
		}
		return config.Unmasked(sent, nil)
	})
}

// Put replaces a connector's settings, or creates it, and reports which.
func (w *Worker) Put(ctx context.Context, name string, sent map[string]string, expected Precondition) (created bool, err error) {
	if _, err := w.lookUp(name); err != nil && expected(nil) == nil {
		if err := w.Create(ctx, name, sent, Running); KindOf(err) != Conflict {
			return true, err
		}
	}
	return false, w.edit(ctx, name, func(stored map[string]string) (map[string]string, error) {
		if err := expected.check(stored); err != nil {
			return nil, err
		}
		return config.Unmasked(sent, stored)
	})
}

// Patch changes some of a connector's settings. A nil value removes one.
func (w *Worker) Patch(ctx context.Context, name string, changes map[string]*string, expected Precondition) error {
	return w.editExisting(ctx, name, func(stored map[string]string) (map[string]string, error) {
		if err := expected.check(stored); err != nil {
			return nil, err
		}
		sent := config.Masked(stored)
		for key, value := range changes {
			if delete(sent, key); value != nil {
				sent[key] = *value
			}
		}
		return config.Unmasked(sent, stored)
	})
}

func (w *Worker) editExisting(ctx context.Context, name string, change func(map[string]string) (map[string]string, error)) error {
	if _, err := w.lookUp(name); err != nil {
		return err
	}
	return w.edit(ctx, name, func(stored map[string]string) (map[string]string, error) {
		if stored == nil {
			return nil, refuse(NotFound, "Connector %s not found", name)
		}
		return change(stored)
	})
}

// ReplaceCredentials gives a connector new credentials, if the brokers and the workspace accept them.
func (w *Worker) ReplaceCredentials(ctx context.Context, name string, credentials map[string]string) error {
	return w.editExisting(ctx, name, func(stored map[string]string) (map[string]string, error) {
		settings, err := config.WithCredentials(stored, credentials)
		if err != nil {
			return nil, err
		}
		c, _, err := w.build(settings)
		if err != nil {
			return nil, err
		}
		r, err := w.newRunner(ctx, c, 0, false)
		if err != nil {
			return nil, refuse(Invalid, "the old credentials stay, as the connector cannot start with the new ones: %v", err)
		}
		r.Close()
		return settings, nil
	})
}

// Delete removes a connector. Its offsets and its tables stay.
func (w *Worker) Delete(ctx context.Context, name string) error {
	if _, err := w.lookUp(name); err != nil {
		return err
	}
	if err := w.checkEditable(name); err != nil {
		return err
	}
	err := w.store.update(ctx, connectorKey+name, func(*record) (*record, error) { return nil, nil })
	if err == nil {
		err = w.resetState(ctx, name, Running)
	}
	w.reconcile()
	return err
}

func (w *Worker) resetState(ctx context.Context, name string, state State) error {
	return w.changeState(ctx, name, func(r *record) { r.State, r.Paused = state, nil })
}

func (w *Worker) changeState(ctx context.Context, name string, change func(*record)) error {
	defer w.reconcile()
	return w.store.update(ctx, stateKey+name, func(old *record) (*record, error) {
		next := record{State: Running}
		if old != nil {
			next.State, next.Paused = old.State, slices.Clone(old.Paused)
		}
		if change(&next); next.State == Running && len(next.Paused) == 0 {
			return nil, nil
		}
		return &next, nil
	})
}

// SetState pauses, stops or resumes a connector. Topics that were paused on their own stay so.
func (w *Worker) SetState(ctx context.Context, name string, state State) error {
	if _, err := w.lookUp(name); err != nil {
		return err
	}
	return w.changeState(ctx, name, func(r *record) { r.State = state })
}

// Offsets returns those that a connector has committed.
func (w *Worker) Offsets(ctx context.Context, name string) (processor.Offsets, error) {
	c, err := w.Config(name)
	if err != nil {
		return nil, err
	}
	return processor.CommittedOffsets(ctx, c)
}

// MoveOffsets changes the offsets of a connector that is stopped. Nil removes them all.
func (w *Worker) MoveOffsets(ctx context.Context, name string, moves processor.Offsets) error {
	c, err := w.Config(name)
	if err != nil {
		return err
	}
	if err := w.awaitStopped(ctx, name); err != nil {
		return err
	}
	if moves == nil {
		if moves, err = processor.CommittedOffsets(ctx, c); err != nil {
			return err
		}
		for _, partitions := range moves {
			for partition := range partitions {
				partitions[partition] = processor.NoOffset
			}
		}
	}
	switch err := processor.MoveOffsets(ctx, c, moves); {
	case errors.Is(err, processor.ErrOffset):
		return refuse(Invalid, "%v", err)
	case errors.Is(err, processor.ErrActive):
		return refuse(Conflict, "%v; stop the connector there too, or wait for the session of a dead one to end", err)
	default:
		return err
	}
}

// Config returns the version of a connector that is in use here.
func (w *Worker) Config(name string) (*config.Connector, error) {
	c, err := w.lookUp(name)
	if err == nil && c.config == nil {
		err = refuse(Conflict, "connector %s is not valid on this worker: %v", name, c.fault)
	}
	return c.config, err
}

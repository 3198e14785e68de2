package worker

import (
	"context"
	"errors"

	"github.com/lakesink/lakesink/internal/config"
	source "github.com/lakesink/lakesink/internal/export/connector"
	"github.com/lakesink/lakesink/processor"
)

// Offsets returns those that a connector has committed.
func (c *Control) Offsets(ctx context.Context, name string) (processor.Offsets, error) {
	cfg, err := c.connectors.Config(name)
	if err != nil {
		return nil, err
	}
	return processor.CommittedOffsets(ctx, cfg)
}

// MoveOffsets changes the offsets of a connector that is stopped. Nil removes them all.
func (c *Control) MoveOffsets(ctx context.Context, name string, moves processor.Offsets) error {
	cfg, err := c.connectors.Config(name)
	if err != nil {
		return err
	}
	if err := c.awaitStopped(ctx, name); err != nil {
		return err
	}
	if moves == nil {
		moves, err = processor.CommittedOffsets(ctx, cfg)
		if err != nil {
			return err
		}
		for _, partitions := range moves {
			for partition := range partitions {
				partitions[partition] = processor.NoOffset
			}
		}
	}
	err = processor.MoveOffsets(ctx, cfg, moves)
	switch {
	case errors.Is(err, processor.ErrOffset):
		return refuse(Invalid, "%v", err)
	case errors.Is(err, processor.ErrActive):
		return refuse(Conflict, "%v; stop the connector there too, or wait for the session of a dead one to end", err)
	default:
		return err
	}
}

// MoveSourceOffsets is MoveOffsets for a source connector.
func (c *Control) MoveSourceOffsets(ctx context.Context, cfg *config.Connector, moves map[string]*source.Offset) error {
	if err := c.awaitStopped(ctx, cfg.Name); err != nil {
		return err
	}
	err := source.MoveOffsets(ctx, cfg, moves)
	if errors.Is(err, source.ErrOffset) {
		return refuse(Invalid, "%v", err)
	}
	return err
}

// awaitStopped refuses a connector that is not stopped, and otherwise returns once its task has ended on every worker.
func (c *Control) awaitStopped(ctx context.Context, name string) error {
	if defined, _ := c.local.lookUp(name); defined.state != Stopped {
		return refuse(Invalid, "Connectors must be in the STOPPED state before their offsets can be modified: "+
			"send PUT /connectors/%s/stop", name)
	}
	return c.askAll(ctx, request{Action: syncConfig, Connector: name})
}

package worker

import (
	"context"
	"log/slog"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/heal"
	"github.com/lakesink/lakesink/processor"
)

// healInterval is how often the topics' status is looked at for marks.
const healInterval = 250 * time.Millisecond

func newHealer(file *configFile, control *Control, log *slog.Logger) *heal.Healer {
	return heal.New(heal.Options{
		SourceURL: file.sourceURL,
		SpoolDir:  func() string { return file.get().SpoolDir },
		Control:   control, Log: log,
	})
}

// runHealer heals the tables of this worker's topics until ctx ends.
func runHealer(ctx context.Context, healer *heal.Healer, local *supervisor) {
	defer healer.Wait()
	for backoff.Sleep(ctx, healInterval) {
		var connectors []heal.Connector
		for _, c := range local.snapshot() {
			running, _ := c.task.state()
			if p, isSink := running.(*processor.Processor); isSink && !c.task.stopped() && c.task.config.Heals() {
				connectors = append(connectors, heal.Connector{Connector: c.task.config, Processor: p})
			}
		}
		healer.Look(ctx, connectors)
	}
}

package worker

import (
	"context"

	"github.com/lakesink/lakesink/internal/config"
	catalogs "github.com/lakesink/lakesink/internal/origin"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/sink/batch"
)

// sourceURL returns that of one of the worker's sources, or nothing if it has none of that name.
func (f *configFile) sourceURL(name string) string { return string(f.get().API.Sources[name]) }

// renames is processor.Options.Renames.
func (f *configFile) renames(ctx context.Context, source string, q batch.RenameQuery) map[string]string {
	return catalogs.Renames(ctx, f.sourceURL(source), q)
}

// watchSources watches those of a sink connector until ctx ends.
func (f *configFile) watchSources(ctx context.Context, c *config.Connector, r runner) {
	if p, isSink := r.(*processor.Processor); isSink {
		catalogs.New(c, p, f.sourceURL).Run(ctx)
	}
}

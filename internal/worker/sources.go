package worker

import (
	"context"

	catalogs "github.com/lakesink/lakesink/internal/origin"
	"github.com/lakesink/lakesink/sink/batch"
)

// sourceURL returns that of one of the worker's sources, or nothing if it has none of that name.
func (f *configFile) sourceURL(name string) string { return string(f.get().API.Sources[name]) }

// renames is processor.Options.Renames.
func (f *configFile) renames(ctx context.Context, source string, q batch.RenameQuery) map[string]string {
	return catalogs.Renames(ctx, f.sourceURL(source), q)
}

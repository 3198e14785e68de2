package batch

import (
	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/schema"
)

// RenameQuery is about an event that has new columns and lacks old ones, where its schema does not show why.
type RenameQuery struct {
	Source      schema.Source
	Table       *catalog.Table // as it was last read; nil if it did not exist then
	Gone, Added []string       // by the source's names
	// The source changed between the events that were emitted at these times, in nanoseconds since 1970.
	After, Before int64
}

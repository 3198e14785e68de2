package batch

import "github.com/lakesink/lakesink/schema"

// Outline is a source table as something other than its events describes it: its database's catalog, or a schema change.
type Outline struct {
	Source schema.Source
	// Columns are in the source's order. Each has its Name, Optional, and the Type that Debezium's default settings give.
	Columns []schema.Column
	Key     []string
	Renamed map[string]string // for each column that is known to have been renamed, the name that the table knows it by
}

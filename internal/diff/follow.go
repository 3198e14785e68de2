package diff

import (
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/origin/fingerprint"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/sink/batch"
)

// follow takes from a link's table what the source's migrations have made of its key, and of its column rules.
func (l *link) follow(described *databricks.Table) {
	if described == nil {
		return
	}
	table := &catalog.Table{Properties: described.Properties}
	l.topic = batch.Following(l.settings, table)
	columns, key := batch.SourceColumns(table)
	l.keyless = batch.IsKeyless(table) && len(l.topic.Keys) == 0
	switch {
	case l.keyless:
		l.key = nil
	case len(l.topic.Keys) > 0:
		l.key = l.topic.Keys
	case len(key) > 0 && !l.shared:
		l.key = key
	}
	if !l.shared {
		l.remembered = columns
	}
	l.catalog = fingerprint.Stored(table)
}

// unsent reports whether the events are known to leave a source's column out, as Debezium's own lists of columns do.
func (l *link) unsent(name string) bool {
	return l.remembered != nil && !hasName(l.remembered, name) && !l.catalog.Awaits(name)
}

// maybeHidden returns the source's columns that may be a hidden one under a name that the table has not met yet. remembered
// is the source's columns as the table last saw them, and has says whether the table has a place for a column.
func maybeHidden(rules *policy.Topic, remembered, columns []string, has func(string) bool) (suspects []string) {
	place := func(names []string, name string) int {
		return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
	}
	for _, hidden := range remembered {
		if !slices.ContainsFunc(rules.Hiding, func(r policy.HidingRule) bool { return r.Covers(&rules.Columns, hidden) }) {
			continue
		}
		was, is := place(remembered, hidden), place(columns, hidden)
		for i, name := range columns {
			known := place(remembered, name)
			isNew := known < 0 && (is < 0 || has(name))
			swapped := known >= 0 && is >= 0 && (known < was) != (i < is)
			if (isNew || swapped) && !rules.Columns.Rule(name).Hides() && !slices.Contains(suspects, name) {
				suspects = append(suspects, name)
			}
		}
	}
	return suspects
}

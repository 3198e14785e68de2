package warehouse

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/lakesink/lakesink/internal/catalog"
)

// laggingTables corrects what Unity Catalog shows of a table. That is a copy of what the Delta log says, which can be behind, and
// stays so if another engine has changed the table.
// See SYNC METADATA in https://docs.databricks.com/aws/en/sql/language-manual/sql-ref-syntax-ddl-repair-table.
//
// Reading the log wakes the warehouse. So it is read only once a statement has found the table to be different, and again after
// each change until the two agree. The zero value is ready, and is safe for concurrent use.
type laggingTables struct {
	mu     sync.Mutex
	tables map[catalog.Name]*comparison
}

// comparison is a table as the catalog and the log last showed it. It is empty if the log is to be read, and never changes.
type comparison struct{ shown, logged *catalog.Table }

func (l *laggingTables) suspect(name catalog.Name) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tables == nil {
		l.tables = map[catalog.Name]*comparison{}
	}
	l.tables[name] = &comparison{}
}

func (l *laggingTables) changed(name catalog.Name) {
	if l.last(name) != nil {
		l.suspect(name)
	}
}

func (l *laggingTables) last(name catalog.Name) *comparison {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tables[name]
}

// correct returns a table as it is, given how the catalog shows it.
func (l *laggingTables) correct(name catalog.Name, shown *catalog.Table, readLog func() (*catalog.Table, error)) (*catalog.Table, error) {
	last := l.last(name)
	if last == nil {
		return shown, nil
	}
	if reflect.DeepEqual(last.shown, shown) {
		return overlay(shown, last.logged), nil
	}
	logged, err := readLog()
	if logged == nil {
		return nil, err
	}
	table := overlay(shown, logged)
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.tables[name] != last: // it has been changed meanwhile
	case reflect.DeepEqual(table, shown):
		delete(l.tables, name)
	default:
		l.tables[name] = &comparison{shown, logged}
	}
	return table, nil
}

// overlay returns a copy of the catalog's table with the log's columns and properties. What only the catalog tells is kept.
func overlay(shown, logged *catalog.Table) *catalog.Table {
	table := *shown
	table.Columns, table.Properties = slices.Clone(logged.Columns), map[string]string{}
	for i, c := range logged.Columns {
		if known, ok := shown.Column(c.Name); ok {
			// DESCRIBE cuts a wide struct short.
			if !strings.EqualFold(known.Type, c.Type) && !strings.Contains(c.Type, " more field") {
				known.Type = c.Type
			}
			known.Name = c.Name
			table.Columns[i] = known
		}
	}
	maps.Copy(table.Properties, shown.Properties)
	maps.DeleteFunc(table.Properties, func(key, _ string) bool { return strings.HasPrefix(key, "lakesink.") && logged.Property(key) == "" })
	for key, value := range logged.Properties {
		if !catalog.IsRedacted(value) {
			table.Properties[key] = value
		}
	}
	return &table
}

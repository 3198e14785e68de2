package batch

import (
	"cmp"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

// sources is the source tables that have been seen to feed one table.
type sources struct {
	seen         []schema.Source
	routerValues map[schema.Source]string // of the key field that Debezium's topic router adds
}

// Match holds for the rows whose column has the value.
type Match struct{ Column, Value string }

// SourceName returns a source table's dotted name, as tables store it.
func SourceName(s schema.Source) string {
	parts := []string{s.Name, s.Database, s.Schema, s.Table}
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), ".")
}

func (s *sources) first() string {
	if len(s.seen) == 0 {
		return ""
	}
	return SourceName(s.seen[0])
}

func (s *sources) names() []string {
	var names []string
	for _, source := range s.seen {
		names = append(names, SourceName(source))
	}
	return names
}

// noteRouterValue remembers what the router's field holds for the event's source.
func (s *sources) noteRouterValue(e *Event) {
	if _, seen := s.routerValues[*e.Source]; seen || e.KeyShape == nil || e.Source.Table == "" {
		return
	}
	if s.routerValues == nil {
		s.routerValues = map[schema.Source]string{}
	}
	for i, cell := range e.Key.Cells(nil) {
		if c := e.KeyShape.Columns[i]; isRouterField(c.Name) && cell.State == schema.Present {
			if toText, err := schema.Converter(c, text.Type); err == nil {
				value, _ := toText(nil, cell.Value)
				s.routerValues[*e.Source] = string(value)
			}
		}
	}
}

// rowsOf returns matches on key columns that hold for all the rows of a source. router is the router's column, if any.
func (s *sources) rowsOf(topic *policy.Topic, router string, source schema.Source) []Match {
	var matches []Match
	for _, a := range topic.Columns.Added {
		if value := sourceConstant(topic, a, &source); value != "" && policy.ContainsName(topic.Keys, a.Column) {
			matches = append(matches, Match{a.Column, value})
		}
	}
	if router != "" && source.Table != "" {
		// Unless the router was told otherwise, its field holds the name that the topic would have had.
		byDefault := source.Name + "." + cmp.Or(source.Schema, source.Database) + "." + source.Table
		matches = append(matches, Match{router, cmp.Or(s.routerValues[source], byDefault)})
	}
	return matches
}

// onlyRowsOf is rowsOf if that holds for no other source that has been seen, and otherwise nil.
func (s *sources) onlyRowsOf(topic *policy.Topic, router string, source schema.Source) []Match {
	ours := s.rowsOf(topic, router, source)
	for _, other := range s.seen {
		if other != source && slices.Equal(s.rowsOf(topic, router, other), ours) {
			return nil
		}
	}
	return ours
}

func isRouterField(name string) bool { return strings.HasPrefix(name, policy.RouterField) }

func routerColumn(l *Layout, table *catalog.Table) string {
	if i := l.routerKey(); i >= 0 {
		return l.Columns[i].Name
	}
	return storedRouterColumn(table)
}

func storedRouterColumn(table *catalog.Table) string {
	if table != nil {
		for _, c := range table.Columns {
			if isRouterField(c.Name) {
				return c.Name
			}
		}
	}
	return ""
}

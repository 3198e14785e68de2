package signals

import (
	"regexp"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/schema"
)

// Table is a source table as Debezium's signals name it. Its JSON is stored data.
type Table struct {
	Connector string   `json:"connector"` // Debezium's topic.prefix
	Parts     []string `json:"parts"`
}

// TableOf returns the table that an event came from. PostgreSQL's events name a database that is no part of a table's id.
func TableOf(source schema.Source, postgres bool) Table {
	if postgres {
		source.Database = ""
	}
	parts := slices.DeleteFunc([]string{source.Database, source.Schema, source.Table}, func(part string) bool { return part == "" })
	return Table{Connector: source.Name, Parts: parts}
}

// TableOfChange returns the table that a change in a topic came from. If the change does not say, it goes by the topic's name, and
// the table has no Connector if that is not Debezium's default either.
func TableOfChange(topic string, c *schema.Change) Table {
	table := TableOf(*c.Source, c.Position.InPostgreSQL())
	// Without a position, it is not known whether the database is a part of the table's id.
	if table.Connector == "" || len(table.Parts) < 2 || c.Position.IsZero() && len(table.Parts) > 2 {
		if named, ok := TableOfTopic(topic, table.Connector); ok || table.Connector == "" {
			return named
		}
	}
	return table
}

// TableOfTopic goes by Debezium's default name for a table's topic, and returns false for any other. Without a prefix, the
// table's name is taken to have two parts.
func TableOfTopic(topic, prefix string) (Table, bool) {
	if parts := strings.Split(topic, "."); prefix == "" && len(parts) > 2 {
		prefix = strings.Join(parts[:len(parts)-2], ".")
	}
	name, ok := strings.CutPrefix(topic, prefix+".")
	return Table{Connector: prefix, Parts: strings.Split(name, ".")}, ok
}

// String returns the table's id, as notifications have it.
func (t Table) String() string { return strings.Join(t.Parts, ".") }

// needsQuotes matches a part of a name that Debezium cannot parse as it is.
var needsQuotes = regexp.MustCompile("[\\s.]|^[\"'`]")

// pattern returns the table's entry in data-collections. Debezium matches an entry, as a pattern, against the ids of the
// tables that it knows, and parses each match as a name. It parses an entry that matches none, so a quoted name works too.
func (t Table) pattern() string {
	quoted, parts := slices.ContainsFunc(t.Parts, needsQuotes.MatchString), slices.Clone(t.Parts)
	for i, part := range parts {
		if quoted {
			parts[i] = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
		} else {
			parts[i] = regexp.QuoteMeta(part)
		}
	}
	return strings.Join(parts, ".")
}

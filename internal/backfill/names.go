package backfill

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/signals"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// This file decides which topics the arguments stand for, and which tables those have. It does no I/O.

// topic is one that a connector reads, or would.
type topic struct {
	name      string
	connector *config.Connector
	exists    bool
	named     bool // by an argument, and not only matched by a pattern
}

// topicName matches what Kafka takes for one. Any other argument is a pattern.
var topicName = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// choose returns the topics that the arguments name or match, each once. existing is those that the brokers have.
func choose(existing []topic, connectors []*config.Connector, arguments []string) (chosen []topic, _ error) {
	for _, argument := range arguments {
		find := matching
		if topicName.MatchString(argument) {
			find = func(existing []topic, name string) ([]topic, error) { return named(existing, connectors, name) }
		}
		found, err := find(existing, argument)
		if err != nil {
			return nil, err
		}
		for _, t := range found {
			if !slices.ContainsFunc(chosen, func(c topic) bool { return c.name == t.name }) {
				chosen = append(chosen, t)
			}
		}
	}
	return chosen, nil
}

func named(existing []topic, connectors []*config.Connector, name string) ([]topic, error) {
	if i := slices.IndexFunc(existing, func(t topic) bool { return t.name == name }); i >= 0 {
		return []topic{{name: name, connector: existing[i].connector, exists: true, named: true}}, nil
	}
	if i := slices.IndexFunc(connectors, func(c *config.Connector) bool { return c.Matches(name) }); i >= 0 {
		return []topic{{name: name, connector: connectors[i], named: true}}, nil
	}
	return nil, fmt.Errorf("no connector in the config reads topic %s", name)
}

// matching takes a pattern as topics.regex does, and leaves out the topics that Debezium keeps for itself.
func matching(existing []topic, text string) ([]topic, error) {
	pattern, err := regexp.Compile("^(?:" + text + ")$")
	if err != nil {
		return nil, fmt.Errorf("%q is neither a topic's name nor a regular expression: %w", text, err)
	}
	found := slices.DeleteFunc(slices.Clone(existing), func(t topic) bool {
		return !pattern.MatchString(t.name) ||
			slices.ContainsFunc(existing, func(beside topic) bool { return config.KeptByDebezium(t.name, beside.name) })
	})
	if len(found) == 0 {
		return nil, fmt.Errorf("%s matches no topic that a connector in the config reads", text)
	}
	return found, nil
}

// evidence is what a topic's records say of its source.
type evidence struct {
	tables        []signals.Table
	rows, control bool // it has changes of rows; it has records about the connector

	seen map[schema.Source]bool
}

func (e *evidence) see(topic string, c *schema.Change) {
	switch {
	case c.Op == schema.Ignore:
		e.control = true
	case c.Op == schema.Tombstone || e.seen[*c.Source]:
	default:
		if e.seen == nil {
			e.seen = map[schema.Source]bool{}
		}
		e.rows, e.seen[*c.Source] = true, true
		if table := signals.TableOfChange(topic, c); c.Source.Table != "" && table.Connector != "" {
			e.tables = append(e.tables, table)
		}
	}
}

// routed reports whether the topic may have other tables than those seen, as it is not named after the only one.
func (e *evidence) routed(topic string) bool {
	if len(e.tables) != 1 {
		return len(e.tables) > 1 || !e.rows && !e.control
	}
	own := func(parts []string) bool {
		return topic == batch.AsTopicName(e.tables[0].Connector+"."+strings.Join(parts, "."))
	}
	parts := e.tables[0].Parts
	return !own(parts) && (len(parts) < 3 || !own(parts[1:])) // Oracle's topics leave the database out
}

// tables returns a topic's source tables. The options come first, then its records, and then its name.
func (o Options) tables(t topic, seen evidence) ([]signals.Table, error) {
	byName, hasDefaultName := signals.TableOfTopic(t.name, o.Prefix)
	tables := slices.Clone(seen.tables)
	switch {
	case o.Table != "":
		if len(tables) > 0 {
			byName = tables[0]
		}
		tables = []signals.Table{{Connector: byName.Connector, Parts: splitName(o.Table)}}
	case len(tables) > 0:
	case seen.control && !seen.rows && t.named:
		return nil, fmt.Errorf("topic %s has only Debezium's own records, and no table's rows", t.name)
	case seen.control && !seen.rows:
	case !t.exists && o.Prefix == "":
		return nil, fmt.Errorf("there is no topic %s, so its table is not known. For a table that has had no record yet, "+
			"give Debezium's topic.prefix with --prefix", t.name)
	case hasDefaultName:
		tables = []signals.Table{byName}
	default:
		tables = []signals.Table{{}}
	}
	for i := range tables {
		if tables[i].Connector = cmp.Or(o.Prefix, tables[i].Connector); tables[i].Connector == "" || len(tables[i].Parts) == 0 {
			return nil, fmt.Errorf("no record of topic %s names its table, and it is not named prefix.schema.table; "+
				"give --prefix and --source-table", t.name)
		}
	}
	return tables, nil
}

var namePart = regexp.MustCompile(`"((?:[^"]|"")+)"|[^.]+`)

// splitName splits a table's name at its dots, except for those in double quotes.
func splitName(name string) (parts []string) {
	for _, match := range namePart.FindAllStringSubmatch(name, -1) {
		parts = append(parts, cmp.Or(strings.ReplaceAll(match[1], `""`, `"`), match[0]))
	}
	return parts
}

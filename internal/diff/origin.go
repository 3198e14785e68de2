package diff

import (
	"cmp"
	"fmt"
	"strings"
)

// notFedBy says why a source is not the table that a link begins at, if it is not.
func (l *link) notFedBy(source *relation) string {
	feeder := l.feeder()
	switch {
	case source.isQuery:
		return fmt.Sprintf("topic %s fills the target from %s, and a query may hold any rows", l.topic.Name, joinName(feeder...))
	case source.lake != nil && source.lake.Properties[propTopic] != "":
		return fmt.Sprintf("%s is itself a copy that lakesink fills", source.name)
	}
	// PostgreSQL tells names apart by their case, and its events name the database beside the schema.
	same := strings.EqualFold
	if source.columns[0].engine == "postgres" && l.origin.Name != "" {
		same = func(a, b string) bool { return a == b }
		if l.origin.Database != "" && l.origin.Schema != "" {
			feeder = append([]string{l.origin.Database}, feeder...)
		}
	}
	for i := 1; i <= min(len(feeder), len(source.parts)); i++ {
		if !same(feeder[len(feeder)-i], source.parts[len(source.parts)-i]) {
			return fmt.Sprintf("topic %s fills the target from %s, and not from %s", l.topic.Name, joinName(feeder...), source.name)
		}
	}
	return ""
}

// feeder returns the name of the source's table, after that of its schema if that is known. MySQL has databases where
// the others have schemas. Records that do not name their table leave only the topic's name to go by.
func (l *link) feeder() []string {
	if l.origin.Table == "" {
		words := strings.Split(l.topic.Name, ".")
		return words[max(0, len(words)-2):]
	}
	if within := cmp.Or(l.origin.Schema, l.origin.Database); within != "" {
		return []string{within, l.origin.Table}
	}
	return []string{l.origin.Table}
}

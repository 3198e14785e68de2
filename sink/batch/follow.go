package batch

import (
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/policy"
)

// Following returns a topic's settings for one of its tables: a rule that names a column which the source has renamed
// since holds under the new name too.
func Following(settings *policy.Topic, table *catalog.Table) *policy.Topic {
	return storedSchema(table).following(settings)
}

func (s *sourceSchema) following(settings *policy.Topic) *policy.Topic {
	if s == nil || s.find(func(c sourceColumn) bool { return len(c.Formerly) > 0 }) == nil {
		return settings
	}
	t := *settings
	rules := &t.Columns
	rules.Rename, rules.Types, rules.Redact = maps.Clone(rules.Rename), maps.Clone(rules.Types), maps.Clone(rules.Redact)
	t.Keys, t.ClusterBy = slices.Clone(t.Keys), slices.Clone(t.ClusterBy)
	for _, c := range s.Columns {
		for _, former := range c.Formerly {
			followValues(&t, settings, former, c.Name)
			// Where the source has given the name to another column, that one has its place in the table.
			if other := s.named(former); !other.current() || other.Name == c.Name {
				followPlace(&t, former, c.Name)
			}
		}
	}
	return &t
}

// followValues gives a column the rules that say what becomes of the values of its former name.
func followValues(t, settings *policy.Topic, former, name string) {
	rules, rule := &t.Columns, settings.Columns.Rule(former)
	for _, list := range []*[]string{&rules.Include, &rules.Exclude, &rules.Round} {
		if policy.ContainsName(*list, former) {
			*list = append(slices.Clip(*list), name)
		}
	}
	if rule.Hash {
		rules.Hash = append(slices.Clip(rules.Hash), name)
	}
	if rule.Redact != nil {
		rules.Redact[strings.ToLower(name)] = *rule.Redact
	}
	for _, hiding := range settings.Hiding {
		if hiding.Covers(&settings.Columns, former) {
			t.Hiding = append(slices.Clip(t.Hiding), policy.HidingRule{Setting: hiding.Setting, Column: name})
		}
	}
}

// followPlace gives a column the settings that are about the table's column of its former name.
func followPlace(t *policy.Topic, former, name string) {
	rules, from, to := &t.Columns, strings.ToLower(former), strings.ToLower(name)
	if _, own := rules.Rename[to]; own {
		return
	}
	if into, renamed := rules.Rename[from]; renamed {
		rules.Rename[to] = into
		return
	}
	if typ, pinned := rules.Types[from]; pinned && rules.Types[to] == "" {
		rules.Types[to] = typ
	}
	for _, names := range [][]string{t.Keys, t.ClusterBy} {
		if i := slices.IndexFunc(names, func(n string) bool { return strings.EqualFold(n, former) }); i >= 0 {
			names[i] = name
		}
	}
}

package config

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	resyntax "regexp/syntax"
	"slices"
	"strings"
)

// override is a group of settings for the topics that match.
type override struct {
	topics  *regexp.Regexp
	entries map[string]entry
}

// hider is one pattern of an override that hides columns.
type hider struct {
	pattern string
	topics  *regexp.Regexp
	rules   []HidingRule
}

func (o override) hides() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.entries)), entry.hides)
}

func (d *draft) readOverrides(l layer) []override {
	for _, alias := range slices.Sorted(maps.Keys(l.overrides)) {
		if !slices.Contains(d.aliases, alias) {
			d.problem(earliest(l.overrides[alias]), "has no effect until %s is listed in overrides", alias)
		}
	}
	d.checkInherited(l)
	var overrides []override
	for _, alias := range d.aliases {
		o := override{entries: l.overrides[alias]}
		e := o.entries["topics"]
		if len(e.value.nestedList()) == 0 && !e.broken {
			d.problem(d.entries["overrides"], "%s has no topics: set overrides.%s.topics to their pattern", alias, alias)
			continue
		}
		newDraft(overlay(l.settings, o.entries), d.report).buildTopic("")
		if err := patterns(&o.topics).store(e.value); err != nil {
			d.failure(e, err)
			continue
		}
		d.checkReach(o, l.sharedGroups[alias])
		overrides = append(overrides, o)
	}
	return overrides
}

// checkInherited keeps a connector from shedding an override of the top level that hides columns of its topics.
func (d *draft) checkInherited(l layer) {
	for _, alias := range slices.Sorted(maps.Keys(l.topLevel)) {
		theirs, ours := l.topLevel[alias], l.overrides[alias]["topics"]
		for _, pattern := range theirs["topics"].value.nestedList() {
			switch {
			case !(override{entries: theirs}).hides() || !d.connector.mayRead(pattern) || slices.Contains(ours.value.nestedList(), pattern):
			case !slices.Contains(d.aliases, alias):
				d.problem(d.entries["overrides"], "leaves out the top level's %s, which hides columns of this connector's topics: list it too", alias)
			default:
				d.problem(ours, "leaves out %s, whose columns the top level's %s hides: list it too, or use another alias", pattern, alias)
			}
		}
	}
}

const (
	noReach     = "%q matches none of the topics that can be read"
	reachAdvice = ": correct it, or take it out. A pattern must match a whole name, and commas separate several"
	hidesNone   = noReach + ", so its rules would hide nothing" + reachAdvice
)

// checkReach reports the patterns of an override that can match none of the connector's topics. Those of a shared
// one may be for another connector.
func (d *draft) checkReach(o override, shared bool) {
	c, e := &d.connector, o.entries["topics"]
	var rules []HidingRule
	for _, key := range slices.Sorted(maps.Keys(o.entries)) {
		if o.entries[key].hides() {
			own, _ := o.entries[key].rules(&report{})
			rules = append(rules, own...)
		}
	}
	for _, pattern := range e.value.nestedList() {
		compiled, err := wholeName(pattern)
		switch reaches := c.mayRead(pattern); {
		case reaches && err == nil && len(rules) > 0:
			c.hiders = append(c.hiders, hider{pattern, compiled, rules})
		case reaches, shared:
		case len(rules) > 0:
			d.problem(e, hidesNone, pattern)
		default:
			d.warn(e, noReach+reachAdvice, pattern)
		}
	}
}

// checkSharedReach is checkReach for the overrides of the top level, once all connectors are known.
func (f *File) checkSharedReach(defaults layer, r *report) {
	readers := f.Connectors
	if f.Cluster.ConfigTopic != "" {
		readers = []*Connector{{}} // one from the API may read any topic
	}
	for _, entries := range defaults.overrides {
		for _, pattern := range entries["topics"].value.nestedList() {
			if (override{entries: entries}).hides() && !slices.ContainsFunc(readers, func(c *Connector) bool { return c.mayRead(pattern) }) {
				r.problem(entries["topics"], hidesNone, pattern)
			}
		}
	}
}

// CheckMissed returns an error if a topic has in clear a column that an override hides, and a pattern of that override
// matches none of the topics that the connector reads now. The pattern was then most likely meant for this topic.
func (c *Connector) CheckMissed(t *Topic, columns, topics []string) error {
	for _, o := range c.hiders {
		for _, rule := range o.rules {
			kept := len(t.Columns.Include) == 0 || containsFold(t.Columns.Include, rule.Column)
			if kept && containsFold(columns, rule.Column) && !containsFold(columnsOf(t.hiding), rule.Column) && !slices.ContainsFunc(topics, o.topics.MatchString) {
				return fmt.Errorf("%s hides %s, but its pattern %s matches no topic, and %s has that column in clear. "+
					"Correct the pattern, or create the topic that it is for", rule.Setting, rule.Column, o.pattern, t.Name)
			}
		}
	}
	return nil
}

// mayRead reports whether a pattern matches a topic that the connector reads, or would read if it appeared.
func (c *Connector) mayRead(pattern string) bool {
	compiled, err := wholeName(pattern)
	switch {
	case err != nil: // which is reported as that
		return true
	case len(c.listed) > 0:
		return slices.ContainsFunc(c.listed, compiled.MatchString)
	case c.pattern == nil:
		return overlap(compiled, anyTopic)
	}
	return overlap(compiled, c.pattern)
}

var anyTopic = regexp.MustCompile(`.+`)

const topicAlphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

// overlap reports whether some topic's name matches both patterns, by running their programs in step. It takes every
// anchor to hold, so it can err only towards yes.
func overlap(a, b *regexp.Regexp) bool {
	var programs [2]*resyntax.Prog
	for i, pattern := range []*regexp.Regexp{a, b} {
		parsed, _ := resyntax.Parse(pattern.String(), resyntax.Perl) // it has compiled before
		programs[i], _ = resyntax.Compile(parsed.Simplify())
	}
	seen := map[[2]uint32]bool{}
	var matches func(at [2]uint32) bool
	matches = func(at [2]uint32) bool {
		if seen[at] {
			return false
		}
		seen[at] = true
		for i, program := range programs {
			step := program.Inst[at[i]]
			next, other := at, at
			next[i], other[i] = step.Out, step.Arg
			switch step.Op {
			case resyntax.InstAlt, resyntax.InstAltMatch:
				return matches(next) || matches(other)
			case resyntax.InstCapture, resyntax.InstEmptyWidth, resyntax.InstNop:
				return matches(next)
			default:
			}
		}
		x, y := programs[0].Inst[at[0]], programs[1].Inst[at[1]]
		if x.Op == resyntax.InstMatch && y.Op == resyntax.InstMatch {
			return true
		}
		return strings.ContainsFunc(topicAlphabet, func(r rune) bool { return x.MatchRune(r) && y.MatchRune(r) }) && matches([2]uint32{x.Out, y.Out})
	}
	return matches([2]uint32{uint32(programs[0].Start), uint32(programs[1].Start)})
}

// earliest returns the entry that comes first in the file.
func earliest(entries map[string]entry) entry {
	return slices.MinFunc(slices.Collect(maps.Values(entries)), func(a, b entry) int {
		return cmp.Or(a.line-b.line, strings.Compare(a.written, b.written))
	})
}

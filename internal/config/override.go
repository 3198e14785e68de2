package config

import (
	"fmt"
	"maps"
	"regexp"
	resyntax "regexp/syntax"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/policy"
)

// override is a group of settings for the topics that match.
type override struct {
	topics  *regexp.Regexp
	entries map[string]entry
}

// hidingPattern is one pattern of an override that hides columns.
type hidingPattern struct {
	pattern string
	topics  *regexp.Regexp
	rules   []policy.HidingRule
}

func (o override) hides() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.entries)), entry.hides)
}

// overrideReader reads and checks a connector's overrides.
type overrideReader struct {
	*parser
	connector *Connector
	aliases   []string // as the setting overrides lists them
}

func (r overrideReader) read(l layer) []override {
	for _, alias := range slices.Sorted(maps.Keys(l.overrides)) {
		if !slices.Contains(r.aliases, alias) {
			r.problem(earliest(l.overrides[alias]), "has no effect until %s is listed in overrides", alias)
		}
	}
	r.checkInherited(l)
	var overrides []override
	for _, alias := range r.aliases {
		o := override{entries: l.overrides[alias]}
		e := o.entries["topics"]
		if len(e.value.nestedList()) == 0 && !e.broken {
			r.problem(r.entries["overrides"], "%s has no topics: set overrides.%s.topics to their pattern", alias, alias)
			continue
		}
		buildTopic("", overlay(l.settings, o.entries), r.report)
		if err := patterns(&o.topics).store(e.value); err != nil {
			r.failure(e, err)
			continue
		}
		r.checkPatterns(o, l.sharedGroups[alias])
		overrides = append(overrides, o)
	}
	return overrides
}

// checkInherited keeps a connector from dropping an override of the top level that hides columns of its topics.
func (r overrideReader) checkInherited(l layer) {
	for _, alias := range slices.Sorted(maps.Keys(l.topLevel)) {
		theirs, ours := l.topLevel[alias], l.overrides[alias]["topics"]
		for _, pattern := range theirs["topics"].value.nestedList() {
			switch {
			case !(override{entries: theirs}).hides() || !r.connector.mayRead(pattern) || slices.Contains(ours.value.nestedList(), pattern):
			case !slices.Contains(r.aliases, alias):
				r.problem(r.entries["overrides"],
					"leaves out the top level's %s, which hides columns of this connector's topics: list it too", alias)
			default:
				r.problem(ours, "leaves out %s, whose columns the top level's %s hides: list it too, or use another alias", pattern, alias)
			}
		}
	}
}

const (
	noMatch     = "%q matches none of the topics that can be read"
	matchAdvice = ": correct it, or take it out. A pattern must match a whole name, and commas separate several"
	hidesNone   = noMatch + ", so its rules would hide nothing" + matchAdvice
)

// checkPatterns reports the patterns of an override that can match none of the connector's topics. Those of a shared
// one may be for another connector.
func (r overrideReader) checkPatterns(o override, shared bool) {
	c, e := r.connector, o.entries["topics"]
	var rules []policy.HidingRule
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
			c.hidingPatterns = append(c.hidingPatterns, hidingPattern{pattern, compiled, rules})
		case reaches, shared:
		case len(rules) > 0:
			r.problem(e, hidesNone, pattern)
		default:
			r.warn(e, noMatch+matchAdvice, pattern)
		}
	}
}

// checkSharedOverrides is checkPatterns for the overrides of the top level, once all connectors are known.
func checkSharedOverrides(f *File, defaults layer, r *report) {
	readers := f.Connectors
	if f.Cluster.ConfigTopic != "" {
		readers = []*Connector{{}} // one from the API may read any topic
	}
	for _, entries := range defaults.overrides {
		for _, pattern := range entries["topics"].value.nestedList() {
			if (override{entries: entries}).hides() &&
				!slices.ContainsFunc(readers, func(c *Connector) bool { return c.mayRead(pattern) }) {
				r.problem(entries["topics"], hidesNone, pattern)
			}
		}
	}
}

// CheckMissed returns an error if a topic has in clear a column that an override hides, and a pattern of that override
// matches none of the topics that the connector reads now. The pattern was then most likely meant for this topic.
func (c *Connector) CheckMissed(t *policy.Topic, columns, topics []string) error {
	for _, o := range c.hidingPatterns {
		for _, rule := range o.rules {
			kept := len(t.Columns.Include) == 0 || policy.ContainsName(t.Columns.Include, rule.Column)
			inClear := kept && policy.ContainsName(columns, rule.Column) && !policy.ContainsName(columnsOf(t.Hiding), rule.Column)
			if inClear && !slices.ContainsFunc(topics, o.topics.MatchString) {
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
		common := strings.ContainsFunc(topicAlphabet, func(r rune) bool { return x.MatchRune(r) && y.MatchRune(r) })
		return common && matches([2]uint32{x.Out, y.Out})
	}
	return matches([2]uint32{uint32(programs[0].Start), uint32(programs[1].Start)})
}

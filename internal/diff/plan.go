package diff

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// pair is a column of the source and its counterpart in the target.
type pair struct {
	source, target column
	by             kind // what they are compared as

	// The connector's rules, by which the target holds something other than the source's value.
	protect parser
	fixed   []byte // the value of a column that the source does not have
}

// find returns the index of a name: the exact one, or else the only one that differs in case, or else -1.
func find(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	folded := func(other string) bool { return strings.EqualFold(other, name) }
	i := slices.IndexFunc(names, folded)
	if slices.ContainsFunc(names[i+1:], folded) {
		return -1
	}
	return i
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

func (p pair) among(names []string) bool {
	return hasName(names, p.source.Name) || hasName(names, p.target.Name)
}

// plan pairs the columns, with the key's first, and reports the differences of schema.
func (c *comparison) plan() error {
	sources, targets := mapped(c.source.columns, column.name), mapped(c.target.columns, column.name)
	if err := c.checkNames(sources, targets); err != nil {
		return err
	}
	all, err := c.pairColumns(targets)
	if err != nil {
		return err
	}
	key, err := c.chooseKey(all)
	if err != nil {
		return err
	}
	c.pairs, c.keys = mapped(key, func(i int) pair { return all[i] }), len(key)
	for i, p := range all {
		switch inSource, inTarget := p.source.Name != "", p.target.Name != ""; {
		case slices.Contains(key, i):
		case p.among(c.opts.Ignore), len(c.opts.Columns) > 0 && !p.among(c.opts.Columns):
			c.narrowed = c.narrowed || inSource
		case inSource && inTarget:
			c.pairs = append(c.pairs, p)
		default:
			c.report.Schema = append(c.report.Schema, SchemaDifference{cmp.Or(p.source.Name, p.target.Name), p.source.Type, p.target.Type})
		}
	}
	for i := range c.pairs {
		p := &c.pairs[i]
		c.prepare(p)
		c.report.Columns = append(c.report.Columns, ComparedColumn{Name: p.target.Name, Source: p.source.Name})
		if i < c.keys {
			c.report.Key = append(c.report.Key, p.target.Name)
		}
	}
	return nil
}

// checkNames refuses an option that names no column. Of a whole connector, some other table may have it.
func (c *comparison) checkNames(sources, targets []string) error {
	if c.opts.WholeConnector() {
		return nil
	}
	both := slices.Concat(sources, targets)
	for _, option := range []struct {
		flag        string
		names, have []string
	}{
		{"--key", c.opts.Key, both}, {"--columns", c.opts.Columns, both}, {"--ignore", c.opts.Ignore, both},
		{"--map", slices.Collect(maps.Keys(c.opts.Map)), sources}, {"--map", slices.Collect(maps.Values(c.opts.Map)), targets},
	} {
		for _, name := range option.names {
			if !hasName(option.have, name) {
				return fmt.Errorf("%s: there is no column %q. The source has %s, and the target has %s", option.flag, name, commas(sources), commas(targets))
			}
		}
	}
	return nil
}

// pairColumns returns a pair for every column. One that the other side lacks has only its own half.
func (c *comparison) pairColumns(targets []string) ([]pair, error) {
	sources := mapped(c.source.columns, column.name)
	renamed := map[int]string{}
	for from, to := range c.opts.Map {
		renamed[find(sources, from)] = to
	}
	var all []pair
	takenBy := map[int]int{} // from a target's column into all
	for i, source := range c.source.columns {
		name, kept := c.targetName(source.Name)
		if to, ok := renamed[i]; ok {
			name, kept = to, true
		} else if hasName(slices.Collect(maps.Values(c.opts.Map)), name) {
			name = "" // another column was mapped onto its namesake
		}
		if !kept {
			continue
		}
		p := pair{source: source}
		if at := find(targets, name); at >= 0 {
			if other, taken := takenBy[at]; taken {
				return nil, fmt.Errorf("the source's columns %s and %s both match the target's %s; say which it is with --map",
					all[other].source.Name, source.Name, targets[at])
			}
			p.target, takenBy[at] = c.target.columns[at], len(all)
		}
		all = append(all, p)
	}
	for at, target := range c.target.columns {
		if _, taken := takenBy[at]; taken {
			continue
		}
		if value, ok := c.fixed(target.Name); ok {
			all = append(all, pair{source: column{Column: target.Column, kind: target.kind, expr: "NULL"}, target: target, fixed: value})
		} else if !c.sinkFills(target.Name) {
			all = append(all, pair{target: target})
		}
	}
	return all, nil
}

func (c *comparison) chooseKey(all []pair) (key []int, err error) {
	sources := mapped(all, func(p pair) string { return p.source.Name })
	targets := mapped(all, func(p pair) string { return p.target.Name })
	names, first, second := c.opts.Key, sources, targets
	switch {
	case len(names) > 0:
	case c.link != nil && len(c.link.key) > 0:
		names, first, second = c.link.key, targets, sources
	case len(c.source.key) > 0:
		names = c.source.key
	case len(c.target.key) > 0:
		names, first, second = c.target.key, targets, sources
	default:
		return nil, errors.New("neither side has a primary key; name the columns that identify a row with --key")
	}
	for _, name := range names {
		i := find(first, name)
		if i < 0 {
			i = find(second, name)
		}
		if i < 0 || all[i].source.Name == "" || all[i].target.Name == "" {
			return nil, fmt.Errorf("key column %s is not on both sides; pair it with --map, or choose another --key", name)
		}
		if !slices.Contains(key, i) {
			key = append(key, i)
		}
	}
	return key, nil
}

// prepare settles how a pair is read and compared.
func (c *comparison) prepare(p *pair) {
	source, target := p.source, p.target
	if !c.applyRules(p) && p.fixed == nil && c.fold == nil && !sameType(source, target) {
		c.source.db.adapt(&p.source, target)
		c.target.db.adapt(&p.target, source)
		// Between engines, JSON is at home in text, and a whole number in a decimal.
		a, b := min(p.source.kind, p.target.kind), max(p.source.kind, p.target.kind)
		if source.engine == target.engine || a != b && (a != kindText || b != kindJSON) && (a != kindInteger || b != kindDecimal) {
			c.report.Schema = append(c.report.Schema, SchemaDifference{target.Name, source.Type, target.Type})
		}
	}
	p.by = commonKind(p.source.kind, p.target.kind)
}

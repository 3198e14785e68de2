package config

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxNodes stops YAML aliases that multiply without end. A file for thousands of tables stays under it.
const maxNodes = 200_000

// flattener turns nested YAML into dotted keys.
type flattener struct {
	*report
	nodes int
}

type pair struct {
	key, value *yaml.Node
	shadowed   bool // it came through <<, and its mapping has the key already
}

func (f *flattener) document(root *yaml.Node) *document {
	doc := &document{}
	var top []pair
	for _, p := range f.pairs(root) {
		if p.key.Value != "connectors" {
			top = append(top, p)
			continue
		}
		if p.shadowed {
			continue
		}
		if doc.connectors != nil {
			f.problem(entry{written: "connectors", line: p.key.Line}, "is set twice: put all connectors in one list")
			return nil
		}
		if p.value.Kind != yaml.SequenceNode {
			f.problem(entry{written: "connectors", line: p.key.Line}, "expected a list, with each connector beginning \"- name:\"")
			return nil
		}
		doc.connectors = []block{}
		for _, item := range p.value.Content {
			item = dereference(item)
			if item.Kind != yaml.MappingNode {
				f.problem(entry{written: "connectors", line: item.Line}, "expected a connector's settings, beginning \"- name:\"")
				return nil
			}
			doc.connectors = append(doc.connectors, block{item.Line, f.block(f.pairs(item))})
		}
	}
	doc.top = f.block(top)
	if f.nodes > maxNodes {
		f.problem(entry{}, "the file holds more than %d values once its aliases are expanded", maxNodes)
		return nil
	}
	return doc
}

// block flattens the top level or one connector. The body that is posted to Connect has its settings under config.
func (f *flattener) block(pairs []pair) []entry {
	var entries []entry
	for _, p := range pairs {
		if p.key.Value == "config" && !p.shadowed && p.value.Kind == yaml.MappingNode {
			entries = f.flatten(entries, "", f.pairs(p.value))
		} else {
			entries = f.flatten(entries, "", []pair{p})
		}
	}
	return entries
}

func (f *flattener) flatten(entries []entry, prefix string, pairs []pair) []entry {
	for _, p := range pairs {
		e := entry{written: prefix + strings.TrimSpace(p.key.Value), line: p.key.Line}
		switch {
		case p.shadowed:
			// YAML drops it silently. A rule that hides a column stays, to hold or to be reported as a repeat.
			p.shadowed = false
			for _, e := range f.flatten(nil, prefix, []pair{p}) {
				e.written = strings.TrimPrefix(e.written, "config.")
				if hidingKey.MatchString(withoutOverride(e.written)) {
					entries = append(entries, e)
				}
			}
			continue
		case p.value.Kind == yaml.ScalarNode:
			e.raw.text = f.scalar(e, p.value)
		case p.value.Kind == yaml.SequenceNode:
			e.raw.items = []string{}
			for _, item := range p.value.Content {
				item = dereference(item)
				if item.Kind == yaml.MappingNode && takesPairs(e.written) {
					e.raw.items = append(e.raw.items, f.items(e, item)...)
				} else {
					e.raw.items = append(e.raw.items, f.scalar(e, item))
				}
			}
		case takesPairs(e.written):
			e.raw.items = f.items(e, p.value)
		case isPlaceholder(p.value):
			e.raw.text = "{" + p.value.Content[0].Value + "}"
		case len(prefix) > 500:
			f.problem(entry{line: e.line}, "the settings are nested too deeply")
			continue
		default:
			children := f.pairs(p.value)
			entries = f.flatten(entries, e.written+".", children)
			if !listsAliases(e.written) {
				continue
			}
			// Nesting leaves no place for the list of aliases, so it is the order that they were written in.
			for _, child := range children {
				if alias, _, _ := strings.Cut(child.key.Value, "."); !slices.Contains(e.raw.items, alias) {
					e.raw.items = append(e.raw.items, alias)
				}
			}
		}
		entries = append(entries, e)
	}
	return entries
}

// isPlaceholder recognises table.name: {topic}, which YAML reads as a mapping.
func isPlaceholder(n *yaml.Node) bool {
	return n.Style == yaml.FlowStyle && len(n.Content) == 2 && n.Content[1].Tag == "!!null" && n.Content[1].Value == ""
}

// items turns a mapping into the name:value items that its setting takes.
func (f *flattener) items(at entry, mapping *yaml.Node) []string {
	items := []string{}
	for _, p := range f.pairs(mapping) {
		if !p.shadowed {
			items = append(items, p.key.Value+":"+f.scalar(at, p.value))
		}
	}
	return items
}

// scalar returns the text as it was typed, so that 007, 1e5 and off stay what they are.
func (f *flattener) scalar(at entry, n *yaml.Node) string {
	f.nodes++
	switch {
	case n.Kind != yaml.ScalarNode:
		f.problem(at, "expected a plain value; quote it if it holds a colon or begins with { or [")
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!"):
		f.problem(at, "YAML reads a value that begins with ! as a tag: quote it")
	case n.Tag != "!!null":
		return strings.TrimSpace(n.Value)
	}
	return ""
}

// pairs returns a mapping's keys and values, with those that it merges through <<.
func (f *flattener) pairs(mapping *yaml.Node) []pair {
	var own, merged []pair
	f.nodes += 1 + len(mapping.Content)
	if f.nodes > maxNodes {
		return nil
	}
	for kv := range slices.Chunk(mapping.Content, 2) {
		p := pair{key: dereference(kv[0]), value: dereference(kv[1])}
		if p.key.Tag != "!!merge" {
			own = append(own, p)
			continue
		}
		sources := []*yaml.Node{p.value}
		if p.value.Kind == yaml.SequenceNode {
			sources = p.value.Content
		}
		for _, source := range sources {
			source = dereference(source)
			if source.Kind != yaml.MappingNode {
				f.problem(entry{line: p.key.Line}, "<< merges only mappings")
				continue
			}
			merged = append(merged, f.pairs(source)...)
		}
	}
	for _, p := range merged {
		p.shadowed = slices.ContainsFunc(own, func(q pair) bool { return q.key.Value == p.key.Value })
		own = append(own, p)
		f.nodes++
	}
	return own
}

func dereference(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

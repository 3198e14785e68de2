package config

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/magiconair/properties"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	textual "golang.org/x/text/transform"
)

// maxNodes stops YAML aliases that multiply without end. A file for ten thousand tables stays under it.
const maxNodes = 200_000

// entry is one key and its value, wherever and however it was written.
type entry struct {
	key     string // the setting's own name, once sortKeys has taken off any prefix
	written string // the key as it is in the file
	line    int
	raw     value // as it is in the file
	value   value // with references resolved
	broken  bool  // a reference did not resolve, and that has been reported
}

// document is a file's entries, flattened.
type document struct {
	top        []entry
	connectors []block // nil if the file has no list of them
}

type block struct {
	line    int
	entries []entry
}

// read returns nil if the file cannot be read at all.
func read(name string, data []byte, r *report) *document {
	text, err := decode(data)
	if err != nil {
		r.problem(entry{line: 1 + bytes.Count(text, []byte("\n"))}, "this is not UTF-8 text: save the file as UTF-8")
		return nil
	}
	switch strings.ToLower(filepath.Ext(name)) {
	case ".properties":
		return readProperties(text, r)
	case ".json":
		return readJSON(text, r)
	}
	return readYAML(text, r)
}

// decode returns as much text as there is before any error.
func decode(data []byte) ([]byte, error) {
	text, _, err := textual.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data)
	return text, err
}

func parseProperties(text []byte) (*properties.Properties, error) {
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) // the parser continues a line only over a bare newline
	return (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(text)
}

var propertyKey = regexp.MustCompile(`^\s*([^\s=:]+)`)

func readProperties(text []byte, r *report) *document {
	all, err := parseProperties(text)
	if err != nil {
		r.failure(entry{}, err)
		return nil
	}
	lines := map[string]int{} // the parser keeps none
	for i, line := range strings.Split(string(text), "\n") {
		if m := propertyKey.FindStringSubmatch(line); m != nil {
			lines[m[1]] = i + 1
		}
	}
	doc := &document{}
	for _, key := range all.Keys() {
		text, _ := all.Get(key)
		doc.top = append(doc.top, entry{written: key, line: lines[key], raw: value{text: strings.TrimSpace(text)}})
	}
	return doc
}

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

func readYAML(text []byte, r *report) *document {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			at, message := entry{}, err.Error()
			if m := yamlError.FindStringSubmatch(message); m != nil {
				at.line, _ = strconv.Atoi(m[1])
				message = m[2]
			}
			if strings.HasPrefix(message, "unknown anchor") { // what it quotes may be a password that begins with *
				message = "a value that begins with * names no anchor"
			}
			r.problem(at, "not valid YAML at or just after this point: %s. Indent with spaces, "+
				"and put single quotes around a value that holds a backslash or a colon, or begins with { or *", message)
			return nil
		}
		if root := node.Content[0]; root.Tag != "!!null" {
			roots = append(roots, root)
		}
	}
	switch {
	case len(roots) == 0:
		r.problem(entry{}, "the file holds no settings")
	case len(roots) > 1:
		r.problem(entry{line: roots[1].Line}, "a second YAML document begins here: list the connectors under connectors instead")
	case roots[0].Kind != yaml.MappingNode:
		r.problem(entry{line: roots[0].Line}, "expected lines of key: value; a file of key=value lines needs a name that ends in .properties")
	default:
		return (&flattener{report: r}).document(roots[0])
	}
	return nil
}

// flattener turns nested YAML into dotted keys.
type flattener struct {
	*report
	nodes int
}

type pair struct{ key, value *yaml.Node }

func (f *flattener) document(root *yaml.Node) *document {
	doc := &document{}
	var top []pair
	for _, p := range f.pairs(root) {
		if p.key.Value != "connectors" {
			top = append(top, p)
			continue
		}
		if p.value.Kind != yaml.SequenceNode || len(p.value.Content) == 0 {
			f.problem(entry{written: "connectors", line: p.key.Line}, "expected a list, with each connector beginning \"- name:\"")
			return nil
		}
		for _, item := range p.value.Content {
			if item = dereference(item); item.Kind != yaml.MappingNode {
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
		if p.key.Value == "config" && p.value.Kind == yaml.MappingNode {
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
		case p.value.Kind == yaml.ScalarNode:
			e.raw.text = f.scalar(e, p.value)
		case p.value.Kind == yaml.SequenceNode:
			e.raw.items = []string{}
			for _, item := range p.value.Content {
				if item = dereference(item); item.Kind == yaml.MappingNode && takesPairs(e.written) {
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

// items spells a mapping as the name:value items that its setting takes.
func (f *flattener) items(at entry, mapping *yaml.Node) []string {
	items := []string{}
	for _, p := range f.pairs(mapping) {
		items = append(items, p.key.Value+":"+f.scalar(at, p.value))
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
	if f.nodes += 1 + len(mapping.Content); f.nodes > maxNodes {
		return nil
	}
	for kv := range slices.Chunk(mapping.Content, 2) {
		p := pair{dereference(kv[0]), dereference(kv[1])}
		if p.key.Tag != "!!merge" {
			own = append(own, p)
			continue
		}
		sources := []*yaml.Node{p.value}
		if p.value.Kind == yaml.SequenceNode {
			sources = p.value.Content
		}
		for _, source := range sources {
			if source = dereference(source); source.Kind != yaml.MappingNode {
				f.problem(entry{line: p.key.Line}, "<< merges only mappings")
				continue
			}
			merged = append(merged, f.pairs(source)...)
		}
	}
	for _, p := range merged {
		if !slices.ContainsFunc(own, func(q pair) bool { return q.key.Value == p.key.Value }) {
			own = append(own, p)
		}
	}
	return own
}

func dereference(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

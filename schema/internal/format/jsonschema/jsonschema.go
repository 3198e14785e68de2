// Package jsonschema reads JSON whose JSON Schema is in a registry.
package jsonschema

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/format"
	"github.com/lakesink/lakesink/schema/internal/packed"
	"github.com/lakesink/lakesink/schema/internal/registry"
)

// Format is JSON Schema.
var Format = format.Format{Type: "JSON", Converters: []string{"jsonschema", "json-schema"}, Recognizes: recognizes, Parse: parse}

func recognizes(text []byte) bool {
	var o format.Document
	return json.Unmarshal(text, &o) == nil && (o["$schema"] != nil || o["properties"] != nil || o["oneOf"] != nil || o["type"] == "object")
}

// parser reads the JSON Schema that Confluent's converter writes, and the plain kind as far as that fixes
// a type. A value whose type is left open, or that contains itself, is read as JSON without a schema.
type parser struct {
	documents map[string]format.Document // by reference name; the main one has none
	open      map[string]bool            // the references being followed
	nodes     int
}

func parse(s registry.Schema) (format.Schema, error) {
	p := parser{documents: map[string]format.Document{}, open: map[string]bool{}}
	texts := map[string][]byte{}
	maps.Copy(texts, s.References)
	texts[""] = s.Text
	for name, text := range texts {
		var document format.Document
		if err := format.ParseDocument(text, &document); err != nil {
			return format.Schema{}, fmt.Errorf("it is not a JSON Schema: %w", err)
		}
		p.documents[name] = document
	}
	root, err := p.node(p.documents[""], "", 0)
	return format.OfJSON(root), err
}

func (p *parser) node(o format.Document, document string, depth int) (*connect.Node, error) {
	n, err := p.resolve(o, document, depth)
	if err == nil {
		format.SetParsedDefault(n, o["default"])
	}
	return n, err
}

// resolve goes through references and choices to a type.
func (p *parser) resolve(o format.Document, document string, depth int) (*connect.Node, error) {
	p.nodes++
	if p.nodes > packed.MaxNodes {
		return nil, packed.ErrTooManyColumns
	}
	if depth > packed.MaxDepth {
		return nil, packed.ErrTooDeep
	}
	if ref := o.Text("$ref"); ref != "" {
		return p.follow(ref, document, depth)
	}
	choices := slices.Concat(o.List("oneOf"), o.List("anyOf"))
	for _, name := range o.List("type") {
		choice := maps.Clone(o)
		choice["type"] = fmt.Sprint(name)
		choices = append(choices, map[string]any(choice))
	}
	if len(choices) == 0 || o.Text("type") != "" {
		return p.typed(o, document, depth)
	}
	types := slices.DeleteFunc(slices.Clone(choices), func(c any) bool { return format.AsDocument(c).Text("type") == "null" })
	if len(types) != 1 {
		return &connect.Node{Optional: true}, nil
	}
	n, err := p.node(format.AsDocument(types[0]), document, depth+1)
	if err != nil {
		return nil, err
	}
	n.Optional = n.Optional || len(choices) > 1
	return n, nil
}

func (p *parser) follow(ref, document string, depth int) (*connect.Node, error) {
	name, pointer, _ := strings.Cut(ref, "#")
	document = cmp.Or(name, document)
	location := document + "#" + pointer
	if p.open[location] {
		return &connect.Node{Optional: true}, nil
	}
	p.open[location] = true
	defer delete(p.open, location)

	target := p.documents[document]
	for step := range strings.SplitSeq(pointer, "/") {
		if step != "" {
			target = target.Child(strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
		}
	}
	if target == nil {
		return nil, fmt.Errorf("$ref %q leads nowhere; register it as a reference", ref)
	}
	return p.node(target, document, depth+1)
}

var (
	wires = map[string]connect.Wire{
		"boolean": connect.WireBoolean, "integer": connect.WireInt64, "number": connect.WireFloat64, "string": connect.WireString,
	}
	// formats has the semantic types that read each format.
	formats = map[string]string{"date": "io.debezium.time.IsoDate", "date-time": "io.debezium.time.ZonedTimestamp"}
)

func (p *parser) typed(o format.Document, document string, depth int) (n *connect.Node, err error) {
	n = &connect.Node{}
	switch kind := o.Text("type"); {
	case kind == "array":
		n.Wire = connect.WireArray
		n.Elem, err = p.node(o.Child("items"), document, depth+1)
	case kind == "object" && o["properties"] != nil:
		err = p.properties(n, o, document, depth)
	case kind == "object":
		n.Wire, n.Key = connect.WireMap, &connect.Node{Wire: connect.WireString}
		n.Elem, err = p.node(o.Child("additionalProperties"), document, depth+1)
	default:
		n.Wire = wires[kind]
		if n.Wire == connect.WireAny {
			n.Optional = true
		} else if w := connect.WiresByName[o.Text("connect.type")]; w != connect.WireAny && w < connect.WireArray {
			n.Wire = w
		} else if kind == "number" {
			n.Wire, n.AnyNumber = connect.WireAny, true
		}
	}
	if err != nil {
		return nil, err
	}
	// A title is a semantic name only in Connect's schemas. Elsewhere it is a caption.
	title := o.Text("title")
	if !strings.Contains(title, ".") || strings.Contains(title, " ") {
		title = ""
	}
	return n, n.Interpret(cmp.Or(title, formats[o.Text("format")]), connect.Parameters(o.Child("connect.parameters")))
}

func (p *parser) properties(n *connect.Node, o format.Document, document string, depth int) error {
	properties := o.Child("properties")
	index := func(name string) float64 {
		i, _ := properties.Child(name).Number("connect.index")
		return i
	}
	names := slices.SortedFunc(maps.Keys(properties), func(a, b string) int {
		return cmp.Or(cmp.Compare(index(a), index(b)), cmp.Compare(a, b))
	})
	fields := make([]*connect.Node, len(names))
	for i, name := range names {
		property := properties.Child(name)
		f, err := p.node(property, document, depth+1)
		if err != nil {
			return fmt.Errorf("field %q: %w", name, err)
		}
		if property["connect.index"] == nil && !slices.Contains(o.List("required"), any(name)) {
			f.Optional = true
		}
		f.Name, fields[i] = name, f
	}
	return n.SetFields(fields)
}

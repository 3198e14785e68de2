package schema

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// jsonSchemaParser reads the JSON Schema that Confluent's converter writes, and the plain kind as far as that fixes
// a type. A value whose type is left open, or that contains itself, is read as JSON without a schema.
type jsonSchemaParser struct {
	documents map[string]object // by reference name; the main one has none
	open      map[string]bool   // the references being followed
	nodes     int
}

func parseJSONSchema(text []byte, references map[string][]byte) (*node, error) {
	p := jsonSchemaParser{documents: map[string]object{}, open: map[string]bool{}}
	texts := map[string][]byte{}
	maps.Copy(texts, references)
	texts[""] = text
	for name, text := range texts {
		var document object
		if err := parseDocument(text, &document); err != nil {
			return nil, fmt.Errorf("it is not a JSON Schema: %w", err)
		}
		p.documents[name] = document
	}
	return p.node(p.documents[""], "", 0)
}

func (p *jsonSchemaParser) node(o object, document string, depth int) (*node, error) {
	n, err := p.resolve(o, document, depth)
	if err == nil {
		n.setParsedDefault(o["default"])
	}
	return n, err
}

// resolve goes through references and choices to a type.
func (p *jsonSchemaParser) resolve(o object, document string, depth int) (*node, error) {
	if p.nodes++; p.nodes > maxNodes {
		return nil, errTooManyColumns
	}
	if depth > maxDepth {
		return nil, errTooDeep
	}
	if ref := o.text("$ref"); ref != "" {
		return p.follow(ref, document, depth)
	}
	choices := slices.Concat(o.list("oneOf"), o.list("anyOf"))
	for _, name := range o.list("type") {
		choice := maps.Clone(o)
		choice["type"] = fmt.Sprint(name)
		choices = append(choices, map[string]any(choice))
	}
	if len(choices) == 0 || o.text("type") != "" {
		return p.typed(o, document, depth)
	}
	types := slices.DeleteFunc(slices.Clone(choices), func(c any) bool { return asObject(c).text("type") == "null" })
	if len(types) != 1 {
		return &node{optional: true}, nil
	}
	n, err := p.node(asObject(types[0]), document, depth+1)
	if err != nil {
		return nil, err
	}
	n.optional = n.optional || len(choices) > 1
	return n, nil
}

func (p *jsonSchemaParser) follow(ref, document string, depth int) (*node, error) {
	name, pointer, _ := strings.Cut(ref, "#")
	document = cmp.Or(name, document)
	place := document + "#" + pointer
	if p.open[place] {
		return &node{optional: true}, nil
	}
	p.open[place] = true
	defer delete(p.open, place)

	target := p.documents[document]
	for step := range strings.SplitSeq(pointer, "/") {
		if step != "" {
			target = target.object(strings.NewReplacer("~1", "/", "~0", "~").Replace(step))
		}
	}
	if target == nil {
		return nil, fmt.Errorf("$ref %q leads nowhere; register it as a reference", ref)
	}
	return p.node(target, document, depth+1)
}

var (
	jsonSchemaWires = map[string]wire{"boolean": wireBoolean, "integer": wireInt64, "number": wireFloat64, "string": wireString}
	// jsonSchemaFormats has the semantic types that read each format.
	jsonSchemaFormats = map[string]string{"date": "io.debezium.time.IsoDate", "date-time": "io.debezium.time.ZonedTimestamp"}
)

func (p *jsonSchemaParser) typed(o object, document string, depth int) (n *node, err error) {
	n = &node{}
	switch kind := o.text("type"); {
	case kind == "array":
		n.wire = wireArray
		n.elem, err = p.node(o.object("items"), document, depth+1)
	case kind == "object" && o["properties"] != nil:
		err = p.properties(n, o, document, depth)
	case kind == "object":
		n.wire, n.key = wireMap, &node{wire: wireString}
		n.elem, err = p.node(o.object("additionalProperties"), document, depth+1)
	default:
		if n.wire = jsonSchemaWires[kind]; n.wire == wireAny {
			n.optional = true
		} else if w := wiresByName[o.text("connect.type")]; w != wireAny && w < wireArray {
			n.wire = w
		} else if kind == "number" {
			n.wire, n.numeric = wireAny, true
		}
	}
	if err != nil {
		return nil, err
	}
	// A title is a semantic name only in Connect's schemas. Elsewhere it is a caption.
	title := o.text("title")
	if !strings.Contains(title, ".") || strings.Contains(title, " ") {
		title = ""
	}
	return n, n.interpret(cmp.Or(title, jsonSchemaFormats[o.text("format")]), parameters(o.object("connect.parameters")))
}

func (p *jsonSchemaParser) properties(n *node, o object, document string, depth int) error {
	properties := o.object("properties")
	index := func(name string) float64 {
		i, _ := properties.object(name).number("connect.index")
		return i
	}
	names := slices.SortedFunc(maps.Keys(properties), func(a, b string) int {
		return cmp.Or(cmp.Compare(index(a), index(b)), cmp.Compare(a, b))
	})
	fields := make([]*node, len(names))
	for i, name := range names {
		property := properties.object(name)
		f, err := p.node(property, document, depth+1)
		if err != nil {
			return fmt.Errorf("field %q: %w", name, err)
		}
		if property["connect.index"] == nil && !slices.Contains(o.list("required"), any(name)) {
			f.optional = true
		}
		f.name, fields[i] = name, f
	}
	return n.setFields(fields)
}

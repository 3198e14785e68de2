package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// avroForm is what reading Avro needs to know beyond a node's wire.
type avroForm struct {
	// branches is set for a union. For each branch it has nullBranch, or else the index of its field in a union of
	// several types, which is a struct. A union of null and one type is that type, made optional.
	branches []int
	several  bool
	fixed    bool
	size     int      // of a fixed
	symbols  []string // of an enum
	null     bool     // the type null, outside a union
}

const nullBranch = -1

var avroWires = map[string]wire{
	"boolean": wireBoolean, "int": wireInt32, "long": wireInt64, "float": wireFloat32, "double": wireFloat64,
	"string": wireString, "bytes": wireBytes, "null": wireString,
}

var errRecursive = errors.New("a type contains itself, which a table cannot hold")

// object is a JSON object in a schema. Its methods return zero for a member that is missing or of another type.
type object map[string]any

func (o object) text(name string) string {
	text, _ := o[name].(string)
	return text
}

func (o object) list(name string) []any {
	list, _ := o[name].([]any)
	return list
}

func (o object) number(name string) (float64, bool) {
	text, _ := o[name].(json.Number)
	n, err := text.Float64()
	return n, err == nil
}

func (o object) object(name string) object { return asObject(o[name]) }

func asObject(value any) object {
	o, _ := value.(map[string]any)
	return o
}

// parseDocument is json.Unmarshal, except that numbers keep their digits, which a default needs.
func parseDocument(text []byte, into any) error {
	var whole json.RawMessage
	if err := json.Unmarshal(text, &whole); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(whole))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// avroParser builds a tree, so it builds a named type anew for each use.
type avroParser struct {
	named map[string]namedType
	open  map[string]bool // the records being built
	nodes int
}

type namedType struct {
	definition object
	namespace  string // the enclosing one
}

func parseAvroSchema(text []byte, references map[string][]byte) (*node, error) {
	p := avroParser{named: map[string]namedType{}, open: map[string]bool{}}
	for _, name := range slices.Sorted(maps.Keys(references)) {
		var schema any
		if err := parseDocument(references[name], &schema); err != nil {
			return nil, fmt.Errorf("reference %q is not an Avro schema: %w", name, err)
		}
		p.declare(schema, "")
	}
	var schema any
	if err := parseDocument(text, &schema); err != nil {
		return nil, fmt.Errorf("it is not an Avro schema: %w", err)
	}
	p.declare(schema, "")
	return p.node(schema, "", 0)
}

// fullName returns the name of a named type, and the namespace for what it contains.
func fullName(o object, enclosing string) (name, namespace string) {
	name = o.text("name")
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		return name, name[:dot]
	}
	if _, given := o["namespace"].(string); given {
		enclosing = o.text("namespace")
	}
	return strings.TrimPrefix(enclosing+"."+name, "."), enclosing
}

// declare finds the named types in a schema.
func (p *avroParser) declare(schema any, namespace string) {
	if union, ok := schema.([]any); ok {
		for _, branch := range union {
			p.declare(branch, namespace)
		}
	}
	o := asObject(schema)
	if o == nil {
		return
	}
	if kind := o.text("type"); kind == "record" || kind == "enum" || kind == "fixed" {
		name, inner := fullName(o, namespace)
		p.named[name], namespace = namedType{o, namespace}, inner
	}
	for _, key := range []string{"type", "fields", "items", "values"} {
		p.declare(o[key], namespace)
	}
}

func (p *avroParser) node(schema any, namespace string, depth int) (*node, error) {
	if p.nodes++; p.nodes > maxNodes {
		return nil, errTooManyColumns
	}
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch s := schema.(type) {
	case []any:
		return p.union(s, namespace, depth)
	case map[string]any:
		return p.complex(s, namespace, depth)
	case string:
		if w, ok := avroWires[s]; ok {
			return &node{wire: w, optional: s == "null", avro: avroForm{null: s == "null"}}, nil
		}
		for _, name := range []string{namespace + "." + s, s} {
			if t, ok := p.named[name]; ok {
				return p.complex(t.definition, t.namespace, depth)
			}
		}
		return nil, fmt.Errorf("the Avro type %q is not defined", s)
	default:
		return nil, errors.New("an Avro type is missing")
	}
}

func (p *avroParser) union(schemas []any, namespace string, depth int) (*node, error) {
	var types []*node
	var branches []int
	for _, schema := range schemas {
		n, err := p.node(schema, namespace, depth+1)
		switch {
		case err != nil:
			return nil, err
		case n.avro.branches != nil:
			return nil, errors.New("an Avro union holds a union")
		case n.avro.null:
			branches = append(branches, nullBranch)
		default:
			n.name = branchName(schema)
			types, branches = append(types, n), append(branches, len(types))
		}
	}
	n := &node{avro: avroForm{several: true}}
	switch {
	case len(branches) == 0:
		return nil, errors.New("an Avro union is empty")
	case len(types) == 1:
		n = types[0]
	default:
		if err := n.setFields(types); err != nil {
			return nil, err
		}
	}
	n.avro.branches, n.optional = branches, len(types) < len(branches)
	return n, nil
}

// branchName names a union's field as Confluent's converter does: by its type, without a namespace.
func branchName(schema any) string {
	name, _ := schema.(string)
	name = cmp.Or(name, asObject(schema).text("name"), asObject(schema).text("type"))
	return name[strings.LastIndexByte(name, '.')+1:]
}

func (p *avroParser) complex(o object, namespace string, depth int) (n *node, err error) {
	name := ""
	switch o.text("type") {
	case "record":
		name, namespace = fullName(o, namespace)
		n, err = p.record(o, name, namespace, depth)
	case "enum":
		n = &node{wire: wireString, avro: avroForm{symbols: []string{}}}
		for _, symbol := range o.list("symbols") {
			n.avro.symbols = append(n.avro.symbols, fmt.Sprint(symbol))
		}
	case "fixed":
		size, ok := o.number("size")
		if !ok || size < 0 || size > maxRecordBytes {
			return nil, errors.New("an Avro fixed has no valid size")
		}
		n = &node{wire: wireBytes, avro: avroForm{fixed: true, size: int(size)}}
	case "map":
		n = &node{wire: wireMap, key: &node{wire: wireString}}
		n.elem, err = p.node(o["values"], namespace, depth+1)
	case "array":
		n = &node{wire: wireArray}
		if n.elem, err = p.node(o["items"], namespace, depth+1); err == nil && isMapEntry(n.elem, asObject(o["items"])) {
			// An array of such records is encoded exactly as a map of them would be.
			n.wire, n.key, n.elem = wireMap, n.elem.fields[0], n.elem.fields[1]
		}
	default:
		if n, err = p.node(o["type"], namespace, depth+1); err != nil || n.semantic != "" || n.avro.several {
			return n, err
		}
	}
	if err != nil {
		return nil, err
	}
	return n, annotate(n, o, name)
}

func (p *avroParser) record(o object, name, namespace string, depth int) (*node, error) {
	if p.open[name] {
		return nil, errRecursive
	}
	p.open[name] = true
	defer delete(p.open, name)

	var fields []*node
	for _, field := range o.list("fields") {
		field := asObject(field)
		f, err := p.node(field["type"], namespace, depth+1)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", field.text("name"), err)
		}
		f.setParsedDefault(f.fromAvroDefault(field["default"]))
		f.name, fields = field.text("name"), append(fields, f)
	}
	n := &node{}
	return n, n.setFields(fields)
}

func isMapEntry(n *node, o object) bool {
	return len(n.fields) == 2 && n.avro.branches == nil && n.meaning == meansItself &&
		(n.semantic == "io.confluent.connect.avro.MapEntry" || o.text("connect.internal.type") == "MapEntry")
}

// annotate applies Connect's annotations, or else Avro's logical type, or else a record's name.
func annotate(n *node, o object, recordName string) error {
	if t := o.text("connect.type"); n.wire == wireInt32 && (t == "int8" || t == "int16") {
		n.wire = wireInt16
	}
	name, p := o.text("connect.name"), parameters(o.object("connect.parameters"))
	switch logical := o.text("logicalType"); {
	case logical == "decimal" && p["scale"] == nil:
		name, p = connectDecimal, parameters{"scale": cmp.Or[any](o["scale"], 0)}
		if precision, _ := o.number("precision"); precision != 64 { // what Confluent's converter writes when it does not know
			p["connect.decimal.precision"] = o["precision"]
		}
	case logical != "" && name == "":
		name = "avro." + logical
	}
	return n.interpret(cmp.Or(name, recordName), p)
}

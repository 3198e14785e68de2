package schema

import (
	"encoding/json"
	"errors"
	"fmt"
)

// connectSchema is a schema as JsonConverter writes it.
type connectSchema struct {
	Type       string          `json:"type"`
	Optional   bool            `json:"optional"`
	Name       string          `json:"name"`
	Field      string          `json:"field"`
	Default    json.RawMessage `json:"default"`
	Parameters parameters      `json:"parameters"`
	Fields     []connectSchema `json:"fields"`
	Items      *connectSchema  `json:"items"`
	Keys       *connectSchema  `json:"keys"`
	Values     *connectSchema  `json:"values"`
}

// parameters are those of a semantic type. Connect writes strings, and other producers numbers too.
type parameters map[string]any

func (p parameters) text(name string) string {
	if value, ok := p[name]; ok {
		return fmt.Sprint(value)
	}
	return ""
}

func parseConnectSchema(text []byte) (*node, error) {
	var s connectSchema
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, err
	}
	return s.node(0)
}

func (s *connectSchema) node(depth int) (*node, error) {
	if s == nil {
		return nil, errors.New("an array or a map does not say what it holds")
	}
	if depth > maxDepth {
		return nil, errTooDeep
	}
	w, ok := wiresByName[s.Type]
	if !ok {
		return nil, fmt.Errorf("%q is not a Kafka Connect type", s.Type)
	}
	n := &node{name: s.Field, wire: w, optional: s.Optional}
	var err error
	switch w {
	case wireArray:
		n.elem, err = s.Items.node(depth + 1)
	case wireMap:
		if n.key, err = s.Keys.node(depth + 1); err == nil {
			n.elem, err = s.Values.node(depth + 1)
		}
	case wireStruct:
		fields := make([]*node, len(s.Fields))
		for i, f := range s.Fields {
			if fields[i], err = f.node(depth + 1); err != nil {
				return nil, fmt.Errorf("field %q: %w", f.Field, err)
			}
		}
		err = n.setFields(fields)
	default:
	}
	if err != nil {
		return nil, err
	}
	if err := n.interpret(s.Name, s.Parameters); err != nil {
		return nil, err
	}
	n.setDefault(s.Default)
	return n, nil
}

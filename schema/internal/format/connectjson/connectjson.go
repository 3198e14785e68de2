// Package connectjson reads the schemas of Kafka Connect's JsonConverter.
package connectjson

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/format"
	"github.com/lakesink/lakesink/schema/internal/packed"
	"github.com/lakesink/lakesink/schema/internal/registry"
)

// Format is such a schema in a registry, where Apicurio's ExtJsonConverter puts it.
var Format = format.Format{Type: "KCONNECT", Recognizes: recognizes, Parse: func(s registry.Schema) (format.Schema, error) {
	root, err := Parse(s.Text)
	return format.OfJSON(root), err
}}

func recognizes(text []byte) bool {
	var o format.Document
	return json.Unmarshal(text, &o) == nil && (o["optional"] != nil || o["type"] == "struct")
}

// connectSchema is a schema as JsonConverter writes it.
type connectSchema struct {
	Type       string             `json:"type"`
	Optional   bool               `json:"optional"`
	Name       string             `json:"name"`
	Field      string             `json:"field"`
	Default    json.RawMessage    `json:"default"`
	Parameters connect.Parameters `json:"parameters"`
	Fields     []connectSchema    `json:"fields"`
	Items      *connectSchema     `json:"items"`
	Keys       *connectSchema     `json:"keys"`
	Values     *connectSchema     `json:"values"`
}

// Parse reads a schema.
func Parse(text []byte) (*connect.Node, error) {
	var s connectSchema
	if err := json.Unmarshal(text, &s); err != nil {
		return nil, err
	}
	return s.node(0)
}

// repeats reports whether s is an event's new row, and has the fields of its old one.
func (s *connectSchema) repeats(before *connectSchema) bool {
	return s.Field == "after" && before.Field == "before" && s.Type == before.Type && reflect.DeepEqual(s.Fields, before.Fields)
}

func (s *connectSchema) node(depth int) (*connect.Node, error) {
	if s == nil {
		return nil, errors.New("an array or a map does not say what it holds")
	}
	if depth > packed.MaxDepth {
		return nil, packed.ErrTooDeep
	}
	w, ok := connect.WiresByName[s.Type]
	if !ok {
		return nil, fmt.Errorf("%q is not a Kafka Connect type", s.Type)
	}
	n := &connect.Node{Name: s.Field, Wire: w, Optional: s.Optional}
	var err error
	switch w {
	case connect.WireArray:
		n.Elem, err = s.Items.node(depth + 1)
	case connect.WireMap:
		n.Key, err = s.Keys.node(depth + 1)
		if err == nil {
			n.Elem, err = s.Values.node(depth + 1)
		}
	case connect.WireStruct:
		fields := make([]*connect.Node, len(s.Fields))
		for i, f := range s.Fields {
			fields[i], err = f.node(depth + 1)
			if err != nil {
				return nil, fmt.Errorf("field %q: %w", f.Field, err)
			}
			// An event's two rows are most of its schema, and a worker holds that of every table.
			if i > 0 && f.repeats(&s.Fields[i-1]) {
				fields[i].Fields, fields[i].Index = fields[i-1].Fields, fields[i-1].Index
			}
		}
		err = n.SetFields(fields)
	default:
	}
	if err != nil {
		return nil, err
	}
	if err := n.Interpret(s.Name, s.Parameters); err != nil {
		return nil, err
	}
	format.SetDefault(n, s.Default)
	return n, nil
}

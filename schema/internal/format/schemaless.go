package format

import (
	"errors"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

// A Member is a field of an object that has no schema.
type Member struct {
	Name []byte
	packed.Literal
	Kind  delta.Kind // if set, a schema has said what the literal stands for
	inner *Members   // of an object that SchemalessReader has already split
	loose bool       // its Text is not compact
}

// Members are an object's fields, in the record's order.
type Members []Member

// Members reads an object and appends to dst.
func (r *JSONReader) Members(dst Members) (Members, error) { return r.members(dst, nil) }

func (r *JSONReader) members(dst Members, last *labels) (Members, error) {
	var known labels
	if last != nil {
		known = *last
	}
	r.Take('{')
	for i := 0; ; i++ {
		dst = append(dst, Member{})
		m := &dst[len(dst)-1] // filled in place, as copying a Member is slow
		more := true
		if m.Name = known.take(r, i); m.Name == nil {
			m.Name, more = last.learn(r, i)
		}
		if !more {
			return dst[:len(dst)-1], r.Err()
		}
		if i == packed.MaxColumns {
			return dst, packed.ErrTooManyColumns
		}
		if m.Literal = packed.ReadLiteral(&r.Scanner); r.Err() != nil {
			return dst, fmt.Errorf("column %.100q: %w", m.Name, r.Err())
		}
	}
}

// Object returns the member's value. It is the zero Object if that is not an object, or has too many fields.
func (m *Member) Object() Object {
	if m.inner != nil {
		return Object{Data: m.Text, Members: *m.inner}
	}
	if m.Tag != packed.TagObject {
		return Object{}
	}
	var r JSONReader
	r.Reset(m.Text)
	members, err := r.Members(nil)
	if err != nil {
		return Object{}
	}
	return Object{Data: m.Text, Members: members}
}

// Set gives the member another value, which must be compact.
func (m *Member) Set(l packed.Literal) { m.Literal, m.inner, m.loose = l, nil, false }

// Column returns the member as a row holds it.
func (m Member) Column() Member {
	if m.loose {
		m.Text = packed.Compact(m.Text)
	}
	return m
}

// A SchemalessReader reads JSON objects that have no schema. What it returns is valid until Reset.
type SchemalessReader struct {
	nested []string
	inner  []Members // for each of nested
	top    Members

	innerLabels []labels
	topLabels   labels

	// Careful turns off the guess that a CloudEvent's data, or a payload with no schema before it, is the last field. That guess spares
	// it from being read twice. If Guessed is set and the record fails, read it again with care.
	Careful, Guessed bool
}

// NewSchemalessReader takes the names of the fields that envelopes look into. Those are split in the same pass,
// which saves reading them twice.
func NewSchemalessReader(nested []string) SchemalessReader {
	return SchemalessReader{nested: nested, inner: make([]Members, len(nested)), innerLabels: make([]labels, len(nested))}
}

// Reset drops what points into the last record.
func (s *SchemalessReader) Reset() {
	if s.Guessed = false; len(s.top) == 0 {
		return
	}
	clear(s.top)
	s.top = s.top[:0]
	for i, members := range s.inner {
		clear(members)
		s.inner[i] = members[:0]
	}
}

// Read reads the rest of r.
func (s *SchemalessReader) Read(r *JSONReader) (Object, error) {
	begin := r.Offset()
	if r.Peek() != '{' {
		r.Value()
		if err := r.End(); err != nil {
			return Object{}, fmt.Errorf("%w; set value.converter and its registry if the topic is not JSON", err)
		}
		return Object{}, errors.New("it is JSON, but not an object; lakesink reads change events and objects")
	}
	r.Take('{')
	for i := 0; ; i++ {
		name, more := s.topLabels.take(r, i), true
		if name == nil {
			name, more = s.topLabels.learn(r, i)
		}
		if !more {
			return Object{Data: r.Since(begin), Members: s.top}, r.End()
		}
		if i == packed.MaxColumns {
			return Object{}, packed.ErrTooManyColumns
		}
		s.top = append(s.top, Member{})
		s.top[i].Name = name
		if err := s.value(r, &s.top[i]); err != nil {
			return Object{}, err
		}
	}
}

func (s *SchemalessReader) value(r *JSONReader, m *Member) (err error) {
	i, start := -1, r.Offset()
	next := r.Peek()
	if next == '{' || next == '[' {
		i = slices.IndexFunc(s.nested, func(name string) bool { return name == string(m.Name) })
	}
	switch rest := r.Rest(); {
	case next == '{' && string(m.Name) == "data" && !s.Careful && rest[len(rest)-1] == '}' && s.top.get("iodebeziumop").Tag != 0:
		s.Guessed = true
		r.Seek(start + len(rest) - 1)
		m.Literal, m.loose = packed.Literal{Tag: packed.TagObject, Text: r.Since(start)}, true
	case i < 0:
		m.Literal = packed.ReadLiteral(&r.Scanner)
		err = r.Err()
	case next == '[':
		m.Literal, m.loose = packed.Literal{Tag: packed.TagArray, Text: r.Value()}, true
		err = r.Err()
	case len(s.inner[i]) > 0:
		return fmt.Errorf("field %q appears twice; correct the producer", m.Name)
	default:
		s.inner[i], err = r.members(s.inner[i], &s.innerLabels[i])
		m.Literal, m.inner, m.loose = packed.Literal{Tag: packed.TagObject, Text: r.Since(start)}, &s.inner[i], true
	}
	if err != nil {
		return fmt.Errorf("field %.100q: %w", m.Name, err)
	}
	return nil
}

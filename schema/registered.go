package schema

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/lakesink/lakesink/schema/internal/format"
	"github.com/lakesink/lakesink/schema/internal/packed"
	"github.com/lakesink/lakesink/schema/internal/registry"
)

// A registeredSchema is a schema from the registry, parsed. One that cannot be used is remembered too.
type registeredSchema struct {
	choose func(format.Frame) (int, []byte, error) // or nil
	types  []func() (*recordType, error)
}

// idHeader returns the last header that gives a schema id, and the space of an id that is a bare number.
func (s *side) idHeader(headers []Header) (value []byte, space registry.Space, ok bool) {
	for i := range headers {
		var ofKey bool
		var in registry.Space
		switch headers[i].Key {
		case "__key_schema_id":
			ofKey = true
		case "__value_schema_id":
		case "apicurio.key.contentId":
			ofKey, in = true, registry.ContentID
		case "apicurio.value.contentId":
			in = registry.ContentID
		case "apicurio.key.globalId":
			ofKey, in = true, registry.GlobalID
		case "apicurio.value.globalId":
			in = registry.GlobalID
		default:
			continue
		}
		if ofKey == s.isKey() {
			value, space, ok = headers[i].Value, in, true
		}
	}
	return value, space, ok
}

func (s *side) hasIDHeader(headers []Header) bool {
	_, _, ok := s.idHeader(headers)
	return ok
}

// typeHeader returns the name that Apicurio gives a Protobuf message's type when it puts the id in a header.
func (s *side) typeHeader(headers []Header) (name []byte) {
	for _, h := range headers {
		if s.isKey() && h.Key == "apicurio.protobuf.type.key" || !s.isKey() && h.Key == "apicurio.protobuf.type" {
			name = h.Value
		}
	}
	return name
}

// frame finds a record's schema id, in a header or else in front of its body.
func (s *side) frame(data []byte, headers []Header) (id registry.ID, f format.Frame, framed bool, err error) {
	header, space, inHeader := s.idHeader(headers)
	f = format.Frame{Data: data, InHeader: inHeader}
	switch {
	case !inHeader && s.converter == autoConverter && (len(data) == 0 || data[0] > 1):
		return id, f, false, nil
	case s.registry == nil:
		return id, f, true, fmt.Errorf("it has a schema registry's framing; set %s, or set %s to the converter that wrote it",
			s.registrySettings(), s.setting)
	case !inHeader:
		id, f.Data, err = s.registry.CutID(data)
	case space == 0:
		id, f.AfterID, err = s.registry.CutID(header)
	case len(header) == 8:
		id, f.TypeName = registry.ID{Space: space, Number: binary.BigEndian.Uint64(header)}, s.typeHeader(headers)
	default:
		err = errors.New("its Apicurio id header does not have 8 bytes")
	}
	if err != nil {
		err = fmt.Errorf("%w; set %s to the converter that wrote it", err, s.setting)
	}
	return id, f, true, err
}

// readExtJSON reads the records of Apicurio's ExtJsonConverter.
func (r *sideReader) readExtJSON(ctx context.Context, w wrapper) (*recordType, error) {
	number, ok := packed.ParseDigits(w.id)
	switch {
	case !ok:
		return nil, errors.New("its schemaId is not a number; correct the producer")
	case r.registry == nil:
		return nil, fmt.Errorf("it has a schemaId in place of a schema; set %s.apicurio.registry.url", r.setting)
	default:
		return r.readRegistered(ctx, r.registry.NumberID(number), format.Frame{Data: w.payload})
	}
}

func (r *sideReader) readRegistered(ctx context.Context, id registry.ID, f format.Frame) (_ *recordType, err error) {
	if id != r.lastID {
		schema, err := r.fetch(ctx, id)
		if err != nil {
			return nil, fmt.Errorf("schema %s: %w", id, err)
		}
		r.lastID, r.last = id, schema
	}
	i := 0
	if r.last.choose != nil {
		if i, f.Data, err = r.last.choose(f); err != nil {
			return nil, err
		}
	}
	t, err := r.last.types[i]()
	if err != nil {
		return nil, fmt.Errorf("schema %s: %w", id, err)
	}
	return t, t.Read(&r.Buffer, f.Data)
}

func (s *side) fetch(ctx context.Context, id registry.ID) (*registeredSchema, error) {
	if known, ok := s.registered.Get(id); ok {
		return known, nil
	}
	if ctx.Err() != nil { // a caller may decode with an ended context, to learn that a record has to wait
		return nil, ctx.Err()
	}
	select {
	case s.fetching <- struct{}{}:
		defer func() { <-s.fetching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if known, ok := s.registered.Get(id); ok {
		return known, nil
	}
	schema, err := s.registry.Fetch(ctx, id)
	if errors.Is(err, registry.ErrNotFound) {
		return nil, fmt.Errorf("%w; check that %s has the registry that the producer uses", err, s.setting)
	}
	if err != nil {
		return nil, err
	}
	return s.registered.Intern(id, s.compile(schema), len(schema.Text)), nil
}

func (s *side) compile(schema registry.Schema) *registeredSchema {
	parsed, err := parse(schema)
	if err != nil {
		return &registeredSchema{types: []func() (*recordType, error){func() (*recordType, error) { return nil, err }}}
	}
	r := &registeredSchema{choose: parsed.Select}
	for _, build := range parsed.Types {
		r.types = append(r.types, sync.OnceValues(func() (*recordType, error) {
			reader, err := build()
			if err != nil {
				return nil, err
			}
			return s.prepare(reader)
		}))
	}
	return r
}

func parse(schema registry.Schema) (format.Schema, error) {
	language := strings.ToUpper(schema.Type)
	for _, f := range formats {
		if f.Type == language || language == "" && f.Recognizes(schema.Text) {
			return f.Parse(schema)
		}
	}
	return format.Schema{}, format.Unsupported(
		fmt.Sprintf("the schema type %q is not supported; have the source connector write Avro, Protobuf or JSON", language))
}

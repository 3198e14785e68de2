package schema

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/schema/internal/registry"
)

// A registeredSchema is what came of a schema in the registry. One that cannot be used is remembered too.
type registeredSchema struct {
	layout *layout
	err    error
}

// idHeader returns the last header that gives a schema id, and the space of an id that is a bare number.
func (s *side) idHeader(headers []Header) (value []byte, space registry.Space, ok bool) {
	confluent, content, global := "__value_schema_id", "apicurio.value.contentId", "apicurio.value.globalId"
	if s.stage == keyStage {
		confluent, content, global = "__key_schema_id", "apicurio.key.contentId", "apicurio.key.globalId"
	}
	for _, h := range slices.Backward(headers) {
		switch h.Key {
		case confluent:
			return h.Value, 0, true
		case content:
			return h.Value, registry.ContentID, true
		case global:
			return h.Value, registry.GlobalID, true
		}
	}
	return nil, 0, false
}

func (s *side) hasIDHeader(headers []Header) bool {
	_, _, ok := s.idHeader(headers)
	return ok
}

// frame finds a record's schema id, in a header or else in front of its body.
func (s *side) frame(data []byte, headers []Header) (id registry.ID, body []byte, framed bool, err error) {
	header, space, inHeader := s.idHeader(headers)
	switch {
	case !inHeader && s.converter == autoConverter && (len(data) == 0 || data[0] > 1):
		return id, nil, false, nil
	case s.registry == nil:
		return id, nil, true, fmt.Errorf("it has a schema registry's framing; set %s, or set %s to the converter that wrote it",
			s.registrySettings(), s.setting)
	case !inHeader:
		id, body, err = s.registry.CutID(data)
	case space == 0:
		body = data
		id, _, err = s.registry.CutID(header)
	case len(header) == 8:
		id, body = registry.ID{Space: space, Number: binary.BigEndian.Uint64(header)}, data
	default:
		err = errors.New("its Apicurio id header does not have 8 bytes")
	}
	if err != nil {
		err = fmt.Errorf("%w; set %s to the converter that wrote it", err, s.setting)
	}
	return id, body, true, err
}

// readExtJSON reads the records of Apicurio's ExtJsonConverter.
func (r *sideReader) readExtJSON(ctx context.Context, ds *Decoders, w wrapper) (*layout, error) {
	number, ok := parseDigits(w.id)
	switch {
	case !ok:
		return nil, errors.New("its schemaId is not a number; correct the producer")
	case r.registry == nil:
		return nil, fmt.Errorf("it has a schemaId in place of a schema; set %s.apicurio.registry.url", r.setting)
	default:
		return r.readRegistered(ctx, ds, r.registry.NumberID(number), w.payload)
	}
}

func (r *sideReader) readRegistered(ctx context.Context, ds *Decoders, id registry.ID, body []byte) (_ *layout, err error) {
	if id != r.lastID {
		l, err := r.registeredLayout(ctx, ds, id)
		if err != nil {
			return nil, fmt.Errorf("schema %s: %w", id, err)
		}
		r.lastID, r.lastLayout = id, l
	}
	l := r.lastLayout
	if l.avro {
		r.cell, err = readAvro(r.cell[:0], body, l.root)
		return l, err
	}
	r.json.Reset(body)
	if err = r.readPayload(l); err != nil {
		return nil, err
	}
	return l, r.json.End()
}

func (s *side) registeredLayout(ctx context.Context, ds *Decoders, id registry.ID) (*layout, error) {
	if known, ok := s.registered.get(id); ok {
		return known.layout, known.err
	}
	select {
	case s.fetching <- struct{}{}:
		defer func() { <-s.fetching }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if known, ok := s.registered.get(id); ok {
		return known.layout, known.err
	}
	schema, err := s.registry.Fetch(ctx, id)
	if errors.Is(err, registry.ErrNotFound) {
		return nil, fmt.Errorf("%w; check that %s has the registry that the producer uses", err, s.setting)
	}
	if err != nil {
		return nil, err
	}
	l, err := ds.layoutOf(schema, s.stage)
	s.registered.intern(id, registeredSchema{l, err}, len(schema.Text))
	return l, err
}

func (ds *Decoders) layoutOf(schema registry.Schema, stage string) (*layout, error) {
	var root *node
	var err error
	language := languageOf(schema)
	switch language {
	case "AVRO":
		root, err = parseAvroSchema(schema.Text, schema.References)
	case "JSON":
		root, err = parseJSONSchema(schema.Text, schema.References)
	case "KCONNECT":
		root, err = parseConnectSchema(schema.Text)
	case "PROTOBUF":
		err = errProtobuf
	default:
		err = unsupported(fmt.Sprintf("the schema type %q is not supported; have the source connector write Avro or JSON", language))
	}
	if err != nil {
		return nil, err
	}
	l, err := ds.newLayout(root, stage)
	if err != nil {
		return nil, err
	}
	l.avro = language == "AVRO"
	return l, nil
}

// languageOf goes by a schema's text where the registry does not say.
func languageOf(schema registry.Schema) string {
	if schema.Type != "" {
		return strings.ToUpper(schema.Type)
	}
	var text any
	if json.Unmarshal(schema.Text, &text) != nil {
		return "PROTOBUF"
	}
	switch keys, _ := text.(map[string]any); {
	case keys["$schema"] != nil || keys["properties"] != nil || keys["oneOf"] != nil || keys["type"] == "object":
		return "JSON"
	case keys["optional"] != nil || keys["type"] == "struct":
		return "KCONNECT"
	default:
		return "AVRO"
	}
}

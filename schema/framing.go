package schema

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/schema/internal/format"
	"github.com/lakesink/lakesink/schema/internal/format/connectjson"
	"github.com/lakesink/lakesink/schema/internal/packed"
	"github.com/lakesink/lakesink/schema/internal/registry"
)

// sideReader finds the schema of a partition's keys, or of its values, and reads them by it.
type sideReader struct {
	*side
	format.Buffer

	recent []*embeddedSchema // the last few, latest first
	lastID registry.ID
	last   *registeredSchema

	guesser *format.SchemalessReader // nil unless a record that fails after a guess is read again
}

// An embeddedSchema is one that JsonConverter repeats in every record.
type embeddedSchema struct {
	prefix string // the record up to its payload
	*recordType
}

// read decodes data into r.Cell and returns its type. If data is JSON without a schema, the type is nil and r.JSON is
// at the start of the value.
func (r *sideReader) read(ctx context.Context, data []byte, headers []Header) (*recordType, error) {
	if len(data) > packed.MaxRecordBytes {
		return nil, packed.ErrTooLarge
	}
	if r.converter == jsonConverter {
		return r.readJSON(ctx, data)
	}
	id, frame, framed, err := r.frame(data, headers)
	switch {
	case err != nil:
		return nil, err
	case framed:
		return r.readRegistered(ctx, id, frame)
	default:
		return r.readJSON(ctx, data)
	}
}

const payloadStart = `{"payload":`

func (r *sideReader) readJSON(ctx context.Context, data []byte) (*recordType, error) {
	switch {
	case len(data) == 0:
		return nil, errors.New("it is empty, which is neither JSON nor a null; correct the producer")
	case data[0] == 0:
		return nil, fmt.Errorf("it has a schema registry's framing; unset %s, and set %s", r.setting, r.registrySettings())
	}
	r.JSON.Reset(data)
	for _, known := range r.recent {
		if r.JSON.TakeText(known.prefix) {
			if err := r.ReadJSON(known.Root); err != nil {
				return nil, err
			}
			if r.JSON.Take('}') {
				return known.recordType, r.JSON.End()
			}
			r.JSON.Reset(data)
			break
		}
	}
	if g := r.guesser; g != nil && !g.Careful && bytes.HasPrefix(data, []byte(payloadStart+"{")) && data[len(data)-1] == '}' {
		g.Guessed = true
		r.JSON.Reset(data[len(payloadStart) : len(data)-1])
		return nil, nil
	}
	without := r.schemas != nil && !*r.schemas
	w, err := r.unwrap()
	switch {
	case without && (err != nil || w.payload == nil || w.schema != nil || w.id != nil):
		r.JSON.Reset(data)
		return nil, nil
	case err != nil:
		return nil, err
	case w.payload == nil && r.schemas != nil:
		return nil, fmt.Errorf("it is not an object of schema and payload; set %s.schemas.enable to false, or unset it", r.setting)
	case w.payload == nil:
		r.JSON.Reset(data)
		return nil, nil
	case w.id != nil:
		return r.readExtJSON(ctx, w)
	}
	r.JSON.Reset(w.payload)
	if w.schema == nil || string(w.schema) == "null" || r.isCockroachDB(w.schema) {
		return nil, nil
	}
	t, err := r.embeddedType(w.schema)
	if err != nil {
		return nil, err
	}
	return t, r.ReadJSON(t.Root)
}

// isCockroachDB recognises the schemas of CockroachDB. They only resemble Connect's: a decimal is declared a float64, which would
// round it. So the payload is read without them.
func (r *sideReader) isCockroachDB(schema []byte) bool {
	_, known := r.embedded.Get(string(schema))
	return !known && bytes.Contains(schema, []byte(`"cockroachdb.envelope"`))
}

// A wrapper is the object that a JSON converter puts around a value: a payload, and usually a schema or else its id.
type wrapper struct{ schema, id, payload []byte }

// unwrap returns the zero wrapper if the input is anything else.
func (r *sideReader) unwrap() (w wrapper, err error) {
	if !r.JSON.Take('{') {
		return wrapper{}, nil
	}
	count := 0
	for ; r.JSON.More(count, '}'); count++ {
		switch string(r.JSON.Name()) {
		case "schema":
			w.schema = r.JSON.Value()
		case "schemaId":
			w.id = r.JSON.Value()
		case "payload":
			w.payload = r.JSON.Value()
		default:
			return wrapper{}, r.JSON.Err()
		}
	}
	if err := r.JSON.End(); err != nil {
		return wrapper{}, err
	}
	if count == 1 && (bytes.HasPrefix(w.payload, []byte("{")) || string(w.payload) == "null" && !r.isKey()) {
		return w, nil
	}
	if count != 2 || w.id == nil && !bytes.HasPrefix(w.schema, []byte("{")) && string(w.schema) != "null" {
		return wrapper{}, nil
	}
	return w, nil
}

func (r *sideReader) embeddedType(text []byte) (*recordType, error) {
	schema, ok := r.embedded.Get(string(text))
	if !ok {
		root, err := connectjson.Parse(text)
		if err != nil {
			return nil, fmt.Errorf("its schema is not valid: %w", err)
		}
		t, err := r.prepare(format.Reader{Root: root})
		if err != nil {
			return nil, err
		}
		const opening = `{"schema":`
		prefix := opening + string(text) + `,"payload":`
		schema = r.embedded.Intern(prefix[len(opening):][:len(text)], &embeddedSchema{prefix, t}, len(text))
	}
	if !slices.Contains(r.recent, schema) {
		const keep = 8 // a routed topic alternates between the schemas of its tables
		r.recent = slices.Insert(r.recent[:min(len(r.recent), keep-1)], 0, schema)
	}
	return schema.recordType, nil
}

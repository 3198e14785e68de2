package schema

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/schema/internal/registry"
)

// sideReader finds the schema of a partition's keys, or of its values, and reads them by it.
type sideReader struct {
	*side
	json jsonReader
	cell Row // the whole key or value as one cell

	recent     []*embeddedSchema // the last few, latest first
	lastID     registry.ID
	lastLayout *layout
}

// An embeddedSchema is one that JsonConverter repeats in every record.
type embeddedSchema struct {
	prefix string // the record up to its payload
	layout *layout
}

func (r *sideReader) forget() {
	r.json.Reset(nil)
	r.json.sawAbsent = false
	r.cell = trim(r.cell)
}

// read decodes data into r.cell and returns its layout. If data is JSON without a schema, the layout is nil and
// r.json is at the start of the value.
func (r *sideReader) read(ctx context.Context, ds *Decoders, data []byte, headers []Header) (*layout, error) {
	if len(data) > maxRecordBytes {
		return nil, errTooLarge
	}
	if r.converter != jsonConverter {
		if id, body, framed, err := r.frame(data, headers); err != nil {
			return nil, err
		} else if framed {
			return r.readRegistered(ctx, ds, id, body)
		}
	}
	return r.readJSON(ctx, ds, data)
}

func (r *sideReader) readJSON(ctx context.Context, ds *Decoders, data []byte) (*layout, error) {
	switch {
	case len(data) == 0:
		return nil, errors.New("it is empty, which is neither JSON nor a null; correct the producer")
	case data[0] == 0:
		return nil, fmt.Errorf("it has a schema registry's framing; unset %s, and set %s", r.setting, r.registrySettings())
	}
	r.json.Reset(data)
	for _, known := range r.recent {
		if r.json.TakeText(known.prefix) {
			if err := r.readPayload(known.layout); err != nil {
				return nil, err
			}
			if r.json.Take('}') {
				return known.layout, r.json.End()
			}
			r.json.Reset(data)
			break
		}
	}
	if r.schemas != nil && !*r.schemas {
		return nil, nil
	}
	w, err := r.unwrap()
	switch {
	case err != nil:
		return nil, err
	case w.payload == nil && r.schemas != nil:
		return nil, fmt.Errorf("it is not an object of schema and payload; set %s.schemas.enable to false, or unset it", r.setting)
	case w.payload == nil:
		r.json.Reset(data)
		return nil, nil
	case w.id != nil:
		return r.readExtJSON(ctx, ds, w)
	}
	r.json.Reset(w.payload)
	if string(w.schema) == "null" {
		return nil, nil
	}
	l, err := r.embeddedLayout(ds, w.schema)
	if err != nil {
		return nil, err
	}
	return l, r.readPayload(l)
}

func (r *sideReader) readPayload(l *layout) (err error) {
	r.cell, err = r.json.cell(r.cell[:0], l.root)
	return err
}

// A wrapper is the object that a JSON converter puts around a value: a payload, and a schema or else its id.
type wrapper struct{ schema, id, payload []byte }

// unwrap returns the zero wrapper if the input is anything else.
func (r *sideReader) unwrap() (w wrapper, err error) {
	if !r.json.Take('{') {
		return wrapper{}, nil
	}
	count := 0
	for ; r.json.More(count, '}'); count++ {
		switch string(r.json.Name()) {
		case "schema":
			w.schema = r.json.Value()
		case "schemaId":
			w.id = r.json.Value()
		case "payload":
			w.payload = r.json.Value()
		default:
			return wrapper{}, r.json.Err()
		}
	}
	if err := r.json.End(); err != nil {
		return wrapper{}, err
	}
	if count != 2 || w.id == nil && !bytes.HasPrefix(w.schema, []byte("{")) && string(w.schema) != "null" {
		return wrapper{}, nil
	}
	return w, nil
}

func (r *sideReader) embeddedLayout(ds *Decoders, text []byte) (*layout, error) {
	schema, ok := r.embedded.get(string(text))
	if !ok {
		root, err := parseConnectSchema(text)
		if err != nil {
			return nil, fmt.Errorf("its schema is not valid: %w", err)
		}
		schema = &embeddedSchema{prefix: `{"schema":` + string(text) + `,"payload":`}
		if schema.layout, err = ds.newLayout(root, r.stage); err != nil {
			return nil, err
		}
		schema = r.embedded.intern(string(text), schema, len(text))
	}
	if !slices.Contains(r.recent, schema) {
		const keep = 8 // a routed topic alternates between the schemas of its tables
		r.recent = slices.Insert(r.recent[:min(len(r.recent), keep-1)], 0, schema)
	}
	return schema.layout, nil
}

package schema_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	hamba "github.com/hamba/avro/v2"
	"github.com/linkedin/goavro/v2"

	"github.com/lakesink/lakesink/schema"
)

// BenchmarkReaders sets lakesink's own JSON and Avro readers beside libraries, on the same value. lakesink decodes it
// into a whole Change. The libraries do less: they find no envelope, position or placeholder, and write no cells.
func BenchmarkReaders(b *testing.B) {
	d, events := sampleEvents(b)
	run := func(name string, read func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := read(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	var c schema.Change
	ctx := b.Context()
	for _, format := range []string{"json", "schemaless", "avro"} {
		r := schema.Record{Value: events[format].Value}
		run(format+"/lakesink", func() error { return d.Decode(ctx, r, &c) })
	}

	withSchema, payload := events["json"].Value, events["schemaless"].Value
	tokens := newTokenizer()
	run("json/jsontext", func() error { return tokens.read(withSchema) })
	run("json/encoding-json", func() error { return json.Unmarshal(withSchema, new(map[string]any)) })
	run("schemaless/jsontext", func() error { return tokens.read(payload) })

	text, body := sampleValue().avroSchema("Root"), events["avro"].Value[5:] // after the magic byte and the id
	codec, err := goavro.NewCodec(text)
	if err != nil {
		b.Fatal(err)
	}
	run("avro/goavro", func() error {
		_, _, err := codec.NativeFromBinary(body)
		return err
	})
	parsed := hamba.MustParse(text)
	run("avro/hamba-map", func() error { return hamba.Unmarshal(parsed, body, new(map[string]any)) })
	reader := hamba.NewReader(nil, 0)
	run("avro/hamba-reader", func() error {
		readAvro(reader.Reset(body), parsed)
		return reader.Error
	})
}

// A tokenizer reads every token of a value, and unescapes its strings. It keeps its buffers.
type tokenizer struct {
	input   bytes.Buffer // which jsontext reads without a copy
	decoder *jsontext.Decoder
	text    []byte
}

func newTokenizer() *tokenizer { return &tokenizer{decoder: jsontext.NewDecoder(&bytes.Buffer{})} }

func (t *tokenizer) read(data []byte) (err error) {
	t.input = *bytes.NewBuffer(data)
	t.decoder.Reset(&t.input, jsontext.AllowDuplicateNames(true))
	for err == nil {
		if t.decoder.PeekKind() != '"' {
			_, err = t.decoder.ReadToken()
			continue
		}
		var value jsontext.Value
		value, err = t.decoder.ReadValue()
		if err == nil && bytes.IndexByte(value, '\\') >= 0 {
			t.text, err = jsontext.AppendUnquote(t.text[:0], value)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// readAvro goes through the types of the sample with hamba's lowest layer, and keeps nothing.
func readAvro(r *hamba.Reader, s hamba.Schema) {
	switch s.Type() {
	case hamba.Record:
		for _, f := range s.(*hamba.RecordSchema).Fields() {
			readAvro(r, f.Type())
		}
	case hamba.Union:
		readAvro(r, s.(*hamba.UnionSchema).Types()[r.ReadLong()])
	case hamba.Int, hamba.Long:
		r.ReadLong()
	case hamba.Double:
		r.ReadDouble()
	case hamba.Boolean:
		r.ReadBool()
	case hamba.String, hamba.Bytes:
		r.ReadBytes()
	default:
	}
}

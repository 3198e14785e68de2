package schema

import (
	"fmt"
	"strings"

	"github.com/lakesink/lakesink/schema/internal/registry"
)

// Decoders holds what the partitions of a topic share: registry clients, schemas and shapes.
// It is safe for concurrent use.
type Decoders struct {
	key, value side

	placeholder             placeholder
	placeholderLiterals     [][]byte
	fieldRoles, headerRoles map[string]role // of a flattened record

	sources cache[Source, *Source]
	tables  cache[Source, *inference] // of values without a schema
	keys    cache[string, *inference] // of keys without a schema, by their names

	structKeys cache[string, *Shape] // by their names
}

// side is how a topic's keys, or its values, are read.
type side struct {
	stage     string
	setting   string // key.converter or value.converter
	converter converter
	schemas   *bool

	registry *registry.Client // or nil
	fetching chan struct{}    // a lock, so that partitions that need one schema make one request

	embedded   cache[string, *embeddedSchema] // by the schema's text
	registered cache[registry.ID, registeredSchema]
}

// A converter is a family of Kafka Connect converters.
type converter uint8

const (
	autoConverter converter = iota
	jsonConverter
	framedConverter // Avro or JSON Schema; the registry says which
	stringConverter
	bytesConverter
	shortConverter
	integerConverter
	longConverter
)

var convertersByName = map[string]converter{
	"": autoConverter, "auto": autoConverter, "json": jsonConverter, "extjson": jsonConverter,
	"avro": framedConverter, "json-schema": framedConverter, "jsonschema": framedConverter,
	"string": stringConverter, "bytes": bytesConverter, "bytearray": bytesConverter,
	"short": shortConverter, "integer": integerConverter, "long": longConverter,
}

// NewDecoders checks the options; an error starts with the setting at fault. It sends nothing to a registry.
func NewDecoders(o Options) (_ *Decoders, err error) {
	ds := &Decoders{
		key:   side{stage: keyStage, setting: "key.converter"},
		value: side{stage: valueStage, setting: "value.converter"},
	}
	if o.Key.Registry == (Registry{}) {
		o.Key.Registry = o.Value.Registry
	}
	if err = ds.value.configure(o.Value); err != nil {
		return nil, fmt.Errorf("value.converter: %w", err)
	}
	if err = ds.key.configure(o.Key); err != nil {
		return nil, fmt.Errorf("key.converter: %w", err)
	}
	if ds.placeholder, err = parsePlaceholder(o.Placeholder); err != nil {
		return nil, err
	}
	ds.placeholderLiterals = ds.placeholder.literals()
	if ds.fieldRoles, err = addedRoles(o.Flattened.FieldPrefix, o.Flattened.Fields); err != nil {
		return nil, fmt.Errorf("flattened.add.fields: %w", err)
	}
	if ds.headerRoles, err = addedRoles(o.Flattened.HeaderPrefix, o.Flattened.Headers); err != nil {
		return nil, fmt.Errorf("flattened.add.headers: %w", err)
	}
	return ds, nil
}

func (s *side) configure(f Format) (err error) {
	class := f.Converter[strings.LastIndexByte(f.Converter, '.')+1:]
	name := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(class)), "converter")
	converter, known := convertersByName[name]
	hasRegistry := f.Registry.URL != "" || f.Registry.ApicurioURL != ""
	switch {
	case name == "protobuf":
		return errProtobuf
	case name == "cloudevents":
		return errCloudEvents
	case !known:
		return fmt.Errorf("%q is not supported; use JsonConverter, AvroConverter or JsonSchemaConverter, or leave it unset", f.Converter)
	case converter > framedConverter && s.stage == valueStage:
		return fmt.Errorf("%q gives values that have no columns; use JsonConverter if they are JSON, or leave it unset", f.Converter)
	case converter == framedConverter && !hasRegistry:
		return fmt.Errorf("%q needs %s", f.Converter, s.registrySettings())
	}
	s.converter, s.schemas = converter, f.Schemas
	if hasRegistry {
		s.fetching = make(chan struct{}, 1)
		s.registry, err = registry.New(registry.Config(f.Registry))
	}
	return err
}

func (s *side) registrySettings() string {
	return s.setting + ".schema.registry.url or " + s.setting + ".apicurio.registry.url"
}

// New returns a Decoder for one partition.
func (ds *Decoders) New() *Decoder {
	return &Decoder{shared: ds, key: sideReader{side: &ds.key}, value: sideReader{side: &ds.value}, source: noSource}
}

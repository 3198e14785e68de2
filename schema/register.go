package schema

import (
	"github.com/lakesink/lakesink/schema/internal/change"
	"github.com/lakesink/lakesink/schema/internal/envelope"
	"github.com/lakesink/lakesink/schema/internal/envelope/debezium"
	"github.com/lakesink/lakesink/schema/internal/envelope/flat"
	"github.com/lakesink/lakesink/schema/internal/envelope/foreign"
	"github.com/lakesink/lakesink/schema/internal/format"
	"github.com/lakesink/lakesink/schema/internal/format/avro"
	"github.com/lakesink/lakesink/schema/internal/format/connectjson"
	"github.com/lakesink/lakesink/schema/internal/format/jsonschema"
)

// formats are the languages of registered schemas. Where a registry does not name the language, the first that
// recognises a schema reads it.
var formats = []format.Format{
	jsonschema.Format,
	connectjson.Format,
	avro.Format,
}

// envelopes are tried in order, and the first that matches a value reads it. added has the roles of the fields that
// a flattening transform adds.
func envelopes(added map[string]change.Role) []envelope.Envelope {
	return []envelope.Envelope{
		flat.Named(added),
		debezium.Event,
		debezium.SchemaChange,
		debezium.Control,
		foreign.Refusal,
		flat.Any(added),
	}
}

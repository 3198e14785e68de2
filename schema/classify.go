package schema

import (
	"slices"
	"strings"
)

// A form is what a record's value is.
type form uint8

const (
	rowForm      form = iota // a flattened event, or a plain record
	envelopeForm             // Debezium's before, after, source and op
	ignoredForm              // a record about the connector, not about a row
	schemaChangeForm
)

// outline is what classify needs to know of a value. It lets one set of rules serve records with and without a schema.
// The zero outline has no fields.
type outline struct {
	count   int
	typed   bool
	schema  *node   // if typed
	members members // if not
}

func (n *node) outline() outline { return outline{count: len(n.fields), typed: true, schema: n} }

func (ms members) outline() outline { return outline{count: len(ms), members: ms} }

func (l literal) outline() outline {
	if l.tag != tagObject {
		return outline{}
	}
	var r jsonReader
	r.Reset(l.text)
	r.Take('{')
	ms, _ := r.members(nil) // it has been read once
	return ms.outline()
}

// tag returns the tag of a field, or 0.
func (o outline) tag(name string) byte {
	if !o.typed {
		return o.members.get(name).tag
	}
	switch f := o.schema.field(name); {
	case f == nil:
		return 0
	case f.wire == wireString:
		return tagString
	case f.wire == wireStruct && f.nested():
		return tagObject
	default:
		return tagNumber // no rule tells the other types apart
	}
}

// text returns the value of a field, which a schema does not give.
func (o outline) text(name string) []byte { return o.members.get(name).text }

func (o outline) inner(name string) outline {
	if o.typed && o.has(name) {
		return o.schema.field(name).outline()
	}
	return o.members.get(name).outline()
}

func (o outline) mayBeForeign() bool {
	if o.typed {
		return true
	}
	for i := range o.members {
		if mayBeForeign(string(o.members[i].name)) {
			return true
		}
	}
	return false
}

func (o outline) has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return o.tag(name) == 0 })
}

// only reports whether the value has no fields but those named.
func (o outline) only(names ...string) bool {
	found := 0
	for _, name := range names {
		if o.tag(name) != 0 {
			found++
		}
	}
	return found == o.count
}

// classify goes by fields, since schemas lose their names in some converters. fromDebezium is true if the value
// has a source block that names its connector.
func (o outline) classify(fromDebezium bool) (form, error) {
	switch {
	case o.tag("op") == tagString && (fromDebezium || o.isBareEnvelope()):
		if o.tag("after") == tagString || o.tag("before") == tagString || o.has("updateDescription") {
			return 0, errMongoDB
		}
		if !fromDebezium && o.has("ts_ns") && o.inner("source").has("database_name", "table_name", "primary_keys") {
			return 0, errCockroachDB
		}
		if op := string(o.text("op")); !fromDebezium && op != "u" && op != "d" && isOperation(op) {
			return 0, errUnknownEnvelope
		}
		return envelopeForm, nil
	case o.has("specversion", "id", "source", "type"):
		return 0, errCloudEvents
	case fromDebezium && o.has("ddl"):
		return schemaChangeForm, nil
	case o.tag("source") == tagObject && (o.has("position", "ddl") || o.has("position", "tableChanges")), // schema history
		o.has("event_count", "data_collections", "status", "id"),              // transaction
		o.has("additional_data", "aggregate_type", "id", "type", "timestamp"): // notification
		return ignoredForm, nil
	case o.mayBeForeign():
		return rowForm, o.foreign()
	default:
		return rowForm, nil
	}
}

// isBareEnvelope recognises the envelopes of producers other than Debezium, whose source block is short or missing.
func (o outline) isBareEnvelope() bool {
	before, after := o.tag("before"), o.tag("after")
	if before == tagString || after == tagString || before == 0 && after == 0 {
		return false
	}
	return o.tag("source") == tagObject ||
		o.only("op", "before", "after", "source", "transaction", "ts_ms", "ts_us", "ts_ns")
}

func (n *node) classify() (form, error) {
	switch source := n.field("source"); {
	case strings.HasPrefix(n.semantic, "io.debezium.connector.common."):
		return ignoredForm, nil
	case strings.HasSuffix(n.semantic, ".Value") && n.field("op") == nil: // a table's row, whatever its columns resemble
		return rowForm, nil
	default:
		return n.outline().classify(source != nil && source.field("connector") != nil)
	}
}

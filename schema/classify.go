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

// outline is what classify needs to know of a value: the tag of each field, or 0, and how many there are.
// It lets one set of rules serve records with and without a schema.
type outline struct {
	tag   func(name string) byte
	count int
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
		return envelopeForm, nil
	case o.has("specversion", "id", "source", "type"):
		return 0, errCloudEvents
	case fromDebezium && o.has("ddl"):
		return schemaChangeForm, nil
	case o.tag("source") == tagObject && (o.has("position", "ddl") || o.has("position", "tableChanges")), // schema history
		o.has("event_count", "data_collections", "status", "id"),              // transaction
		o.has("additional_data", "aggregate_type", "id", "type", "timestamp"): // notification
		return ignoredForm, nil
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

func (n *node) outline() outline {
	return outline{count: len(n.fields), tag: func(name string) byte {
		switch f := n.field(name); {
		case f == nil:
			return 0
		case f.wire == wireString:
			return tagString
		case f.wire == wireStruct:
			return tagObject
		default:
			return tagNumber // no rule tells the other types apart
		}
	}}
}

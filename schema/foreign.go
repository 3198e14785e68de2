package schema

import (
	"bytes"
	"slices"
	"strings"
)

// This file recognises the envelopes of other tools. Taken for rows, they would fill a table with their wrapping, and
// their deletes would delete nothing. One familiar name is never enough: tables have columns called data and type.

func foreign(what string) error {
	return unsupported("it is " + what + ", which lakesink does not read; have the producer write Debezium's envelope or plain rows")
}

var (
	errYugabyte = unsupported("its columns are YugabyteDB's cells of value and set, which lakesink does not read; " +
		"use YugabyteDB's logical replication connector with plugin.name=pgoutput")
	errPayload = unsupported("it is an object that holds only a payload, which lakesink does not read; " +
		"have the producer write the payload itself, or with its schema as JsonConverter does")
	errWrapped = unsupported("it is an object of schema and payload, which lakesink does not read as a row; " +
		"unset value.converter.schemas.enable")
	errCockroachDB     = foreign("a message of a CockroachDB changefeed")
	errUnknownEnvelope = foreign("a change in an envelope other than Debezium's")
)

// mayBeForeign reports whether a name is among those of which every foreign envelope has one. It spares other rows
// the cost of the rules.
func mayBeForeign(name string) bool {
	switch name {
	case "after", "before", "data", "payload", "record", "old_record", "new", "old", "row", "resolved", "__crdb__", "op_type",
		"database", "isDdl", "buildTs", "metadata", "message", "operationType", "dynamodb", "action", "change":
		return true
	default:
		return false
	}
}

// foreign returns an error that names the envelope which the value is, or nil for a row.
func (o outline) foreign() error {
	switch {
	case o.has("isDdl", "type", "es", "ts"):
		return foreign("a message of Canal, or of TiCDC's canal-json")
	case o.has("commitTs", "buildTs", "type", "version"):
		return foreign("a message of TiCDC's simple protocol")
	case o.isMaxwell():
		return foreign("a message of Maxwell")
	case o.isCockroachDB():
		return errCockroachDB
	case o.has("op_type", "op_ts", "table") && (o.has("current_ts") || o.has("pos") || o.holdsRow("after", "before")):
		return foreign("a message of Oracle GoldenGate, or of Confluent's Oracle CDC connector")
	case o.inner("metadata").has("record-type", "operation"):
		return foreign("a message of AWS DMS")
	case o.inner("headers").has("operation", "changeSequence"), o.has("magic", "message", "messageSchemaId"):
		return foreign("a message of Qlik Replicate")
	case o.has("payload", "source_metadata", "read_method"):
		return foreign("a message of Google Datastream")
	case o.has("eventName") && o.inner("dynamodb").has("Keys"):
		return foreign("a record of DynamoDB Streams")
	case o.has("operationType", "_id") && o.holdsRow("documentKey", "ns"):
		return errMongoDB
	case o.isWal2JSON():
		return foreign("a message of wal2json")
	case o.only("payload") && (o.holdsRow("payload") || o.tag("payload") == tagNull):
		return errPayload
	case o.only("schema", "payload") && o.inner("schema").has("type", "fields"):
		return errWrapped
	case o.isUnknownEnvelope():
		return errUnknownEnvelope
	default:
		return nil
	}
}

// holdsRow reports whether any of the fields is an object.
func (o outline) holdsRow(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return o.tag(name) == tagObject })
}

func (o outline) isMaxwell() bool {
	kind := string(o.text("type"))
	if strings.HasPrefix(kind, "table-") || strings.HasPrefix(kind, "database-") {
		return o.has("database", "ts", "sql")
	}
	return o.has("database", "table", "type", "ts") && o.holdsRow("data") && (isOperation(kind) || strings.HasPrefix(kind, "bootstrap-"))
}

func (o outline) isCockroachDB() bool {
	if o.only("resolved") && o.tag("resolved") == tagString {
		return len(bytes.Trim(o.text("resolved"), "0123456789.")) == 0
	}
	return o.has("__crdb__") || (o.holdsRow("after") || o.tag("after") == tagNull) &&
		o.only("after", "before", "updated", "mvcc_timestamp", "key", "topic")
}

func (o outline) isWal2JSON() bool {
	return o.has("action", "schema", "table") && len(o.text("action")) == 1 && (o.tag("columns") == tagArray || o.tag("identity") == tagArray) ||
		o.only("change", "xid", "nextlsn", "timestamp") && bytes.HasPrefix(o.text("change"), []byte(`[{"kind":`))
}

// The usual names of an envelope's fields, by what they hold.
var (
	rowNames       = []string{"after", "before", "data", "payload", "record", "old_record", "new", "old", "row"}
	operationNames = []string{"op", "op_type", "opType", "operation", "action", "type", "kind", "event_type", "eventType"}
	envelopeNames  = slices.Concat(rowNames, operationNames, []string{
		"source", "database", "db", "schema", "table", "table_name", "tableName", "topic", "key", "keys", "pk", "primary_keys",
		"ts", "ts_ms", "ts_us", "ts_ns", "timestamp", "commit_timestamp", "updated", "mvcc_timestamp",
		"transaction", "xid", "txid", "lsn", "scn", "gtid", "pos", "position", "metadata", "meta", "version",
	})
)

// isUnknownEnvelope recognises a row within an object that has nothing of its own but what describes a change.
func (o outline) isUnknownEnvelope() bool {
	if payload := o.inner("payload"); payload.has("op") && (payload.holdsRow("after", "before") || payload.has("after", "source")) {
		return o.only(envelopeNames...)
	}
	if !o.holdsRow(rowNames...) || !o.only(envelopeNames...) {
		return false
	}
	return o.holdsRow("after", "before") || slices.ContainsFunc(operationNames, func(name string) bool {
		return isOperation(string(o.text(name))) || o.typed && o.has(name, "table")
	})
}

func isOperation(word string) bool {
	return slices.Contains([]string{"insert", "update", "delete", "upsert", "i", "u", "d"}, strings.ToLower(word))
}

func (o outline) isYugabyteCell() bool { return o.count == 2 && o.has("value", "set") }

// holdsYugabyteCells reports whether every column of a row is wrapped.
func (n *node) holdsYugabyteCells(roles map[string]role) bool {
	found := false
	for _, f := range n.fields {
		if roles[f.name] != noRole {
			continue
		}
		if found = f.outline().isYugabyteCell(); !found {
			break
		}
	}
	return found
}

func (ms members) holdYugabyteCells() bool {
	found := false
	for i := range ms {
		if m := &ms[i]; m.tag != tagNull {
			if found = m.tag == tagObject && bytes.Contains(m.text, []byte(`"set"`)) && m.outline().isYugabyteCell(); !found {
				break
			}
		}
	}
	return found
}

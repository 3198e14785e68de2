package debezium

import (
	"bytes"
	"strings"

	"github.com/lakesink/lakesink/schema/internal/envelope"
	"github.com/lakesink/lakesink/schema/internal/format"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

// Control is a record about the connector, not about a row: a heartbeat, a signal, a transaction's boundary, a
// notification or the schema history. It is ignored.
var Control = envelope.Envelope{Match: func(v format.Object, key []byte) (bool, error) {
	return strings.HasPrefix(v.Name(), "io.debezium.connector.common.") ||
		v.Node == nil && (isHeartbeat(v, key) || isSignal(v)) ||
		v.Tag("source") == packed.TagObject && (v.Has("position", "ddl") || v.Has("position", "tableChanges")) ||
		v.Has("event_count", "data_collections", "status", "id") ||
		v.Has("additional_data", "aggregate_type", "id", "type", "timestamp"), nil
}}

func isHeartbeat(v format.Object, key []byte) bool {
	return v.Len() == 1 && v.Has("ts_ms") && (key == nil || bytes.Contains(key, []byte("serverName")) || bytes.IndexByte(key, 0) == 0)
}

// isSignal recognises the messages of a Kafka signal topic.
func isSignal(v format.Object) bool {
	if v.Len() > 3 || !v.Only("id", "type", "data") {
		return false
	}
	switch string(v.Text("type")) {
	case "execute-snapshot", "stop-snapshot", "pause-snapshot", "resume-snapshot":
		return v.Tag("data") != packed.TagString // in a flattened row of the signal table it is text
	case "log":
		return v.Tag("data") == packed.TagObject && !v.Has("id") // with an id it may well be someone's row
	default:
		return false
	}
}

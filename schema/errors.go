package schema

import (
	"errors"
	"fmt"

	"github.com/lakesink/lakesink/schema/internal/registry"
	"github.com/lakesink/lakesink/schema/internal/scan"
)

// Limits on input, well above real use.
const (
	maxRecordBytes = 128 << 20 // of a key or a value, before and after decoding
	maxColumns     = 10_000
	maxNodes       = 10 * maxColumns // of a whole schema, which references can make far larger than its text
	maxDepth       = scan.MaxDepth
)

var (
	errTooDeep        = scan.ErrTooDeep
	errTooLarge       = fmt.Errorf("it is larger than the limit of %d MiB; exclude its largest columns at the source", maxRecordBytes>>20)
	errTooManyColumns = fmt.Errorf("more than the limit of %d columns or fields; exclude some at the source", maxColumns)
)

// ErrUnsupported marks a format or an envelope that is recognised only to be refused. Every record of its topic is
// likely to be the same, so skipping the record would skip the topic.
var ErrUnsupported = errors.New("the format is not supported")

// unsupported is an error that is ErrUnsupported.
type unsupported string

func (e unsupported) Error() string { return string(e) }

func (unsupported) Is(target error) bool { return target == ErrUnsupported }

const (
	errProtobuf    = unsupported("records in Protobuf are not supported; have the source connector write Avro or JSON")
	errCloudEvents = unsupported("CloudEvents are not supported; have the source connector use JsonConverter or an Avro converter")
	errMongoDB     = unsupported("MongoDB change events are not supported; only Debezium's relational connectors are")
)

// ErrUnavailable marks a schema registry that is down or refuses our credentials. The record is not at fault:
// decode it again later, and never send it to a dead-letter topic.
var ErrUnavailable = registry.ErrUnavailable

// Kafka Connect's names for the stages of decoding.
const (
	keyStage   = "KEY_CONVERTER"
	valueStage = "VALUE_CONVERTER"
)

// DecodeError says why a record cannot be decoded. It never quotes a column's value.
type DecodeError struct {
	Stage string // KEY_CONVERTER or VALUE_CONVERTER
	Err   error
}

func (e *DecodeError) Error() string {
	if e.Stage == keyStage {
		return "cannot decode the key: " + e.Err.Error()
	}
	return "cannot decode the value: " + e.Err.Error()
}

func (e *DecodeError) Unwrap() error { return e.Err }

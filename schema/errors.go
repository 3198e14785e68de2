package schema

import (
	"errors"
	"fmt"
)

// Limits on input, well above real use.
const (
	maxRecordBytes = 128 << 20 // of a key or a value
	maxColumns     = 10_000
	maxDepth       = 64 // of arrays, maps and structs
)

var (
	errTooDeep        = fmt.Errorf("nesting is deeper than the limit of %d levels", maxDepth)
	errTooManyColumns = fmt.Errorf("more than the limit of %d columns or fields; exclude some at the source", maxColumns)
)

// ErrUnavailable marks a schema registry that is down or refuses our credentials. The record is not at fault:
// decode it again later, and never send it to a dead-letter topic.
var ErrUnavailable = errors.New("schema registry unavailable")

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

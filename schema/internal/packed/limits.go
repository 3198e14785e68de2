package packed

import (
	"errors"
	"fmt"

	"github.com/lakesink/lakesink/schema/internal/scan"
)

// Limits on input, well above real use.
const (
	MaxRecordBytes = 128 << 20 // of a key or a value, before and after decoding
	MaxColumns     = 10_000
	MaxNodes       = 10 * MaxColumns // of a whole schema, which references can make far larger than its text
	MaxDepth       = scan.MaxDepth
)

// Errors that more than one format or conversion gives.
var (
	ErrBase64         = errors.New("the value is not base64")
	ErrNotUTF8        = errors.New("the text is not UTF-8")
	ErrOutOfRange     = errors.New("the number is outside the range of its type")
	ErrTooDeep        = scan.ErrTooDeep
	ErrTooLarge       = fmt.Errorf("it is larger than the limit of %d MiB; exclude its largest columns at the source", MaxRecordBytes>>20)
	ErrTooManyColumns = fmt.Errorf("more than the limit of %d columns or fields; exclude some at the source", MaxColumns)
)

package format

import (
	"bytes"
	"encoding/json"

	"github.com/lakesink/lakesink/schema/internal/connect"
)

// SetDefault reads n's default from JsonConverter's form. One that is null or does not match n is no default:
// records are read without it, so it must not keep them from being read.
func SetDefault(n *connect.Node, text []byte) {
	if len(text) == 0 {
		return
	}
	var r JSONReader
	r.Reset(text)
	if row, err := r.Cell(nil, n); err == nil && r.End() == nil {
		n.Default, _ = row.Next()
	}
}

// SetParsedDefault is SetDefault for a value that ParseDocument has read.
func SetParsedDefault(n *connect.Node, value any) {
	if text, err := json.Marshal(value); value != nil && err == nil {
		SetDefault(n, text)
	}
}

// Document is a JSON object in a schema. Its methods return zero for a member that is missing or of another type.
type Document map[string]any

func (o Document) Text(name string) string {
	text, _ := o[name].(string)
	return text
}

func (o Document) List(name string) []any {
	list, _ := o[name].([]any)
	return list
}

func (o Document) Number(name string) (float64, bool) {
	text, _ := o[name].(json.Number)
	n, err := text.Float64()
	return n, err == nil
}

func (o Document) Child(name string) Document { return AsDocument(o[name]) }

func AsDocument(value any) Document {
	o, _ := value.(map[string]any)
	return o
}

// ParseDocument is json.Unmarshal, except that numbers keep their digits, which a default needs.
func ParseDocument(text []byte, into any) error {
	var whole json.RawMessage
	if err := json.Unmarshal(text, &whole); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(whole))
	decoder.UseNumber()
	return decoder.Decode(into)
}

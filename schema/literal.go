package schema

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lakesink/lakesink/schema/internal/scan"
)

// A literal is a JSON value that has no schema. A string's text is unescaped, and any other is JSON.
type literal struct {
	tag  byte
	text []byte
}

// The tags of literals.
const (
	tagNull    = 'n'
	tagBoolean = 'b'
	tagNumber  = '0'
	tagString  = '"'
	tagArray   = '['
	tagObject  = '{'

	tagUnchanged = 'u' // Debezium's placeholder
)

func literalOf(cell []byte) literal { return literal{cell[0], cell[1:]} }

func (l literal) append(dst []byte) []byte { return append(append(dst, l.tag), l.text...) }

func (l literal) isOneOf(cells [][]byte) bool {
	for _, cell := range cells {
		if len(cell) == len(l.text)+1 && cell[0] == l.tag && string(cell[1:]) == string(l.text) {
			return true
		}
	}
	return false
}

func (l literal) appendJSON(dst []byte) []byte {
	if l.tag == tagString {
		return appendQuoted(dst, l.text)
	}
	return append(dst, l.text...)
}

func (r *jsonReader) literal() literal {
	switch next := r.Peek(); {
	case next == '"':
		return literal{tagString, r.Text()}
	case scan.StartsNumber(next):
		return literal{tagNumber, r.Number()}
	case next == 'n':
		return literal{tagNull, r.Value()}
	case next == '[' || next == '{':
		return literal{next, compact(r.Value())}
	default:
		return literal{tagBoolean, r.Value()}
	}
}

// compact drops the spaces between tokens, so that equal values have equal bytes.
func compact(value jsontext.Value) []byte {
	if bytes.ContainsAny(value, " \t\r\n") {
		value = value.Clone()
		_ = value.Compact() // the scanner reports invalid JSON
	}
	return value
}

// A member is a field of an object that has no schema.
type member struct {
	name []byte
	literal
}

type members []member

// members reads the rest of an object and appends to dst.
func (r *jsonReader) members(dst members) (members, error) {
	for i := 0; r.More(i, '}'); i++ {
		if i == maxColumns {
			return dst, errTooManyColumns
		}
		dst = append(dst, member{r.Name(), r.literal()})
		if r.Err() != nil {
			return dst, fmt.Errorf("column %.100q: %w", dst[len(dst)-1].name, r.Err())
		}
	}
	return dst, r.Err()
}

// get returns the member of that name. Its tag is 0 if there is none.
func (ms members) get(name string) literal {
	for i := range ms {
		if string(ms[i].name) == name {
			return ms[i].literal
		}
	}
	return literal{}
}

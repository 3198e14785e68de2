package packed

import (
	"bytes"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lakesink/lakesink/schema/internal/scan"
)

// A Literal is a JSON value that has no schema. A string's text is unescaped, and any other is JSON.
type Literal struct {
	Tag  byte
	Text []byte
}

// The tags of literals.
const (
	TagNull    = 'n'
	TagBoolean = 'b'
	TagNumber  = '0'
	TagString  = '"'
	TagArray   = '['
	TagObject  = '{'

	TagUnchanged = 'u' // Debezium's placeholder
)

func LiteralOf(cell []byte) Literal { return Literal{cell[0], cell[1:]} }

func (l Literal) Append(dst []byte) []byte { return append(append(dst, l.Tag), l.Text...) }

func (l Literal) IsOneOf(cells [][]byte) bool {
	for _, cell := range cells {
		if len(cell) == len(l.Text)+1 && cell[0] == l.Tag && string(cell[1:]) == string(l.Text) {
			return true
		}
	}
	return false
}

func (l Literal) AppendJSON(dst []byte) []byte {
	if l.Tag == TagString {
		return AppendQuoted(dst, l.Text)
	}
	return append(dst, l.Text...)
}

// ReadLiteral reads the next value. Errors stay in r.
func ReadLiteral(r *scan.Scanner) Literal {
	switch next := r.Peek(); {
	case next == '"':
		return Literal{TagString, r.Text()}
	case scan.StartsNumber(next):
		return Literal{TagNumber, r.Number()}
	case next == 'n':
		start := r.Offset()
		r.Expect("null")
		return Literal{TagNull, r.Since(start)}
	case next == '[' || next == '{':
		return Literal{next, Compact(r.Value())}
	default:
		return Literal{TagBoolean, r.Value()}
	}
}

// Compact drops the spaces between tokens, so that equal values have equal bytes.
func Compact(value jsontext.Value) []byte {
	if bytes.ContainsAny(value, " \t\r\n") {
		value = value.Clone()
		_ = value.Compact() // the scanner reports invalid JSON
	}
	return value
}

// SpecialFloats are JsonConverter's words, and those of decimal.handling.mode=string.
var SpecialFloats = map[string]float64{
	"NaN": math.NaN(), "Infinity": math.Inf(1), "-Infinity": math.Inf(-1),
	"NAN": math.NaN(), "POSITIVE_INFINITY": math.Inf(1), "NEGATIVE_INFINITY": math.Inf(-1),
}

// ParseDigits is strconv.ParseUint without an error, which would cost an allocation for each missing field.
func ParseDigits(text []byte) (uint64, bool) {
	n, end := scan.Digits(text, 0)
	if end > 19 {
		n, err := strconv.ParseUint(string(text), 10, 64)
		return n, err == nil
	}
	return n, end > 0 && end == len(text)
}

// AppendQuoted appends a JSON string. The text has been checked to be UTF-8, so quoting cannot fail.
func AppendQuoted(dst, text []byte) []byte {
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

// Package bom reads text that may begin with a byte order mark, as Windows editors and shells write it.
package bom

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode removes a byte order mark, and converts UTF-16 to UTF-8. Text with no mark is returned as it is.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // bad UTF-16 is replaced, and is no error
	return text
}

// Package scan reads JSON from a byte slice, as strictly as RFC 8259 asks and with UTF-8 checked. Half a surrogate
// pair, which the RFC allows and UTF-8 does not, is read as U+FFFD.
//
// Unlike a general tokenizer, it lets a caller that knows the schema step over expected text with one comparison.
// docs/performance.md compares it with jsontext.
package scan

import (
	"bytes"
	"fmt"
	"math"
)

// MaxDepth is the deepest nesting that Value accepts.
const MaxDepth = 128

// ErrTooDeep reports nesting past MaxDepth.
var ErrTooDeep = fmt.Errorf("nesting is deeper than the limit of %d levels", MaxDepth)

// Scanner keeps its first error and then acts as if the input had ended, so callers need check only once.
// The slices that it returns are valid until Reset. Errors give an offset, and never quote the input.
type Scanner struct {
	data      []byte
	pos       int
	err       error
	unescaped []byte
	replaced  int
}

// Reset starts on new input.
func (s *Scanner) Reset(data []byte) {
	if cap(s.unescaped) > 1<<20 {
		s.unescaped = nil
	}
	s.data, s.pos, s.err, s.unescaped, s.replaced = data, 0, nil, s.unescaped[:0], 0
}

// Continue is Reset, except that the slices returned so far stay valid, and Replaced goes on counting.
func (s *Scanner) Continue(data []byte) { s.data, s.pos, s.err = data, 0, nil }

// Err returns the first error.
func (s *Scanner) Err() error { return s.err }

// End returns the first error, or one if any input is left.
func (s *Scanner) End() error {
	if s.Offset() < len(s.data) {
		s.expected("the end")
	}
	return s.err
}

func (s *Scanner) expected(what string) {
	if s.err == nil {
		s.err = fmt.Errorf("invalid JSON at byte %d: expected %s", s.pos, what)
	}
	s.pos = len(s.data)
}

// Offset returns the place of the next token, for Seek and Since.
func (s *Scanner) Offset() int {
	s.Peek()
	return s.pos
}

// Seek moves to an offset.
func (s *Scanner) Seek(offset int) {
	if s.err == nil {
		s.pos = offset
	}
}

// Since returns the input read since an offset.
func (s *Scanner) Since(offset int) []byte { return s.data[offset:s.pos] }

// Peek returns the first byte of the next token, or 0 at the end.
func (s *Scanner) Peek() byte {
	for data := s.data; uint(s.pos) < uint(len(data)); s.pos++ {
		if c := data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

// At reports whether the next byte is c. Unlike Peek, it steps over no spaces.
func (s *Scanner) At(c byte) bool { return uint(s.pos) < uint(len(s.data)) && s.data[s.pos] == c }

// Take steps over the next token if it is the delimiter c.
func (s *Scanner) Take(c byte) bool {
	if s.Peek() != c {
		return false
	}
	s.pos++
	return true
}

// takeByte is Take inside a token, where there can be no spaces.
func (s *Scanner) takeByte(c byte) bool {
	if !s.At(c) {
		return false
	}
	s.pos++
	return true
}

// TakeText steps over text if exactly that comes next.
func (s *Scanner) TakeText(text string) bool {
	rest := s.data[s.pos:]
	if len(rest) < len(text) || string(rest[:len(text)]) != text {
		return false
	}
	s.pos += len(text)
	return true
}

// TakeNull steps over null if that comes next, with no space before it.
func (s *Scanner) TakeNull() bool {
	if s.pos+4 > len(s.data) || string(s.data[s.pos:s.pos+4]) != "null" {
		return false
	}
	s.pos += 4
	return true
}

// Expect steps over true, false or null, and fails if that is not what comes next.
func (s *Scanner) Expect(word string) {
	if !s.TakeText(word) {
		s.expected("a value")
	}
}

// More reports whether an object or array has an item after its first n. If not, it steps over the delimiter end.
func (s *Scanner) More(n int, end byte) bool {
	if n > 0 && s.takeByte(',') {
		return true
	}
	if s.Take(end) {
		return false
	}
	if n > 0 && !s.Take(',') {
		s.expected("a comma or " + string(rune(end)))
	}
	return s.err == nil
}

// Name reads a member's name and the colon after it.
func (s *Scanner) Name() []byte {
	name := s.Text()
	if !s.Take(':') {
		s.expected("a colon")
	}
	return name
}

// AtNull reports whether the next token is null.
func (s *Scanner) AtNull() bool {
	return s.Peek() == 'n' && bytes.HasPrefix(s.data[s.pos:], []byte("null"))
}

// Rest returns the input that has not been read.
func (s *Scanner) Rest() []byte { return s.data[s.pos:] }

// Int reads the next token if it is a 64-bit integer without fraction or exponent.
func (s *Scanner) Int() (int64, bool) {
	negative := s.Peek() == '-'
	start := s.pos
	if negative {
		start++
	}
	n, end := Digits(s.data, start)
	switch token, count := s.data[start:], end-start; {
	case count == 0 || token[0] == '0' && count > 1,
		count < len(token) && (token[count] == '.' || token[count]|0x20 == 'e'),
		count > 18 && (count > 19 || n > math.MaxInt64 && (!negative || n > 1<<63)):
		return 0, false
	}
	if s.pos = end; negative {
		n = -n
	}
	return int64(n), true
}

// Number reads a number and returns its text.
func (s *Scanner) Number() []byte {
	start := s.Offset()
	// Most are whole and positive.
	if rest := s.data[start:]; len(rest) > 0 && rest[0]-'1' < 9 {
		if end := countDigits(rest); end < len(rest) && rest[end] != '.' && rest[end]|0x20 != 'e' {
			s.pos += end
			return rest[:end]
		}
	}
	s.takeByte('-')
	if !s.takeByte('0') {
		digits(s)
	}
	if s.takeByte('.') {
		digits(s)
	}
	if s.takeByte('e') || s.takeByte('E') {
		if !s.takeByte('+') {
			s.takeByte('-')
		}
		digits(s)
	}
	return s.Since(start)
}

func digits(s *Scanner) {
	count := countDigits(s.Rest())
	if s.pos += count; count == 0 {
		s.expected("a digit")
	}
}

// StartsNumber reports whether a token that starts with c is a number.
func StartsNumber(c byte) bool { return c == '-' || c-'0' <= 9 }

// Value checks a whole value of any kind and returns its text.
func (s *Scanner) Value() []byte {
	start, kept, replaced := s.Offset(), len(s.unescaped), s.replaced
	s.skip(0)
	s.unescaped, s.replaced = s.unescaped[:kept], replaced // the text keeps its escapes
	return s.Since(start)
}

func (s *Scanner) skip(depth int) {
	switch c := s.Peek(); {
	case c == '"':
		s.Text()
	case StartsNumber(c):
		s.Number()
	case c == '{' || c == '[':
		if depth == MaxDepth {
			s.err, s.pos = ErrTooDeep, len(s.data)
			return
		}
		s.pos++
		for n := 0; s.More(n, c+2); n++ { // in ASCII, each closing bracket is two after its opening one
			if c == '{' {
				s.Name()
			}
			s.skip(depth + 1)
		}
	case c == 't':
		s.Expect("true")
	case c == 'f':
		s.Expect("false")
	default:
		s.Expect("null")
	}
}

package scan

import (
	"encoding/binary"
	"encoding/hex"
	"unicode/utf16"
	"unicode/utf8"
)

// Text reads a string and returns it unescaped.
func (s *Scanner) Text() []byte {
	// Most strings are ASCII with no escape, and are returned in place.
	if data, start := s.data, s.pos+1; start < len(data) && data[start-1] == '"' {
		end, seen := start, uint64(0)
		for count := 8; count == 8; end += count {
			word := wordAt(data, end)
			count, seen = leadingPlain(word), seen|word
		}
		if end < len(data) && data[end] == '"' && seen&highs == 0 {
			s.pos = end + 1
			return data[start:end]
		}
	}
	start := len(s.unescaped)
	if s.unescaped = s.AppendText(s.unescaped); s.err != nil {
		return nil
	}
	return s.unescaped[start:]
}

// AppendText reads a string and appends it, unescaped, to dst. It may write to dst's spare capacity.
func (s *Scanner) AppendText(dst []byte) []byte {
	if !s.takeByte('"') && !s.Take('"') {
		s.expected("a string")
		return dst
	}
	data, i, start := s.data, s.pos, len(dst)
	var seen uint64 // has a high bit set if the text may hold more than ASCII
	for {
		word := wordAt(data, i)
		count := leadingPlain(word)
		dst, i, seen = binary.LittleEndian.AppendUint64(dst, word)[:len(dst)+count], i+count, seen|word
		switch {
		case count == 8:
		case i < len(data) && data[i] == '"':
			if seen&highs != 0 && !utf8.Valid(dst[start:]) {
				s.expected("UTF-8 text")
				return dst
			}
			s.pos = i + 1
			return dst
		case i >= len(data) || data[i] != '\\':
			s.Seek(i)
			s.expected("a closing quote")
			return dst
		case i+1 < len(data) && escapes[data[i+1]] != 0:
			dst, i = append(dst, escapes[data[i+1]]), i+2
		default:
			s.pos = i + 1
			dst = utf8.AppendRune(dst, s.unicodeEscape())
			i = s.pos
		}
	}
}

// Replaced counts the halves of surrogate pairs that have been read as U+FFFD.
func (s *Scanner) Replaced() int { return s.replaced }

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// unicodeEscape reads what follows a backslash.
func (s *Scanner) unicodeEscape() rune {
	if !s.takeByte('u') {
		s.expected("an escape")
		return 0
	}
	r := hex4(s)
	if !utf16.IsSurrogate(r) {
		return r
	}
	if next := s.pos; s.TakeText(`\u`) {
		if pair := utf16.DecodeRune(r, hex4(s)); pair != utf8.RuneError {
			return pair
		}
		s.Seek(next)
	}
	s.replaced++
	return utf8.RuneError
}

func hex4(s *Scanner) rune {
	var code [2]byte
	if rest := s.data[s.pos:]; len(rest) >= 4 {
		if _, err := hex.Decode(code[:], rest[:4]); err == nil {
			s.pos += 4
			return rune(binary.BigEndian.Uint16(code[:]))
		}
	}
	s.expected("four hex digits")
	return 0
}

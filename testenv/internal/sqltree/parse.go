package sqltree

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const maxDepth = 1000

var (
	variable  = regexp.MustCompile(`\$\{\S+?\}`)
	number    = regexp.MustCompile(`^(?i)(\d+\.?\d*|\.\d+)(e[+-]?\d+)?(bd|[lsydf])?`)
	operators = []string{"<=>", "<=", ">=", "<>", "!=", "==", "||", "::", "=>", "->"}
	controls  = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}
)

// Parse reads one statement. As on Spark, ${name} vanishes first, even from
// strings and quoted names.
func Parse(sql string) (Nodes, error) {
	if strings.Contains(sql, "${") {
		sql = variable.ReplaceAllString(sql, "")
	}
	s := scanner{text: sql}
	ns, err := s.list(0)
	if err != nil {
		return nil, err
	}
	for ns.At(len(ns) - 1).Is(";") {
		ns = ns[:len(ns)-1]
	}
	if len(ns) == 0 {
		return nil, Errorf("PARSE_EMPTY_STATEMENT", "Syntax error, unexpected empty statement.")
	}
	if len(ns.Split(";")) > 1 {
		return nil, syntaxError("';': a request holds one statement")
	}
	return ns, nil
}

type scanner struct {
	text string
	pos  int
}

func (s *scanner) list(depth int) (Nodes, error) {
	if depth > maxDepth {
		return nil, syntaxError("'(': nested too deeply")
	}
	var ns Nodes
	for {
		if err := s.skipSpace(); err != nil {
			return nil, err
		}
		switch atEnd := s.pos == len(s.text); {
		case atEnd && depth > 0:
			return nil, syntaxError("end of input: missing ')'")
		case atEnd:
			return ns, nil
		case s.text[s.pos] == ')' && depth == 0:
			return nil, syntaxError("')'")
		case s.text[s.pos] == ')':
			s.pos++
			return ns, nil
		}
		n, err := s.node(depth)
		if err != nil {
			return nil, err
		}
		if n.Kind == String && ns.At(len(ns)-1).Kind == String {
			ns[len(ns)-1].Text += n.Text
		} else {
			ns = append(ns, n)
		}
	}
}

func (s *scanner) skipSpace() error {
	depth := 0 // of comments, which nest
	for s.pos < len(s.text) {
		switch rest := s.text[s.pos:]; {
		case strings.HasPrefix(rest, "/*"):
			depth, s.pos = depth+1, s.pos+2
		case depth > 0 && strings.HasPrefix(rest, "*/"):
			depth, s.pos = depth-1, s.pos+2
		case depth > 0 || strings.IndexByte(" \t\r\n", rest[0]) >= 0:
			s.pos++
		case strings.HasPrefix(rest, "--"):
			line, _, _ := strings.Cut(rest, "\n")
			s.pos += len(line)
		default:
			return nil
		}
	}
	if depth > 0 {
		return Errorf("UNCLOSED_BRACKETED_COMMENT", "Found an unclosed bracketed comment.")
	}
	return nil
}

func (s *scanner) node(depth int) (Node, error) {
	c, next := s.byteAt(0), s.byteAt(1)
	before := s.byteAt(-1)
	followsValue := isWordByte(before) || before == '`' || before == ')'
	switch {
	case c == '(':
		s.pos++
		kids, err := s.list(depth + 1)
		return Node{Kind: Group, Kids: kids}, err
	case c == '`':
		return s.quoted()
	case c == '\'' || c == '"':
		return s.literal(true)
	case (c == 'r' || c == 'R') && (next == '\'' || next == '"'):
		s.pos++
		return s.literal(false)
	case isDigit(c) || c == '.' && isDigit(next) && !followsValue:
		if text := number.FindString(s.text[s.pos:]); !isWordByte(s.byteAt(len(text))) || c == '.' {
			s.pos += len(text)
			return Node{Kind: Number, Text: text}, nil
		}
		return s.word(Word), nil
	case isWordByte(c):
		return s.word(Word), nil
	case c == ':' && isWordByte(next) && !followsValue:
		s.pos++
		return s.word(Marker), nil
	case c >= utf8.RuneSelf:
		return Node{}, Errorf("INVALID_IDENTIFIER", "An unquoted name can hold only ASCII letters, digits and underscores.")
	}
	text := s.text[s.pos : s.pos+1]
	for _, op := range operators {
		if strings.HasPrefix(s.text[s.pos:], op) {
			text = op
			break
		}
	}
	s.pos += len(text)
	return Node{Kind: Symbol, Text: text}, nil
}

func (s *scanner) byteAt(offset int) byte {
	if i := s.pos + offset; i >= 0 && i < len(s.text) {
		return s.text[i]
	}
	return 0
}

func (s *scanner) word(kind Kind) Node {
	start := s.pos
	for isWordByte(s.byteAt(0)) {
		s.pos++
	}
	return Node{Kind: kind, Text: s.text[start:s.pos]}
}

func (s *scanner) quoted() (Node, error) {
	var parts []string
	for s.byteAt(0) == '`' {
		part, _, closed := strings.Cut(s.text[s.pos+1:], "`")
		if !closed {
			return Node{}, syntaxError("'`': unclosed name")
		}
		parts, s.pos = append(parts, part), s.pos+len(part)+2
	}
	return Node{Kind: Quoted, Text: strings.Join(parts, "`")}, nil
}

func (s *scanner) literal(escapes bool) (Node, error) {
	quote := s.byteAt(0)
	var b strings.Builder
	for s.pos++; s.pos < len(s.text); {
		switch c := s.text[s.pos]; {
		case c == quote && s.byteAt(1) == quote:
			return Node{}, syntaxError("a doubled quote, whose meaning depends on the runtime version: escape it with a backslash")
		case c == quote:
			s.pos++
			return Literal(b.String()), nil
		case c == '\\' && escapes && s.pos+1 < len(s.text):
			b.WriteString(s.escape())
		default:
			b.WriteByte(c)
			s.pos++
		}
	}
	return Node{}, syntaxError("an unclosed string")
}

func (s *scanner) escape() string {
	if r, ok := s.codePoint(`\u`, 4, 16); ok {
		if utf16.IsSurrogate(r) {
			low, _ := s.codePoint(`\u`, 4, 16)
			r = utf16.DecodeRune(r, low)
		}
		return string(r)
	}
	if r, ok := s.codePoint(`\U`, 8, 16); ok {
		return string(r)
	}
	c := s.byteAt(1)
	if c == '0' || c == '1' {
		if r, ok := s.codePoint(`\`, 3, 8); ok {
			return string(r)
		}
	}
	s.pos += 2
	if text, ok := controls[c]; ok {
		return text
	}
	return s.text[s.pos-1 : s.pos]
}

// codePoint consumes a prefix and so many digits, if they come next.
func (s *scanner) codePoint(prefix string, digits, base int) (rune, bool) {
	rest, ok := strings.CutPrefix(s.text[s.pos:], prefix)
	if !ok || len(rest) < digits {
		return 0, false
	}
	n, err := strconv.ParseUint(rest[:digits], base, 31)
	if err != nil {
		return 0, false
	}
	s.pos += len(prefix) + digits
	return rune(n), true
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool { return c == '_' || isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'z' }

package query

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"
)

// token is a word in upper case, a symbol, or just the opening quote of a string or a name.
type token struct {
	text   string
	offset int
}

type tokens []token

func (ts tokens) at(i int) string {
	if i < 0 || i >= len(ts) {
		return ""
	}
	return ts[i].text
}

// scan follows Spark's lexer, and refuses what a warehouse might read in another way than it does.
func scan(sql string) (tokens, error) {
	if strings.Contains(sql, "${") {
		return nil, errors.New(`a warehouse replaces ${…} before it reads a statement, even in quotes, where $\{ is the plain text`)
	}
	var ts tokens
	for i := 0; i < len(sql); {
		rest := sql[i:]
		r, size := utf8.DecodeRuneInString(rest)
		text := ""
		switch {
		case unicode.IsSpace(r):
		case strings.HasPrefix(rest, "--"):
			size = strings.IndexAny(rest, "\r\n")
			if size < 0 {
				size = len(rest)
			} else if rest[size-1:size+1] == "\\\n" {
				return nil, errors.New("a comment ends in a backslash, which can carry it over to the next line")
			}
		case opensComment(rest):
			size = commentLength(rest)
		case strings.HasPrefix(rest, "$$"):
			return nil, errors.New("$$ opens a string on some warehouses only")
		case r == '\'' || r == '"' || r == '`':
			text, size = rest[:1], quotedLength(rest, r != '`')
		case inWord(r):
			size = strings.IndexFunc(rest, func(r rune) bool { return !inWord(r) })
			if size < 0 {
				size = len(rest)
			}
			text = strings.ToUpper(rest[:size])
			if text == "R" && strings.IndexAny(rest, `'"`) == 1 { // a raw string
				text, size = rest[1:2], quotedLength(rest[1:], false)
				if size > 0 {
					size++
				}
			}
		default:
			text = rest[:size]
		}
		if size == 0 {
			return nil, errors.New("a quote or a comment is never closed")
		}
		doubledBacktick := text == "`" && i > 0 && sql[i-1] == '`' && ts.at(len(ts)-1) == "`" // which continues a name
		if text != "" && !doubledBacktick {
			ts = append(ts, token{text, i})
		}
		i += size
	}
	return ts, nil
}

func inWord(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// opensComment is false for a hint, whose text is read as tokens.
func opensComment(s string) bool { return strings.HasPrefix(s, "/*") && !strings.HasPrefix(s, "/*+") }

// commentLength is 0 if the comment has no end. Comments nest.
func commentLength(s string) int {
	for i, depth := 0, 0; i < len(s); i++ {
		if opensComment(s[i:]) {
			i, depth = i+1, depth+1
		} else if strings.HasPrefix(s[i:], "*/") {
			i, depth = i+1, depth-1
			if depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

// quotedLength is 0 if the quote has no end.
func quotedLength(s string, escapes bool) int {
	for i := 1; i < len(s); i++ {
		if s[i] == s[0] {
			return i + 1
		}
		if escapes && s[i] == '\\' {
			i++
		}
	}
	return 0
}

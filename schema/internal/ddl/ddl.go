// Package ddl reads just enough of MySQL's and MariaDB's DDL to tell which tables a statement takes away, and of
// theirs and Oracle's to tell what it does to the names of columns.
package ddl

import (
	"slices"
	"strings"
)

// Dialect is a database's way of writing DDL.
type Dialect uint8

// The dialects. MariaDB's is MySQL's.
const (
	MySQL Dialect = iota
	Oracle
)

// Name is a table's name. Database is empty if the statement leaves it out, and Table if it means a whole database.
type Name struct{ Database, Table string }

// Removal is a table that no longer has its name.
type Removal struct {
	Name
	To Name // its new name, if it was renamed
}

// Removals returns what a statement drops, replaces or renames.
func Removals(statement string) []Removal {
	p := parser{tokens(statement, MySQL)}
	switch {
	case p.take("DROP"):
		return p.drop()
	case p.take("RENAME"):
		return p.rename()
	case p.take("ALTER"):
		return p.alter()
	case p.take("CREATE") && p.take("OR") && p.take("REPLACE"):
		return p.drop()
	default:
		return nil
	}
}

func (p *parser) drop() (removals []Removal) {
	if p.take("DATABASE", "SCHEMA") {
		p.skipIfExists()
		return []Removal{{Name: Name{Database: p.next()}}}
	}
	for more := p.table(); more; more = p.take(",") {
		removals = append(removals, Removal{Name: p.name()})
	}
	return removals
}

func (p *parser) rename() (removals []Removal) {
	for more := p.table(); more; more = p.take(",") {
		from := p.name()
		for len(p.rest) > 0 && !p.take("TO") { // past MariaDB's WAIT
			p.next()
		}
		removals = append(removals, Removal{from, p.name()})
	}
	return removals
}

// alteredTable passes what lies between ALTER and a table's name.
func (p *parser) alteredTable() bool {
	for p.take("ONLINE", "OFFLINE", "IGNORE") {
		continue
	}
	return p.table()
}

func (p *parser) alter() []Removal {
	if !p.alteredTable() {
		return nil
	}
	from := p.name()
	for len(p.rest) > 0 {
		if !p.take("RENAME") { // a reserved word, so never a bare name
			p.next()
		} else if !p.take("COLUMN", "INDEX", "KEY") {
			p.take("TO", "AS", "=")
			return []Removal{{from, p.name()}}
		}
	}
	return nil
}

type parser struct{ rest []token }

type token struct {
	text   string
	quoted bool
}

// at reports whether the next token is one of the words or signs.
func (p *parser) at(words ...string) bool {
	return len(p.rest) > 0 && !p.rest[0].quoted && slices.Contains(words, strings.ToUpper(p.rest[0].text))
}

// take passes the next token if it is one of the words or signs.
func (p *parser) take(words ...string) bool {
	if !p.at(words...) {
		return false
	}
	p.next()
	return true
}

func (p *parser) next() (text string) {
	if len(p.rest) > 0 {
		text, p.rest = p.rest[0].text, p.rest[1:]
	}
	return text
}

// table passes TABLE [IF EXISTS]. A TEMPORARY TABLE is none.
func (p *parser) table() bool {
	found := p.take("TABLE", "TABLES")
	p.skipIfExists()
	return found && len(p.rest) > 0
}

func (p *parser) skipIfExists() {
	if p.take("IF") {
		p.take("EXISTS")
	}
}

func (p *parser) name() Name {
	first := p.next()
	if p.take(".") {
		return Name{first, p.next()}
	}
	return Name{Table: first}
}

func tokens(s string, d Dialect) (list []token) {
	inWord := func(c rune) bool { return isInWord(c) || c == '#' && d == Oracle }
	for s != "" {
		switch c := s[0]; {
		case c <= ' ':
			s = s[1:]
		case d == MySQL && (strings.HasPrefix(s, "/*!") || strings.HasPrefix(s, "/*M!")): // the server runs what such a comment holds
			s = strings.TrimLeft(s[strings.IndexByte(s, '!')+1:], "0123456789")
		case strings.HasPrefix(s, "*/"):
			s = s[2:]
		case strings.HasPrefix(s, "/*"):
			_, s, _ = strings.Cut(s[2:], "*/")
		case c == '#' || strings.HasPrefix(s, "--") && (d == Oracle || len(s) == 2 || s[2] <= ' '):
			_, s, _ = strings.Cut(s, "\n")
		case c == '`' || c == '"' || c == '\'':
			var text string
			text, s = cutQuoted(s, d == MySQL && c != '`')
			list = append(list, token{text, true})
		default:
			size := max(len(s)-len(strings.TrimLeftFunc(s, inWord)), 1)
			word := s[:size]
			if d == Oracle {
				word = strings.ToUpper(word)
			}
			list, s = append(list, token{text: word}), s[size:]
		}
	}
	return list
}

func isInWord(c rune) bool {
	return c >= 0x80 || c == '_' || c == '$' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func cutQuoted(s string, escapes bool) (text, rest string) {
	var b strings.Builder
	for i, quote := 1, s[0]; i < len(s); i++ {
		switch more := i+1 < len(s); {
		case more && (s[i] == quote && s[i+1] == quote || s[i] == '\\' && escapes):
			i++
		case s[i] == quote:
			return b.String(), s[i+1:]
		}
		b.WriteByte(s[i])
	}
	return b.String(), ""
}

// SplitID splits a table's id as Debezium quotes it: "shop"."orders".
func SplitID(id string) (parts []string) {
	for part := range strings.SplitSeq(strings.TrimSuffix(strings.TrimPrefix(id, `"`), `"`), `"."`) {
		parts = append(parts, strings.ReplaceAll(part, `""`, `"`))
	}
	return parts
}

package ddl

import "strings"

// Edit is a clause of an ALTER TABLE that adds, drops or renames a column.
type Edit struct {
	// From is empty for a column that is added, and To for one that is dropped. MySQL finds From in any case.
	From, To string
	// Conditional marks IF EXISTS and IF NOT EXISTS: the clause may have done nothing.
	Conditional bool
}

// Edits returns what an ALTER TABLE does to the names of its columns, in order.
func Edits(statement string, d Dialect) (edits []Edit) {
	p := parser{tokens(statement, d)}
	if !p.take("ALTER") || !p.alteredTable() {
		return nil
	}
	p.name()
	if p.take("WAIT") {
		p.next()
	}
	p.take("NOWAIT")
	for len(p.rest) > 0 {
		if d == Oracle {
			edits = append(edits, p.oracleClause()...)
		} else {
			edits = append(edits, p.mysqlClause()...)
			p.skipItem()
			p.next()
		}
	}
	return edits
}

// notColumns are the words after ADD, DROP or RENAME that begin something else. A column of such a name is quoted.
var notColumns = []string{"CONSTRAINT", "PRIMARY", "UNIQUE", "FOREIGN", "CHECK", "INDEX", "KEY", "FULLTEXT", "SPATIAL", "PARTITION"}

func (p *parser) mysqlClause() []Edit {
	switch {
	case p.take("ADD"):
		if p.take("COLUMN") || p.atColumn() {
			return p.columns(true)
		}
	case p.take("DROP"):
		if p.take("COLUMN") || p.atColumn() {
			return p.columns(false)
		}
	case p.take("CHANGE"):
		p.take("COLUMN")
		return p.renaming()
	case p.take("RENAME") && p.take("COLUMN"):
		return p.renaming()
	}
	return nil
}

// oracleClause reads one clause or skips one token, as Oracle puts no commas between clauses. Its verbs are reserved words.
func (p *parser) oracleClause() []Edit {
	switch {
	case p.take("ADD"):
		if p.atColumn() {
			return p.columns(true)
		}
	case p.take("DROP"), p.takeAll("SET", "UNUSED"):
		if p.take("COLUMN") || p.at("(") {
			return p.columns(false)
		}
	case p.takeAll("RENAME", "COLUMN"):
		return p.renaming()
	default:
		p.next()
	}
	return nil
}

func (p *parser) atColumn() bool {
	ahead := *p
	return !ahead.take(notColumns...) && !ahead.takeAll("PERIOD", "FOR") && !ahead.takeAll("SYSTEM", "VERSIONING") &&
		!ahead.takeAll("VECTOR", "INDEX") && !ahead.takeAll("VECTOR", "KEY") && !ahead.takeAll("SUPPLEMENTAL", "LOG")
}

// columns reads one column, or a list in brackets.
func (p *parser) columns(added bool) (edits []Edit) {
	conditional := p.condition()
	edit := func() {
		e := Edit{From: p.column(), Conditional: conditional}
		if added {
			e.From, e.To = "", e.From
		}
		if e.From != e.To {
			edits = append(edits, e)
		}
	}
	if !p.take("(") {
		edit()
		return edits
	}
	for more := true; more; more = p.take(",") {
		if p.atColumn() {
			edit()
		}
		p.skipItem()
	}
	p.take(")")
	return edits
}

func (p *parser) renaming() []Edit {
	e := Edit{Conditional: p.condition()}
	e.From = p.column()
	p.take("TO")
	e.To = p.column()
	if e.From == e.To || e.From == "" || e.To == "" {
		return nil
	}
	return []Edit{e}
}

func (p *parser) condition() bool {
	return p.takeAll("IF", "EXISTS") || p.takeAll("IF", "NOT", "EXISTS")
}

// column reads a column's name, which MariaDB lets a table's name come before.
func (p *parser) column() string {
	name := p.next()
	for p.take(".") {
		name = p.next()
	}
	return name
}

// skipItem stops at the comma or the bracket that ends an item of a list.
func (p *parser) skipItem() {
	for depth := 0; len(p.rest) > 0 && (depth > 0 || !p.at(",", ")")); p.next() {
		if p.at("(") {
			depth++
		} else if p.at(")") {
			depth--
		}
	}
}

// takeAll passes the next tokens if they are these words, in order.
func (p *parser) takeAll(words ...string) bool {
	if len(p.rest) < len(words) {
		return false
	}
	for i, word := range words {
		if p.rest[i].quoted || !strings.EqualFold(p.rest[i].text, word) {
			return false
		}
	}
	p.rest = p.rest[len(words):]
	return true
}

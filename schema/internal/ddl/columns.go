package ddl

import "strings"

// Edit is a clause of an ALTER TABLE that adds, drops or renames a column.
type Edit struct {
	// From is empty for a column that is added, and To for one that is dropped. MySQL finds From in any case.
	From, To string
	// Conditional marks IF EXISTS and IF NOT EXISTS: the clause may have done nothing.
	Conditional bool
	// Computed marks a column that is added with values which no constant gives: a generated one, or one whose default is an expression.
	Computed bool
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
			e.From, e.To, e.Computed = "", e.From, p.computes()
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

// computes looks at the definition of a column, without passing it.
func (p *parser) computes() bool {
	ahead := *p
	ahead.skipItem()
	definition := parser{p.rest[:len(p.rest)-len(ahead.rest)]}
	for len(definition.rest) > 0 {
		switch {
		case definition.take("AS", "GENERATED"):
			return true
		case definition.take("DEFAULT"):
			return !definition.atConstant()
		case definition.take("("): // the members of an ENUM, or a CHECK with a CAST in it
			for definition.skipItem(); definition.take(","); {
				definition.skipItem()
			}
		default:
			definition.next()
		}
	}
	return false
}

// atConstant also takes a word before a quoted text, as in _utf8mb4'a' and DATE '2024-01-01'.
func (p *parser) atConstant() bool {
	p.takeAll("ON", "NULL")
	return len(p.rest) == 0 || p.rest[0].quoted || p.at("NULL", "TRUE", "FALSE") || strings.ContainsAny(p.rest[0].text[:1], "0123456789+-.") ||
		len(p.rest) > 1 && p.rest[1].quoted
}

// MovesRows reports whether an ALTER TABLE takes a partition's rows out of its table, or brings some in.
func MovesRows(statement string, d Dialect) bool {
	p := parser{tokens(statement, d)}
	if !p.take("ALTER") || !p.alteredTable() {
		return false
	}
	p.name()
	return p.take("DROP", "TRUNCATE", "EXCHANGE", "CONVERT", "IMPORT") && p.take("PARTITION", "SUBPARTITION", "TABLE", "TABLESPACE")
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

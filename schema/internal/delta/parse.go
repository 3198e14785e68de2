package delta

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/lakesink/lakesink/schema/internal/scan"
)

var kindsByName = map[string]Kind{
	"BOOLEAN": Boolean, "BOOL": Boolean,
	"TINYINT": TinyInt, "BYTE": TinyInt,
	"SMALLINT": SmallInt, "SHORT": SmallInt,
	"INT": Int, "INTEGER": Int,
	"BIGINT": BigInt, "LONG": BigInt,
	"FLOAT": Float, "REAL": Float,
	"DOUBLE":  Double,
	"DECIMAL": Decimal, "DEC": Decimal, "NUMERIC": Decimal,
	"STRING": String, "VARCHAR": String, "CHAR": String, "CHARACTER": String,
	"BINARY":    Binary,
	"DATE":      Date,
	"TIMESTAMP": Timestamp, "TIMESTAMP_LTZ": Timestamp,
	"TIMESTAMP_NTZ": TimestampNTZ,
	"VARIANT":       Variant,
	"ARRAY":         Array, "MAP": Map, "STRUCT": Struct,
}

// ParseType reads a type as Databricks prints it or a person writes it: in any case, with aliases and nesting.
func ParseType(text string) (Type, error) {
	p := typeParser{rest: text}
	t := p.parse(0)
	p.skipSpace()
	if p.rest != "" {
		p.fail(fmt.Errorf("unexpected %.20q", p.rest))
	}
	if p.err != nil {
		return Type{}, fmt.Errorf("type %.200q: %w", text, p.err)
	}
	return t, nil
}

// typeParser keeps its first error and drops the remaining input, so that the grammar reads straight through.
type typeParser struct {
	rest string
	err  error
}

func (p *typeParser) fail(err error) {
	if p.err == nil {
		p.err = err
	}
	p.rest = ""
}

func (p *typeParser) parse(depth int) Type {
	if depth > scan.MaxDepth {
		p.fail(scan.ErrTooDeep)
	}
	name := p.word()
	if strings.EqualFold(name, "TIME") {
		return Type{Kind: String, TimeOfDay: true}
	}
	t := Type{Kind: kindsByName[strings.ToUpper(name)]}
	switch t.Kind {
	case 0:
		p.fail(fmt.Errorf("%.40q is not one of %s", name, strings.Join(KindNames[1:], ", ")))
	case Decimal:
		t.Precision, t.Scale = p.decimalSize()
	case String:
		if p.take("(") {
			t.Length = p.number()
			p.expect(")")
		}
		if p.keyword("COLLATE") {
			p.word()
		}
	case Array:
		p.expect("<")
		t.Elem = new(p.parse(depth + 1))
		p.expect(">")
	case Map:
		p.expect("<")
		t.Key = new(p.parse(depth + 1))
		p.expect(",")
		t.Elem = new(p.parse(depth + 1))
		p.expect(">")
	case Struct:
		t.Fields = p.fields(depth)
	default:
	}
	return t
}

func (p *typeParser) decimalSize() (precision, scale int) {
	if !p.take("(") {
		return 10, 0
	}
	precision = p.number()
	if p.take(",") {
		scale = p.number()
	}
	p.expect(")")
	if precision < 1 || precision > MaxPrecision || scale > precision {
		p.fail(errors.New("a DECIMAL has a precision of 1 to 38, and a scale no larger than that"))
	}
	return precision, scale
}

func (p *typeParser) fields(depth int) []Field {
	p.expect("<")
	if p.take(">") {
		return nil
	}
	var fields []Field
	seen := map[string]bool{}
	for more := true; more; more = p.take(",") {
		name := p.fieldName()
		if seen[strings.ToLower(name)] {
			p.fail(fmt.Errorf("field %q appears twice", name))
		}
		seen[strings.ToLower(name)] = true
		p.take(":")
		fields = append(fields, Field{name, p.parse(depth + 1)})
		if p.keyword("NOT") && !p.keyword("NULL") {
			p.fail(errors.New("expected NULL after NOT"))
		}
		if p.keyword("COMMENT") {
			p.skipComment()
		}
	}
	p.expect(">")
	return fields
}

func (p *typeParser) fieldName() string {
	var name string
	if p.take("`") {
		name = p.quotedName()
	} else if i := strings.IndexAny(p.rest, ":,<>('"); i >= 0 && p.rest[i] == ':' {
		// DESCRIBE prints any name without quotes.
		name, p.rest = strings.TrimSpace(p.rest[:i]), p.rest[i:]
	} else {
		name = p.word()
	}
	switch {
	case name == "":
		p.fail(errors.New("a field has no name"))
	case strings.Contains(name, "${"):
		p.fail(errors.New("a field's name cannot hold ${, which Databricks replaces even inside quotes"))
	}
	return name
}

func (p *typeParser) quotedName() string {
	var name strings.Builder
	for {
		part, rest, ok := strings.Cut(p.rest, "`")
		if !ok {
			p.fail(errors.New("a backtick is not closed"))
			return ""
		}
		name.WriteString(part)
		p.rest, ok = strings.CutPrefix(rest, "`")
		if !ok {
			return name.String()
		}
		name.WriteByte('`')
	}
}

func (p *typeParser) skipComment() {
	p.expect("'")
	for i := 0; i < len(p.rest); i++ {
		switch p.rest[i] {
		case '\\':
			i++
		case '\'':
			p.rest = p.rest[i+1:]
			return
		}
	}
	p.fail(errors.New("a comment is not closed"))
}

func (p *typeParser) skipSpace() { p.rest = strings.TrimSpace(p.rest) }

func (p *typeParser) word() string {
	p.skipSpace()
	rest := strings.TrimLeftFunc(p.rest, func(r rune) bool {
		return r == '_' || r == '.' || unicode.IsLetter(r) || unicode.IsDigit(r)
	})
	word := p.rest[:len(p.rest)-len(rest)]
	p.rest = rest
	return word
}

func (p *typeParser) keyword(want string) bool {
	before := p.rest
	if strings.EqualFold(p.word(), want) {
		return true
	}
	p.rest = before
	return false
}

func (p *typeParser) number() int {
	word := p.word()
	n, err := strconv.Atoi(word)
	if err != nil {
		p.fail(fmt.Errorf("expected a number, found %.20q", word))
	}
	return n
}

func (p *typeParser) take(token string) (ok bool) {
	p.skipSpace()
	p.rest, ok = strings.CutPrefix(p.rest, token)
	return ok
}

func (p *typeParser) expect(token string) {
	if !p.take(token) {
		p.fail(fmt.Errorf("expected %q, found %.20q", token, p.rest))
	}
}

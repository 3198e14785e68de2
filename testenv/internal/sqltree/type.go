package sqltree

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Type is a Databricks SQL type.
type Type struct {
	Name        string  // upper case, never an alias
	Size, Scale int     // of a DECIMAL, CHAR or VARCHAR
	Fields      []Field // a STRUCT's fields, an ARRAY's element, or a MAP's key and value
}

// Field is a part of a type, or a column of a result.
type Field struct {
	Name string
	Type Type
}

var typeAliases = map[string]string{
	"BYTE": "TINYINT", "SHORT": "SMALLINT", "INTEGER": "INT", "LONG": "BIGINT", "REAL": "FLOAT",
	"DEC": "DECIMAL", "NUMERIC": "DECIMAL", "TIMESTAMP_LTZ": "TIMESTAMP",
}

// ParseType reads a type from its text.
func ParseType(text string) (Type, error) {
	ns, err := Parse(text)
	if err != nil {
		return Type{}, err
	}
	c := Walk(ns)
	t := c.Type()
	return t, c.End()
}

// Type consumes a type.
func (c *Cursor) Type() Type {
	name := strings.ToUpper(c.Ident())
	t := Type{Name: cmp.Or(typeAliases[name], name)}
	switch t.Name {
	case "BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE",
		"STRING", "BINARY", "DATE", "TIMESTAMP", "TIMESTAMP_NTZ", "VARIANT", "VOID":
	case "CHAR", "VARCHAR":
		c.Each(func(c *Cursor) { t.Size = c.Int() })
	case "DECIMAL":
		t.Size = 10
		if c.Peek().Kind == Group {
			c.Each(func(c *Cursor) {
				if t.Size = c.Int(); c.Accept(",") {
					t.Scale = c.Int()
				}
			})
		}
		if t.Size > 38 || t.Scale > t.Size {
			c.Stop(Errorf("DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", "%s is out of range: a decimal has at most 38 digits.", t))
		}
	case "ARRAY":
		c.Expect("<")
		t.Fields = []Field{{Type: c.Type()}}
		c.Expect(">")
	case "MAP":
		c.Expect("<")
		key := c.Type()
		c.Expect(",")
		t.Fields = []Field{{Type: key}, {Type: c.Type()}}
		c.Expect(">")
	case "STRUCT":
		c.Expect("<")
		for more := true; more; more = c.Accept(",") {
			name := c.Ident()
			c.Accept(":")
			t.Fields = append(t.Fields, Field{Name: name, Type: c.Type()})
			c.Accept("NOT NULL")
		}
		c.Expect(">")
	default:
		c.Stop(Errorf("UNSUPPORTED_DATATYPE", "Unsupported data type %q.", name))
	}
	return t
}

// Has reports whether t is, or holds, the named type.
func (t Type) Has(name string) bool {
	return t.Name == name || slices.ContainsFunc(t.Fields, func(f Field) bool { return f.Type.Has(name) })
}

// String spells t as a statement's manifest does. The text is valid SQL.
func (t Type) String() string { return t.spell(strings.ToUpper, " ") }

// Lower spells t as Unity Catalog and DESCRIBE do.
func (t Type) Lower() string { return t.spell(strings.ToLower, "") }

func (t Type) spell(setCase func(string) string, space string) string {
	name := setCase(t.Name)
	switch {
	case t.Name == "DECIMAL":
		return fmt.Sprintf("%s(%d,%d)", name, t.Size, t.Scale)
	case t.Size > 0:
		return fmt.Sprintf("%s(%d)", name, t.Size)
	case t.Fields == nil:
		return name
	}
	parts := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		parts[i] = f.Type.spell(setCase, space)
		if t.Name == "STRUCT" {
			parts[i] = quoteIfNeeded(f.Name) + ":" + space + parts[i]
		}
	}
	return name + "<" + strings.Join(parts, ","+space) + ">"
}

func quoteIfNeeded(name string) string {
	if name == "" || isDigit(name[0]) || slices.ContainsFunc([]byte(name), func(c byte) bool { return !isWordByte(c) }) {
		return Name(name).String()
	}
	return name
}

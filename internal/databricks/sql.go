package databricks

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lakesink/lakesink/internal/catalog"
)

const maxNameLength = 255

// Ident is the name of a column or of a struct's field.
type Ident string

// String returns the name quoted for SQL.
func (i Ident) String() string { return catalog.Quote(string(i)) }

// Check returns an error if no quoting can carry the name to a warehouse unchanged.
func (i Ident) Check() error {
	if err := checkText(string(i)); err != nil {
		return fmt.Errorf("the name %q %w", shorten(string(i), 80), err)
	}
	return nil
}

func checkText(s string) error {
	switch {
	case s == "":
		return errors.New("is empty")
	case !utf8.ValidString(s):
		return errors.New("is not UTF-8")
	case utf8.RuneCountInString(s) > maxNameLength:
		return fmt.Errorf("is longer than %d characters", maxNameLength)
	case strings.Contains(s, "${"):
		return errors.New("holds ${, which a warehouse reads as a variable even inside quotes")
	case strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) && r != '\t' && r != '\n' }):
		return errors.New("holds a control character")
	}
	return nil
}

// Name is the full name of a table or a volume.
type Name struct {
	Catalog, Schema, Table string
}

// ParseName reads table, schema.table or catalog.schema.table, with or without backticks. What is left out comes
// from catalog and schema. Names are stored in lower case, and so is the result.
func ParseName(text, catalog, schema string) (Name, error) {
	parts := strings.Split(text, ".") // no part can hold a dot, even in backticks
	if len(parts) > 3 {
		return Name{}, fmt.Errorf("%q is not of the form catalog.schema.table", shorten(text, 80))
	}
	parts = append([]string{catalog, schema}[:3-len(parts)], parts...)
	for i, part := range parts {
		part = strings.TrimSpace(part)
		if len(part) >= 2 && part[0] == '`' && part[len(part)-1] == '`' {
			part = strings.ReplaceAll(part[1:len(part)-1], "``", "`")
		}
		parts[i] = strings.ToLower(part)
	}
	name := Name{parts[0], parts[1], parts[2]}
	return name, name.Check()
}

// String returns the dotted name, for people.
func (n Name) String() string { return catalog.Name(n).String() }

// SQL returns the quoted name.
func (n Name) SQL() string { return catalog.Name(n).SQL() }

func (n Name) schemaSQL() string {
	return Ident(n.Catalog).String() + "." + Ident(n.Schema).String()
}

// Check returns an error if Unity Catalog would refuse a part of the name.
func (n Name) Check() error {
	for _, part := range [...]struct{ what, name string }{
		{"catalog", n.Catalog}, {"schema", n.Schema}, {"table", n.Table},
	} {
		if err := CheckObjectName(part.name); err != nil {
			return fmt.Errorf("the %s name %w", part.what, err)
		}
	}
	return nil
}

// CheckObjectName returns an error if Unity Catalog would refuse s as the name of a catalog, schema, table or volume.
func CheckObjectName(s string) error {
	err := checkText(s)
	if i := strings.IndexAny(s, ". /\t\n"); err == nil && i >= 0 {
		err = fmt.Errorf("holds %q, which Databricks allows in no object's name", s[i])
	}
	if err != nil {
		return fmt.Errorf("%q %w", shorten(s, 80), err)
	}
	return nil
}

// A doubled quote means different things on different versions, so the backslash is the only safe escape.
// Variables are substituted before parsing, even inside strings, unless the brace is escaped.
var stringEscapes = strings.NewReplacer(
	`\`, `\\`,
	`'`, `\'`,
	`${`, `$\{`,
	"\x00", `\u0000`,
	"\n", `\n`,
	"\r", `\r`,
)

// Quote returns s as a string literal.
func Quote(s string) string {
	return "'" + stringEscapes.Replace(s) + "'"
}

package query

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

// NewTable is a table that someone has described in a form.
type NewTable struct {
	Catalog string `json:"catalog"`
	Schema  string `json:"schema"`
	Name    string `json:"name"`
	Columns []struct {
		Name     string `json:"name"`
		Type     string `json:"type"`
		Nullable bool   `json:"nullable"`
		Key      bool   `json:"key"`
	} `json:"columns"`
}

// SQL returns the statement that creates it. No text of the form gets there unquoted, or unparsed.
func (t NewTable) SQL() (string, error) {
	name := databricks.Name{Catalog: t.Catalog, Schema: t.Schema, Table: t.Name}
	if err := name.Check(); err != nil {
		return "", err
	}
	if len(t.Columns) == 0 {
		return "", errors.New("a table needs a column")
	}
	var lines, keys []string
	mapped := false
	for i, c := range t.Columns {
		ident := databricks.Ident(c.Name)
		typ, err := schema.ParseType(c.Type)
		if err = errors.Join(ident.Check(), err); err == nil && c.Key && c.Nullable {
			err = errors.New("a key cannot be nullable")
		}
		if err != nil {
			return "", fmt.Errorf("column %d: %w", i+1, err)
		}
		line := ident.String() + " " + typ.String()
		if !c.Nullable {
			line += " NOT NULL"
		}
		if lines = append(lines, line); c.Key {
			keys = append(keys, ident.String())
		}
		mapped = mapped || strings.ContainsAny(c.Name, " ,;{}()=\n\t") // Parquet takes none of these
	}
	if len(keys) > 0 {
		lines = append(lines, fmt.Sprintf("CONSTRAINT %s PRIMARY KEY (%s)", databricks.Ident("pk_"+t.Name), strings.Join(keys, ", ")))
	}
	sql := fmt.Sprintf("CREATE TABLE %s (\n  %s\n) USING DELTA", name.SQL(), strings.Join(lines, ",\n  "))
	if mapped {
		sql += "\nTBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
	}
	return sql, nil
}

package query

import (
	"errors"
	"fmt"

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
	table := databricks.TableDef{Name: name}
	for i, c := range t.Columns {
		typ, err := schema.ParseType(c.Type)
		err = errors.Join(databricks.Ident(c.Name).Check(), err)
		if err == nil && c.Key && c.Nullable {
			err = errors.New("a key cannot be nullable")
		}
		if err != nil {
			return "", fmt.Errorf("column %d: %w", i+1, err)
		}
		table.Columns = append(table.Columns, databricks.ColumnDef{Name: c.Name, Type: typ, NotNull: !c.Nullable})
		if c.Key {
			table.PrimaryKey = append(table.PrimaryKey, c.Name)
		}
	}
	return table.SQL(), nil
}

package databricks

import (
	"context"
	"slices"
	"strings"
)

// InHiveMetastore reports whether a catalog is the legacy one, of which Unity Catalog's API knows nothing.
func InHiveMetastore(catalog string) bool { return strings.EqualFold(catalog, "hive_metastore") }

// describe reads a table through the warehouse. DESCRIBE does not show NOT NULL, so every column seems nullable.
func (c *Client) describe(ctx context.Context, name Name) (*Table, error) {
	description, err := c.Query(ctx, "DESCRIBE TABLE EXTENDED "+name.SQL())
	if class := errorIn(err).Class; class == "TABLE_OR_VIEW_NOT_FOUND" || class == "SCHEMA_NOT_FOUND" {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	properties, err := c.Query(ctx, "SHOW TBLPROPERTIES "+name.SQL())
	if err != nil {
		return nil, err
	}
	table := parseDescription(description.Rows)
	for _, row := range properties.Rows {
		table.Properties[cell(row, 0)] = cell(row, 1)
	}
	return table, nil
}

// parseDescription reads the columns, which come first, and the section of details.
func parseDescription(rows [][]*string) *Table {
	table := &Table{Properties: map[string]string{}}
	section := "columns"
	for _, row := range rows {
		name, value := cell(row, 0), cell(row, 1)
		switch {
		case value == "" && (name == "" || name[0] == '#'): // a column has a type, even if its name begins with #
			section = name
		case section == "columns":
			table.Columns = append(table.Columns, Column{Name: name, Type: value, Nullable: true})
		case section != "# Detailed Table Information":
		case name == "Type":
			table.Type = strings.ToUpper(value)
		case name == "Provider":
			table.Format = strings.ToUpper(value)
		}
	}
	return table
}

func (c *Client) hiveSchemaExists(ctx context.Context, name Name) (bool, error) {
	schemas, err := c.Query(ctx, "SHOW SCHEMAS IN "+Ident(name.Catalog).String())
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(schemas.Rows, func(row []*string) bool { return strings.EqualFold(cell(row, 0), name.Schema) }), nil
}

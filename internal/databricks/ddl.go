package databricks

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/schema"
)

// ColumnDef is a column to create.
type ColumnDef struct {
	Name    string
	Type    schema.Type
	NotNull bool
}

// SQL returns the column as CREATE TABLE and ADD COLUMNS list it.
func (c ColumnDef) SQL() string {
	text := Ident(c.Name).String() + " " + c.Type.String()
	if c.NotNull {
		text += " NOT NULL"
	}
	return text
}

// TableDef is a Delta table to create.
type TableDef struct {
	Name        Name
	IfNotExists bool
	Columns     []ColumnDef
	PrimaryKey  []string // left out where Databricks refuses one: in hive_metastore, or with a nullable column
	ClusterBy   []string
	Properties  map[string]string
}

// SQL returns the CREATE TABLE statement. It adds the properties that the columns' names and the clustering need.
func (t TableDef) SQL() string {
	properties := map[string]string{}
	maps.Copy(properties, t.Properties)
	hasKey := len(t.PrimaryKey) > 0 && !InHiveMetastore(t.Name.Catalog)
	var lines []string
	var fields []schema.Field
	for _, c := range t.Columns {
		isColumn := func(name string) bool { return strings.EqualFold(name, c.Name) }
		lines, fields = append(lines, c.SQL()), append(fields, schema.Field{Name: c.Name, Type: c.Type})
		if catalog.NeedsColumnMapping(c.Name, &c.Type) {
			properties["delta.columnMapping.mode"] = "name"
		}
		if !c.NotNull && slices.ContainsFunc(t.PrimaryKey, isColumn) {
			hasKey = false
		}
	}
	maps.Copy(properties, catalog.StatsFor(fields, properties, t.ClusterBy))
	if hasKey {
		lines = append(lines, KeyConstraint(t.Name, t.PrimaryKey))
	}

	sql := "CREATE TABLE "
	if t.IfNotExists {
		sql += "IF NOT EXISTS "
	}
	sql += t.Name.SQL() + " (\n  " + strings.Join(lines, ",\n  ") + "\n) USING DELTA"
	if len(t.ClusterBy) > 0 {
		sql += "\nCLUSTER BY (" + IdentList(t.ClusterBy) + ")"
	}
	if len(properties) > 0 {
		sql += "\nTBLPROPERTIES " + PropertyList(properties)
	}
	return sql
}

// KeyConstraint returns a primary key as CREATE TABLE and ADD list it. Its name must be unique in the schema, where a table that
// was renamed may keep the one that it had, and how Databricks makes one up is not documented. So it has a random end.
// See https://learn.microsoft.com/en-us/azure/databricks/sql/language-manual/sql-ref-syntax-ddl-create-table-constraint.
func KeyConstraint(table Name, columns []string) string {
	name := Ident(fmt.Sprintf("pk_%.200s_%08x", table.Table, rand.Uint32()))
	return fmt.Sprintf("CONSTRAINT %s PRIMARY KEY (%s)", name, IdentList(columns))
}

// IdentList returns the names quoted, with commas between them.
func IdentList(names []string) string {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, Ident(name).String())
	}
	return strings.Join(quoted, ", ")
}

// PropertyList returns what follows TBLPROPERTIES, sorted by key. It adds the copies that outlast redaction.
func PropertyList(properties map[string]string) string {
	properties = catalog.WithEscapes(properties)
	var each []string
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		each = append(each, Quote(key)+" = "+Quote(properties[key]))
	}
	return "(" + strings.Join(each, ", ") + ")"
}

package databricks

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/schema"
)

// columnsWithStats is how many leading columns Delta keeps statistics for by default. Clustering needs them.
const columnsWithStats = 32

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
	for i, c := range t.Columns {
		isColumn := func(name string) bool { return strings.EqualFold(name, c.Name) }
		lines = append(lines, c.SQL())
		if catalog.NeedsColumnMapping(c.Name, &c.Type) {
			properties["delta.columnMapping.mode"] = "name"
		}
		if i >= columnsWithStats && slices.ContainsFunc(t.ClusterBy, isColumn) {
			properties["delta.dataSkippingStatsColumns"] = IdentList(t.ClusterBy)
		}
		if !c.NotNull && slices.ContainsFunc(t.PrimaryKey, isColumn) {
			hasKey = false
		}
	}
	if hasKey {
		name := []rune("pk_" + t.Name.Table)
		constraint := Ident(name[:min(len(name), maxNameLength)])
		lines = append(lines, fmt.Sprintf("CONSTRAINT %s PRIMARY KEY (%s)", constraint, IdentList(t.PrimaryKey)))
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

// IdentList returns the names quoted, with commas between them.
func IdentList(names []string) string {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, Ident(name).String())
	}
	return strings.Join(quoted, ", ")
}

// PropertyList returns what follows TBLPROPERTIES, sorted by key.
func PropertyList(properties map[string]string) string {
	var each []string
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		each = append(each, Quote(key)+" = "+Quote(properties[key]))
	}
	return "(" + strings.Join(each, ", ") + ")"
}

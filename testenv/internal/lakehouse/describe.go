package lakehouse

import (
	"context"
	"maps"
	"regexp"
	"slices"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

func answer(r *Result) action {
	return func(context.Context) (*Result, error) { return r, nil }
}

func (j *Job) describe(c *sqltree.Cursor) action {
	c.Accept("TABLE")
	extended := c.Accept("EXTENDED")
	t := j.table(c)
	r := textResult("col_name", "data_type", "comment")
	addColumn := func(column Column) {
		var comment any
		if column.Comment != "" {
			comment = column.Comment
		}
		r.add(column.Name, column.Type.Lower(), comment)
	}
	addSection := func(title string, names []string) {
		if len(names) > 0 {
			r.add(title, "", "")
			r.add("# col_name", "data_type", "comment")
		}
		for _, name := range names {
			if i := t.Index(name); i >= 0 {
				addColumn(t.Columns[i])
			}
		}
	}
	for _, column := range t.Columns {
		addColumn(column)
	}
	addSection("# Partition Information", t.PartitionBy)
	addSection("# Clustering Information", t.ClusterBy)
	if extended {
		r.add("", "", "")
		r.add("# Detailed Table Information", "", "")
		r.add("Table", t.Name.Base(), "")
		if r.add("Type", t.Type(), ""); !t.View {
			r.add("Provider", "delta", "")
		}
	}
	return answer(r)
}

// Type is MANAGED or VIEW.
func (t *Table) Type() string {
	if t.View {
		return "VIEW"
	}
	return "MANAGED"
}

// sensitive is Spark's spark.redaction.regex, and the word that Databricks adds: https://github.com/delta-io/delta/issues/1540.
var sensitive = regexp.MustCompile(`(?i)secret|password|token|access[.]?key|user`)

func (j *Job) show(c *sqltree.Cursor) action {
	// within consumes the optional IN name.
	within := func(kind Kind) Name {
		fallback, err := j.qualify([]string{"_"}, nameSizes[kind]+1)
		c.Stop(err)
		name := fallback.Parent()
		if c.Accept("IN") || c.Accept("FROM") {
			name = j.name(c, nameSizes[kind])
		}
		if !j.lake.Has(kind, name) {
			c.Stop(notFound(kind, name))
		}
		return name
	}
	list := func(column string, kind Kind, parent Name) action {
		r := textResult(column)
		for _, name := range j.lake.List(kind, parent) {
			r.add(name.Base())
		}
		return answer(r)
	}
	switch {
	case c.Accept("CREATE TABLE"):
		t, r := j.table(c), textResult("createtab_stmt")
		if c.Err() == nil {
			r.add(t.definition())
		}
		return answer(r)
	case c.Accept("TBLPROPERTIES"):
		t, r := j.table(c), textResult("key", "value")
		for _, key := range slices.Sorted(maps.Keys(t.Properties)) {
			value := t.Properties[key]
			if sensitive.MatchString(key) || sensitive.MatchString(value) {
				value = "*********(redacted)"
			}
			r.add(key, value)
		}
		return answer(r)
	case c.Accept("TABLES"):
		r := textResult("database", "tableName", "isTemporary")
		r.Columns[2].Type.Name = "BOOLEAN"
		for _, t := range j.lake.Tables(within(Schema)) {
			r.add(t.Name.Parent().Base(), t.Name.Base(), false)
		}
		return answer(r)
	case c.Accept("SCHEMAS"), c.Accept("DATABASES"):
		return list("databaseName", Schema, within(Catalog))
	case c.Accept("CATALOGS"):
		return list("catalog", Catalog, "")
	}
	c.Fail("CATALOGS, SCHEMAS, TABLES, TBLPROPERTIES or CREATE TABLE")
	return nil
}

// informationSchema spells a catalog's tables or columns view as a subquery.
func (j *Job) informationSchema(c *sqltree.Cursor, view Name) sqltree.Nodes {
	names := []string{"table_catalog", "table_schema", "table_name"}
	switch view.Base() {
	case "tables":
		names = append(names, "table_type")
	case "columns":
		names = append(names, "column_name", "ordinal_position", "is_nullable", "full_data_type")
	default:
		c.Stop(tableNotFound(view))
	}
	var rows []sqltree.Nodes
	addRow := func(values ...sqltree.Node) {
		cells := make([]sqltree.Nodes, len(values))
		for i, value := range values {
			cells[i] = sqltree.Join(value, "AS", names[i])
		}
		rows = append(rows, sqltree.Join("SELECT", cells))
	}
	text := sqltree.Literal
	for _, schema := range j.lake.List(Schema, view.Parent().Parent()) {
		for _, t := range j.lake.Tables(schema) {
			p := t.Name.Parts()
			if view.Base() != "columns" {
				addRow(text(p[0]), text(p[1]), text(p[2]), text(t.Type()))
				continue
			}
			for i, column := range t.Columns {
				nullable := map[bool]string{true: "NO", false: "YES"}[column.NotNull]
				addRow(text(p[0]), text(p[1]), text(p[2]), text(column.Name), number(i), text(nullable), text(column.Type.Lower()))
			}
		}
	}
	// A first row that is filtered out gives an empty view its columns.
	addRow(slices.Repeat([]sqltree.Node{sqltree.Parens("NULL")}, len(names))...)
	union := sqltree.Join(rows[len(rows)-1], "WHERE false")
	for _, row := range rows[:len(rows)-1] {
		union = append(union, sqltree.Join("UNION ALL", row)...)
	}
	return sqltree.Join(sqltree.Parens(union))
}

package lakehouse

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// explain answers with the engine's own plan, in the one cell that a warehouse sends. Every mode gives the plain one.
func (j *Job) explain(ctx context.Context, c *sqltree.Cursor) action {
	if c.Peek().Is("EXTENDED", "CODEGEN", "COST", "FORMATTED") {
		c.Next()
	}
	var stmt sqltree.Nodes
	if verb := writeVerb(c); verb != "" {
		stmt = sqltree.Join(verb, j.deltaTable(c).Name.Physical())
	} else if !opensQuery(c.Peek()) {
		c.Fail("a query or a write")
	}
	stmt = sqltree.Join("EXPLAIN", stmt, j.query(ctx, c))
	return func(ctx context.Context) (*Result, error) {
		plan, err := j.lake.engine.Run(ctx, stmt)
		if err != nil {
			return nil, err
		}
		r := textResult("plan")
		r.add(plan.Rows[0][len(plan.Columns)-1])
		return r, nil
	}
}

// definition spells a table or a view as SHOW CREATE TABLE does.
func (t *Table) definition() string {
	names := func(names []string) string {
		quoted := make([]string, len(names))
		for i, name := range names {
			quoted[i] = sqltree.Name(name).String()
		}
		return "(" + strings.Join(quoted, ", ") + ")"
	}
	literal := func(text string) string { return sqltree.Join(sqltree.Literal(text)).String() }
	name := sqltree.Name(t.Name.Parts()...)
	if t.View {
		return fmt.Sprintf("CREATE VIEW %s\nAS %s\n", name, t.Query)
	}

	var columns, properties []string
	for _, c := range t.Columns {
		column := sqltree.Name(c.Name).String() + " " + c.Type.String()
		if c.NotNull {
			column += " NOT NULL"
		}
		if c.Comment != "" {
			column += " COMMENT " + literal(c.Comment)
		}
		columns = append(columns, column)
	}
	if t.Key != nil {
		columns = append(columns, "CONSTRAINT "+sqltree.Name(t.KeyName).String()+" PRIMARY KEY "+names(t.Key))
	}
	text := fmt.Sprintf("CREATE TABLE %s (\n  %s)\nUSING delta\n", name, strings.Join(columns, ",\n  "))
	if t.PartitionBy != nil {
		text += "PARTITIONED BY " + names(t.PartitionBy) + "\n"
	}
	if t.ClusterBy != nil {
		text += "CLUSTER BY " + names(t.ClusterBy) + "\n"
	}
	for _, key := range slices.Sorted(maps.Keys(t.Properties)) {
		if key != "clusteringColumns" {
			properties = append(properties, literal(key)+" = "+literal(t.Properties[key]))
		}
	}
	if properties != nil {
		text += "TBLPROPERTIES (\n  " + strings.Join(properties, ",\n  ") + ")\n"
	}
	return text
}

package lakehouse

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// bind replaces parameter markers with their values, in place.
func (j *Job) bind(ns sqltree.Nodes) error {
	for i, n := range ns {
		if err := j.bind(n.Kids); err != nil {
			return err
		}
		if n.Kind != sqltree.Marker && !n.Is("?") {
			continue
		}
		at := slices.IndexFunc(j.req.Parameters, func(p Parameter) bool { return p.Name == n.Text })
		if at < 0 {
			return sqltree.Errorf("UNBOUND_SQL_PARAMETER", "Found the unbound parameter: %s.", n.Text)
		}
		p := j.req.Parameters[at]
		t, err := sqltree.ParseType(cmp.Or(p.Type, "STRING"))
		if err != nil || t.Fields != nil {
			return sqltree.Errorf("INVALID_PARAMETER_MARKER_VALUE.INVALID_DATA_TYPE", "The parameter %s cannot have the type %s.", p.Name, p.Type)
		}
		value := sqltree.Join("NULL")
		if p.Value != nil {
			value = sqltree.Join(sqltree.Literal(*p.Value))
		}
		typeNodes, _ := sqltree.Parse(t.String())
		ns[i] = sqltree.Parens("CAST", sqltree.Parens(value, "AS", typeNodes))
	}
	return nil
}

// query consumes the rest of a statement, and returns it with the engine's
// names for the tables and files that it reads.
func (j *Job) query(ctx context.Context, c *sqltree.Cursor) sqltree.Nodes {
	resolved, err := j.resolve(ctx, c.Rest())
	c.Stop(err)
	return resolved
}

func (j *Job) resolve(ctx context.Context, ns sqltree.Nodes) (sqltree.Nodes, error) {
	out := make(sqltree.Nodes, 0, len(ns))
	selects, inFrom := false, false
	for c := sqltree.Walk(ns); !c.Done(); {
		before, n := out.At(len(out)-1), c.Next()
		if n.Kind == sqltree.Group {
			if before.Is("AS") && out.At(len(out)-3).Is("WITH", "RECURSIVE", ",") {
				j.ctes = append(j.ctes, strings.ToLower(out.At(len(out)-2).Text))
			}
			kids, err := j.resolve(ctx, n.Kids)
			if err != nil {
				return nil, err
			}
			n.Kids = kids
		}
		out = append(out, n)

		source := false
		switch {
		case before.Is("."):
		case n.Is("SELECT"):
			selects, inFrom = true, false
		case n.Is("FROM"): // but not in IS DISTINCT FROM or extract(.. FROM ..)
			source = selects && !before.Is("DISTINCT")
			inFrom = inFrom || source
		case n.Is("WHERE", "GROUP", "ORDER", "HAVING", "WINDOW", "LIMIT", "LATERAL"):
			inFrom = false
		default:
			source = n.Is("JOIN", "USING") || inFrom && n.Is(",")
		}
		if source && c.Peek().IsName() && !c.Peek().Is("VALUES", "LATERAL") {
			out = append(out, j.source(ctx, c)...)
		}
		if err := c.Err(); err != nil {
			return nil, err
		}
	}
	return out, nil
}

// source consumes what a query reads from: a table, a file or a function.
func (j *Job) source(ctx context.Context, c *sqltree.Cursor) sqltree.Nodes {
	parts := c.Name()
	first := strings.ToLower(parts[0])
	switch {
	case len(parts) == 1 && c.Peek().Kind == sqltree.Group:
		return j.tableFunction(ctx, c, first)
	case len(parts) == 1 && slices.Contains(j.ctes, first):
		return sqltree.Name(first)
	case len(parts) == 2 && first == "parquet":
		return j.file(ctx, c, parts[1])
	}
	name, err := j.qualify(parts, 3)
	c.Stop(err)
	if name.Parent().Base() == "information_schema" && name.InUnityCatalog() {
		return j.informationSchema(c, name)
	}
	j.pin(c, j.lake.Table(name))
	return j.readable(c, name)
}

func (j *Job) readable(c *sqltree.Cursor, name Name) sqltree.Nodes {
	if j.lake.Table(name) == nil {
		c.Stop(tableNotFound(name))
		return nil
	}
	c.Stop(j.need("SELECT", name))
	return name.Physical()
}

func (j *Job) tableFunction(ctx context.Context, c *sqltree.Cursor, function string) sqltree.Nodes {
	args := c.Peek().Kids
	switch function {
	case "range", "explode":
		return sqltree.Join(function)
	case "read_files":
		c.Next()
		if !slices.ContainsFunc(args.Split(","), func(arg sqltree.Nodes) bool { return arg.At(0).Is("format") && arg.At(2).Text == "parquet" }) {
			c.Fail("read_files(path, format => 'parquet')")
		}
		return j.file(ctx, c, args.At(0).Text)
	case "table_changes":
		c.Next()
		text, err := sqltree.Parse(args.At(0).Text)
		if err != nil {
			c.Stop(err)
			return nil
		}
		inner := sqltree.Walk(text)
		physical := j.readable(inner, j.name(inner, 3))
		c.Stop(inner.End())
		return sqltree.Join(function, sqltree.Parens(sqltree.Literal(physical.String()), args[1:]))
	}
	c.Stop(sqltree.Errorf("UNRESOLVABLE_TABLE_VALUED_FUNCTION", "Could not resolve `%s` to a table-valued function.", function))
	return nil
}

func (j *Job) file(ctx context.Context, c *sqltree.Cursor, path string) sqltree.Nodes {
	local, err := j.openPath(ctx, path)
	c.Stop(err)
	return sqltree.Nodes{{Kind: sqltree.File, Text: local}}
}

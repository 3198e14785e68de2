package duck

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// mergeStatement is a MERGE in its parts.
type mergeStatement struct {
	target, source, on sqltree.Nodes // the first two with their aliases
	targetName         string
	arms               []mergeArm
}

// mergeArm is WHEN when THEN action.
type mergeArm struct{ when, action sqltree.Nodes }

func (a mergeArm) matched() bool { return a.when.At(0).Is("MATCHED") }

func (a mergeArm) conditional() bool {
	return slices.ContainsFunc(a.when, func(n sqltree.Node) bool { return n.Is("AND") })
}

// merge runs the MERGE whose text follows MERGE INTO at c.
func (e *Engine) merge(ctx context.Context, tx tx, t *lakehouse.Table, c *sqltree.Cursor) (*lakehouse.Result, error) {
	m := readMerge(c, t)
	if err := c.End(); err != nil {
		return nil, err
	}
	if len(m.arms) == 1 && m.arms[0].matched() && !m.arms[0].conditional() && m.arms[0].action.At(0).Is("DELETE") {
		// The one MERGE in which Delta lets several source rows match a target row.
		n, err := tx.exec(ctx, "DELETE FROM", m.target, "USING", m.source, "WHERE", m.on)
		return lakehouse.MergeCounts(0, n, 0), err
	}
	if err := m.refuseMultipleMatches(ctx, tx); err != nil {
		return nil, m.explain(ctx, e, err)
	}

	stmt := sqltree.Join("MERGE INTO", m.target, "USING", m.source, "ON", m.on)
	for _, arm := range m.arms {
		stmt = append(stmt, sqltree.Join("WHEN", arm.when, "THEN", arm.action)...)
	}
	result, err := tx.query(ctx, stmt, "RETURNING merge_action")
	if err != nil {
		return nil, m.explain(ctx, e, err)
	}
	counts := map[any]int64{}
	for _, row := range result.Rows {
		counts[row[0]]++
	}
	return lakehouse.MergeCounts(counts["UPDATE"], counts["DELETE"], counts["INSERT"]), nil
}

// refuseMultipleMatches applies Delta's rule, which looks at ON alone. DuckDB
// counts only the matches that an arm takes, which is the same if one takes all.
func (m *mergeStatement) refuseMultipleMatches(ctx context.Context, tx tx) error {
	if !slices.ContainsFunc(m.arms, mergeArm.matched) ||
		slices.ContainsFunc(m.arms, func(a mergeArm) bool { return a.matched() && !a.conditional() }) {
		return nil
	}
	failure := sqltree.Errorf(multipleMatches, "Cannot perform Merge as multiple source rows matched and attempted to modify the same target row.")
	return tx.refuse(ctx, failure, m.target, "JOIN", m.source, "ON", m.on,
		"GROUP BY", sqltree.Name(m.targetName, "rowid"), "HAVING count(*) > 1")
}

// explain classifies a failure. Delta has classes of its own for an unknown
// column outside the source, and for an overflow that no CAST asked for.
func (m *mergeStatement) explain(ctx context.Context, e *Engine, err error) error {
	err = classify(err)
	failure, ok := errors.AsType[*sqltree.Error](err)
	if !ok {
		return err
	}
	sourceIsSound := func() bool {
		_, err := e.Run(ctx, sqltree.Join("SELECT * FROM", m.source))
		return err == nil
	}
	casts := slices.ContainsFunc(m.arms, func(a mergeArm) bool { return strings.Contains(strings.ToUpper(a.action.String()), "CAST (") })
	switch {
	case strings.HasPrefix(failure.Class, "UNRESOLVED_COLUMN") && sourceIsSound():
		failure.Class = "DELTA_MERGE_UNRESOLVED_EXPRESSION"
	case failure.Class == "CAST_OVERFLOW" && !casts && sourceIsSound():
		failure.Class = "DELTA_CAST_OVERFLOW_IN_TABLE_WRITE"
	}
	return err
}

func readMerge(c *sqltree.Cursor, t *lakehouse.Table) *mergeStatement {
	name := c.Name()
	m := &mergeStatement{targetName: cmp.Or(c.Alias("USING"), name[len(name)-1])}
	m.target = sqltree.Join(sqltree.Name(name...), "AS", sqltree.Name(m.targetName))
	c.Expect("USING")
	var sourceName string
	for !c.Done() && !c.Peek().Is("ON") {
		n := c.Next()
		if m.source = append(m.source, n); n.IsName() {
			sourceName = n.Text
		}
	}
	c.Expect("ON")
	clauses := c.Rest().Split("WHEN")
	m.on = clauses[0]
	lastKind := 0
	for _, clause := range clauses[1:] {
		parts := clause.Split("THEN")
		if len(parts) != 2 {
			c.Fail("WHEN ... THEN")
			break
		}
		arm := mergeArm{parts[0], translateAction(parts[1], t, sourceName)}
		kind := 1
		if arm.matched() {
			kind = 0
		} else if arm.when.At(3).Is("SOURCE") {
			kind = 2
		}
		if kind < lastKind {
			c.Fail("WHEN MATCHED, WHEN NOT MATCHED and WHEN NOT MATCHED BY SOURCE in that order")
		}
		m.arms, lastKind = append(m.arms, arm), kind
	}
	return m
}

// translateAction spells out *, and drops the table's alias from the columns
// that are set, where DuckDB does not take it.
func translateAction(action sqltree.Nodes, t *lakehouse.Table, source string) sqltree.Nodes {
	var names, values, assignments []sqltree.Nodes
	if action.At(len(action) - 1).Is("*") {
		for _, column := range t.Columns {
			name, value := sqltree.Name(column.Name), sqltree.Name(source, column.Name)
			names, values, assignments = append(names, name), append(values, value), append(assignments, sqltree.Join(name, "=", value))
		}
		if action.At(0).Is("UPDATE") {
			return sqltree.Join("UPDATE SET", assignments)
		}
		return sqltree.Join("INSERT", sqltree.Parens(names), "VALUES", sqltree.Parens(values))
	}
	unqualified := func(list sqltree.Nodes) []sqltree.Nodes {
		items := list.Split(",")
		for i, item := range items {
			if item.At(1).Is(".") {
				items[i] = item[2:]
			}
		}
		return items
	}
	switch {
	case action.At(0).Is("UPDATE") && action.At(1).Is("SET"):
		return sqltree.Join("UPDATE SET", unqualified(action[2:]))
	case action.At(0).Is("INSERT") && action.At(1).Kind == sqltree.Group:
		return sqltree.Join("INSERT", sqltree.Parens(unqualified(action[1].Kids)), action[2:])
	}
	return action
}

package duck

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Write implements lakehouse.Engine.
func (e *Engine) Write(ctx context.Context, t *lakehouse.Table, stmt sqltree.Nodes, _ func() error) (result *lakehouse.Result, err error) {
	operation := strings.ToUpper(stmt[0].Text)
	err = e.transact(ctx, func(tx tx) error {
		c := sqltree.Walk(stmt)
		var n int64
		removes := true // changes or deletes rows that the table had
		switch {
		case c.Accept("MERGE INTO"):
			result, err = e.merge(ctx, tx, t, c)
			removes = err == nil && result.Rows[0][0] != result.Rows[0][3]
		case c.Accept("INSERT OVERWRITE"):
			n, err = overwrite(ctx, tx, c)
			operation, result = "WRITE", lakehouse.InsertCounts(n)
		case c.Accept("INSERT INTO"):
			n, err = tx.exec(ctx, stmt)
			operation, result, removes = "WRITE", lakehouse.InsertCounts(n), false
		default:
			n, err = tx.exec(ctx, stmt)
			result = lakehouse.ChangeCounts(n)
		}
		if err != nil {
			return err
		}
		if removes && enabled(t, "delta.appendOnly") {
			return sqltree.Errorf("DELTA_CANNOT_MODIFY_APPEND_ONLY", "This table is configured to only allow appends.")
		}
		return checkRows(ctx, tx, t)
	})
	if err != nil {
		return nil, err
	}
	if operation == "WRITE" || result.Rows[0][0] != int64(0) { // Delta skips an empty commit
		e.record(t, operation)
	}
	return result, nil
}

func overwrite(ctx context.Context, tx tx, c *sqltree.Cursor) (int64, error) {
	table := sqltree.Name(c.Name()...)
	var columns sqltree.Nodes
	if next := c.Peek(); next.Kind == sqltree.Group && !next.Kids.At(0).Is("SELECT", "WITH", "VALUES") {
		columns = sqltree.Join(c.Next())
	}
	// The query may read the table, so its rows are put aside first.
	if _, err := tx.exec(ctx, "CREATE TEMP TABLE replacement AS", c.Rest()); err != nil {
		return 0, err
	}
	if _, err := tx.exec(ctx, "DELETE FROM", table); err != nil {
		return 0, err
	}
	n, err := tx.exec(ctx, "INSERT INTO", table, columns, "SELECT * FROM replacement")
	if err == nil {
		_, err = tx.exec(ctx, "DROP TABLE replacement")
	}
	return n, err
}

const checkPrefix = "delta.constraints."

// checkRows enforces CHECK constraints and the lengths of CHAR and VARCHAR.
func checkRows(ctx context.Context, tx tx, t *lakehouse.Table) error {
	for _, key := range slices.Sorted(maps.Keys(t.Properties)) {
		if name, ok := strings.CutPrefix(key, checkPrefix); ok {
			failure := sqltree.Errorf("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "CHECK constraint %s (%s) violated by row with values.", name, t.Properties[key])
			if err := check(ctx, tx, t, t.Properties[key], failure); err != nil {
				return err
			}
		}
	}
	for _, column := range t.Columns {
		if column.Type.Name == "CHAR" || column.Type.Name == "VARCHAR" {
			failure := sqltree.Errorf("DELTA_EXCEED_CHAR_VARCHAR_LIMIT", "A value of %s exceeds the length of %s.", column.Name, column.Type)
			err := tx.refuse(ctx, failure, t.Name.Physical(), "WHERE length", sqltree.Parens(sqltree.Name(column.Name)), ">", strconv.Itoa(column.Type.Size))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// check returns failure unless condition is true of every row: to Delta, NULL is a violation.
func check(ctx context.Context, tx tx, t *lakehouse.Table, condition string, failure error) error {
	ns, err := sqltree.Parse(condition)
	if err != nil {
		return err
	}
	return tx.refuse(ctx, failure, t.Name.Physical(), "WHERE", sqltree.Parens(ns), "IS NOT TRUE")
}

// Package lakehouse is the SQL side of the stand-in workspace. It keeps what
// Unity Catalog would (names, volumes, primary keys, privileges), maps names
// and paths, and leaves the rows to an Engine.
package lakehouse

import (
	"context"
	"strconv"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Engine stores tables and runs Databricks SQL whose table names and file
// paths are already its own. Failures are *sqltree.Error where a class is known.
type Engine interface {
	// Run runs a query, or DDL for a schema or a view.
	Run(ctx context.Context, stmt sqltree.Nodes) (*Result, error)
	// Write runs an INSERT, UPDATE, DELETE or MERGE on t and returns its counts.
	// A Concurrent engine calls pause, unless nil, just before it commits, and
	// gives up if that fails.
	Write(ctx context.Context, t *Table, stmt sqltree.Nodes, pause func() error) (*Result, error)
	// Maintain runs one of Delta's own commands, such as DESCRIBE HISTORY, on t.
	Maintain(ctx context.Context, t *Table, command string, rest sqltree.Nodes) (*Result, error)
	// Create and Alter leave in t the columns and properties that the table then has.
	Create(ctx context.Context, t *Table) error
	Alter(ctx context.Context, t *Table, action sqltree.Nodes) error
	Drop(ctx context.Context, t *Table) error
	// Replace gives a table another definition and the rows of a query, which may read it, in one commit. t has that
	// query's columns. pause is as for Write.
	Replace(ctx context.Context, t *Table, query sqltree.Nodes, pause func() error) error
	// Concurrent reports whether statements may change one table at once.
	Concurrent() bool
	Close() error
}

// Result is a statement's rows. A cell is nil, a bool, an int64, a float64, a
// string (also for DECIMAL and VARIANT), a []byte, a time.Time, or an []any of
// an array's elements, a struct's fields, or a map's keys and values in turn.
type Result struct {
	Columns []sqltree.Field
	Rows    [][]any
}

// InsertCounts is the result of an INSERT.
func InsertCounts(n int64) *Result {
	return counts([]string{"affected", "inserted"}, n, n)
}

// ChangeCounts is the result of an UPDATE or a DELETE.
func ChangeCounts(n int64) *Result { return counts([]string{"affected"}, n) }

// MergeCounts is the result of a MERGE.
func MergeCounts(updated, deleted, inserted int64) *Result {
	return counts([]string{"affected", "updated", "deleted", "inserted"}, updated+deleted+inserted, updated, deleted, inserted)
}

func counts(names []string, values ...any) *Result {
	r := &Result{Rows: [][]any{values}}
	for _, name := range names {
		r.Columns = append(r.Columns, sqltree.Field{Name: "num_" + name + "_rows", Type: sqltree.Type{Name: "BIGINT"}})
	}
	return r
}

// textResult makes an empty result with STRING columns.
func textResult(names ...string) *Result {
	r := &Result{}
	for _, name := range names {
		r.Columns = append(r.Columns, sqltree.Field{Name: name, Type: sqltree.Type{Name: "STRING"}})
	}
	return r
}

func (r *Result) add(cells ...any) { r.Rows = append(r.Rows, cells) }

func number(n int) sqltree.Node { return sqltree.Node{Kind: sqltree.Number, Text: strconv.Itoa(n)} }

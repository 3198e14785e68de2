// Package duck is the quick engine: DuckDB in this process, made to follow
// Delta's rules and to fail with Spark's error classes.
package duck

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Engine is a lakehouse.Engine that keeps its tables in memory.
type Engine struct {
	db *sql.DB

	mu      sync.Mutex
	history map[string][]commit // by table id
}

type commit struct {
	at        time.Time
	operation string
}

// Open starts an empty database, which spills to dir.
func Open(ctx context.Context, dir string) (*Engine, error) {
	db, err := sql.Open("duckdb", "")
	if err != nil {
		return nil, fmt.Errorf("open DuckDB: %w", err)
	}
	db.SetMaxIdleConns(16)
	_, err = db.ExecContext(ctx, `
		SET GLOBAL autoinstall_known_extensions = false;
		SET GLOBAL enable_external_file_cache = false;
		SET GLOBAL ieee_floating_point_ops = false;
		SET GLOBAL TimeZone = 'UTC';
		SET GLOBAL default_null_order = 'NULLS_FIRST_ON_ASC_LAST_ON_DESC';
		SET GLOBAL temp_directory = `+quoteString(dir))
	if err == nil {
		err = defineFunctions(ctx, db)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("set up DuckDB: %w", err), db.Close())
	}
	return &Engine{db: db, history: map[string][]commit{}}, nil
}

// Close drops the database.
func (e *Engine) Close() error { return e.db.Close() }

// Concurrent is false: DuckDB's conflicts are not Delta's, so writers take turns.
func (*Engine) Concurrent() bool { return false }

// Run implements lakehouse.Engine.
func (e *Engine) Run(ctx context.Context, stmt sqltree.Nodes) (*lakehouse.Result, error) {
	text, err := translate(stmt)
	if err != nil {
		return nil, err
	}
	rows, err := e.db.QueryContext(ctx, text)
	if err != nil {
		return nil, classify(err)
	}
	defer rows.Close()
	result, err := readResult(rows)
	return result, classify(err)
}

// Maintain implements lakehouse.Engine, for DESCRIBE HISTORY alone.
func (e *Engine) Maintain(_ context.Context, t *lakehouse.Table, command string, rest sqltree.Nodes) (*lakehouse.Result, error) {
	if command != "DESCRIBE HISTORY" {
		return nil, needsSpark(command)
	}
	result := &lakehouse.Result{Columns: []sqltree.Field{
		{Name: "version", Type: sqltree.Type{Name: "BIGINT"}},
		{Name: "timestamp", Type: sqltree.Type{Name: "TIMESTAMP"}},
		{Name: "operation", Type: sqltree.Type{Name: "STRING"}},
	}}
	e.mu.Lock()
	defer e.mu.Unlock()
	for version, c := range slices.Backward(e.history[t.ID]) {
		result.Rows = append(result.Rows, []any{int64(version), c.at, c.operation})
	}
	c := sqltree.Walk(rest)
	if c.Accept("LIMIT") {
		result.Rows = result.Rows[:min(c.Int(), len(result.Rows))]
	}
	return result, c.End()
}

func (e *Engine) record(t *lakehouse.Table, operation string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.history[t.ID] = append(e.history[t.ID], commit{time.Now(), operation})
}

// transact commits what change does, or none of it.
func (e *Engine) transact(ctx context.Context, change func(tx) error) error {
	// The transaction outlives ctx, so that a cancellation cannot hide its outcome.
	t, err := e.db.BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return classify(err)
	}
	if err := change(tx{t}); err != nil {
		_ = t.Rollback()
		return classify(err)
	}
	return classify(t.Commit())
}

// tx runs Databricks SQL, given as the parts for sqltree.Join, in a transaction.
type tx struct{ *sql.Tx }

// exec returns the number of rows changed.
func (t tx) exec(ctx context.Context, parts ...any) (int64, error) {
	text, err := translate(sqltree.Join(parts...))
	if err != nil {
		return 0, err
	}
	result, err := t.ExecContext(ctx, text)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// query returns the rows of a statement.
func (t tx) query(ctx context.Context, parts ...any) (*lakehouse.Result, error) {
	text, err := translate(sqltree.Join(parts...))
	if err != nil {
		return nil, err
	}
	rows, err := t.QueryContext(ctx, text)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	return readResult(rows)
}

// refuse returns failure if SELECT 1 FROM parts has a row.
func (t tx) refuse(ctx context.Context, failure error, parts ...any) error {
	result, err := t.query(ctx, "SELECT 1 FROM", sqltree.Join(parts...), "LIMIT 1")
	if err == nil && len(result.Rows) > 0 {
		return failure
	}
	return err
}

func needsSpark(what string) error {
	return sqltree.Errorf("UNSUPPORTED_FEATURE", "The duckdb engine does not support %s. Use the spark engine.", what)
}

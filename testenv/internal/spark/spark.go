// Package spark is the engine that has the last word: Apache Spark with Delta
// Lake, in a JVM of its own.
package spark

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Engine is a lakehouse.Engine that keeps real Delta tables.
type Engine struct{ driver *driver }

// Open starts Spark in dir, after fetching it if need be. It is tuned for large tables or for small ones.
func Open(ctx context.Context, dir string, large bool) (*Engine, error) {
	d, err := startDriver(ctx, dir, large)
	if err != nil {
		return nil, err
	}
	return &Engine{d}, nil
}

// Close stops Spark.
func (e *Engine) Close() error {
	e.driver.process.Stop(os.Kill)
	return nil
}

// Concurrent is true: writers race, and Delta decides.
func (*Engine) Concurrent() bool { return true }

// Raw runs Spark SQL as it is.
func (e *Engine) Raw(ctx context.Context, sql string) (*lakehouse.Result, error) {
	return decode(e.driver.run(ctx, sql, nil))
}

// Run implements lakehouse.Engine.
func (e *Engine) Run(ctx context.Context, stmt sqltree.Nodes) (*lakehouse.Result, error) {
	return e.Raw(ctx, stmt.String())
}

// Maintain implements lakehouse.Engine.
func (e *Engine) Maintain(ctx context.Context, t *lakehouse.Table, command string, rest sqltree.Nodes) (*lakehouse.Result, error) {
	return e.Run(ctx, sqltree.Join(command, t.Name.Physical(), rest))
}

// Write implements lakehouse.Engine.
func (e *Engine) Write(ctx context.Context, t *lakehouse.Table, stmt sqltree.Nodes, pause func() error) (*lakehouse.Result, error) {
	result, err := decode(e.driver.run(ctx, stmt.String(), pause))
	if err != nil || len(result.Rows) > 0 {
		return result, err
	}
	// A warehouse counts the rows of an INSERT. Spark leaves that to the history.
	history, err := e.Maintain(context.WithoutCancel(ctx), t, "DESCRIBE HISTORY", sqltree.Join("LIMIT 10"))
	if err != nil {
		return nil, err
	}
	return lakehouse.InsertCounts(lastInserted(history)), nil
}

// lastInserted returns the number of rows of the newest INSERT in a table's history.
func lastInserted(history *lakehouse.Result) int64 {
	column := func(name string) int {
		return slices.IndexFunc(history.Columns, func(f sqltree.Field) bool { return f.Name == name })
	}
	for _, row := range history.Rows {
		metrics, _ := row[column("operationMetrics")].([]any)
		if at := slices.Index(metrics, any("numOutputRows")); at >= 0 && row[column("operation")] == "WRITE" {
			n, _ := strconv.ParseInt(metrics[at+1].(string), 10, 64)
			return n
		}
	}
	return 0
}

// Create implements lakehouse.Engine.
func (e *Engine) Create(ctx context.Context, t *lakehouse.Table) error {
	var columns []sqltree.Nodes
	for _, column := range t.Columns {
		definition := sqltree.Join(sqltree.Name(column.Name), sqltree.Node{Kind: sqltree.Symbol, Text: column.Type.String()}, column.Options)
		if column.NotNull {
			definition = sqltree.Join(definition, "NOT NULL")
		}
		if column.Comment != "" {
			definition = sqltree.Join(definition, "COMMENT", sqltree.Literal(column.Comment))
		}
		columns = append(columns, definition)
	}
	stmt := sqltree.Join("CREATE TABLE", t.Name.Physical(), sqltree.Parens(columns), clauses(t))
	return e.define(ctx, t, stmt)
}

// Replace implements lakehouse.Engine.
func (e *Engine) Replace(ctx context.Context, t *lakehouse.Table, query sqltree.Nodes, pause func() error) error {
	stmt := sqltree.Join("CREATE OR REPLACE TABLE", t.Name.Physical(), clauses(t), "AS", query)
	if _, err := e.driver.run(context.WithoutCancel(ctx), stmt.String(), pause); err != nil {
		return err
	}
	return e.readBack(context.WithoutCancel(ctx), t)
}

func clauses(t *lakehouse.Table) sqltree.Nodes {
	var properties []sqltree.Nodes
	for _, key := range slices.Sorted(maps.Keys(t.Properties)) {
		properties = append(properties, sqltree.Join(sqltree.Literal(key), "=", sqltree.Literal(t.Properties[key])))
	}
	return sqltree.Join("USING DELTA",
		clause("CLUSTER BY", names(t.ClusterBy)), clause("PARTITIONED BY", names(t.PartitionBy)), clause("TBLPROPERTIES", properties))
}

func names(columns []string) []sqltree.Nodes {
	var list []sqltree.Nodes
	for _, column := range columns {
		list = append(list, sqltree.Name(column))
	}
	return list
}

func clause(keywords string, list []sqltree.Nodes) sqltree.Nodes {
	if list == nil {
		return nil
	}
	return sqltree.Join(keywords, sqltree.Parens(list))
}

// Alter implements lakehouse.Engine.
func (e *Engine) Alter(ctx context.Context, t *lakehouse.Table, action sqltree.Nodes) error {
	// Delta turns VARIANT on by itself, which Databricks is not known to do.
	if c := sqltree.Walk(action); c.Accept("ADD COLUMNS") || c.Accept("ADD COLUMN") {
		var lacking error
		c.List(func(c *sqltree.Cursor) {
			column, _ := lakehouse.ReadColumn(c)
			lacking = cmp.Or(lacking, t.CheckFeatures(column.Type))
		})
		if lacking != nil {
			return lacking
		}
	}
	return e.define(ctx, t, sqltree.Join("ALTER TABLE", t.Name.Physical(), action))
}

// Drop implements lakehouse.Engine.
func (e *Engine) Drop(ctx context.Context, t *lakehouse.Table) error {
	_, err := e.Run(ctx, sqltree.Join("DROP TABLE", t.Name.Physical()))
	return err
}

// define runs DDL and reads back into t what Delta made of it. It is never cut
// short, or the catalog would no longer describe the table.
func (e *Engine) define(ctx context.Context, t *lakehouse.Table, stmt sqltree.Nodes) error {
	ctx = context.WithoutCancel(ctx)
	if _, err := e.Run(ctx, stmt); err != nil {
		return err
	}
	return e.readBack(ctx, t)
}

func (e *Engine) readBack(ctx context.Context, t *lakehouse.Table) error {
	shape, err := e.driver.run(ctx, "SELECT * FROM "+t.Name.Physical().String()+" LIMIT 0", nil)
	if err != nil {
		return err
	}
	t.Columns = nil
	for _, c := range shape.Columns {
		t.Columns = append(t.Columns, lakehouse.Column{Name: c.Name, Type: parseType(c.Declared), NotNull: !c.Nullable, Comment: c.Comment})
	}

	properties, err := e.Run(ctx, sqltree.Join("SHOW TBLPROPERTIES", t.Name.Physical()))
	if err != nil {
		return err
	}
	t.Properties, t.ClusterBy = map[string]string{}, nil
	for _, row := range properties.Text() {
		t.Properties[*row[0]] = *row[1]
	}
	var paths [][]string
	if text, ok := t.Properties["clusteringColumns"]; ok {
		err = json.Unmarshal([]byte(text), &paths)
	}
	for _, path := range paths {
		t.ClusterBy = append(t.ClusterBy, path[0])
	}
	return err
}

// parseType gives STRING for a type, such as an interval, that travels as text.
func parseType(text string) sqltree.Type {
	t, err := sqltree.ParseType(text)
	if err != nil {
		return sqltree.Type{Name: "STRING"}
	}
	return t
}

func decode(r *reply, err error) (*lakehouse.Result, error) {
	if err != nil {
		return nil, err
	}
	result := &lakehouse.Result{Rows: r.Rows}
	for i, c := range r.Columns {
		t := parseType(c.Type)
		result.Columns = append(result.Columns, sqltree.Field{Name: c.Name, Type: t})
		for _, row := range r.Rows {
			if row[i], err = decodeCell(row[i], t); err != nil {
				return nil, fmt.Errorf("read column %s from Spark: %w", c.Name, err)
			}
		}
	}
	return result, nil
}

// decodeCell undoes encode in Driver.java.
func decodeCell(value any, t sqltree.Type) (_ any, err error) {
	if items, ok := value.([]any); ok {
		if t.Fields == nil {
			return fmt.Sprint(items), nil
		}
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = decodeCell(items[i], t.Fields[i%len(t.Fields)].Type)
		}
		return items, err
	}
	text, ok := value.(string)
	if !ok {
		return value, nil
	}
	switch t.Name {
	case "BOOLEAN":
		return strconv.ParseBool(text)
	case "TINYINT", "SMALLINT", "INT", "BIGINT":
		return strconv.ParseInt(text, 10, 64)
	case "FLOAT", "DOUBLE":
		return strconv.ParseFloat(text, 64)
	case "BINARY":
		return base64.StdEncoding.DecodeString(text)
	case "DATE", "TIMESTAMP", "TIMESTAMP_NTZ":
		var seconds, nanos int64
		_, err := fmt.Sscan(text, &seconds, &nanos)
		return time.Unix(seconds, nanos), err
	}
	return text, nil
}

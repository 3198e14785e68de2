package duck

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Create implements lakehouse.Engine.
func (e *Engine) Create(ctx context.Context, t *lakehouse.Table) error {
	return e.define(ctx, t, "CREATE TABLE", func(tx tx) error { return create(ctx, tx, t) })
}

// Replace implements lakehouse.Engine.
func (e *Engine) Replace(ctx context.Context, t *lakehouse.Table, query sqltree.Nodes, _ func() error) error {
	return e.define(ctx, t, "CREATE OR REPLACE TABLE AS SELECT", func(tx tx) error {
		exec := func(statements ...sqltree.Nodes) (err error) {
			for i := 0; i < len(statements) && err == nil; i++ {
				_, err = tx.exec(ctx, statements[i])
			}
			return err
		}
		table := t.Name.Physical()
		if err := exec(sqltree.Join("CREATE TEMP TABLE replacement AS", query), sqltree.Join("DROP TABLE", table)); err != nil {
			return err
		}
		if err := create(ctx, tx, t); err != nil {
			return err
		}
		if err := exec(sqltree.Join("INSERT INTO", table, "SELECT * FROM replacement"), sqltree.Join("DROP TABLE replacement")); err != nil {
			return err
		}
		return checkRows(ctx, tx, t)
	})
}

func create(ctx context.Context, tx tx, t *lakehouse.Table) error {
	var definitions []sqltree.Nodes
	for i, column := range t.Columns {
		if t.Index(column.Name) != i {
			return sqltree.Errorf("COLUMN_ALREADY_EXISTS", "The column `%s` already exists.", column.Name)
		}
		for _, feature := range lakehouse.FeaturesOf(column.Type) {
			t.Properties[lakehouse.FeaturePrefix+feature] = "supported"
		}
		definitions = append(definitions, defineColumn(column))
	}
	_, err := tx.exec(ctx, "CREATE TABLE", t.Name.Physical(), sqltree.Parens(definitions))
	return err
}

func defineColumn(column lakehouse.Column) sqltree.Nodes {
	definition := sqltree.Join(sqltree.Name(column.Name), verbatim(typeText(column.Type)))
	if column.NotNull {
		return sqltree.Join(definition, "NOT NULL")
	}
	return definition
}

// define commits a change of t's definition, if Delta would allow the outcome.
func (e *Engine) define(ctx context.Context, t *lakehouse.Table, operation string, change func(tx) error) error {
	err := e.transact(ctx, func(tx tx) error {
		if err := change(tx); err != nil {
			return err
		}
		return applyDeltaRules(t)
	})
	if err == nil {
		e.record(t, operation)
	}
	return err
}

// Drop implements lakehouse.Engine.
func (e *Engine) Drop(ctx context.Context, t *lakehouse.Table) error {
	e.mu.Lock()
	delete(e.history, t.ID)
	e.mu.Unlock()
	_, err := e.Run(ctx, sqltree.Join("DROP TABLE", t.Name.Physical()))
	return err
}

// alterations are the forms of ALTER TABLE, with their names in the history.
var alterations = []struct {
	phrase, operation string
	apply             func(*alteration, context.Context)
}{
	{"SET TBLPROPERTIES", "SET TBLPROPERTIES", (*alteration).setProperties},
	{"UNSET TBLPROPERTIES", "UNSET TBLPROPERTIES", (*alteration).unsetProperties},
	{"ADD COLUMNS", "ADD COLUMNS", (*alteration).addColumns},
	{"ADD COLUMN", "ADD COLUMNS", (*alteration).addColumns},
	{"ALTER COLUMN", "CHANGE COLUMN", (*alteration).changeColumn},
	{"RENAME COLUMN", "RENAME COLUMN", (*alteration).renameColumn},
	{"DROP COLUMNS", "DROP COLUMNS", (*alteration).dropColumns},
	{"DROP COLUMN", "DROP COLUMNS", (*alteration).dropColumns},
	{"ADD CONSTRAINT", "ADD CONSTRAINT", (*alteration).addCheck},
	{"DROP CONSTRAINT", "DROP CONSTRAINT", (*alteration).dropCheck},
	{"CLUSTER BY", "CLUSTER BY", (*alteration).cluster},
}

// Alter implements lakehouse.Engine.
func (e *Engine) Alter(ctx context.Context, t *lakehouse.Table, action sqltree.Nodes) error {
	c := sqltree.Walk(action)
	for _, form := range alterations {
		if c.Accept(form.phrase) {
			return e.define(ctx, t, form.operation, func(tx tx) error {
				form.apply(&alteration{c, tx, t}, ctx)
				return c.End()
			})
		}
	}
	return needsSpark("ALTER TABLE " + action.String())
}

// alteration is an ALTER TABLE under way. Failures go to its cursor.
type alteration struct {
	*sqltree.Cursor
	tx tx
	t  *lakehouse.Table
}

func (a *alteration) exec(ctx context.Context, parts ...any) {
	if a.Err() == nil {
		_, err := a.tx.exec(ctx, "ALTER TABLE", a.t.Name.Physical(), sqltree.Join(parts...))
		a.Stop(err)
	}
}

// column consumes the name of one of the table's columns.
func (a *alteration) column(c *sqltree.Cursor) *lakehouse.Column {
	name := c.Ident()
	if i := a.t.Index(name); i >= 0 {
		return &a.t.Columns[i]
	}
	c.Stop(sqltree.Errorf("UNRESOLVED_COLUMN.WITH_SUGGESTION", "A column with name `%s` cannot be resolved.", name))
	return &lakehouse.Column{}
}

func (a *alteration) setProperties(context.Context) {
	maps.Copy(a.t.Properties, lakehouse.ReadProperties(a.Cursor))
}

func (a *alteration) unsetProperties(context.Context) {
	a.Accept("IF EXISTS")
	a.Each(func(c *sqltree.Cursor) { delete(a.t.Properties, lakehouse.ReadPropertyKey(c)) })
}

func (a *alteration) addColumns(ctx context.Context) {
	a.List(func(c *sqltree.Cursor) {
		column, _ := lakehouse.ReadColumn(c)
		if a.t.Index(column.Name) >= 0 {
			c.Stop(sqltree.Errorf("FIELD_ALREADY_EXISTS", "Cannot add column, because `%s` already exists.", column.Name))
		}
		if column.NotNull {
			c.Stop(sqltree.Errorf("DELTA_OPERATION_NOT_ALLOWED", "Operation not allowed: `NOT NULL in ALTER TABLE ADD COLUMNS` is not supported for Delta tables."))
		}
		if c.Err() == nil {
			a.t.Columns = append(a.t.Columns, column)
			a.exec(ctx, "ADD COLUMN", defineColumn(column))
		}
	})
}

func (a *alteration) changeColumn(ctx context.Context) {
	column := a.column(a.Cursor)
	name := sqltree.Name(column.Name)
	switch {
	case a.Accept("TYPE"):
		from, to := column.Type, a.Type()
		if from.String() != to.String() && (!enabled(a.t, "delta.enableTypeWidening") || !widens(from, to)) {
			class := "NOT_SUPPORTED_CHANGE_COLUMN" // Spark refuses before Delta is asked
			if upcasts(from, to) {
				class = "DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP"
			}
			a.Stop(sqltree.Errorf(class, "ALTER TABLE CHANGE COLUMN is not supported for changing column %s from %s to %s.", column.Name, from, to))
		}
		column.Type = to
		a.exec(ctx, "ALTER COLUMN", name, "TYPE", verbatim(typeText(to)))
	case a.Accept("DROP NOT NULL"):
		column.NotNull = false
		a.exec(ctx, "ALTER COLUMN", name, "DROP NOT NULL")
	case a.Accept("SET NOT NULL"):
		column.NotNull = true
		a.exec(ctx, "ALTER COLUMN", name, "SET NOT NULL")
	default:
		a.Expect("COMMENT")
		column.Comment = a.Text()
	}
}

func (a *alteration) renameColumn(ctx context.Context) {
	if !mapsColumns(a.t) {
		a.Stop(sqltree.Errorf("DELTA_UNSUPPORTED_RENAME_COLUMN", "Column rename is not supported for your Delta table: enable column mapping."))
	}
	column := a.column(a.Cursor)
	a.Expect("TO")
	old, name := column.Name, a.Ident()
	if a.t.Index(name) >= 0 {
		a.Stop(sqltree.Errorf("FIELD_ALREADY_EXISTS", "Cannot rename column, because `%s` already exists.", name))
	}
	column.Name = name
	if i := slices.Index(a.t.ClusterBy, old); i >= 0 {
		a.t.ClusterBy[i] = column.Name
	}
	a.exec(ctx, "RENAME COLUMN", sqltree.Name(old), "TO", sqltree.Name(column.Name))
}

func (a *alteration) dropColumns(ctx context.Context) {
	if !mapsColumns(a.t) {
		a.Stop(sqltree.Errorf("DELTA_UNSUPPORTED_DROP_COLUMN", "DROP COLUMN is not supported for your Delta table: enable column mapping."))
	}
	a.List(func(c *sqltree.Cursor) {
		if name := a.column(c).Name; c.Err() == nil {
			a.t.Columns = slices.DeleteFunc(a.t.Columns, func(column lakehouse.Column) bool { return column.Name == name })
			a.exec(ctx, "DROP COLUMN", sqltree.Name(name))
		}
	})
}

func (a *alteration) addCheck(ctx context.Context) {
	name := strings.ToLower(a.Ident())
	a.Expect("CHECK")
	condition := a.Group().String()
	if _, taken := a.t.Properties[checkPrefix+name]; taken {
		a.Stop(sqltree.Errorf("DELTA_CONSTRAINT_ALREADY_EXISTS", "Constraint '%s' already exists.", name))
	}
	a.t.Properties[checkPrefix+name] = condition
	a.Stop(check(ctx, a.tx, a.t, condition,
		sqltree.Errorf("DELTA_NEW_CHECK_CONSTRAINT_VIOLATION", "Rows in %s violate the new CHECK constraint (%s).", a.t.Name, condition)))
}

func (a *alteration) dropCheck(context.Context) {
	mayLack := a.Accept("IF EXISTS")
	name := strings.ToLower(a.Ident())
	if _, found := a.t.Properties[checkPrefix+name]; !found && !mayLack {
		a.Stop(sqltree.Errorf("DELTA_CONSTRAINT_DOES_NOT_EXIST", "Cannot drop nonexistent constraint %s from table %s.", name, a.t.Name))
	}
	delete(a.t.Properties, checkPrefix+name)
}

func (a *alteration) cluster(context.Context) {
	if a.t.ClusterBy = nil; !a.Accept("NONE") {
		a.t.ClusterBy = a.Idents()
	}
}

package lakehouse

import (
	"context"
	"os"
	"strings"

	"github.com/google/uuid"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

var nameSizes = map[Kind]int{Catalog: 1, Schema: 2, Volume: 3}

// readKind consumes CATALOG, SCHEMA or VOLUME, if one comes next.
func readKind(c *sqltree.Cursor) (Kind, bool) {
	if c.Accept("DATABASE") {
		return Schema, true
	}
	for kind := range nameSizes {
		if c.Accept(string(kind)) {
			return kind, true
		}
	}
	return "", false
}

func (j *Job) create(ctx context.Context, c *sqltree.Cursor) action {
	if kind, ok := readKind(c); ok {
		return j.createContainer(c, kind)
	}
	replace := c.Accept("OR REPLACE")
	t := &Table{ID: uuid.NewString(), Properties: map[string]string{}, View: c.Accept("VIEW")}
	if !t.View {
		c.Expect("TABLE")
	}
	mayExist := c.Accept("IF NOT EXISTS")
	t.Name = j.name(c, 3)
	c.Stop(j.lake.checkParent(t.Name))
	if !t.View {
		readDefinition(c, t)
	}
	var query sqltree.Nodes
	if t.Columns == nil {
		c.Expect("AS")
		written := c.Rest()
		var err error
		query, err = j.resolve(ctx, written)
		c.Stop(err)
		t.Query = written.String()
	}
	if old := j.lake.Table(t.Name); replace && query != nil && old != nil && !old.View && !t.View {
		return j.replace(c, old, t, query)
	}

	return func(ctx context.Context) (*Result, error) {
		defer j.lake.lock(t.Name)()
		old := j.lake.Table(t.Name)
		if old != nil && mayExist {
			return nil, nil
		}
		if old != nil && (!replace || old.View != t.View) {
			return nil, sqltree.Errorf("TABLE_OR_VIEW_ALREADY_EXISTS", "Cannot create table or view %s because it already exists.", t.Name)
		}
		if err := j.need("CREATE_TABLE", t.Name.Parent()); err != nil {
			return nil, err
		}
		if err := j.lake.checkKey(t); err != nil {
			return nil, err
		}
		if old != nil {
			if err := j.lake.dropTable(ctx, old); err != nil {
				return nil, err
			}
		}
		return nil, j.lake.createTable(ctx, t, query)
	}
}

// replace is CREATE OR REPLACE TABLE … AS for a table that exists, which keeps its id and its history.
func (j *Job) replace(c *sqltree.Cursor, old, t *Table, query sqltree.Nodes) action {
	c.Stop(j.need("MODIFY", t.Name))
	j.Target, t.ID, t.revision = t.Name, old.ID, old.revision+1
	return func(ctx context.Context) (_ *Result, err error) {
		if !j.lake.engine.Concurrent() {
			defer j.lake.lock(t.Name)()
		}
		if err := j.lake.checkUnchanged(old); err != nil {
			return nil, err
		}
		if t.Columns, err = j.lake.columnsOf(ctx, query); err != nil {
			return nil, err
		}
		if err = j.lake.engine.Replace(ctx, t, query, j.req.Pause); err == nil {
			j.lake.put(t)
		}
		return nil, err
	}
}

func (l *Lakehouse) columnsOf(ctx context.Context, query sqltree.Nodes) (columns []Column, _ error) {
	shape, err := l.engine.Run(ctx, sqltree.Join("SELECT * FROM", sqltree.Parens(query), "LIMIT", number(0)))
	if err != nil {
		return nil, err
	}
	for _, f := range shape.Columns {
		columns = append(columns, Column{Name: f.Name, Type: f.Type})
	}
	return columns, nil
}

func (j *Job) createContainer(c *sqltree.Cursor, kind Kind) action {
	mayExist := c.Accept("IF NOT EXISTS")
	name := j.name(c, nameSizes[kind])
	if c.Accept("COMMENT") {
		c.Text()
	}
	return func(ctx context.Context) (*Result, error) {
		// Unity Catalog asks for the privilege even if there is nothing to create.
		if err := j.need("CREATE_"+string(kind), name.Parent()); err != nil {
			return nil, err
		}
		if !mayExist && j.lake.Has(kind, name) {
			return nil, sqltree.Errorf(string(kind)+"_ALREADY_EXISTS", "Cannot create %s because it already exists.", name)
		}
		return nil, j.lake.Create(ctx, kind, name)
	}
}

// readDefinition consumes the columns and clauses of CREATE TABLE.
func readDefinition(c *sqltree.Cursor, t *Table) {
	if c.Peek().Kind == sqltree.Group {
		c.Each(func(c *sqltree.Cursor) {
			if c.Peek().Is("CONSTRAINT", "PRIMARY") {
				readKey(c, t)
				return
			}
			column, isKey := ReadColumn(c)
			if t.Columns = append(t.Columns, column); isKey {
				t.KeyName, t.Key = t.Name.Base()+"_pk", []string{column.Name}
			}
		})
	}
	for _, key := range t.Key {
		if i := t.Index(key); i >= 0 {
			t.Columns[i].NotNull = true
		}
	}
	for {
		switch {
		case c.Accept("USING"):
			c.Expect("DELTA")
		case c.Accept("CLUSTER BY"):
			t.ClusterBy = c.Idents()
		case c.Accept("PARTITIONED BY"):
			t.PartitionBy = c.Idents()
		case c.Accept("TBLPROPERTIES"):
			t.Properties = ReadProperties(c)
		case c.Accept("COMMENT"):
			c.Text()
		default:
			return
		}
	}
}

// readKey consumes [CONSTRAINT name] PRIMARY KEY (columns).
func readKey(c *sqltree.Cursor, t *Table) {
	if t.Key != nil {
		c.Stop(sqltree.Errorf("MULTIPLE_PRIMARY_KEYS", "The table %s already has a primary key.", t.Name))
	}
	t.KeyName = t.Name.Base() + "_pk"
	if c.Accept("CONSTRAINT") {
		name, err := NewName(c.Ident())
		c.Stop(err)
		t.KeyName = string(name)
	}
	c.Expect("PRIMARY KEY")
	t.Key = c.Idents()
	c.Accept("NOT ENFORCED")
	_ = c.Accept("RELY") || c.Accept("NORELY")
}

func (l *Lakehouse) checkKey(t *Table) error {
	if t.Key == nil {
		return nil
	}
	if !t.Name.InUnityCatalog() {
		return sqltree.Errorf("UC_COMMAND_NOT_SUPPORTED", "Table constraints are only supported in Unity Catalog.")
	}
	for _, key := range t.Key {
		if i := t.Index(key); i < 0 {
			return sqltree.Errorf("UNRESOLVED_COLUMN.WITHOUT_SUGGESTION", "The primary key's column `%s` cannot be resolved.", key)
		} else if !t.Columns[i].NotNull {
			return sqltree.Errorf("INVALID_PARAMETER_VALUE", "Cannot create the primary key `%s` because its column `%s` is nullable.", t.KeyName, key)
		}
	}
	for _, other := range l.Tables(t.Name.Parent()) {
		if other.Name != t.Name && other.KeyName == t.KeyName {
			return sqltree.Errorf("RESOURCE_ALREADY_EXISTS", "Constraint with name '%s' already exists in schema %s.", t.KeyName, t.Name.Parent())
		}
	}
	return nil
}

// createTable makes a table or a view; from a query, if there is one.
func (l *Lakehouse) createTable(ctx context.Context, t *Table, query sqltree.Nodes) (err error) {
	if query != nil {
		if t.Columns, err = l.columnsOf(ctx, query); err != nil {
			return err
		}
	}
	if t.View {
		_, err = l.engine.Run(ctx, sqltree.Join("CREATE VIEW", t.Name.Physical(), "AS", query))
	} else if err = l.engine.Create(ctx, t); err == nil && query != nil {
		if _, err = l.engine.Write(ctx, t, sqltree.Join("INSERT INTO", t.Name.Physical(), query), nil); err != nil {
			_ = l.engine.Drop(ctx, t) // the query's failure is the one to report
		}
	}
	if err == nil {
		l.put(t)
	}
	return err
}

func (j *Job) drop(c *sqltree.Cursor) action {
	if kind, ok := readKind(c); ok {
		mayLack := c.Accept("IF EXISTS")
		name, cascade := j.name(c, nameSizes[kind]), c.Accept("CASCADE")
		return func(ctx context.Context) (*Result, error) {
			if j.lake.Has(kind, name) {
				return nil, j.lake.dropContainer(ctx, kind, name, cascade)
			} else if mayLack {
				return nil, nil
			}
			return nil, notFound(kind, name)
		}
	}
	view := c.Accept("VIEW")
	if !view {
		c.Expect("TABLE")
	}
	mayLack := c.Accept("IF EXISTS")
	name := j.name(c, 3)
	return func(ctx context.Context) (*Result, error) {
		defer j.lake.lock(name)()
		switch t := j.lake.Table(name); {
		case t == nil && mayLack:
			return nil, nil
		case t == nil:
			return nil, tableNotFound(name)
		case t.View != view:
			return nil, sqltree.Errorf("WRONG_COMMAND_FOR_OBJECT_TYPE", "Use DROP VIEW for a view and DROP TABLE for a table: %s.", name)
		default:
			return nil, j.lake.dropTable(ctx, t)
		}
	}
}

func (l *Lakehouse) dropTable(ctx context.Context, t *Table) (err error) {
	if t.View {
		_, err = l.engine.Run(ctx, sqltree.Join("DROP VIEW", t.Name.Physical()))
	} else {
		err = l.engine.Drop(ctx, t)
	}
	if err == nil {
		l.mu.Lock()
		delete(l.tables, t.Name)
		l.mu.Unlock()
	}
	return err
}

func (l *Lakehouse) dropContainer(ctx context.Context, kind Kind, name Name, cascade bool) error {
	inner := map[Kind]Kind{Catalog: Schema, Schema: Volume}[kind]
	children, tables := l.List(inner, name), l.Tables(name)
	if !cascade && len(children)+len(tables) > 0 {
		return sqltree.Errorf(string(kind)+"_NOT_EMPTY", "Cannot drop the %s %s because it contains objects. Use CASCADE.", strings.ToLower(string(kind)), name)
	}
	for _, child := range children {
		if err := l.dropContainer(ctx, inner, child, true); err != nil {
			return err
		}
	}
	for _, t := range tables {
		if err := l.dropTable(ctx, t); err != nil {
			return err
		}
	}
	l.mu.Lock()
	delete(l.containers, container{kind, name})
	l.mu.Unlock()
	var err error
	switch kind {
	case Volume:
		err = os.RemoveAll(l.volumeDir(name))
	case Schema:
		_, err = l.engine.Run(ctx, sqltree.Join("DROP SCHEMA", name.Physical(), "CASCADE"))
	}
	return err
}

package lakehouse

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

func (j *Job) alter(c *sqltree.Cursor) action {
	name := j.deltaTable(c).Name
	c.Stop(j.need("MODIFY", name))
	change := c.Rest()
	return func(ctx context.Context) (*Result, error) {
		defer j.lake.lock(name)()
		old := j.lake.Table(name)
		if old == nil {
			return nil, tableNotFound(name)
		}
		t := old.clone()
		done, err := j.lake.alterKey(t, change)
		if !done {
			err = j.lake.engine.Alter(ctx, t, change)
		}
		if err != nil {
			return nil, err
		}
		// "Any primary keys and foreign keys using the column will be dropped", says the reference of RENAME COLUMN.
		if slices.ContainsFunc(t.Key, func(name string) bool { return t.Index(name) < 0 }) {
			t.KeyName, t.Key = "", nil
		}
		if !maps.Equal(old.Properties, t.Properties) || !reflect.DeepEqual(old.Columns, t.Columns) {
			t.revision++
		}
		j.lake.put(t)
		return nil, nil
	}
}

// alterKey adds or drops the primary key, which engines know nothing of. It
// reports whether the change was of that kind.
func (l *Lakehouse) alterKey(t *Table, change sqltree.Nodes) (bool, error) {
	c := sqltree.Walk(change)
	switch {
	case (change.At(1).Is("PRIMARY") || change.At(1).Is("CONSTRAINT") && change.At(3).Is("PRIMARY")) && c.Accept("ADD"):
		readKey(c, t)
		c.Stop(l.checkKey(t))
		return true, c.End()
	case c.Accept("DROP PRIMARY KEY"),
		t.Key != nil && c.Accept("DROP CONSTRAINT") && strings.EqualFold(change.At(len(change)-1).Text, t.KeyName):
		t.KeyName, t.Key = "", nil
		return true, nil
	}
	if c.Accept("ALTER COLUMN") {
		name := c.Ident()
		if c.Accept("DROP NOT NULL") && slices.ContainsFunc(t.Key, func(key string) bool { return strings.EqualFold(key, name) }) {
			return true, sqltree.Errorf("INVALID_PARAMETER_VALUE", "The column `%s` is in the primary key, and cannot be nullable.", name)
		}
	}
	return false, nil
}

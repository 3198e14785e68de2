package origin

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/origin/fingerprint"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// statementLimit is short, as a table that is being altered may hold a statement up, and the next look will do.
const statementLimit = 10 * time.Second

// engine reads the catalog of one kind of database.
type engine interface {
	// list returns all tables, each without the Name that only Debezium knows.
	list(ctx context.Context) ([]schema.Source, error)
	// describe leaves out the tables that are no longer there. The clock is in microseconds since 1970.
	describe(ctx context.Context, tables []schema.Source) (_ looks, clock int64, _ error)
	// captured returns those of some tables that Debezium may be following.
	captured(ctx context.Context, tables []schema.Source) ([]schema.Source, error)
	// areEmpty reports whether some of a look's files are sure to hold no rows.
	areEmpty(ctx context.Context, files []uint64) (bool, error)
	// lacks reports whether a table that list does not have is gone. name is as batch.SourceName gives it.
	lacks(ctx context.Context, name string) (bool, error)
	// words is how many parts such a name has at the least.
	words() int
	quote(table schema.Source) string
}

type looks map[schema.Source]*fingerprint.Look

// database is a source, and the last look at its catalog.
type database struct {
	engine
	url  string
	conn *diff.Connection // nil until the next look, after a failure

	tables []schema.Source
	looks  looks // of the tables that were wanted; nil for one that is being changed
	clock  int64
	// earliest is how each of those was when this worker first saw it, and appeared says that it was not there at first.
	earliest map[schema.Source]*fingerprint.Fingerprint
	appeared map[schema.Source]bool
	// The tables by how their names end: in a table's property, and as topics.
	byName, byTopic endings
}

// endings has tables by their dotted names, less Debezium's prefix.
type endings map[string]schema.Source

func newDatabase() *database {
	return &database{earliest: map[schema.Source]*fingerprint.Fingerprint{}}
}

func (d *database) connect(ctx context.Context, url string) (err error) {
	if d.conn != nil && d.url == url {
		return nil
	}
	d.disconnect()
	if d.conn, err = diff.Connect(ctx, url, statementLimit); err != nil {
		return err
	}
	if d.url, d.engine = url, (&mysql{conn: d.conn}); d.conn.Engine() == "postgres" {
		d.engine = &postgres{conn: d.conn}
	}
	return nil
}

func (d *database) disconnect() {
	if d.conn != nil {
		d.conn.Close()
		d.conn = nil
	}
}

// refreshList lists the tables again.
func (d *database) refreshList(ctx context.Context, url string) error {
	if err := d.connect(ctx, url); err != nil {
		return err
	}
	tables, err := d.list(ctx)
	if err != nil {
		return err
	}
	byName, byTopic, appeared := endings{}, endings{}, map[schema.Source]bool{}
	for _, table := range tables {
		name := batch.SourceName(table)
		_, known := d.byName[name]
		byName[name], byTopic[topicSuffix(table)], appeared[table] = table, table, d.appeared[table] || !known && d.byName != nil
	}
	d.tables, d.byName, d.byTopic, d.appeared = tables, byName, byTopic, appeared
	return nil
}

// find returns the table that a dotted name ends with, and what comes before that.
func (e endings) find(name string) (table schema.Source, prefix string, ok bool) {
	for i := range name {
		if name[i] != '.' {
			continue
		}
		if table, ok := e[name[i+1:]]; ok {
			return table, name[:i], true
		}
	}
	return table, "", false
}

// look describes some of the tables.
func (d *database) look(ctx context.Context, wanted []schema.Source) error {
	now, clock, err := d.describe(ctx, wanted)
	if err != nil {
		return err
	}
	// MySQL's catalog is not read at one moment, so what has changed counts only if it stays so.
	changed := slices.DeleteFunc(slices.Collect(maps.Keys(now)), func(t schema.Source) bool { return reflect.DeepEqual(now[t], d.looks[t]) })
	again, _, err := d.describe(ctx, changed)
	if err != nil {
		return err
	}
	for _, table := range changed {
		switch look := now[table]; {
		case !reflect.DeepEqual(look, again[table]):
			delete(now, table)
		case d.earliest[table] != nil:
		case d.appeared[table]:
			d.earliest[table] = fingerprint.Original(look)
		default:
			d.earliest[table] = fingerprint.Of(look)
		}
	}
	d.looks, d.clock = now, clock
	return nil
}

// withRows returns those of some tables that have a row.
func (d *database) withRows(ctx context.Context, tables []schema.Source) (map[schema.Source]bool, error) {
	found := map[schema.Source]bool{}
	for some := range slices.Chunk(tables, 50) {
		var tests []string
		for _, table := range some {
			tests = append(tests, fmt.Sprintf("CASE WHEN EXISTS (SELECT 1 FROM %s) THEN 1 END", d.quote(table)))
		}
		rows, err := d.conn.Query(ctx, "SELECT "+strings.Join(tests, ", "))
		if err != nil {
			return nil, err
		}
		for i, table := range some {
			found[table] = rows[0][i] != ""
		}
	}
	return found, nil
}

// topicSuffix returns what Debezium puts after its prefix to name a table's topic.
func topicSuffix(table schema.Source) string {
	table.Name = ""
	return processor.DefaultTopic(table)
}

func numbers(list string) (all []uint64) {
	for text := range strings.FieldsSeq(list) {
		n, _ := strconv.ParseUint(text, 10, 64) // the server wrote it
		all = append(all, n)
	}
	slices.Sort(all)
	return all
}

// Renames asks the database at a URL which of an event's new columns are old ones under another name. Only PostgreSQL can tell,
// and a database that cannot be reached knows of none.
func Renames(ctx context.Context, url string, q batch.RenameQuery) map[string]string {
	if q.Source.Schema == "" {
		return nil
	}
	d := newDatabase()
	if d.connect(ctx, url) != nil {
		return nil
	}
	defer d.disconnect()
	table := q.Source
	table.Name = ""
	if found, _, err := d.describe(ctx, []schema.Source{table}); err == nil && found[table] != nil {
		return found[table].Renames(q)
	}
	return nil
}

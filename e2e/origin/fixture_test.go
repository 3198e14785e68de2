//go:build real

package origin

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/origin"
	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/sink/batch"
	"github.com/lakesink/lakesink/testenv"
	"github.com/lakesink/lakesink/testenv/realstack"
	"github.com/lakesink/lakesink/testenv/recording"
)

var (
	env      *testenv.Env
	postgres *realstack.Postgres
	mariadb  *realstack.MariaDB
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) (err error) {
	ctx := context.Background()
	if env, err = testenv.Up(ctx, testenv.Options{}); err != nil {
		return err
	}
	defer env.Close()
	if postgres, err = realstack.StartPostgres(ctx); err != nil {
		return err
	}
	defer postgres.Close()
	if mariadb, err = realstack.StartMariaDB(ctx); err != nil {
		return err
	}
	defer mariadb.Close()
	m.Run()
	return nil
}

// fixture is a connector that runs in this process, on a schema of its own in a source. Its watcher looks when it is told to.
type fixture struct {
	*testing.T
	name   string // of the connector, the topics' prefix, and the schema on both sides
	url    string
	exec   func(context.Context, string) error
	tables map[string]*debezium.Table

	connector *config.Connector
	processor *processor.Processor
	watcher   *origin.Watcher
	workspace *databricks.Client
}

var fixtures atomic.Int32

func newFixture(t *testing.T, engine string) *fixture {
	f := &fixture{T: t, name: fmt.Sprint("s", fixtures.Add(1)), url: postgres.URL, exec: postgres.Exec, tables: map[string]*debezium.Table{}}
	if engine == "mariadb" {
		f.url, f.exec = mariadb.URL, mariadb.Exec
	}
	f.sql("CREATE SCHEMA " + f.name)
	return f
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// sql runs statements at the source. $t stands for the fixture's table t.
func (f *fixture) sql(statements ...string) {
	f.Helper()
	for _, s := range statements {
		f.must(f.exec(f.Context(), strings.ReplaceAll(s, "$", f.name+".")))
	}
}

// topic makes that of a table, whose columns are as debezium.Columns takes them.
func (f *fixture) topic(name, columns string) *debezium.Table {
	t := debezium.NewTable(f.name+"."+f.name+"."+name, 1, columns)
	t.DB, f.tables[name] = "postgres", t
	if f.url == mariadb.URL {
		t.DB, t.Server = f.name, 1
	}
	f.must(recording.CreateTopics(f.Context(), env.Brokers, map[string]int32{t.Topic: 1}))
	return t
}

func (f *fixture) start(more map[string]string) {
	settings := map[string]string{
		"name": f.name, "topics.regex": f.name + `\.` + f.name + `\..*`, "flush.interval": "1s", "heal.source": "db",
		"databricks.host": env.Workspace.URL, "databricks.token": env.Workspace.Token, "databricks.warehouse.id": env.Workspace.WarehouseID,
		"databricks.catalog": "main", "table.optimize.interval": "off",
	}
	maps.Copy(settings, more)
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	text, err := json.Marshal(map[string]any{
		"bootstrap.servers": strings.Join(env.Brokers, ","), "sources.db": f.url, "connectors": []any{settings},
	})
	f.must(err)
	file, err := config.Parse("test.json", text)
	f.must(err)
	f.connector = file.Connectors[0]
	f.workspace, err = databricks.New(f.connector.Workspace, nil)
	f.must(err)
	f.Cleanup(f.workspace.Close)
	f.processor, err = processor.New(f.Context(), f.connector, processor.Options{
		Renames: func(ctx context.Context, _ string, q batch.RenameQuery) map[string]string {
			return origin.Renames(ctx, f.url, q)
		},
	})
	f.must(err)
	f.Cleanup(f.processor.Close)
	var running sync.WaitGroup
	f.Cleanup(running.Wait)
	running.Go(func() {
		if err := f.processor.Run(f.Context()); err != nil {
			f.Error(err)
		}
	})
	f.watcher = origin.New(f.connector, f.processor, func(string) string { return f.url })
	f.Cleanup(f.watcher.Close)
	f.sync()
}

// sync sends the tables' records, and waits until they have been applied.
func (f *fixture) sync() {
	f.Helper()
	for _, t := range f.tables {
		f.must(recording.Produce(f.Context(), env.Brokers, t.Take()))
	}
	for _, t := range f.tables {
		f.eventually(func() bool {
			tail, err := f.processor.Lookout().Tail(f.Context(), t.Topic)
			f.must(err)
			return !tail.Lag
		})
	}
	f.eventually(func() bool {
		return !slices.ContainsFunc(f.processor.Status().Topics, func(t processor.TopicStatus) bool { return t.State != processor.Running })
	})
}

func (f *fixture) eventually(holds func() bool) {
	f.Helper()
	for start := time.Now(); !holds(); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			f.Fatalf("still not so after a minute: %+v", f.processor.Status())
		}
	}
}

// look has the watcher look some times. It must have nothing to warn of but this.
func (f *fixture) look(times int, warnings ...string) {
	f.Helper()
	for range times {
		f.watcher.Look(f.Context())
	}
	if got := f.processor.Status().Warnings; !slices.EqualFunc(got, warnings, strings.Contains) {
		f.Errorf("the connector warns of %q, want %q", got, warnings)
	}
}

func (f *fixture) table(name string) *catalog.Table {
	f.Helper()
	table, err := f.workspace.Table(f.Context(), databricks.Name{Catalog: "main", Schema: f.name, Table: name})
	f.must(err)
	return table
}

// expectMarks takes causes with blanks between them.
func (f *fixture) expectMarks(table, want string) {
	f.Helper()
	var causes []string
	reasons := mark.Read(f.table(table).Properties)
	for _, r := range reasons {
		causes = append(causes, string(r.Cause))
	}
	if got := strings.Join(causes, " "); got != want {
		f.Errorf("%s is marked %q, want %q: %s", table, got, want, reasons)
	}
}

// expectColumns takes nothing for a table that must not exist.
func (f *fixture) expectColumns(name, want string) {
	f.Helper()
	var columns []string
	if table := f.table(name); table != nil {
		for _, c := range table.Columns {
			columns = append(columns, c.Name+" "+strings.ToLower(c.Type))
		}
	}
	if got := strings.Join(columns, ", "); got != want {
		f.Errorf("%s has the columns %q, want %q", name, got, want)
	}
}

// query runs SQL in the workspace, and returns its rows as "1,a 2,NULL".
func (f *fixture) query(sql string) string {
	f.Helper()
	rows, err := env.Workspace.Query(f.Context(), strings.ReplaceAll(sql, "$", "main."+f.name+"."))
	f.must(err)
	var lines []string
	for _, row := range rows {
		cells := slices.Repeat([]string{"NULL"}, len(row))
		for i, cell := range row {
			if cell != nil {
				cells[i] = *cell
			}
		}
		lines = append(lines, strings.Join(cells, ","))
	}
	return strings.Join(lines, " ")
}

func (f *fixture) expect(sql, want string) {
	f.Helper()
	if got := f.query(sql); got != want {
		f.Errorf("%s: got %s, want %s", sql, got, want)
	}
}

// heal compares a table as a heal does, and repairs it.
func (f *fixture) heal(table string) (*diff.Table, error) {
	result, err := diff.Run(f.Context(), diff.Options{
		Source: diff.Side{URL: f.url}, Target: diff.Side{Workspace: f.workspace, Table: "main." + f.name + "." + table},
		Connectors: []*config.Connector{f.connector}, Processor: f.processor, Healing: true, Wait: 10 * time.Second, Settle: time.Second,
	})
	if err != nil {
		return nil, err
	}
	defer result.Close()
	return result.Tables[0], result.Repair(f.Context(), pauser{processor: f.processor})
}

func (f *fixture) expectHealed(table string) *diff.Table {
	f.Helper()
	report, err := f.heal(table)
	f.must(err)
	if !report.ProvenEqual {
		f.Fatalf("%s is not proven equal: %+v; %+v", table, report, report.Repair)
	}
	return report
}

// pauser is the diff.Controller of a processor with no worker around it.
type pauser struct {
	diff.Controller
	processor *processor.Processor
}

func (p pauser) Hold(_ context.Context, _, topic, _ string) error {
	p.processor.SetPaused(func(other string) bool { return other == topic }, func(string) bool { return false })
	return nil
}

func (p pauser) Release(context.Context, string, string, string) error {
	p.processor.SetPaused(func(string) bool { return false }, func(string) bool { return false })
	return nil
}

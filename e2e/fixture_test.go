package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakesink/lakesink/testenv/recording"
)

// settings are keys and values of a config file.
type settings = map[string]any

// fixture is one test's corner of the shared environment.
type fixture struct {
	*testing.T
	name   string // of its connector, and of its schema in the catalog main
	prefix string // of its topics

	environ []string // more variables for its processes
}

var fixtures atomic.Int32

func newFixture(t *testing.T) *fixture {
	name := fmt.Sprintf("test%d", fixtures.Add(1))
	return &fixture{T: t, name: name, prefix: name + "-"}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// config writes a config file with one connector, which reads the fixture's
// topics into its schema. The arguments add to the connector's settings and,
// if there is a second, to the worker's. A nil value removes a key.
func (f *fixture) config(connector settings, worker ...settings) string {
	f.Helper()
	file := merged(settings{
		"bootstrap.servers": strings.Join(env.Brokers, ","),
		"listeners":         "http://127.0.0.1:0",
		"connectors": []settings{merged(settings{
			"name":                    f.name,
			"topics.regex":            regexp.QuoteMeta(f.prefix) + ".*",
			"databricks.catalog":      "main",
			"table.name":              f.name + ".{table}",
			"flush.interval":          "1s",
			"table.optimize.interval": "off",
		}, connector)},
	}, worker...)
	text, err := json.MarshalIndent(file, "", "  ")
	f.must(err)
	path := filepath.Join(f.TempDir(), "lakesink.json")
	f.must(os.WriteFile(path, text, 0o600))
	return path
}

func merged(base settings, changes ...settings) settings {
	for _, change := range changes {
		maps.Copy(base, change)
	}
	maps.DeleteFunc(base, func(_ string, value any) bool { return value == nil })
	return base
}

// load returns a recording whose topics have the fixture's prefix.
func (f *fixture) load(name string) *recording.Recording {
	f.Helper()
	r, err := recording.Load(name)
	f.must(err)
	return r.WithPrefix(f.prefix)
}

// replay loads a recording and produces all of it.
func (f *fixture) replay(name string) *recording.Recording {
	f.Helper()
	r := f.load(name)
	f.must(env.Replay(f.Context(), r))
	return r
}

// createTopics takes full names, and the number of partitions of each.
func (f *fixture) createTopics(partitions map[string]int32) {
	f.Helper()
	f.must(recording.CreateTopics(f.Context(), env.Brokers, partitions))
}

func (f *fixture) produce(records ...recording.Record) {
	f.Helper()
	f.must(recording.Produce(f.Context(), env.Brokers, records))
}

// table returns the full name of one of the fixture's tables.
func (f *fixture) table(name string) string { return "main." + f.name + "." + name }

// query runs SQL, and returns a line for each row, such as "1 | NULL | text".
func (f *fixture) query(sql string) []string {
	f.Helper()
	rows, err := env.Workspace.Query(f.Context(), sql)
	f.must(err)
	lines := make([]string, len(rows))
	for i, row := range rows {
		cells := make([]string, len(row))
		for j, cell := range row {
			if cells[j] = "NULL"; cell != nil {
				cells[j] = *cell
			}
		}
		lines[i] = strings.Join(cells, " | ")
	}
	return lines
}

// compare returns nil if the fixture's tables, filtered by where unless that is
// empty, equal the oracle's.
func (f *fixture) compare(oracle *recording.Recording, where string) error {
	target := env.Target()
	target.Schema, target.Where = f.name, where
	differences, err := oracle.Compare(f.Context(), target)
	if err != nil || len(differences) == 0 {
		return err
	}
	var b strings.Builder
	for _, d := range differences[:min(len(differences), 10)] {
		fmt.Fprintf(&b, "\n%s", d)
	}
	return fmt.Errorf("%d differences from the source, starting with:%s", len(differences), &b)
}

// patience is how long a test waits before it takes something to have hung.
const patience = 5 * time.Minute

// eventually waits until check returns nil.
func (f *fixture) eventually(check func() error) {
	f.Helper()
	start := time.Now()
	for err := check(); err != nil; err = check() {
		if time.Since(start) > patience {
			f.Fatalf("still, after %s: %v", patience, err)
		}
		time.Sleep(min(50*time.Millisecond+time.Since(start)/5, 3*time.Second))
	}
}

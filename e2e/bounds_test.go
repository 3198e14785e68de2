package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/workspace"
)

// These tests hold the work to what the job needs, by counts. They run on Spark too, which has the last word on their SQL.

func (f *fixture) atMost(limit int, text string) {
	f.Helper()
	n := len(f.statements(text))
	if f.Logf("%d statements have %q", n, text); n > limit {
		f.Errorf("that is more than %d", limit)
	}
}

func TestAChainOfKeyChangesIsOneStatementAndMayBeRepeated(t *testing.T) {
	const n = 300
	cases := []struct {
		name, mode     string
		crashes, lands bool // of the first attempt
	}{
		{"a crash after the write", "mirror", true, true},
		{"the same with soft-delete", "soft-delete", true, true},
		{"a crash before the write", "mirror", true, false},
		{"no crash", "mirror", false, false},
	}
	if stack.Engine == workspace.Spark { // it is slow, and the first has all the SQL
		cases = cases[:1]
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			s := f.source("t", 1, "id int32, doc string")
			config := f.config(quickSession(settings{"table.mode": c.mode, "flush.interval": "1000h"}))
			for id := range n {
				s.Insert(id, fmt.Sprint(id+1))
			}
			f.sync(config, s)
			for id := n - 1; id >= 0; id-- {
				s.Move(row{id}, row{id + 1, unchanged})
			}
			f.send(s)
			if c.crashes {
				first := make(chan *workspace.Statement, 1)
				f.onMerge("", func(n int, st *workspace.Statement) {
					if n == 1 {
						st.HoldQueued()
						first <- st
					}
				})
				worker := f.start("run", "-c", config, "--once")
				st := <-first
				if worker.kill(); c.lands {
					f.must(st.Release())
				} else {
					defer func() { f.mentions(fmt.Sprint(st.Release()), "PATH_NOT_FOUND") }()
				}
			}
			f.runOnce(config)
			f.expect("SELECT count(*), min(id), max(id) FROM $t WHERE doc = CAST(id AS STRING)", "300 | 1 | 300")
			f.expectCauses("t")
			f.atMost(3, "MERGE INTO")
		})
	}
}

func TestRowsThatBreakAConstraintAreAskedFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 2, "id int32, n int32, v string?")
	f.sql("CREATE TABLE $t (id INT, n INT, v STRING NOT NULL) USING DELTA", "ALTER TABLE $t ADD CONSTRAINT positive CHECK (n > 0)")
	for id := range 2000 {
		switch id % 200 {
		case 50:
			s.Insert(id, -1, "v")
		case 150:
			s.Insert(id, 1, nil)
		default:
			s.Insert(id, 1, "v")
		}
	}
	output := f.marks(f.config(merged(f.tolerant(), settings{"flush.interval": "1000h"})), s, "dead letters")
	f.expect("SELECT count(*) FROM $t", "1980")
	var reasons string
	for _, letter := range f.deadLetters(20) {
		reasons += headers(letter)
	}
	f.mentions(reasons, "positive (n > 0)", "NOT NULL")
	f.atMost(2, "MERGE INTO")
	f.atMost(10, "")
	if again := strings.Count(output, "reading again"); again != 1 {
		t.Errorf("the topic was read again %d times", again)
	}
}

func TestAWideTableKeepsStatisticsForItsReadersAndItsClustering(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	columns, values := "id int32, flag boolean", row{1, true}
	for i := range 40 {
		columns, values = fmt.Sprintf("%s, c%d int32", columns, i), append(values, i)
	}
	stats := func(table string) string {
		for _, property := range f.query("SHOW TBLPROPERTIES " + f.table(table)) {
			if names, ok := strings.CutPrefix(property, "delta.dataSkippingStatsColumns | "); ok {
				return strings.ReplaceAll(names, "`", "")
			}
		}
		return ""
	}
	wide, own := f.source("wide", 1, columns), f.source("own", 1, columns)
	wide.Insert(values...)
	own.Insert(values...)
	config := settings{"table.mode": "append", "overrides": "o", "overrides.o.topics": ".*own",
		"overrides.o.table.properties.delta.dataSkippingStatsColumns": "c7"}
	f.sync(f.config(config), wide, own)
	f.mentions(stats("wide"), "id, c0, c1, ", "_partition, _offset")

	wide.Insert(values...)
	own.Insert(values...)
	f.sync(f.config(merged(config, settings{"table.cluster.by": "c39"})), wide, own)
	f.mentions(stats("wide"), "id, c0, c1, ", "_partition, _offset, c39")
	if got := stats("own"); got != "c7, _partition, _offset, c39" {
		t.Errorf("the user's own list has become %q", got)
	}
}

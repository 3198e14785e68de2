package e2e

import (
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
)

// withDefault gives the table these columns, of which the last has a default.
func withDefault(s *debezium.Table, columns string, value any) {
	s.Columns = debezium.Columns(columns)
	s.Columns[len(s.Columns)-1].Default = value
}

// This has each statement that rewrites or judges a table, so that Spark runs them too.
func TestOlderRowsFollowTheSourcesColumns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, name string?, old string?")
	config := f.config(settings{"table.mode": "history"})
	s.Insert(1, "one", "stale")
	s.Insert(2, "two", "stale")
	s.Columns = debezium.Columns("id int32, label string?, old string?")
	s.Insert(3, "three", "stale")
	s.Columns = debezium.Columns("id int32, label string?")
	s.Update(1, "uno")
	f.sync(config, s)
	f.expect("SELECT id, label, old FROM $t WHERE _valid_to IS NULL", "1 | uno | NULL", "2 | two | stale", "3 | three | stale")

	withDefault(s, "id int32, label string?, old string?", "it's new")
	s.Insert(4, "four", nil)
	s.Update(9, unchanged, "x")
	f.marks(config, s, "found no row", "left column label out")
	f.expect("SELECT id, old FROM $t WHERE _valid_to IS NULL", "1 | it's new", "2 | it's new", "3 | it's new", "4 | NULL", "9 | x")

	s.Restart()
	s.Snapshot(row{1, "uno", nil}, row{2, "two", nil}, row{3, "three", nil}, row{4, "four", nil}, row{9, "nine", nil})
	f.sync(config, s)
	f.expectCauses("t")
}

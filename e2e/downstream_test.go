//go:build real

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestAChangeFeedReaderFollowsAFenceATruncateAndANewColumn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string?")
	config := f.config(settings{"table.change.feed": true})
	s.Insert(1, "a")
	f.sync(config, s)

	f.setOffsets("connect-"+f.name, s.Topic, 1) // offsets that are not ours call for a fence
	s.Update(1, "b")
	s.Truncate()
	s.Insert(2, "c")
	s.Columns = debezium.Columns("id int32, v string?, added int32?")
	s.Insert(3, "d", 7)
	f.sync(config, s)
	if fences := f.statements("lakesink.fence"); len(fences) != 1 {
		t.Fatalf("fences: %q", fences)
	}

	name := strings.ReplaceAll(workspace.SparkName(f.table("t")), "`", "")
	rows, err := env.Workspace.SparkSQL(f.Context(), "SELECT concat_ws(' ', _change_type, id, v, added) FROM table_changes('"+name+"', 0) "+
		"ORDER BY _commit_version, id, v")
	f.must(err)
	var got []string
	for _, r := range rows {
		got = append(got, *r[0])
	}
	want := []string{"insert 1 a", "update_preimage 1 a", "update_postimage 1 b", "delete 1 b", "insert 2 c", "insert 3 d 7"}
	if !slices.Equal(got, want) {
		t.Errorf("the change feed is %q, want %q", got, want)
	}
}

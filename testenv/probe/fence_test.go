package probe

import (
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/databricks"
)

func TestOnlyAWriteThatSpansTheChangeBreaksTheFence(t *testing.T) {
	for commits, want := range map[string]string{
		"3,SET TBLPROPERTIES,2; 2,MERGE,1":               "ended first",
		"3,MERGE,2; 2,SET TBLPROPERTIES,1":               "started late",
		"4,OPTIMIZE,3; 3,MERGE,1; 2,SET TBLPROPERTIES,1": "it read version 1 and committed version 3, although version 2 changed a property",
		"2,MERGE,1": "the table's history has no version of a SET TBLPROPERTIES",
	} {
		history := &databricks.Result{Columns: []string{"version", "operation", "readVersion"}}
		for commit := range strings.SplitSeq(commits, "; ") {
			cells := strings.Split(commit, ",")
			history.Rows = append(history.Rows, []*string{&cells[0], &cells[1], &cells[2]})
		}
		got := "ended first"
		if late, err := startedLate(history, "MERGE"); err != nil {
			got = err.Error()
		} else if late {
			got = "started late"
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", commits, got, want)
		}
	}
}

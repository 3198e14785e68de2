package e2e

import (
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/workspace"
)

// On Spark, the running statement is held inside Delta's commit, so it is Delta that fails it.
func TestAStatementThatOutlivesItsWorkerCannotLand(t *testing.T) {
	for class, hold := range map[string]func(*workspace.Statement){
		"PATH_NOT_FOUND":         (*workspace.Statement).HoldQueued,
		"DELTA_METADATA_CHANGED": (*workspace.Statement).HoldRunning,
	} {
		t.Run(class, func(t *testing.T) {
			f := newFixture(t)
			s := f.source("t", 1, "id int32, v string")
			config := f.config(quickSession(nil))
			s.Insert(1, "first")
			f.sync(config, s)

			held := make(chan *workspace.Statement, 1)
			f.onMerge("", func(n int, st *workspace.Statement) {
				if n == 1 {
					hold(st)
					held <- st
				}
			})
			s.Insert(2, "old")
			s.Update(1, "old")
			f.send(s)
			worker := f.start("run", "-c", config, "--once")
			orphan := <-held
			worker.kill()

			s.Delete(2)
			s.Update(1, "new")
			f.sync(config, s)
			if err := orphan.Release(); err == nil || !strings.Contains(err.Error(), class) {
				t.Errorf("the orphan ended with %v", err)
			}
			f.expect("SELECT * FROM $t", "1 | new")
			if files := f.stagedFiles(); len(files) > 0 {
				t.Errorf("files are left: %v", files)
			}
		})
	}
}

func TestABatchThatTimesOutIsSplit(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32, doc string")
	s.Insert(0, "carried")
	f.sync(f.config(nil), s)

	// Only a statement for part of the batch ever ends.
	held := make(chan *workspace.Statement, 8)
	f.onMerge("", func(_ int, st *workspace.Statement) {
		if !strings.Contains(st.SQL, "piece % ") {
			st.HoldQueued()
			held <- st
		}
	})
	s.Move(row{0}, row{100, unchanged})
	for id := 1; id < 20; id++ {
		s.Insert(id, "new")
	}
	f.mentions(f.sync(f.config(settings{"databricks.statement.timeout": statementTimeout}), s), "splitting the batch in 2")
	if state := (<-held).State(); state != "CANCELED" {
		t.Errorf("the statement that timed out is %s", state)
	}
	f.expect("SELECT doc, count(*) FROM $t GROUP BY doc", "carried | 1", "new | 19")
}

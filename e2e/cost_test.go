//go:build !real

package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestABacklogGoesInLargerBatches(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 2, "id int32")
	insertRange(s, 0, 1000)
	f.sync(f.config(settings{"flush.rows": 100, "flush.rows.behind": 400, "flush.interval": "1000h"}), s)
	if merges := f.statements("MERGE"); len(merges) != 3 {
		t.Errorf("%d statements", len(merges))
	}
	f.expect("SELECT count(*) FROM $t", "1000")
}

func TestAFirstSnapshotIsInsertedOnlyWhileItsKeysAreSurelyNew(t *testing.T) {
	for name, c := range map[string]struct {
		secondHalf func(s *debezium.Table, reads []debezium.Change)
		inserts    int
	}{
		"all of it": {func(s *debezium.Table, reads []debezium.Change) { s.Emit(reads[4:]...) }, 4},
		"a record that the producer sent twice": {func(s *debezium.Table, reads []debezium.Change) {
			s.Now = s.Now.Add(-10 * time.Microsecond)
			s.Emit(reads[3:]...)
		}, 2},
		"rows of another run": {func(s *debezium.Table, reads []debezium.Change) {
			s.Run = "another"
			s.Emit(reads[1:]...)
		}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "id int32, v string")
			config := f.config(settings{"snapshot.file.rows": 2})
			reads := s.Reads(rowsFrom(0, 8, "v")...)
			s.Emit(reads[:4]...)
			f.sync(config, s)
			c.secondHalf(s, reads)
			f.sync(config, s)
			f.expect("SELECT count(*), count(DISTINCT id) FROM $t", "8 | 8")
			if inserts := f.statements("INSERT INTO"); len(inserts) != c.inserts {
				t.Errorf("%d loads were inserts", len(inserts))
			}
		})
	}
}

func TestASnapshotAfterATruncateAndAChangeIsMerged(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string")
	s.Insert(0, "old")
	s.Truncate()
	s.Insert(3, "streamed")
	s.Snapshot(rowsFrom(0, 4, "read")...)
	f.sync(f.config(settings{"snapshot.file.rows": 2, "snapshot.replace": "off"}), s)
	f.expect("SELECT v, count(*) FROM $t GROUP BY v", "read | 4")
}

func TestOptimizeFollowsTheFirstWriteOfAnInterval(t *testing.T) {
	for name, c := range map[string]struct {
		interval, predictive string
		want                 int
	}{"when due": {"1ms", "DISABLE", 1}, "not due": {"876000h", "DISABLE", 0}, "off": {"off", "DISABLE", 0}, "predictive": {"1ms", "ENABLE", 0}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "id int32")
			config := f.config(f.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				reply := httptest.NewRecorder()
				next.ServeHTTP(reply, r)
				w.WriteHeader(reply.Code)
				flag := fmt.Sprintf(`"effective_predictive_optimization_flag":{"value":%q},"table_type"`, c.predictive)
				_, _ = w.Write(bytes.Replace(reply.Body.Bytes(), []byte(`"table_type"`), []byte(flag), 1))
			}, settings{"table.optimize.interval": c.interval}))
			s.Insert(1)
			f.sync(config, s)
			f.runOnce(config) // nothing to write, so nothing to wake the warehouse for
			s.Insert(2)
			f.sync(config, s)
			if sent := f.statements("OPTIMIZE"); len(sent) != c.want {
				t.Errorf("sent %q", sent)
			}
		})
	}
}

func TestStatementsAreCappedAndABusyTableStarvesNoOther(t *testing.T) {
	f := newFixture(t)
	var sources []*debezium.Table
	for i := range 4 {
		sources = append(sources, f.source(fmt.Sprint("t", i), 1, "id int32"))
		sources[i].Insert(0)
	}
	insertRange(sources[0], 1, 20)
	var running, most atomic.Int32
	allWaiting := make(chan struct{})
	f.onMerge("", func(_ int, st *workspace.Statement) {
		most.Store(max(most.Load(), running.Add(1)))
		st.HoldQueued()
		time.AfterFunc(30*time.Millisecond, func() {
			<-allWaiting
			running.Add(-1)
			_ = st.Release()
		})
	})
	f.send(sources...)
	p := f.start("run", "--once", "-c", f.config(settings{"databricks.max.statements": 1, "flush.rows": 1}))
	// Topics can begin a second apart, and that head start is not what is tested.
	f.eventually(func() error {
		return mentions(strings.Join(f.stagedFiles(), " "), sources[0].Topic, sources[1].Topic, sources[2].Topic, sources[3].Topic)
	})
	close(allWaiting)
	p.expectExit(0)
	merges := f.statements("MERGE")
	lastIsBusy := !slices.ContainsFunc(merges[len(merges)-5:], func(sql string) bool { return !strings.Contains(sql, "table="+f.table("t0")+" ") })
	if most.Load() != 1 || !lastIsBusy {
		t.Errorf("%d ran at once; the quiet tables were done before the busy one: %t", most.Load(), lastIsBusy)
	}
}

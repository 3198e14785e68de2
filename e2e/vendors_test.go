//go:build !real

package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/workspace"
)

// These tests are of what Databricks and Kafka's relatives are reported to do. The product's code links to each report.

// rewriting is a proxy that changes the text of the workspace's answers.
func rewriting(change func(r *http.Request, answer []byte) []byte) func(http.ResponseWriter, *http.Request, http.Handler) {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
		w.WriteHeader(answer.Code)
		_, _ = io.Copy(w, bytes.NewReader(change(r, answer.Body.Bytes())))
	}
}

func TestATableWhosePropertiesComeBackRedactedIsStillItsTopics(t *testing.T) {
	sensitive := regexp.MustCompile(`("lakesink\.[a-z.]+":)"[^"]*user[^"]*"`)
	for _, catalog := range []string{"hive_metastore", "main"} {
		t.Run(catalog, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("users", 1, "id int32")
			config := f.config(f.through(rewriting(func(_ *http.Request, answer []byte) []byte {
				return sensitive.ReplaceAll(answer, []byte(`$1"*********(redacted)"`)) // whether Unity Catalog does is not known
			}), settings{"databricks.catalog": catalog, "staging": "dbfs"}))
			s.Insert(1)
			f.sync(config, s)
			s.Truncate()
			s.Insert(2)
			f.sync(config, s)
			f.expect("SELECT id FROM "+catalog+"."+f.name+".users", "2")
			if shared := f.statements("lakesink.shared"); len(shared) > 0 {
				t.Errorf("it was taken for a shared table: %q", shared)
			}
		})
	}
}

func TestAQueuedStatementIsStoppedAlthoughHistoryHidesItsText(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string")
	config := f.config(quickSession(settings{"staging": "none"}))
	s.Insert(1, "first")
	f.sync(config, s)

	held := make(chan *workspace.Statement, 1)
	f.onMerge("", func(n int, st *workspace.Statement) {
		if n == 1 {
			st.HoldQueued()
			held <- st
		}
	})
	s.Update(1, "old")
	f.send(s)
	worker := f.start("run", "-c", config, "--once")
	orphan := <-held
	worker.kill()
	s.Update(1, "new")
	f.sync(config, s)
	if err := orphan.Release(); orphan.State() != "CANCELED" {
		t.Errorf("the orphan ended as %s: %v", orphan.State(), err)
	}
	f.expect("SELECT * FROM $t", "1 | new")
}

func TestAPauseAndARewindFenceNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Insert(1)
	f.send(s)
	p := f.start("run", "-c", f.config(settings{"flush.interval": "100ms"}))
	f.awaitCommitted(s.Topic, 1)
	operate := func(command string, more ...string) {
		f.start(append([]string{command, f.name, s.Topic, "--url", p.url()}, more...)...).expectExit(0)
	}
	operate("pause")
	p.awaitState(s.Topic, processor.Paused)
	operate("resume")
	s.Insert(2)
	f.send(s)
	f.awaitCommitted(s.Topic, 2)
	if changes := f.statements("ALTER TABLE"); len(changes) > 0 {
		t.Errorf("a pause changed the table's metadata: %q", changes)
	}
	operate("rewind", "--to", "2000-01-01T00:00:00Z")
	s.Insert(3)
	f.send(s)
	f.await("SELECT id FROM $t", "1", "2", "3")
	if fences := f.statements("lakesink.fence"); len(fences) > 0 {
		t.Errorf("fences: %q", fences)
	}
}

func TestCountsThatARetriedTaskInflatesNeitherStopNorMark(t *testing.T) {
	counts := regexp.MustCompile(`"data_array":\[\["\d+"(,"\d+")+\]\]`)
	for _, mode := range []string{"mirror", "append"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "id int32, v int32")
			var inflated atomic.Int32
			config := f.config(f.through(rewriting(func(_ *http.Request, answer []byte) []byte {
				if !bytes.Contains(answer, []byte("num_inserted_rows")) {
					return answer
				}
				return counts.ReplaceAllFunc(answer, func(row []byte) []byte {
					inflated.Add(1)
					return bytes.ReplaceAll(row, []byte(`"2"`), []byte(`"3"`))
				})
			}), settings{"table.mode": mode, "flush.interval": "1000h"}))
			s.Insert(1, 1)
			s.Insert(2, 1)
			f.sync(config, s)
			s.Update(1, 2)
			s.Update(2, 2)
			f.sync(config, s)
			f.expect("SELECT id FROM $t WHERE v = 2", "1", "2")
			if f.expectCauses("t"); inflated.Load() != 2 {
				t.Errorf("%d answers were changed", inflated.Load())
			}
		})
	}
}

func TestABrokerThatGainsTopicIDsHasNotRecreatedItsTopics(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	config := f.config(settings{"table.mode": "append"})
	s.Insert(1)
	f.sync(config, s)

	// What is stored becomes what a broker without ids would have left.
	const none = "AAAAAAAAAAAAAAAAAAAAAA"
	stored, err := f.admin().FetchOffsets(f.Context(), "connect-"+f.name)
	f.must(err)
	offset := stored[s.Topic][0].Offset
	offset.Metadata = regexp.MustCompile(`"topicId":"[^"]+"`).ReplaceAllString(offset.Metadata, `"topicId":"`+none+`"`)
	f.must(f.admin().CommitAllOffsets(f.Context(), "connect-"+f.name, kadm.OffsetsList{offset}.Offsets()))
	f.sql("UPDATE $t SET _topic_id = '"+none+"'", "ALTER TABLE $t SET TBLPROPERTIES ('lakesink.topic.id' = '"+none+"')")

	s.Insert(2)
	f.sync(config, s)
	f.expect("SELECT id, _topic_id FROM $t", "1 | "+none, "2 | "+none)

	_, err = f.admin().DeleteTopic(f.Context(), s.Topic)
	f.must(err)
	f.createTopics(map[string]int32{s.Topic: 1})
	insertRange(s, 3, 6)
	f.stops(config, s, "deleted and created again")
}

func TestACatalogThatLagsBehindItsTable(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Insert(1)
	f.sync(f.config(nil), s)

	env.Workspace.LagCatalog(f.table("t"))
	defer env.Workspace.LagCatalog()
	f.sql("ALTER TABLE $t ADD COLUMNS (v INT)")
	s.Columns = debezium.Columns("id int32, v int32?")
	s.Insert(2, 2)
	s.Columns = debezium.Columns("id int32, v int32?, w int32?")
	s.Insert(3, 3, 3)
	f.sync(f.config(settings{"flush.rows": 1, "flush.rows.behind": 1}), s)
	f.expect("SELECT * FROM $t", "1 | NULL | NULL", "2 | 2 | NULL", "3 | 3 | 3")
}

func TestATableIsCreatedWhateverOtherKeysAreNamed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	f.sql("CREATE TABLE $renamed (id INT NOT NULL, CONSTRAINT pk_t PRIMARY KEY (id)) USING DELTA",
		"CREATE TABLE $renamed_too (id INT NOT NULL, CONSTRAINT t_pk PRIMARY KEY (id)) USING DELTA")
	s.Insert(1)
	f.sync(f.config(nil), s)
	f.mentions(strings.Join(f.query("SHOW CREATE TABLE "+f.table("t")), ""), "PRIMARY KEY")
}

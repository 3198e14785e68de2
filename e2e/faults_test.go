//go:build !real

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/workspace"
)

// proxy puts handle in front of a server, for one test alone, and returns its address.
func (f *fixture) proxy(target string, handle func(w http.ResponseWriter, r *http.Request, next http.Handler)) string {
	u, err := url.Parse(target)
	f.must(err)
	next := httputil.NewSingleHostReverseProxy(u)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, next) }))
	f.Cleanup(server.Close)
	return server.URL
}

// through returns the settings that reach the workspace by a proxy.
func (f *fixture) through(handle func(w http.ResponseWriter, r *http.Request, next http.Handler), more settings) settings {
	return merged(settings{
		"databricks.host": f.proxy(env.Workspace.URL, handle), "databricks.token": env.Workspace.Token,
		"databricks.warehouse.id": env.Workspace.WarehouseID, "databricks.retry.backoff": "1ms",
	}, more)
}

func TestAWriteWhoseAnswerIsLostTakesEffectOnce(t *testing.T) {
	for name, lose := range map[string]func(http.ResponseWriter){
		"503": func(w http.ResponseWriter) {
			w.Header().Set("Retry-After", "0")
			http.Error(w, `{"error_code":"TEMPORARILY_UNAVAILABLE"}`, http.StatusServiceUnavailable)
		},
		"dropped connection": func(http.ResponseWriter) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32")
			var merges atomic.Int32
			config := f.config(f.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				body, _ := io.ReadAll(r.Body)
				if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("MERGE INTO")) && merges.Add(1) == 1 {
					next.ServeHTTP(httptest.NewRecorder(), r)
					for f.has("SELECT count(*) FROM $t", "2") != nil && r.Context().Err() == nil {
						time.Sleep(10 * time.Millisecond)
					}
					lose(w)
					return
				}
				next.ServeHTTP(w, r)
			}, settings{"table.mode": "append"}))
			s.Insert(1)
			s.Insert(4)
			f.sync(config, s)
			f.expect("SELECT id FROM $t", "1", "4")
			if merges.Load() != 2 {
				t.Errorf("%d statements were sent, not the lost one and its repeat", merges.Load())
			}
		})
	}
}

func TestAnOutageIsWaitedOut(t *testing.T) {
	for name, path := range map[string]string{"warehouse": "/api/2.0/sql/statements", "volume": "/api/2.0/fs/", "catalog": "/api/2.1/"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 2, "id int32, v string")
			var mended atomic.Bool
			p := f.start("run", "-c", f.config(f.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if !mended.Load() && strings.HasPrefix(r.URL.Path, path) {
					http.Error(w, "under maintenance", http.StatusServiceUnavailable)
					return
				}
				next.ServeHTTP(w, r)
			}, settings{"flush.rows": 500}), settings{"buffer.bytes": "1MiB"}))
			for id := range 3000 {
				s.Insert(id, "v")
			}
			f.send(s)
			p.awaitState(s.Topic, processor.Retrying, "503")
			f.mentions(f.start("status", "--url", p.url()).expectExit(0), s.Topic, "retrying", "503")
			if at := f.committed(s.Topic); at != 0 {
				t.Errorf("%d records are committed and not written", at)
			}
			mended.Store(true)
			f.await("SELECT count(*) FROM $t", "3000")
			p.awaitState(s.Topic, processor.Running)
			p.stop()
		})
	}
}

func TestARegistryThatIsDownMakesNoDeadLetters(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r := f.replay("pg-avro")
	var mended atomic.Bool
	registry := f.proxy(env.RegistryURL, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !mended.Load() {
			panic(http.ErrAbortHandler)
		}
		next.ServeHTTP(w, r)
	})
	p := f.start("run", "-c", f.config(merged(f.tolerant(), settings{"value.converter.schema.registry.url": registry})))
	p.awaitState(r.Tables[0].Topic, processor.Retrying, "registry")
	mended.Store(true)
	f.eventually(func() error { return f.compare(r, "") })
	if n := p.status(r.Tables[0].Topic).DeadLetters; n != 0 {
		t.Errorf("%d dead letters", n)
	}
}

func TestAStoppedWarehouseIsWaitedFor(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Insert(1)
	f.send(s)
	env.Workspace.StopWarehouse(5 * time.Second)
	p := f.start("run", "-c", f.config(quickSession(settings{"databricks.statement.timeout": "3s"})))
	f.await("SELECT * FROM $t", "1")
	p.stop()
	if f.mentions(p.output(), "waiting for the warehouse"); strings.Contains(p.output(), "splitting") {
		t.Error("the wait counted as a timeout")
	}
}

func TestConflictsWithOtherWritersAreRetriedWithoutAFence(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string?")
	classes := []string{"DELTA_CONCURRENT_APPEND", "DELTA_METADATA_CHANGED", "DELTA_CONCURRENT_DELETE_READ", "DELTA_METADATA_CHANGED"}
	f.onMerge("`added`", func(n int, st *workspace.Statement) {
		if n <= len(classes) {
			st.Fail(classes[n-1], "another writer came first")
		}
	})
	for id := range 10 {
		if id == 5 {
			s.Columns = debezium.Columns("id int32, added int32?, v string?")
		}
		if id < 5 {
			s.Insert(id, "v")
		} else {
			s.Insert(id, id, "v")
		}
	}
	f.sync(f.config(nil), s)
	f.expect("SELECT count(*), count(added), count(v) FROM $t", "10 | 5 | 10")
	if fences := f.statements("lakesink.fence"); len(fences) > 0 {
		t.Errorf("a fence would fail the other writer: %v", fences)
	}
}

func TestIdleTopicsAndCleanStartsSendNoStatements(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 3, "id int32")
	config := f.config(quickSession(nil))
	s.Insert(1)
	f.sync(config, s)
	before := len(f.statements(""))

	p := f.start("run", "-c", config)
	p.awaitState(s.Topic, processor.Running)
	time.Sleep(time.Second) // ten flush intervals
	for id := 100; id < 110; id++ {
		s.Insert(id)
	}
	p.stop()
	f.sync(config, s)
	sent := f.statements("")[before:]
	if len(sent) != 1 {
		t.Fatalf("one flush took these statements: %q", sent)
	}
	f.mentions(sent[0], "t.`id` >= 100 AND t.`id` <= 109")
}

func TestSIGTERMFinishesTheWriteInFlightAndLeavesTheGroup(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	held := make(chan *workspace.Statement, 1)
	f.onMerge("", func(_ int, st *workspace.Statement) {
		st.HoldRunning()
		held <- st
	})
	s.Insert(1)
	f.send(s)
	p := f.start("run", "-c", f.config(settings{"flush.interval": "10ms"}))
	write := <-held
	p.signal(syscall.SIGTERM)
	time.Sleep(300 * time.Millisecond)
	f.must(write.Release())
	p.expectExit(0)

	groups, err := f.admin().DescribeGroups(f.Context(), "connect-"+f.name)
	f.must(err)
	if at, members := f.committed(s.Topic), groups["connect-"+f.name].Members; at != 1 || len(members) > 0 || len(f.stagedFiles()) > 0 {
		t.Errorf("offset %d, members %v, files %v", at, members, f.stagedFiles())
	}
}

func TestAnOwnerThatWakesWritesNothingOld(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 2, "id int32, v string")
	// It is frozen with a batch staged, and before its intent.
	staged, frozen := make(chan struct{}), make(chan struct{})
	var uploads atomic.Int32
	s.Insert(1, "first")
	f.sync(f.config(nil), s)
	sleeper := f.start("run", "-c", f.config(f.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && uploads.Add(1) == 1 {
			close(staged)
			<-frozen
		}
		next.ServeHTTP(w, r)
	}, quickSession(nil))))
	s.Update(1, "old")
	f.send(s)
	<-staged
	sleeper.signal(syscall.SIGSTOP)

	s.Update(1, "new")
	f.sync(f.config(quickSession(nil)), s)
	written := len(f.statements("MERGE"))
	close(frozen)
	sleeper.signal(syscall.SIGCONT)
	s.Insert(2, "later")
	f.send(s)
	f.await("SELECT * FROM $t", "1 | new", "2 | later")
	sleeper.stop()
	if merges := f.statements("MERGE")[written:]; len(merges) != 1 {
		t.Errorf("after waking it sent %q", merges)
	}
}

func TestWhatIsWrongAtTheStartIsOneClearMessage(t *testing.T) {
	const secret = "dapi-do-not-log"
	closed := httptest.NewServer(nil)
	closed.Close()
	for word, wrong := range map[string]settings{
		"flush.interval":    {"flush.intervall": "1s"},
		"token":             {"databricks.token": secret},
		"warehouse":         {"databricks.warehouse.id": "ffffffffffffffff"},
		"check the address": {"databricks.host": closed.URL, "databricks.token": secret, "databricks.retry.backoff": "1ms"},
		"there is no topic": {"topics": "nowhere", "topics.regex": nil},
	} {
		t.Run(word, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			output := f.start("run", "-c", f.config(wrong), "--once").expectExit(2)
			if f.mentions(output, word); strings.Contains(output, secret) {
				t.Errorf("the secret is in %s", output)
			}
		})
	}
	t.Run("brokers", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		config := f.config(nil, settings{"bootstrap.servers": closed.Listener.Addr().String()})
		f.mentions(f.start("run", "-c", config).expectExit(2), "bootstrap.servers", closed.Listener.Addr().String())
	})
}

func TestARegistryThatNeverAnswersHoldsUpOnlyItsOwnTopic(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r, s := f.replay("pg-avro"), f.source("plain", 1, "id int32")
	asked, answer := make(chan struct{}, 100), make(chan struct{})
	var abandoned atomic.Int32
	registry := f.proxy(env.RegistryURL, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		asked <- struct{}{}
		select {
		case <-answer:
			next.ServeHTTP(w, r)
		case <-r.Context().Done():
			abandoned.Add(1)
		}
	})
	p := f.start("run", "-c", f.config(settings{"value.converter.schema.registry.url": registry, "flush.interval": "100ms"}))
	<-asked
	// The offset is committed with no statement, so this does not depend on how fast the engine is.
	s.Insert(1)
	s.Records[0].Key, s.Records[0].Value = nil, nil
	f.send(s)
	f.awaitCommitted(s.Topic, 1)
	if n := abandoned.Load(); n > 0 {
		t.Errorf("the other topic was read only after %d requests to the registry had timed out", n)
	}
	close(answer)
	f.eventually(func() error { return f.compare(r, "") })
	p.stop()
}

func TestASpoolThatCannotBeWrittenIsWaitedFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, dir := f.source("t", 1, "id int32"), filepath.Join(t.TempDir(), "spool")
	f.must(os.Mkdir(dir, 0o700))
	p := f.start("run", "-c", f.config(settings{"flush.interval": "100ms"}, settings{"spool.dir": dir}))
	s.Insert(1)
	f.send(s)
	f.awaitCommitted(s.Topic, 1)

	f.must(os.RemoveAll(dir))
	s.Insert(2)
	f.send(s)
	f.eventually(func() error {
		status := p.status(s.Topic)
		if strings.Contains(p.output(), "msg=stopped") {
			t.Fatalf("the topic stopped: %s", status.Error)
		}
		if status.Retries < 5 {
			return fmt.Errorf("%d retries", status.Retries)
		}
		return nil
	})
	p.awaitState(s.Topic, processor.Retrying, "spool.dir")
	f.must(os.Mkdir(dir, 0o700))
	f.await("SELECT id FROM $t", "1", "2")
}

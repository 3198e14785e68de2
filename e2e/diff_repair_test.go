//go:build !real

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/workspace"
)

// holdMerge keeps the connector's next MERGE in the queue, and delivers it. The test must not be parallel.
func (f *fixture) holdMerge() <-chan *workspace.Statement {
	held := make(chan *workspace.Statement, 1)
	f.onMerge("", func(n int, st *workspace.Statement) {
		if n == 1 {
			st.HoldQueued()
			held <- st
		}
	})
	return held
}

var planID = regexp.MustCompile(`"repair":\{"id":"(\w+)"`)

// approve has a worker compare, and returns the request that carries out the first plan in its report.
func (r rest) approve(request settings) settings {
	r.f.Helper()
	report := r.expect("POST /lakesink/v1/diff", request, http.StatusOK, `"repair":`)
	return merged(settings{"repair_plans": planID.FindStringSubmatch(report)[1:]}, request)
}

func TestARepairWritesNothingAheadOfTheStream(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, source := f.origin("t", 1, "id int32, doc string")
	config := f.config(settings{"table.mode": "history"})
	s.Insert(1, "one")
	f.sync(config, s)
	f.sql("CREATE TABLE "+source+" (id INT, doc STRING)", "INSERT INTO "+source+" VALUES (2, 'one')")
	s.Move(row{1, nil}, row{2, unchanged}) // which Debezium has yet to send

	args := []string{"-c", config, "--source", "databricks", "--settle", "1ms", "--url", f.noWorker()}
	f.diff(2, append(args, "--repair")...).finds("missing 2", "extra 1").says("may be its lag", "refused, as lag cannot be told from damage")
	f.sync(config, s)
	f.expect("SELECT id, doc, _valid_to IS NULL FROM $t", "1 | one | false", "2 | one | true")
	f.diff(0, args...).is(diff.Equal)
}

func TestARepairRefusesASourceThatDoesNotFeedTheTable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	customers, _ := f.origin("customers", 1, "id int32")
	orders, ordersSource := f.origin("orders", 1, "id int32")
	customers.Insert(1)
	orders.Insert(2)
	config := f.config(nil, settings{"rest.allow.writes": true})
	f.sync(config, customers, orders)
	f.sql("CREATE TABLE "+ordersSource+" (id INT)", "INSERT INTO "+ordersSource+" VALUES (2)")

	args := []string{"-c", config, "--source", "databricks", "--target-table", "$customers", "--settle", "1ms", "--repair", "--url", f.noWorker()}
	f.diff(2, append(args, "--source-table", ordersSource)...).says("refused", "_origin.customers, and not from "+ordersSource)
	f.diff(2, append(args, "--source-query", "SELECT 2 AS id")...).says("refused", "a query may hold any rows")
	// A table that was replaced has lost the name of its topic.
	f.sql("DROP TABLE $customers", "CREATE TABLE $customers (id INT)", "INSERT INTO $customers VALUES (1)")
	f.diff(2, append(args, "--source-table", ordersSource)...).says("refused", "and not from")
	f.expect("SELECT * FROM $customers", "1")
}

func TestARepairWritesOnlyTheKeysThatWereApproved(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.sql("CREATE TABLE $a (id INT)", "CREATE TABLE $b (id INT)", "INSERT INTO $a VALUES (1), (2)", "INSERT INTO $b VALUES (2)")
	_, api := f.startWorker(f.clusterConfig(settings{"rest.allow.writes": true}))
	request := settings{"source": settings{"from": "worker", "table": f.table("a")}, "target": settings{"from": "worker", "table": f.table("b")}, "key": []string{"id"}}
	approved := api.approve(request)
	f.sql("DELETE FROM $a") // as many rows differ, but the plan is now to delete
	api.expect("POST /lakesink/v1/diff", approved, http.StatusOK, "not those of the plan that was approved", `"verdict":"different"`)
	f.expect("SELECT * FROM $b", "2")
	f.sql("INSERT INTO $a VALUES (1), (2)")
	api.expect("POST /lakesink/v1/diff", approved, http.StatusOK, `"mended":1`, `"verdict":"repaired"`)
	f.expect("SELECT * FROM $b", "1", "2")
}

func TestARepairOfDuplicatesIsOneCommitAndOutlivesItsRequest(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string")
	s.Insert(1, "right")
	s.Insert(2, "alone")
	f.send(s)
	p, api := f.startWorker(f.config(nil, settings{"rest.allow.writes": true}))
	f.awaitCommitted(s.Topic, 2)
	f.sql("INSERT INTO $t VALUES (1, 'right'), (1, 'wrong')")
	body, err := json.Marshal(api.approve(settings{"source": settings{"from": "kafka"}, "target": settings{"from": "connector:" + f.name}}))
	f.must(err)

	var commits atomic.Int32
	env.Workspace.OnCommit(func(table string) {
		if table == f.table("t") {
			if commits.Add(1); f.has("SELECT * FROM $t", "1 | right", "2 | alone") != nil {
				t.Error("a commit left the key half repaired")
			}
		}
	})
	t.Cleanup(func() { env.Workspace.OnCommit(nil) })
	held := f.holdMerge()
	ctx, leave := context.WithCancel(f.Context())
	defer leave()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, api.url+"/lakesink/v1/diff", bytes.NewReader(body))
	f.must(err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	f.must(err)
	statement := <-held
	leave()
	f.must(resp.Body.Close())
	p.awaitState(s.Topic, processor.Paused)
	f.must(statement.Release())

	f.eventually(func() error { return mentions(p.output(), "a repair has ended", "1 repaired") })
	if p.awaitState(s.Topic, processor.Running); commits.Load() != 1 {
		t.Errorf("the repair took %d commits", commits.Load())
	}
}

func TestAKilledRepairLetsGoOfItsTopic(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string")
	s.Insert(1, "old")
	f.send(s)
	config := f.config(nil)
	p, _ := f.startWorker(config)
	f.awaitCommitted(s.Topic, 1)
	f.sql("UPDATE $t SET v = 'damaged'")

	held := f.holdMerge()
	args := []string{"-c", config, "--source", "kafka", "--repair", "--url", p.url()}
	repair := f.startDiff(args...)
	late := <-held
	f.diff(2, args...).says("another repair holds the topic")
	repair.kill()
	s.Update(1, "new")
	f.send(s)
	f.await("SELECT * FROM $t", "1 | new")
	if late.Release() == nil {
		t.Error("the killed repair's statement was not fenced")
	}
	f.expect("SELECT * FROM $t", "1 | new")
}

func TestAWorkerSaysWhatBecameOfACancelledStatement(t *testing.T) {
	f := newFixture(t)
	f.sql("CREATE TABLE $t (id INT)", "INSERT INTO $t VALUES (1)")
	p, api := f.startWorker(f.clusterConfig(settings{"rest.allow.writes": true}))
	held := make(chan *workspace.Statement, 1)
	env.Workspace.OnStatement(func(st *workspace.Statement) {
		if strings.Contains(st.SQL, f.name) {
			if st.HoldQueued(); strings.Contains(st.SQL, "stubborn") {
				st.IgnoreCancel()
			}
			held <- st
		}
	})
	t.Cleanup(func() { env.Workspace.OnStatement(nil) })
	// run sends a statement, does something while it is queued, and expects a reply.
	run := func(sql string, meanwhile func(*workspace.Statement), status int, words ...string) {
		t.Helper()
		var sending sync.WaitGroup
		sending.Go(func() {
			got, reply := api.send("POST /lakesink/v1/workspaces/worker/query", settings{"sql": f.expand(sql), "id": "q", "write": true})
			if err := mentions(reply, words...); got != status || err != nil {
				t.Errorf("%s: status %d, want %d: %s", sql, got, status, reply)
			}
		})
		meanwhile(<-held)
		sending.Wait()
	}
	cancel := func(*workspace.Statement) { api.expect("POST /lakesink/v1/queries/q/cancel", nil, http.StatusAccepted) }

	run("SELECT * FROM $t", cancel, http.StatusUnprocessableEntity, "the warehouse has stopped the statement")
	run("DELETE FROM $t -- stubborn", func(st *workspace.Statement) { cancel(st); f.must(st.Release()) }, http.StatusOK, "num_affected_rows")
	f.expect("SELECT count(*) FROM $t", "0")
	var running *workspace.Statement
	run("SELECT * FROM $t -- stubborn", func(st *workspace.Statement) { cancel(st); running = st }, http.StatusUnprocessableEntity, "may still be running")
	f.must(running.Release())
	api.expect("POST /lakesink/v1/queries/q/cancel", nil, http.StatusNotFound)

	run("SELECT * FROM $t", func(st *workspace.Statement) { p.stop(); running = st }, http.StatusUnprocessableEntity, "the worker is stopping")
	f.mentions(running.State(), "CANCELED")
}

func TestAHoldReachesEveryWorkerAndLeavesAnOperatorsPause(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	config := f.config(quickSession(nil), settings{"config.storage.topic": f.name + ".config", "status.storage.topic": f.name + ".status"})
	_, one := f.startWorker(config)
	_, two := f.startWorker(config)
	for _, api := range []rest{one, two} {
		api.await("/lakesink/v1/status", strings.TrimPrefix(one.url, "http://127.0.0.1"), strings.TrimPrefix(two.url, "http://127.0.0.1"))
		api.await(f.topicPath(s.Topic, ""), `"state":"running"`)
	}
	topic, hold := f.topicPath(s.Topic, ""), f.topicPath(s.Topic, "/holds/mine")
	for _, api := range []rest{one, two} { // one of them does not have the topic
		api.expect("PUT "+hold, nil, http.StatusNoContent)
		api.await(topic, `"state":"paused"`)
		api.expect("DELETE "+hold, nil, http.StatusNoContent)
		api.await(topic, `"state":"running"`)
	}
	one.expect("PUT "+hold, nil, http.StatusNoContent)
	two.expect("PUT "+f.topicPath(s.Topic, "/holds/another"), nil, http.StatusConflict, "another repair")
	two.expect("POST "+f.topicPath(s.Topic, "/pause"), nil, http.StatusNoContent)
	one.expect("DELETE "+hold, nil, http.StatusNoContent)
	for _, api := range []rest{one, two} {
		api.await(topic, `"state":"paused"`)
	}
}

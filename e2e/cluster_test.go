package e2e

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
)

func TestTwoWorkersDrivenByTheAPISurviveLossesAndARestart(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	tables := []*debezium.Table{f.source("a", 2, "id int32, v string"), f.source("b", 2, "id int32, v string")}
	// Each round adds a row, changes the first, and removes the one that was added two rounds before.
	round := 0
	change := func() {
		round++
		for _, s := range tables {
			s.Insert(round, "new")
			s.Update(0, fmt.Sprint("round ", round))
			if round > 2 {
				s.Delete(round - 2)
			}
		}
		f.send(tables...)
	}
	awaitTables := func() {
		for _, name := range []string{"$a", "$b"} {
			f.await("SELECT * FROM "+name, fmt.Sprint("0 | round ", round), fmt.Sprint(round-1, " | new"), fmt.Sprint(round, " | new"))
		}
	}

	config := f.clusterConfig(nil)
	first, one := f.startWorker(config)
	second, two := f.startWorker(config)
	one.expect("POST /connectors", settings{"name": f.name, "config": f.connector(nil)}, http.StatusCreated)
	two.expect("GET /connectors", nil, http.StatusOK, f.name)
	two.awaitOwners(2, 2)
	change()
	change()
	awaitTables()

	change()
	first.kill()
	change()
	awaitTables()

	first, one = f.startWorker(config)
	one.await(f.path("/status"), `"id":1`)
	change()
	second.kill()
	awaitTables()

	one.expect("PUT "+f.path("/pause"), nil, http.StatusAccepted)
	first.stop()
	change()
	_, one = f.startWorker(config)
	_, two = f.startWorker(config)
	one.await(f.path("/status"), `{"id":0,"state":"PAUSED"`, `{"id":1,"state":"PAUSED"`)
	f.expect("SELECT v FROM $a WHERE id = 0", fmt.Sprint("round ", round-1))
	two.expect("PUT "+f.path("/resume"), nil, http.StatusAccepted)
	awaitTables()
}

//go:build !real

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/internal/worker"
)

// polling returns the settings of a connector that follows the ids of the outlet's table.
func (o *outlet) polling(more settings) settings {
	return merged(o.sourceConnector(settings{
		"export.mode": "watermark", "export.cursor": "id",
		"databricks.host": o.ws.URL, "databricks.token": o.ws.Token, "databricks.warehouse.id": o.ws.WarehouseID,
	}), more)
}

// expectReads checks that the topic holds these ids, as often as they are listed.
func (o *outlet) expectReads(ids ...string) {
	o.Helper()
	var want []string
	for _, id := range ids {
		want = append(want, fmt.Sprintf(`r {"id":%s} null {"id":%[1]s}`, id))
	}
	o.equal(slices.Sorted(slices.Values(o.exported(o.lakeTopic("t")))), slices.Sorted(slices.Values(want))...)
}

func watermarkIs(id int) string { return fmt.Sprintf(`"offset":{"watermark":"%d"}`, id) }

func TestASourceConnectorThroughTheAPI(t *testing.T) {
	o := ownOutlet(t, numbered(2)...)
	p, api := o.startWorker(o.clusterConfig(nil))
	api.expect("PUT "+o.path("/config"), o.polling(settings{"export.tables": nil}), http.StatusBadRequest, "export.tables")
	api.expect("PUT "+o.path("/config"), o.polling(nil), http.StatusCreated, `"type":"source"`)
	api.await(o.path("/offsets"), `"partition":{"table":"`+o.table("t")+`"}`, watermarkIs(1))
	api.expect("GET "+o.path("/topics"), nil, http.StatusOK, o.lakeTopic("t"))

	move := func(table, offset string) string {
		return fmt.Sprintf(`{"offsets":[{"partition":{"table":%q},"offset":%s}]}`, o.name+"."+table, offset)
	}
	api.expect("PATCH "+o.path("/offsets"), move("t", "null"), http.StatusBadRequest, "STOPPED")
	api.expect("PUT "+o.path("/stop"), nil, http.StatusNoContent)
	api.expect("PATCH "+o.path("/offsets"), move("t", `{"version":1}`), http.StatusBadRequest, "watermark")
	api.expect("PATCH "+o.path("/offsets"), move("other", `{"watermark":"1"}`), http.StatusBadRequest, "does not read")
	api.expect("PATCH "+o.path("/offsets"), move("t", `{"watermark":"4"}`), http.StatusOK)
	o.do("INSERT INTO $t VALUES (3), (5)")
	api.expect("PUT "+o.path("/resume"), nil, http.StatusAccepted)
	api.await(o.path("/offsets"), watermarkIs(5))
	o.expectReads("0", "1", "5")

	o.ws.Deny("SELECT")
	o.do("INSERT INTO $t VALUES (6)")
	api.await(o.path("/status"), "FAILED", "grant USE CATALOG")
	o.ws.Deny()
	api.expect("POST "+o.path("/restart?includeTasks=true&onlyFailed=true"), nil, http.StatusAccepted)
	api.await(o.path("/offsets"), watermarkIs(6))

	api.expect("PUT "+o.path("/stop"), nil, http.StatusNoContent)
	api.expect("DELETE "+o.path("/offsets"), nil, http.StatusOK)
	api.expect("GET "+o.path("/offsets"), nil, http.StatusOK, `{"offsets":[]}`)
	api.expect("PUT "+o.path("/resume"), nil, http.StatusAccepted)
	api.await(o.path("/offsets"), watermarkIs(6))
	o.expectReads("0", "1", "5", "6", "0", "1", "3", "5", "6")
	p.stop()
}

func TestASourceConnectorMovesToAnotherWorker(t *testing.T) {
	o := ownOutlet(t, numbered(300)...)
	config := o.clusterConfig(nil)
	first, api := o.startWorker(config)
	held := o.holding(">= CAST('200'")
	api.expect("PUT "+o.path("/config"), o.polling(settings{"export.query.rows": 100}), http.StatusCreated)
	<-held
	api.await(o.path("/offsets"), `"rows_sent":200`)

	_, other := o.startWorker(config)
	o.eventually(func() error {
		groups, err := o.admin().DescribeGroups(o.Context(), "connect-"+o.name)
		o.must(err)
		group := groups["connect-"+o.name]
		return mentions(fmt.Sprint(group.State, len(group.Members)), "Stable2")
	})
	var status worker.Status
	other.decode("/lakesink/v1/status", &status)
	if topics := status.Connectors[0].Topics; len(topics) != 1 || topics[0].Worker == status.Worker {
		t.Fatalf("the second worker has taken the table from the first: %+v", topics)
	}

	first.kill()
	other.await(o.path("/offsets"), watermarkIs(299))
	o.expectReads(o.do("SELECT * FROM $t")...)
}

// It is not parallel, as it holds back a request to the shared broker.
func TestASourceConnectorKilledBeforeItsCommitRepeatsNothing(t *testing.T) {
	f := newFixture(t)
	o := f.outlet(env.Workspace, numbered(3)...)
	config := f.config(nil, settings{"connectors": []settings{o.polling(settings{"name": f.name})}})

	commits, uncommitted := 0, make(chan struct{})
	env.FakeKafka.ControlKey(int16(kmsg.EndTxn), func(kmsg.Request) (kmsg.Response, error, bool) {
		if commits++; commits == 1 { // the plan; the next has the rows
			return nil, nil, false
		}
		close(uncommitted)
		return nil, nil, true
	})
	p := f.start("run", "-c", config)
	select {
	case <-uncommitted:
	case <-time.After(patience):
		t.Fatal("the connector did not come to commit its rows")
	}
	p.kill()
	ends, err := f.admin().ListEndOffsets(f.Context(), f.lakeTopic("t"))
	if f.must(err); ends[f.lakeTopic("t")][0].Offset != 3 {
		t.Fatalf("the rows were not in the log at the kill: %+v", ends)
	}
	o.expectReads()

	if log := f.runOnce(config); !strings.Contains(log, "rows=3") {
		t.Errorf("the rows were not sent again:\n%s", log)
	}
	f.runOnce(config)
	o.expectReads("0", "1", "2")
}

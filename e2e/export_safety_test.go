//go:build !real

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestAWatermarkOfIntegersFindsRowsBehindAStrayValue(t *testing.T) {
	const rows = 100_000 // too many for a range each
	o := ownOutlet(t, "CREATE TABLE $t (id BIGINT)", fmt.Sprintf("INSERT INTO $t SELECT 2 * id - 1000 FROM range(%d) AS r(id)", rows), "INSERT INTO $t VALUES (9000000000000000000)")
	o.export(byID...).end(0, "up to id 9000000000000000000")
	o.take("$t")
	o.do("INSERT INTO $t VALUES (-7), (70001), (5000000)")
	o.export(byID...).end(0)
	got := o.take("$t")
	if len(got) > 500 || !slices.Contains(got, "-7") || !slices.Contains(got, "70001") || !slices.Contains(got, "5000000") {
		t.Errorf("want the three new rows and few others, got %d: %.200s", len(got), fmt.Sprint(got))
	}
	o.do("DELETE FROM $t WHERE id = 5000000")
	o.export(byID...).end(0, ": 0 rows")
}

func TestAWatermarkWithoutTheEarlierVersionSendsWhatMayHaveChanged(t *testing.T) {
	o := ownOutlet(t, sameDay(3)...)
	o.export(byDay...).end(0)
	o.take("$t")
	o.do("UPDATE $t SET day = DATE '2022-01-01' WHERE id = 0", "INSERT INTO $t VALUES (9, DATE '2020-01-01')")
	o.export(byDay...).end(0)
	o.equal(o.take("$t"), "0", "1", "2", "9")

	o.ws.Reset()
	o.export(byDay...).end(0, ": 0 rows")
	if statements := o.ws.Statements(); len(statements) != 1 {
		t.Errorf("a table that has not changed was read: %q", statements)
	}
}

func TestAWatermarkSendsUpdatesOfRowsWithoutACursor(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $t (id INT, name STRING)", "INSERT INTO $t VALUES (1, 'a'), (NULL, 'b'), (NULL, 'c')")
	o.export(byID...).end(0)
	o.take("$t")
	o.do("UPDATE $t SET name = 'd' WHERE name = 'b'")
	o.export(byID...).end(0)
	o.equal(o.take("$t"), ",d")
}

func TestAWatermarkNoticesAnotherSelection(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $t (id INT, region STRING)", "INSERT INTO $t VALUES (1, 'EU'), (1, 'US'), (2, 'EU'), (2, 'US')")
	for _, c := range []struct{ flags, want string }{
		{"--where region='EU'", "1,EU 2,EU"},
		{"--where region='EU'", ""},
		{"--where region='US'", "1,US 2,US"},
		{"--where region=:r -p r=US", "1,US 2,US"},
		{"--where region=:r -p r=EU", "1,EU 2,EU"},
		{"--where region=:r -p r=EU --columns region", "EU EU"},
	} {
		o.export(append(strings.Fields(c.flags), byID...)...).end(0)
		o.equal(o.take("$t"), strings.Fields(c.want)...)
	}
}

func TestChangesRefuseAnotherSelection(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $t (id INT) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')", "INSERT INTO $t VALUES (1), (2)")
	args := []string{"--table", "$t", "--mode", "changes", "--where"}
	o.export(append(args, "id = 1")...).end(0, "1 row")
	o.export(append(args, "id > 0")...).end(2, "filter, columns, key or topic have changed", "--reset")
	o.export(append(args, "id > 0", "--reset")...).end(0, "2 rows")
}

func TestAFullExportKeepsAnothersFiles(t *testing.T) {
	o := ownOutlet(t, numbered(3)...)
	first := []string{"--table", "$t", "--where", "id = 0"}
	o.export(first...).end(0)
	files := o.files("$t")
	for _, other := range []string{"--where id=1", "--where id=0 --columns id+1", "--format jsonl", "--state " + filepath.Join(o.home, "state.json")} {
		o.export(append(strings.Fields(other), "--table", "$t")...).end(2, "holds a full export with another", "--reset")
		o.equal(o.files("$t"), files...)
	}
	o.export(append(first, "--format", "jsonl")...).end(2, "holds a full export with another")
	o.export("--query", "SELECT 1 AS a").end(0)
	o.export("--query", "SELECT 2 AS a").end(2, "holds a full export with another")

	o.must(os.WriteFile(filepath.Join(filepath.Dir(files[0]), "20200101T000000000Z-full-00000.csv"), []byte("id\n7\n"), 0o600))
	o.export(first...).end(0)
	o.equal(o.take("$t"), "0")

	o.export(first...).end(0)
	o.export("--table", "$t", "--where", "id > 0", "--reset").end(0)
	o.equal(o.take("$t"), "1", "2")
}

func TestARepeatedKeyIsNotSent(t *testing.T) {
	o := ownOutlet(t, "CREATE TABLE $t (id BIGINT NOT NULL, n INT, CONSTRAINT pk PRIMARY KEY (id))", "INSERT INTO $t VALUES (1, 1), (1, 2), (2, 3)")
	to := func(topic string, args ...string) *invocation {
		o.createTopics(map[string]int32{o.lakeTopic(topic): 1})
		return o.begin(append([]string{"export", "--to", "kafka://" + o.lakeTopic(topic)}, args...)...)
	}
	for topic, args := range map[string][]string{
		"table": {"--table", "$t"},
		"alias": {"--table", "$t", "--columns", "n * 0 AS zero", "--key", "zero"},
		"query": {"--query", "SELECT * FROM $t", "--key", "id"},
	} {
		to(topic, args...).end(2, "several rows for 1 of the values of its key", "--key")
		o.equal(o.exported(o.lakeTopic(topic)))
	}
	to("both", "--table", "$t", "--key", "id,n").end(0, "3 rows")
	to("filtered", "--table", "$t", "--where", "n > 1").end(0, "2 rows")
}

func TestASourceConnectorSendsLateRowsAndStopsAtARepeatedKey(t *testing.T) {
	o := ownOutlet(t, numbered(2)...)
	p, api := o.startWorker(o.clusterConfig(nil))
	api.expect("PUT "+o.path("/config"), o.polling(nil), http.StatusCreated)
	api.await(o.path("/offsets"), watermarkIs(1))
	o.do("INSERT INTO $t VALUES (-5), (2)")
	api.await(o.path("/offsets"), watermarkIs(2))
	o.do("INSERT INTO $t VALUES (0), (3)")
	api.await(o.path("/status"), "FAILED", "several rows", "export.key")
	p.stop()
	o.expectReads("-5", "0", "1", "2")
}

// It is not parallel, as it holds back a request to the shared broker.
func TestAKilledExportToKafkaRepeatsNothing(t *testing.T) {
	for _, c := range []struct {
		name      string
		commit    int // at which it is killed
		committed bool
		state     bool
	}{
		{"in the first part", 1, false, false},
		{"in a later part", 2, false, false},
		{"before it learns of a commit", 1, true, true},
		{"before it learns of the last commit", 3, true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			o := f.outlet(env.Workspace, numbered(30)...)
			o.wrapper = []string{"env", "XDG_CACHE_HOME=" + filepath.Join(o.home, "cache")}
			f.createTopics(map[string]int32{f.lakeTopic("t"): 1})
			args := []string{"export", "--table", "$t", "--query-rows", "10", "--to", "kafka://" + f.lakeTopic("t")}
			if c.state {
				args = append(args, "--state", filepath.Join(o.home, "state.json"))
			}

			commits, victim := 0, make(chan *os.Process, 1)
			env.FakeKafka.ControlKey(int16(kmsg.EndTxn), func(kmsg.Request) (kmsg.Response, error, bool) {
				if commits++; commits < c.commit {
					return nil, nil, false
				}
				env.FakeKafka.DropControl()
				if err := (<-victim).Kill(); err != nil {
					t.Error(err)
				}
				return nil, nil, !c.committed
			})
			first := o.begin(args...)
			victim <- first.cmd.Process
			first.end(-1)

			left := 30 - 10*(c.commit-1)
			if c.committed {
				left -= 10
			}
			o.begin(args...).end(0, fmt.Sprintf(": %d rows", left))
			o.expectReads(o.do("SELECT * FROM $t")...)
			if kept, _ := filepath.Glob(filepath.Join(o.home, "cache", "lakesink", "*")); len(kept) > 0 {
				t.Errorf("left behind: %q", kept)
			}
		})
	}
}

//go:build !real

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/recording"
)

// These tests are not parallel: they look at all that the workspace and the brokers hold.

var spaces = regexp.MustCompile(` +`)

// check returns the report, with its padding cut to single spaces.
func (f *fixture) check(config string, code int) string {
	f.Helper()
	output := f.start("check", "-c", config).expectExit(code)
	f.Log("\n" + output)
	return spaces.ReplaceAllString(output, " ")
}

func (f *fixture) checkOmits(report string, words ...string) {
	f.Helper()
	for _, word := range words {
		if strings.Contains(report, word) {
			f.Fatalf("the report has %q", word)
		}
	}
}

// checkedState describes everything that a check must leave as it is.
func (f *fixture) checkedState() string {
	f.Helper()
	admin := f.admin()
	topics, err := admin.ListTopics(f.Context())
	f.must(err)
	groups, err := admin.ListGroups(f.Context())
	f.must(err)
	offsets, err := admin.FetchOffsets(f.Context(), "connect-"+f.name)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		f.must(err)
	}
	writes := slices.DeleteFunc(env.Workspace.Requests(), func(r string) bool { return strings.HasPrefix(r, "GET ") })
	return fmt.Sprintln(topics.Names(), groups.Groups(), offsets.Sorted(), len(writes), len(env.Workspace.Statements()), env.Workspace.Files())
}

func TestCheckShowsTheDDLOfARunAndChangesNothing(t *testing.T) {
	f := newFixture(t)
	orders := f.source("orders", 3, "id int32, note string?")
	for id := range 100 {
		orders.Insert(id, "private-value")
	}
	f.send(orders)
	config := f.config(settings{"errors.tolerance": "all", "errors.deadletterqueue.topic.name": f.prefix + "dead"})
	keyName := regexp.MustCompile(`pk_orders_\w+`) // its end is random
	plain := func(sql string) string {
		return keyName.ReplaceAllString(strings.Join(strings.Fields(sql), " "), "pk_orders")
	}
	checkThenRun := func(verb string, words ...string) {
		t.Helper()
		before, sent := f.checkedState(), len(f.statements(verb))
		report := f.check(config, 0)
		if after := f.checkedState(); after != before {
			t.Fatalf("the check changed something:\n%s%s", before, after)
		}
		f.mentions(report, append(words, "ok grants")...)
		f.checkOmits(report, "private-value", env.Workspace.Token, " unsure ")
		f.runOnce(config)
		statements := f.statements(verb)[sent:]
		if len(statements) == 0 {
			t.Fatalf("the run sent no %s", verb)
		}
		for _, sql := range statements {
			_, sql, _ = strings.Cut(sql, "*/")
			f.mentions(plain(report), plain(sql)+";")
		}
	}
	checkThenRun("CREATE TABLE", f.table("orders")+" (mirror, key id) would be created", "CREATE SCHEMA", "note dead letters", "Nothing failed.\n")
	f.mentions(f.check(config, 0), "needs no change")

	orders.Columns = debezium.Columns("id int32, note string?, total int64?")
	for id := range 100 {
		orders.Update(id, "private-value", 7)
	}
	f.send(orders)
	checkThenRun("ADD COLUMNS", "would be altered", "`total` BIGINT", "Nothing failed.")

	orders.Columns = debezium.Columns("id int32, note string?, total int64?, code string")
	orders.Update(1, "private-value", 7, "x")
	f.send(orders)
	f.mentions(f.check(config, 0), "marked incomplete: the source added column code", "Nothing failed, 1 warning.")
}

func TestCheckListsEveryProblemInOnePass(t *testing.T) {
	f := newFixture(t)
	a, b := f.sourceAt("db.a.twin", 1, "id int32"), f.sourceAt("db.b.twin", 1, "id int32")
	keyless, view, broken := f.source("keyless", 1, "id int32"), f.source("shown", 1, "id int32"), f.source("broken", 1, "id int32")
	keyless.Key = nil
	tables := []*debezium.Table{a, b, keyless, view, broken}
	topics := []string{f.prefix + "absent"}
	for _, table := range tables {
		table.Insert(1)
		topics = append(topics, table.Topic)
	}
	broken.Insert("private-value")
	f.send(tables...)
	f.sql("CREATE VIEW $shown AS SELECT 1 AS id")

	before := f.checkedState()
	report := f.check(f.config(settings{
		"topics.regex": nil, "topics": strings.Join(topics, ","),
		"databricks.warehouse.id": "ffffffffffffffff", "staging.volume": f.table("nowhere"),
	}, settings{"spool.dir": filepath.Join(f.TempDir(), "missing")}), 1)
	f.mentions(report,
		"FAIL spool", "FAIL warehouse", "FAIL topics there is no topic "+topics[0], "FAIL staging there is no volume",
		"is also the table of "+a.Topic, "is also the table of "+b.Topic, f.table("keyless")+" (mirror) would be created", "is a VIEW",
		"FAIL records 1 of 2 sampled would stop the topic", "partition 0, offset 1", "warn no key", "8 checks failed")
	f.checkOmits(report, "private-value")
	if f.checkedState() != before {
		t.Fatal("the check changed something")
	}

	f.mentions(f.check(f.config(settings{"topics.regex": "twin", "databricks.catalog": "nowhere"}), 1),
		"no topic matches topics.regex", "there is no catalog nowhere")
	tolerant := settings{"topics.regex": regexp.QuoteMeta(broken.Topic), "errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"}
	f.mentions(f.check(f.config(tolerant), 0), "warn records 1 of 2 sampled would go to dead")
	f.mentions(f.check(f.config(settings{"flush.intervall": "1s"}), 2), "flush.interval")
}

func TestCheckGoesOnPastWhatItCannotReach(t *testing.T) {
	f := newFixture(t)
	f.replay("pg-avro")
	report := f.check(f.config(settings{"value.converter.schema.registry.url": env.RegistryURL}), 0)
	f.mentions(report, "ok registry", "CREATE TABLE", "note registry")
	f.checkOmits(report, "flattened")

	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) }))
	defer refusing.Close()
	locked := strings.Replace(refusing.URL, "//", "//reader:registry-secret@", 1)
	report = f.check(f.config(settings{"value.converter.schema.registry.url": locked, "databricks.token": "wrong-token"}), 1)
	f.mentions(report, "FAIL registry", "401", "FAIL sign-in", "is not checked without a sign-in", "ok topics")
	f.checkOmits(report, "registry-secret", "wrong-token")

	// With no record to decode, the registry is still asked.
	gone, err := kfake.NewCluster(kfake.NumBrokers(1))
	f.must(err)
	brokers := settings{"bootstrap.servers": gone.ListenAddrs()[0]}
	gone.Close()
	f.mentions(f.check(f.config(settings{"value.converter.schema.registry.url": locked}, brokers), 1), "FAIL brokers", "FAIL registry", "ok warehouse")
	f.mentions(f.check(f.config(settings{"value.converter.schema.registry.url": env.RegistryURL, "topics.regex": "none"}), 1), "ok registry")
}

func TestCheckNamesTheGrants(t *testing.T) {
	f := newFixture(t)
	old, fresh := f.source("old", 1, "id int32"), f.source("fresh", 1, "id int32")
	config := f.config(settings{"databricks.client.id": env.Workspace.ClientID, "databricks.client.secret": env.Workspace.ClientSecret})
	old.Insert(1)
	f.sync(config, old)
	fresh.Insert(1)
	f.send(fresh)
	t.Cleanup(func() { env.Workspace.Deny() })

	schema, volume := "`main`.`"+f.name+"`", "VOLUME `main`.`lakesink_staging`.`files`"
	for _, c := range []struct {
		denied, on string
		code       int // 1 where the workspace refuses a look-up
	}{
		{"USE CATALOG", "CATALOG `main`", 1},
		{"USE SCHEMA", "SCHEMA " + schema, 1},
		{"READ VOLUME", volume, 1},
		{"WRITE VOLUME", volume, 0},
		{"CREATE TABLE", "SCHEMA " + schema, 0},
		{"MODIFY", "TABLE " + schema + ".`old`", 0},
	} {
		env.Workspace.Deny(strings.ReplaceAll(c.denied, " ", "_"))
		report := f.check(config, c.code)
		f.mentions(report, []string{"unsure grants", "FAIL grants"}[c.code], fmt.Sprintf("GRANT %s ON %s TO `%s`;", c.denied, c.on, env.Workspace.ClientID))
		if strings.Count(report, "GRANT ") != strings.Count(report, "GRANT "+c.denied+" ON") {
			t.Fatalf("without %s, the report asks for more", c.denied)
		}
		f.checkOmits(report, env.Workspace.ClientSecret)
	}
	env.Workspace.Deny("CREATE_SCHEMA")
	f.mentions(f.check(f.config(settings{"table.name": f.name + "_new.{table}"}), 0), "GRANT CREATE SCHEMA ON CATALOG `main`")
}

func TestCheckStartsNoWarehouse(t *testing.T) {
	f := newFixture(t)
	orders := f.source("orders", 1, "id int32")
	orders.Insert(1)
	f.send(orders)
	hive := f.config(settings{"databricks.catalog": "hive_metastore", "staging": "dbfs"})

	env.Workspace.StopWarehouse(0)
	before := f.checkedState()
	f.mentions(f.check(f.config(settings{"staging": "none"}), 0), "is stopped", "CREATE TABLE", "note staging none")
	f.mentions(f.check(hive, 0), "is not checked while the warehouse is not running", "GRANT SELECT ON ANY FILE", "DBFS is legacy")
	if f.checkedState() != before {
		t.Fatal("the check sent a statement, or changed something")
	}
	f.runOnce(hive)
	f.mentions(f.check(hive, 0), "is running", "needs no change")
}

func TestCheckListsADLS(t *testing.T) {
	f := newFixture(t)
	f.source("orders", 1, "id int32")
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			t.Errorf("the check sent %s to the storage account", r.Method)
		}
		if strings.Contains(r.URL.Path, "closed") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("x-ms-error-code", "ContainerNotFound")
		w.WriteHeader(http.StatusNotFound)
	}))
	defer storage.Close()
	const key = "c2VjcmV0LWtleQ=="
	adls := settings{"staging.adls.account": "account", "staging.adls.key": key, "staging.adls.endpoint": storage.URL}
	f.mentions(f.check(f.config(adls), 0), "unsure staging abfss://", "GRANT READ FILES", "would be created with the topic's first row")
	report := f.check(f.config(merged(adls, settings{"staging.adls.container": "closed"})), 1)
	f.mentions(report, "FAIL staging", "check staging.adls.key")
	f.checkOmits(report, key)
}

func TestCheckFindsLostChanges(t *testing.T) {
	f := newFixture(t)
	orders := debezium.NewTable(f.prefix+"db.public.orders", 1, "id int32")
	_, err := f.admin().CreateTopic(f.Context(), 1, 1, map[string]*string{"retention.ms": kadm.StringPtr("3600000")}, orders.Topic)
	f.must(err)
	for id := range 5 {
		orders.Insert(id)
	}
	f.send(orders)
	var expired kadm.Offsets
	expired.AddOffset(orders.Topic, 0, 3, -1)
	_, err = f.admin().DeleteRecords(f.Context(), expired)
	f.must(err)

	f.mentions(f.check(f.config(nil), 0), "warn retention", "(1h0m0s)", "warn offsets", "partition 0 starts at offset 3")
	f.setOffsets("connect-"+f.name, orders.Topic, 1)
	f.mentions(f.check(f.config(nil), 1), "FAIL offsets", "is to go on at offset 1 but starts at 3")
	f.mentions(f.check(f.config(settings{"offsets.lost": "continue"}), 0), "warn offsets changes were lost")
}

func TestCheckFindsMissingKafkaRights(t *testing.T) {
	f := newFixture(t)
	allow := func(topic string, op kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: topic, Pattern: kmsg.ACLResourcePatternTypeLiteral, Operation: op, Allow: true}
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "open", "closed", "dead"), kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.User("PLAIN", "sink", "kafka-secret", allow("open", kmsg.ACLOperationDescribe), allow("dead", kmsg.ACLOperationRead)))
	f.must(err)
	defer cluster.Close()
	report := f.check(f.config(
		settings{"topics.regex": nil, "topics": "open,closed", "errors.tolerance": "all", "errors.deadletterqueue.topic.name": "dead"},
		settings{
			"bootstrap.servers": cluster.ListenAddrs()[0], "security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN",
			"sasl.jaas.config": `org.apache.kafka.common.security.plain.PlainLoginModule required username="sink" password="kafka-secret";`,
		}), 1)
	f.mentions(report, "FAIL topics closed is closed", "allow it Read on the group", "FAIL dead letters", "allow it Read on the topic", "unsure retention")
	f.checkOmits(report, "kafka-secret")
}

func TestCheckWarnsOfSourceSettings(t *testing.T) {
	f := newFixture(t)
	const columns = "id int32, state string?, price double?, at int64? org.apache.kafka.connect.data.Timestamp, big int64?, scores array?"
	table := func(name string) *debezium.Table {
		table := f.source(name, 1, columns)
		table.Columns[1].Default = "new"
		table.Columns[5].Items = &debezium.Column{Type: "double"}
		return table
	}
	lossy, careful := table("lossy"), table("careful")
	lossy.Columns[2].Parameters = map[string]string{"__debezium.source.column.type": "NUMERIC"}
	lossy.Columns[4].Parameters = map[string]string{"__debezium.source.column.type": "BIGINT UNSIGNED"}
	lossy.Insert(1, "new", 1.5, 0, 1, nil)
	lossy.Records[0].Headers = nil
	careful.Columns[3].Semantic = "io.debezium.time.MicroTimestamp"
	careful.Truncate()
	careful.Emit(careful.Next("u", row{1, "new", 1.5, 0, 1, nil}, row{1, nil, 1.5, 0, 1, nil}))
	f.send(lossy, careful)
	f.createTopics(map[string]int32{f.prefix + "db.transaction": 1})
	f.produce(recording.Record{Topic: f.prefix + "db.transaction", Value: []byte(`{"status":"BEGIN","id":"1","event_count":null,"data_collections":null,"ts_ms":1}`)})

	report := f.check(f.config(settings{"topics.regex": regexp.QuoteMeta(lossy.Topic)}), 0)
	for setting, column := range map[string]string{
		"replace.null.with.default": "state", "decimal.handling.mode": "price", "time.precision.mode": "at",
		"bigint.unsigned.handling.mode": "big", "REPLICA IDENTITY FULL": "scores",
	} {
		if !regexp.MustCompile(` warn .*` + setting + `.*\n ` + regexp.QuoteMeta(lossy.Topic) + ": " + column + "\n").MatchString(report) {
			t.Errorf("no warning of %s for %s", setting, column)
		}
	}
	f.mentions(report, "warn no runId", "skipped.operations")

	report = f.check(f.config(settings{"topics.regex": f.prefix + `db\.(public\.careful|transaction)`}), 0)
	f.mentions(report, "the sampled records change no rows")
	f.checkOmits(report, "Debezium")
}

func TestCheckPassesTheRecordings(t *testing.T) {
	for name, words := range map[string][]string{
		"pg-shop": nil, "pg-evolve": nil, "pg-truncate": nil, "pg-types": {"warn intervals"},
		"mysql-shop": {"note unsigned"}, "pg-flattened": {"warn flattened"}, "pg-schemaless": {"warn no schemas"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.replay(name)
			f.mentions(f.check(f.config(nil), 0), append(words, "CREATE TABLE")...)
		})
	}
}

func TestCheckKeepsTopicsFromSteeringTheTerminal(t *testing.T) {
	f := newFixture(t)
	escape, reversed := f.source("escape", 1, "id int32, x string?"), f.source("reversed", 1, "id int32, x string?")
	escape.Columns[1].Name, escape.Columns[1].Default = "a\x1b[2J\r\nb", "private-value"
	reversed.Columns[1].Name = "a\u202eb"
	escape.Insert(1, "v")
	reversed.Insert(1, "v")
	f.send(escape, reversed)
	report := f.check(f.config(nil), 1)
	f.mentions(report, `: a\x1b[2J\r\nb`, "`a\\u202eb` STRING")
	f.checkOmits(report, "\x1b", "\r", "\u202e", "private-value")
}

func TestCheckFindsATableThatTwoConnectorsWrite(t *testing.T) {
	f := newFixture(t)
	a, b := f.sourceAt("east.public.orders", 1, "id int32"), f.sourceAt("west.public.orders", 1, "id int32")
	path := filepath.Join(f.TempDir(), "lakesink.yaml")
	f.must(os.WriteFile(path, fmt.Appendf(nil, "bootstrap.servers: %s\nconnectors:\n"+
		"  - {name: east, topics: %s, databricks.catalog: main}\n  - {name: west, topics: %s, databricks.catalog: main}\n",
		env.Brokers[0], a.Topic, b.Topic), 0o600))
	f.mentions(f.check(path, 1), "main.public.orders is also the table of "+a.Topic+" of connector east")
}

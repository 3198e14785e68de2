//go:build real

package realstack

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/testenv/recording"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// topics reads every topic from its start.
type topics struct {
	client  *kgo.Client
	decoder *schema.Decoder
	records map[string][]*kgo.Record
}

// await returns the changes of a topic's records that hold text, once there are count of them.
func (r *topics) await(t *testing.T, topic, text string, count int) (changes []schema.Change) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for seen := 0; len(changes) < count; {
		for _, record := range r.records[topic][seen:] {
			if seen++; strings.Contains(string(record.Value), text) {
				var c schema.Change
				must(t, r.decoder.Decode(ctx, schema.Record{Key: record.Key, Value: record.Value}, &c))
				changes = append(changes, c)
			}
		}
		if ctx.Err() != nil {
			t.Fatalf("%s has %d records with %s, want %d", topic, len(changes), text, count)
		}
		if len(changes) < count {
			r.client.PollFetches(ctx).EachRecord(func(record *kgo.Record) { r.records[record.Topic] = append(r.records[record.Topic], record) })
		}
	}
	return changes
}

func TestOneWorkerHealsBothSources(t *testing.T) {
	ctx := t.Context()
	kafka, err := StartKafka(ctx, t.TempDir(), nil)
	must(t, err)
	defer kafka.Close()
	postgres, err := StartPostgres(ctx)
	must(t, err)
	defer postgres.Close()
	mariadb, err := StartMariaDB(ctx)
	must(t, err)
	defer mariadb.Close()
	const rows = 5000 // several chunks
	must(t, postgres.Exec(ctx, fmt.Sprintf(`CREATE TABLE items (id int PRIMARY KEY, n int) PARTITION BY HASH (id);
		CREATE TABLE items_0 PARTITION OF items FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO items SELECT n, 0 FROM generate_series(1, %d) AS n`, rows)))
	must(t, mariadb.Exec(ctx, fmt.Sprintf("CREATE TABLE items (id int PRIMARY KEY, n int); INSERT INTO items SELECT seq, 0 FROM seq_1_to_%d", rows)))

	connectors := map[string]Connector{
		"public.items": {Prefix: "pg", Source: postgres, Heals: true, Settings: map[string]string{"table.exclude.list": `public\.items_0`}},
		"shop.items":   {Prefix: "maria", Source: mariadb, Heals: true},
	}
	d, err := StartConnectors(ctx, t.TempDir(), []string{kafka.Address}, connectors["public.items"], connectors["shop.items"])
	must(t, err)
	defer func() {
		d.Kill()
		if t.Failed() {
			t.Log(d.process.Failure(os.ErrProcessDone))
		}
	}()
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Address), kgo.ConsumeRegex(), kgo.ConsumeTopics("^(pg|maria)"),
		kgo.MetadataMinAge(time.Second), kgo.MetadataMaxAge(time.Second), kgo.FetchMaxWait(time.Second))
	must(t, err)
	defer client.Close()
	decoders, err := schema.NewDecoders(schema.Options{})
	must(t, err)
	r := &topics{client, decoders.New(), map[string][]*kgo.Record{}}

	// snapshot asks for an incremental snapshot, and calls meanwhile before it waits for the rows and the notice.
	snapshots := 0
	snapshot := func(meanwhile func()) {
		snapshots++
		for table, c := range connectors {
			signal := fmt.Appendf(nil, `{"id":"ask-%d","type":"execute-snapshot","data":{"data-collections":[%q]}}`, snapshots, table)
			must(t, client.ProduceSync(ctx, &kgo.Record{Topic: c.SignalTopic(), Key: []byte(c.Prefix), Value: signal}).FirstErr())
		}
		start := time.Now()
		meanwhile()
		for table, c := range connectors {
			// A row that changes meanwhile is left to its event.
			s := r.await(t, c.Prefix+"."+table, `"snapshot":"incremental"`, snapshots*(rows-1))[0].Source
			if cmp.Or(s.Schema, s.Database)+"."+s.Table != table {
				t.Errorf("a row of %s comes from %+v", table, s)
			}
			notice := r.await(t, c.SignalTopic(), fmt.Sprintf(`"id":"ask-%d","type":"COMPLETED"`, snapshots), 1)
			if notice[0].Op != schema.Ignore {
				t.Errorf("a notification decodes as %+v", notice[0])
			}
		}
		t.Logf("snapshot %d took %s", snapshots, time.Since(start))
	}
	snapshot(func() {})
	for _, c := range connectors {
		r.await(t, c.Prefix+".debezium.heartbeat", `"op":"u"`, 1)
	}
	snapshot(func() {
		for range 100 {
			must(t, postgres.Exec(ctx, "UPDATE items SET n = n + 1 WHERE id = 1"))
			must(t, mariadb.Exec(ctx, "UPDATE items SET n = n + 1 WHERE id = 1"))
			time.Sleep(20 * time.Millisecond)
		}
	})
	r.await(t, "pg.public.items", `"op":"u"`, 100)
	if r.records["pg.public.items_0"] != nil {
		t.Error("a partition has a topic")
	}

	d.Kill()
	must(t, d.Start(ctx))
	t.Run("a schema change agrees with the events", func(t *testing.T) { checkSchemaChange(t, mariadb, r) })
	snapshot(func() {})
	t.Run("oracles", func(t *testing.T) { checkOracles(t, postgres, mariadb) })
}

func checkSchemaChange(t *testing.T, mariadb *MariaDB, r *topics) {
	must(t, mariadb.Exec(t.Context(), `CREATE TABLE kinds (id INT UNSIGNED PRIMARY KEY, a TINYINT UNSIGNED, b SMALLINT UNSIGNED NOT NULL,
			c MEDIUMINT UNSIGNED, d DECIMAL, e DEC(50,2), f FLOAT, g FLOAT(7,2), h DOUBLE, i REAL, j BOOLEAN, k BIT, l BIT(9), m YEAR, n DATE,
			o TIME, p DATETIME(6), q TIMESTAMP NULL, r VARBINARY(4), s TEXT, t JSON, u ENUM('x'), v UUID, w LONG VARBINARY, gone INT);
		ALTER TABLE kinds RENAME COLUMN a TO Aa, /* why */ CHANGE c cc BIGINT, DROP gone, ADD added NUMERIC(5,2) DEFAULT 1 AFTER id;
		INSERT INTO kinds (id, b) VALUES (1, 1)`))
	table, row := r.await(t, "maria", "RENAME COLUMN", 1)[0].Tables[0], r.await(t, "maria.shop.kinds", `"op":"c"`, 1)[0]
	edits := []schema.ColumnEdit{{From: "a", To: "Aa"}, {From: "c", To: "cc"}, {From: "gone"}, {To: "added"}}
	if table.Source != *row.Source || table.Created || table.Snapshot || !slices.Equal(table.Key, []string{"id"}) ||
		!slices.Equal(table.Edits, edits) || len(table.Columns) != len(row.Shape.Columns) {
		t.Fatalf("the schema change gives %+v", table)
	}
	for i, want := range row.Shape.Columns {
		if got := table.Columns[i]; got.Name != want.Name || got.Optional != want.Optional || !got.Type.Equal(want.Type) {
			t.Errorf("the schema change gives %+v, and the event %+v", got, want)
		}
	}
	if first := r.await(t, "maria", "CREATE TABLE `items`", 1)[0].Tables[0]; !first.Snapshot || !first.Created {
		t.Errorf("the snapshot gives %+v", first)
	}
}

func checkOracles(t *testing.T, postgres *Postgres, mariadb *MariaDB) {
	must(t, postgres.Exec(t.Context(), `CREATE TABLE "Odd Name" ("A b" char(2), "order" bytea, at time, ok boolean);
		INSERT INTO "Odd Name" VALUES ('x ', 'z', '10:00', true), (NULL, NULL, NULL, NULL)`))
	must(t, mariadb.Exec(t.Context(), "CREATE TABLE `Odd Name` (`A b` text, `order` blob, at time, ok bit);"+
		"INSERT INTO `Odd Name` VALUES ('x ', 'z', '10:00', 1), (NULL, NULL, NULL, NULL)"))
	want := [][]*string{{new("x "), new("7a"), new("10:00:00.000000"), new("true")}, make([]*string, 4)}
	for _, read := range []func(context.Context, ...string) (*recording.Recording, error){postgres.Oracle, mariadb.Oracle} {
		oracle, err := read(t.Context(), "Odd Name", "items")
		must(t, err)
		if odd := oracle.Tables[0]; odd.Key != nil || odd.Columns[0].Name != "A b" || !reflect.DeepEqual(odd.Rows, want) {
			t.Errorf("the oracle has %+v", odd)
		}
		if key := oracle.Tables[1].Key; !slices.Equal(key, []string{"id"}) {
			t.Errorf("the key is %v", key)
		}
		if _, err := read(t.Context(), "odd name"); err == nil {
			t.Error("a table that does not exist was read")
		}
	}
}

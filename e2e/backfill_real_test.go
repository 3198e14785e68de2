//go:build real

package e2e

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/lakesink/lakesink/testenv/realstack"
)

func TestBackfillFetchesRowsThatHaveNoEvents(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	source := f.postgres()
	run := func(sql string) { f.must(source.Exec(f.Context(), sql)) }
	run(`CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items SELECT n, 'item ' || n FROM generate_series(1, 50) n;
		CREATE TABLE tags (id int PRIMARY KEY); INSERT INTO tags VALUES (1), (2)`)
	connector := realstack.Connector{Prefix: f.prefix + "pg", Source: source, Heals: true, Settings: map[string]string{
		"incremental.snapshot.chunk.size": "20",
	}}
	topic, all := connector.Prefix+".public.items", regexp.QuoteMeta(connector.Prefix+".public.")+".*"
	config := f.config(settings{"topics.regex": all})
	backfill := func(code int, args ...string) string {
		return f.start(append([]string{"backfill", "-c", config, "--wait"}, args...)...).expectExit(code)
	}
	d, err := realstack.StartConnectors(f.Context(), f.TempDir(), env.Brokers, connector)
	f.must(err)
	f.Cleanup(d.Kill)
	p := f.start("run", "-c", config)
	f.await("SELECT count(*) FROM $items", "50")

	// PostgreSQL gives the old rows their values without a word to its log, and only a constant is in the events' schema.
	run("ALTER TABLE items ADD stock int NOT NULL DEFAULT 5, ADD seen timestamptz DEFAULT now(); INSERT INTO items VALUES (51, 'new', 1)")
	f.await("SELECT count(*), sum(stock), count(seen) FROM $items", "51 | 251 | 1")
	f.mentions(backfill(0, all), "public.items: Debezium has read 51 rows", "public.tags: Debezium has read 2 rows")
	f.await("SELECT count(*), sum(stock), count(seen) FROM $items", "51 | 251 | 51")
	f.expectCauses("items", "column")

	f.mentions(backfill(0, all, "--blocking"), "public.items: Debezium has read 51 rows", "public.tags: Debezium has read 2 rows")
	f.eventually(func() error { return mentions(fmt.Sprint(f.causes("items")), "[]") })

	f.mentions(backfill(2, topic+"z"), "there is no topic")
	f.mentions(backfill(1, topic+"z", "--prefix", connector.Prefix), "does not know the table")
	f.mentions(backfill(1, topic+"z", "--prefix", connector.Prefix, "--blocking"), "does not know the table")
	p.stop()
}

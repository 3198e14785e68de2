//go:build real

package e2e

import "testing"

func TestBackfillFetchesRowsThatHaveNoEvents(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	source := f.postgres()
	run := func(sql string) { f.must(source.Exec(f.Context(), sql)) }
	run(`CREATE TABLE items (id int PRIMARY KEY, name text); INSERT INTO items SELECT n, 'item ' || n FROM generate_series(1, 50) n;
		CREATE TABLE signals (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048))`)
	topic, signals := f.prefix+"pg.public.items", f.prefix+"pg-signal"
	config := f.config(settings{"topics": topic, "topics.regex": nil})
	f.mentions(f.start("backfill", "-c", config, topic).expectExit(2), "no topic "+signals, "signal.enabled.channels")

	f.createTopics(map[string]int32{signals: 1, topic: 3})
	f.debezium(source, map[string]string{
		"signal.enabled.channels": "source,kafka", "signal.data.collection": "public.signals", "signal.poll.interval.ms": "500",
		"signal.kafka.topic": signals, "signal.kafka.bootstrap.servers": env.Brokers[0], "signal.kafka.groupId": f.name + "-signals",
		"signal.consumer.auto.offset.reset": "earliest",
	})
	p := f.start("run", "-c", config)
	f.await("SELECT count(*) FROM $items", "50")

	// PostgreSQL gives the old rows the default without a word to its log.
	run("ALTER TABLE items ADD COLUMN stock int NOT NULL DEFAULT 5; INSERT INTO items VALUES (51, 'new', 1)")
	f.await("SELECT count(*), count(stock) FROM $items", "51 | 1")
	f.mentions(p.output(), "column stock is new", "lakesink backfill")
	f.start("backfill", "-c", config, topic).expectExit(0)
	f.await("SELECT count(*), sum(stock) FROM $items", "51 | 251")

	f.sql("INSERT INTO $items VALUES (99, 'stray', 0)")
	f.start("backfill", "-c", config, topic, "--blocking").expectExit(0)
	f.await("SELECT count(*), sum(stock) FROM $items", "51 | 251")
	p.stop()
}

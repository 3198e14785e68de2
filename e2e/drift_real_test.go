//go:build real

package e2e

import (
	"testing"

	"github.com/lakesink/lakesink/processor"
)

func TestOrdinaryEventsInPostgresLeaveNoTableWrongUnawares(t *testing.T) {
	f := newFixture(t)
	source := f.postgres()
	run := func(sql string) { f.must(source.Exec(f.Context(), sql)) }
	topic := func(table string) string { return f.prefix + "pg.public." + table }
	run(`CREATE TABLE shifted (id int PRIMARY KEY DEFERRABLE, v text); ALTER TABLE shifted REPLICA IDENTITY FULL;
		INSERT INTO shifted VALUES (1, 'a'), (2, 'a'), (3, 'b'), (4, NULL), (5, 'c');
		CREATE TABLE grown (id int PRIMARY KEY, name text, n int); INSERT INTO grown VALUES (1, 'a', 1), (2, 'b', 2);
		CREATE TABLE remade (id int PRIMARY KEY); INSERT INTO remade VALUES (1), (2);
		CREATE TABLE people (id int PRIMARY KEY, email text); INSERT INTO people VALUES (1, 'private@1'), (2, 'private@2')`)
	f.debezium(source, map[string]string{"message.key.columns": "public.shifted:id"})
	tables := map[string]int32{}
	for _, table := range []string{"shifted", "grown", "remade", "people"} {
		tables[topic(table)] = 3
	}
	f.createTopics(tables)
	p, _ := f.startWorker(f.config(hashing("email", settings{"flush.interval": "3s"})))
	for name := range tables {
		f.eventually(func() error { return mentions(p.output(), "msg=flushed connector="+f.name+" topic="+name) })
	}

	run(`UPDATE shifted SET id = id + 1`)
	run(`ALTER TABLE grown RENAME name TO label;
		ALTER TABLE grown ADD state text NOT NULL DEFAULT 'new', ADD hits int NOT NULL DEFAULT 0; INSERT INTO grown VALUES (3, 'c', 3)`)
	run(`DROP TABLE remade; CREATE TABLE remade (id int PRIMARY KEY); INSERT INTO remade VALUES (1)`)
	run(`ALTER TABLE people RENAME email TO mail; INSERT INTO people VALUES (3, 'private@3')`)

	f.await("SELECT * FROM $shifted", "2 | a", "3 | a", "4 | b", "5 | NULL", "6 | c")
	f.await("SELECT id, label, state, hits FROM $grown", "1 | a | new | 0", "2 | b | new | 0", "3 | c | new | 0")
	p.awaitIncomplete(topic("remade"), "dropped and made again")
	p.awaitState(topic("people"), processor.Stopped, "no longer have email")
	f.expect("SELECT * FROM $people", "1 | "+hashed("private@1"), "2 | "+hashed("private@2"))
	f.expectCauses("shifted")
	f.expectCauses("grown")

	run(`ALTER TABLE grown ADD ticket serial, ADD seen timestamptz NOT NULL DEFAULT now(); UPDATE grown SET n = 9 WHERE id = 1`)
	p.awaitIncomplete(topic("grown"), "column ticket's default of zero", "added column seen")
	f.start("diff", "-c", f.config(hashing("email")), "--source", source.URL, "--topic", topic("grown"), "--topic", topic("remade"),
		"--settle", "1s", "--repair", "--url", p.url()).expectExit(0)
	p.awaitIncomplete(topic("grown"))
	p.awaitIncomplete(topic("remade"))
	f.expect("SELECT id, ticket FROM $grown WHERE seen IS NOT NULL", "1 | 1", "2 | 2", "3 | 3")
	f.expect("SELECT * FROM $remade", "1")
	p.stop()
}

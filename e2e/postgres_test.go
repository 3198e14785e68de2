//go:build real

package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/realstack"
)

var workloadSeed = flag.Uint64("workload-seed", 1, "seed of the PostgreSQL workload")

// postgres starts a server for this test.
func (f *fixture) postgres() *realstack.Postgres {
	f.Helper()
	source, err := realstack.StartPostgres(f.Context())
	f.must(err)
	f.Cleanup(source.Close)
	return source
}

// debezium captures source into the topics <prefix>pg.public.<table>.
func (f *fixture) debezium(source *realstack.Postgres, connector map[string]string) *realstack.Debezium {
	f.Helper()
	d, err := realstack.StartDebezium(f.Context(), f.TempDir(), env.Brokers, source, f.prefix+"pg", connector)
	f.must(err)
	f.Cleanup(d.Kill)
	return d
}

func TestDeltaTablesEqualPostgres(t *testing.T) {
	f := newFixture(t)
	f.Logf("-workload-seed=%d", *workloadSeed)
	w := workload{rand.New(rand.NewPCG(*workloadSeed, 0))}
	source := f.postgres()
	run := func(sql string) { f.must(source.Exec(f.Context(), sql)) }
	awaitEqual := func() {
		oracle, err := source.Oracle(f.Context(), "accounts", "lines")
		f.must(err)
		for _, table := range oracle.Tables {
			if len(table.Rows) == 0 {
				f.Fatalf("the workload left nothing in %s to compare", table.Name)
			}
		}
		f.eventually(func() error { return f.compare(oracle, "") })
	}

	run(workloadTables)
	run(w.transactions(300)) // these reach Kafka as a snapshot
	f.debezium(source, nil)
	run(w.transactions(300))
	f.createTopics(map[string]int32{f.prefix + "pg.public.accounts": 3, f.prefix + "pg.public.lines": 3})
	sink := f.start("run", "-c", f.config(settings{"flush.interval": "5s"}))
	awaitEqual()

	run(w.transactions(200))
	run("TRUNCATE lines; ALTER TABLE accounts ADD COLUMN region text; UPDATE accounts SET region = 'north' WHERE id % 3 = 0")
	run(w.transactions(300))
	awaitEqual()
	sink.stop()
}

// A note is stored out of line, so an update that leaves it alone sends a placeholder.
const workloadTables = `
	CREATE TABLE accounts (
		id bigint PRIMARY KEY, name text, balance numeric(14,2), score double precision, active boolean,
		born date, seen timestamptz, booked timestamp, photo bytea, tags text[], profile jsonb, note text);
	ALTER TABLE accounts ALTER COLUMN note SET STORAGE EXTERNAL;
	CREATE TABLE lines (account bigint, line smallint, quantity integer, PRIMARY KEY (account, line));`

// workload writes random SQL over few keys, so that changes to a row pile up.
type workload struct{ *rand.Rand }

func (w workload) transactions(n int) string {
	var b strings.Builder
	for range n {
		b.WriteString("BEGIN;\n")
		for range 1 + w.IntN(4) {
			b.WriteString(w.change() + ";\n")
		}
		b.WriteString(w.pick("ROLLBACK", "COMMIT", "COMMIT", "COMMIT", "COMMIT", "COMMIT") + ";\n")
	}
	return b.String()
}

func (w workload) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

// key is past the integers that a float64 holds.
func (w workload) key() int64 { return 1<<53 + w.Int64N(150) }

func (w workload) change() string {
	id, n := w.key(), w.Int64N(1e12)
	name := w.pick("NULL", "''", "'O''Neil'", `'back\slash ${x}'`, "'Zoë 😀'", fmt.Sprintf("'name %d'", n))
	note := w.pick("NULL", "'short'", fmt.Sprintf("repeat('%d ', 500)", n), fmt.Sprintf("repeat('%d ', 900)", n))
	instant := fmt.Sprintf("timestamptz '1960-01-01Z' + interval '%d microseconds' * 3001", n)
	switch w.IntN(12) {
	case 0, 1, 2:
		return fmt.Sprintf(`INSERT INTO accounts VALUES (%d, %s, %d / 100.0, %s, %t, %s, %[6]s, %[6]s, sha256('%[3]d'), ARRAY[%[2]s, 'b'],
			jsonb_build_object('n', %[3]d, 'name', %[2]s::text), %[7]s) ON CONFLICT DO NOTHING`,
			id, name, n, w.pick("NULL", "'NaN'", "'-Infinity'", "0.1", "1e300"), n%2 == 0, instant, note)
	case 3, 4:
		return fmt.Sprintf("UPDATE accounts SET name = %s, balance = -balance / 2, seen = %s WHERE id = %d", name, instant, id)
	case 5:
		return fmt.Sprintf("UPDATE accounts SET note = %s WHERE id = %d", note, id)
	case 6:
		return fmt.Sprintf("UPDATE accounts SET id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM accounts WHERE id = %[1]d)", w.key(), id)
	case 7:
		return fmt.Sprintf("DELETE FROM %s = %d", w.pick("accounts WHERE id", "lines WHERE account"), id)
	case 8:
		return fmt.Sprintf("UPDATE accounts SET active = NOT active WHERE id BETWEEN %d AND %[1]d + 5", id)
	}
	return fmt.Sprintf("INSERT INTO lines VALUES (%d, %d, 1) ON CONFLICT (account, line) DO UPDATE SET quantity = lines.quantity + 1", id, w.IntN(4))
}

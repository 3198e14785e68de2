//go:build real

package e2e

import (
	"context"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/realstack"
	"github.com/lakesink/lakesink/testenv/recording"
)

func (f *fixture) mariadb() *realstack.MariaDB {
	f.Helper()
	source, err := realstack.StartMariaDB(f.Context())
	f.must(err)
	f.Cleanup(source.Close)
	return source
}

// recreate returns the SQL that makes a recording's source table again. The literal function spells a cell that is not NULL.
func recreate(name string, t recording.Table, literal func(kind, cell string) string) string {
	var columns, rows []string
	for _, c := range t.Columns {
		columns = append(columns, c.Name+" "+c.SourceType)
	}
	for _, row := range t.Rows {
		cells := slices.Repeat([]string{"NULL"}, len(row))
		for i, cell := range row {
			if cell != nil {
				cells[i] = literal(t.Columns[i].Kind, *cell)
			}
		}
		rows = append(rows, "("+strings.Join(cells, ", ")+")")
	}
	return fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s)); INSERT INTO %[1]s VALUES %[4]s;",
		name, strings.Join(columns, ", "), strings.Join(t.Key, ", "), strings.Join(rows, ", "))
}

func pgLiteral(kind, cell string) string {
	switch kind {
	case "bytes":
		cell = `\x` + cell
	case "bool": // a bit(1) too
		cell = map[string]string{"false": "0", "true": "1"}[cell]
	case "array": // no string in these has a \u escape
		cell = "{" + cell[1:len(cell)-1] + "}"
	}
	return "'" + strings.ReplaceAll(cell, "'", "''") + "'"
}

func mysqlLiteral(kind, cell string) string {
	switch kind {
	case "bytes":
		return "X'" + cell + "'"
	case "instant":
		cell = strings.TrimSuffix(cell, "Z")
	}
	return "_utf8mb4 X'" + hex.EncodeToString([]byte(cell)) + "'"
}

// plant has a source change each column of a table in a row of its own, from the first value to the second, which
// is as near as the type allows. It returns the SQL for before and after the copy is made, and what a diff must find.
func plant(table string, changes map[string][2]string) (before, after string, want []string) {
	id := 900_000
	for column, values := range changes {
		id++
		before += fmt.Sprintf("INSERT INTO %s (id, %s) VALUES (%d, %s);", table, column, id, values[0])
		after += fmt.Sprintf("UPDATE %s SET %s = %s WHERE id = %d;", table, column, values[1], id)
		want = append(want, fmt.Sprintf("changed %d: %s", id, column))
	}
	return before, after, want
}

// findsEveryChange takes a table that the sink has filled from a recording, and its source. A repair brings over the
// rows to be changed, and the first rows again, so it also shows that each type finds its way into its column.
// No topic has the new rows, so caughtUp must give the repair its evidence that none is on its way.
func (f *fixture) findsEveryChange(exec func(context.Context, string) error, caughtUp func(), source, target string, changes map[string][2]string, args ...string) {
	f.Helper()
	args = append(args, "--source-table", source, "--target-table", "$"+target, "--settle", "1ms")
	before, after, want := plant(source, changes)
	f.must(exec(f.Context(), before))
	caughtUp()
	lost, err := strconv.Atoi(f.query("DELETE FROM " + f.table(target) + " WHERE id <= 14")[0])
	f.must(err)
	if r := f.diff(0, append(args, "--repair")...); lost == 0 || r.Missing != int64(lost+len(want)) || r.Differences() != r.Missing {
		f.Fatalf("the diff found %+v, want only %d and %d missing", r.Counts, lost, len(want))
	}
	f.must(exec(f.Context(), after))
	f.diff(1, args...).finds(want...).says("by checksums")
}

// heartbeats changes a table of a Debezium connector until the test ends, as heartbeat.action.query does.
func (f *fixture) heartbeats(prefix string) {
	table := debezium.NewTable(prefix+"."+f.name+".heartbeat", 1, "id int32")
	f.createTopics(map[string]int32{table.Topic: 1})
	var beating sync.WaitGroup
	f.Cleanup(beating.Wait)
	beating.Go(func() {
		for ctx := f.Context(); ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			table.Now = time.Now()
			table.Update(1)
			if err := recording.Produce(ctx, env.Brokers, table.Take()); err != nil && ctx.Err() == nil {
				f.Error(err)
			}
		}
	})
}

// checksumsSuffice expects a table to be found equal by one statement. Were a type summed unlike in the two engines,
// the result would still be right, but a large table that has it would be read whole.
func (f *fixture) checksumsSuffice(table string, args ...string) {
	f.Helper()
	before := f.diffReads(table)
	if r := f.diff(0, append(args, "--target-table", "$"+table)...); r.SourceRows == 0 || f.diffReads(table) != before+1 {
		f.Errorf("%s: %d statements for %d equal rows", table, f.diffReads(table)-before, r.SourceRows)
	}
}

func TestDiffOfEveryPostgresType(t *testing.T) {
	f := newFixture(t)
	source, r, config := f.postgres(), f.replay("pg-types"), f.config(nil)
	f.must(source.Exec(f.Context(), "CREATE DATABASE types"))
	source.URL = strings.Replace(source.URL, "/postgres?", "/types?", 1) // as in the recording
	f.must(source.Exec(f.Context(), "CREATE TYPE mood AS ENUM ('calm', 'so so', 'wild');"+recreate("all_types", r.Tables[0], pgLiteral)+
		"ALTER DATABASE types SET timezone = 'Asia/Kathmandu'; ALTER DATABASE types SET datestyle = 'German'; ALTER DATABASE types SET extra_float_digits = -3"))
	f.runOnce(config)
	rows := len(r.Tables[0].Rows)
	if report := f.diff(0, "-c", config, "--source", source.URL).counts(rows, rows); len(report.Tables[0].Columns) != len(r.Tables[0].Columns) {
		t.Errorf("only these were compared: %v", report.Tables[0].Columns)
	}

	finite := "id NOT IN (0"
	for _, row := range r.Tables[0].Rows {
		if slices.ContainsFunc(row, func(cell *string) bool { return cell != nil && strings.HasSuffix(*cell, "infinity") }) {
			finite += ", " + *row[0]
		}
	}
	f.checksumsSuffice("all_types", "--source", source.URL, "--source-table", "all_types", "--where", finite+")")

	changes := map[string][2]string{
		"c_smallint": {"0", "NULL"}, "c_int": {"1", "-1"}, "c_bigint": {"9007199254740992", "9007199254740993"},
		"c_numeric_38_10": {"9999999999999999999999999999.9999999999", "9999999999999999999999999999.9999999998"},
		"c_numeric":       {"10", "10.000000000000000001"}, "c_real": {"0.1", "0.10000001"}, "c_double": {"0.12345678901", "0.12345678901000001"},
		"c_bool": {"false", "NULL"}, "c_text": {"''", "NULL"}, "c_varchar": {"'a'", "'a '"}, "c_char": {"'ab'", "'Ab'"}, "c_bytea": {`'\x00'`, `'\x0000'`},
		"c_uuid": {"'00000000-0000-0000-0000-000000000000'", "'00000000-0000-0000-0000-000000000001'"},
		"c_json": {`'{"n": 9007199254740992}'`, `'{"n": 9007199254740993}'`}, "c_jsonb": {"'null'", "NULL"},
		"c_date": {"'1582-10-04'", "'1582-10-05'"}, "c_time": {"'24:00'", "'00:00'"}, "c_timetz": {"'12:00+01'", "'12:00+02'"},
		"c_timestamp3":  {"'2026-03-08 02:00'", "'2026-03-08 03:00'"},
		"c_timestamp6":  {"'9999-12-31 23:59:59.999998'", "'9999-12-31 23:59:59.999997'"},
		"c_timestamptz": {"'0001-01-01 00:00:00.000001Z'", "'0001-01-01 00:00:00.000002Z'"},
		"c_interval":    {"'1 mon -2 days 0.000001 s'", "'1 mon -2 days 0.000002 s'"}, "c_enum": {"'calm'", "'wild'"},
		"c_int_array": {"'{1,2}'", "'{2,1}'"}, "c_text_array": {"'{NULL}'", `'{"NULL"}'`}, "c_inet": {"'192.0.2.1'", "'192.0.2.1/31'"},
		"c_bit": {"B'0'", "B'1'"}, "c_money": {"'0.01'", "'0.02'"},
	}
	if len(changes) != len(r.Tables[0].Columns)-1 {
		t.Errorf("%d columns are changed, of %d", len(changes), len(r.Tables[0].Columns)-1)
	}
	newSlot := func() {
		f.diff(2, "-c", config, "--source", source.URL, "--repair", "--settle", "1ms", "--url", f.noWorker()).says("past the end of the source's log")
		f.must(source.Exec(f.Context(), strings.Repeat("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal();", 3))) // past the recording's
		f.must(source.Exec(f.Context(), "CREATE PUBLICATION everything FOR ALL TABLES"))
		f.must(source.Exec(f.Context(), "SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')"))
		f.must(source.Exec(f.Context(), "CREATE TABLE other AS SELECT 1 AS id")) // so that the slot is behind
	}
	f.findsEveryChange(source.Exec, newSlot, "all_types", "all_types", changes, "-c", config, "--source", source.URL, "--url", f.noWorker())
	f.must(f.compare(r, "id NOT BETWEEN 900000 AND 900100"))
}

func TestDiffOfEveryMySQLType(t *testing.T) {
	f := newFixture(t)
	source, r, config := f.mariadb(), f.replay("mysql-shop"), f.config(nil)
	setup, rows := "CREATE DATABASE myshopdb;", 0
	for _, table := range r.Tables {
		setup, rows = setup+recreate("myshopdb."+table.Name, table, mysqlLiteral), rows+len(table.Rows)
	}
	f.must(source.Exec(f.Context(), setup+"SET GLOBAL time_zone = '+05:45'"))
	f.runOnce(config)
	f.diff(0, "-c", config, "--source", source.URL).counts(rows, rows)
	// MySQL's JSON has blanks that Debezium's lacks.
	f.checksumsSuffice("orders", "--source", source.URL, "--source-table", "myshopdb.orders", "--ignore", "details")
	f.checksumsSuffice("customers", "--source", source.URL, "--source-table", "myshopdb.customers")

	args := []string{"-c", config, "--source", source.URL, "--url", f.noWorker()}
	beat := sync.OnceFunc(func() {
		f.diff(2, append(args, "--source-table", "myshopdb.customers", "--target-table", "$customers", "--repair", "--settle", "1ms", "--wait", "1ms")...).
			says("lag cannot be told from damage", "heartbeat.action.query")
		f.heartbeats("myshop")
	})
	f.findsEveryChange(source.Exec, beat, "myshopdb.customers", "customers", map[string][2]string{
		"name": {"'zoe'", "'Zoë'"}, "nickname": {"'a'", "'a '"}, "vip": {"1", "2"}, "tier": {"'pro'", "'plus'"}, "channels": {"''", "NULL"},
		"joined": {"2155", "2154"}, "born": {"'1000-01-01'", "'1000-01-02'"}, "age": {"255", "127"}, "points": {"65535", "32767"}, "avatar": {"X'ff'", "X'fe'"},
	}, args...)
	f.findsEveryChange(source.Exec, beat, "myshopdb.orders", "orders", map[string][2]string{
		"customer_id": {"4294967295", "2147483647"}, "total": {"100", "10"}, "views": {"18446744073709551615", "18446744073709551614"},
		"weight": {"0.36640625", "0.36640625000000006"}, "placed_at": {"'1000-01-01 00:00:00.000001'", "'1000-01-01'"},
		"paid_at": {"'2026-11-01 06:30:00'", "'2026-11-01 06:30:01'"}, "details": {`'{"n": 1}'`, `'{"n": "1"}'`},
	}, args...)
	f.must(f.compare(r, "id NOT BETWEEN 900000 AND 900100"))
}

// Each engine gets the same rows, and is compared with each other one.
func TestDiffPitfallsBetweenAllEngines(t *testing.T) {
	f := newFixture(t)
	pg, maria := f.postgres(), f.mariadb()
	keys := []string{"admin7", "Admin7", "admin7 ", "Zz-1", "zz-1", "Zoë", "Zoe", "東京", "😀", "", "n", "1:a|"}
	for i := range 200 {
		keys = append(keys, fmt.Sprintf("%016x%016x", rand.New(rand.NewPCG(uint64(i), 1)).Uint64(), i))
	}
	rows := func(close, at string) string {
		values := []string{fmt.Sprintf("('close', %s, NULL)", close)}
		for _, key := range keys {
			values = append(values, fmt.Sprintf("('%s', 0.36640625, %s)", key, at))
		}
		return strings.Join(values, ", ")
	}
	f.must(pg.Exec(f.Context(), "CREATE TABLE t (k text PRIMARY KEY, x float8, at timestamptz); ALTER DATABASE postgres SET timezone = 'America/Chicago';"+
		"INSERT INTO t VALUES "+rows("0.12345678901", "'2026-11-01 01:30:00.000001-05'")))
	f.must(maria.Exec(f.Context(), "CREATE TABLE t (k varchar(40), x double, at timestamp(6) NULL); SET GLOBAL time_zone = '+09:00';"+
		"INSERT INTO t VALUES "+rows("0.12345678902", "'2026-11-01 06:30:00.000001'")))
	f.sql("CREATE TABLE $t (k STRING, x DOUBLE, at TIMESTAMP)", "INSERT INTO $t VALUES "+rows("0.12345678903", "TIMESTAMP'2026-11-01 07:30:00.000001+01:00'"))

	all, between := len(keys)+1, []string{"--key", "k", "--source", pg.URL, "--source-table", "t", "--target", maria.URL, "--target-table", "t"}
	f.diff(1, between...).finds("changed close: x").counts(all, all).says("by checksums")
	f.diff(1, append(between, "--stream", "--settle", "1ms")...).finds("changed close: x").counts(all, all)
	f.diff(0, append(between, "--tolerance", "1e-10")...).counts(all, all)
	for _, url := range []string{pg.URL, maria.URL} {
		f.diff(1, "--key", "k", "--source", url, "--source-table", "t", "--target-table", "$t").finds("changed close: x").counts(all, all)
	}
	f.diff(1, "--key", "k", "--source", "databricks", "--source-query", "SELECT k, x, at FROM $t WHERE k <> 'Zoe' UNION ALL SELECT 'n', 1, NULL", "--target-table", "$t").
		finds("extra Zoe", "duplicated n").says("by join")

	// MariaDB's own comparison takes these keys for others.
	f.must(maria.Exec(f.Context(), "DELETE FROM t WHERE BINARY k IN ('Admin7', 'admin7 ', 'Zoë'); INSERT INTO t (k) VALUES ('ZZ-1'), ('東京')"))
	f.diff(1, append(between, "--settle", "1ms", "--batch-size", "2")...).
		finds("changed close: x", "missing Admin7", "missing admin7 ", "missing Zoë", "extra ZZ-1", "duplicated 東京")
}

func TestDiffOfKeysOfEveryKind(t *testing.T) {
	f := newFixture(t)
	pg, maria := f.postgres(), f.mariadb()
	f.must(pg.Exec(f.Context(), `CREATE TABLE "Or-der" (u uuid, b bytea, n int8, d numeric, "select" text);
		INSERT INTO "Or-der" SELECT md5(i::text)::uuid, decode(md5(i::text), 'hex'), nullif(i * i * i * 16381, 0), i / 4.0, 'v' FROM generate_series(0::int8, 19999) AS i;
		CREATE TABLE copy AS TABLE "Or-der"; UPDATE copy SET "select" = 'w' WHERE d = 0; CREATE MATERIALIZED VIEW frozen AS TABLE copy`))
	f.must(maria.Exec(f.Context(), "CREATE TABLE copy (u char(36), b binary(16), n bigint, d decimal(10,3), `select` text);"+
		"INSERT INTO copy SELECT regexp_replace(md5(seq), '(.{8})(.{4})(.{4})(.{4})', '\\\\1-\\\\2-\\\\3-\\\\4-'), unhex(md5(seq)), nullif(seq * seq * seq * 16381, 0), seq / 4, IF(seq, 'v', 'w') FROM seq_0_to_19999"))
	for key, value := range map[string]string{"u": "cfcd2084-95d5-65ef-66e7-dff9f98764da", "b": "z80ghJXVZe9m59/5+Ydk2g==", "n": "NULL", "d,n": "0,NULL"} {
		for url, table := range map[string]string{pg.URL: "frozen", maria.URL: "copy"} {
			f.diff(1, "--source", pg.URL, "--source-table", "postgres.public.Or-der", "--target", url, "--target-table", table, "--key", key, "--settle", "1ms").
				finds("changed "+value+": select").counts(20000, 20000)
		}
	}
	f.must(pg.Exec(f.Context(), `UPDATE copy SET "select" = NULL`))
	if r := f.diff(1, "--source", pg.URL, "--source-table", "Or-der", "--target", pg.URL, "--target-table", "copy", "--key", "u"); r.Changed != 20000 {
		t.Errorf("with every row changed: %+v", r.Counts)
	}
}

func TestDiffOnlyReadsAndLeavesNoStatementRunning(t *testing.T) {
	f := newFixture(t)
	pg, maria := f.postgres(), f.mariadb()
	conn, err := pgx.Connect(f.Context(), pg.URL)
	f.must(err)
	defer conn.Close(f.Context())
	f.must(pg.Exec(f.Context(), "CREATE SEQUENCE s"))
	f.must(maria.Exec(f.Context(), "CREATE SEQUENCE s"))
	for _, db := range []struct {
		url, writes, sleeps string
		sleepers            func(*int) error
	}{
		{pg.URL, "nextval('s')", "pg_sleep(600)::text", func(n *int) error {
			return conn.QueryRow(f.Context(), "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'").Scan(n)
		}},
		{maria.URL, "nextval(s)", "sleep(600)", func(n *int) error {
			return maria.DB.QueryRowContext(f.Context(), "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'").Scan(n)
		}},
	} {
		start := func(value string, more ...string) *process {
			return f.startDiff(append(more, "--key", "id", "--source", db.url, "--source-query", "SELECT "+value+" AS id", "--target", db.url, "--target-query", "SELECT 1 AS id")...)
		}
		sleeping := func(want int) {
			f.eventually(func() error {
				n := -1
				if err := db.sleepers(&n); n != want {
					return fmt.Errorf("%d statements sleep, not %d: %w", n, want, err)
				}
				return nil
			})
		}
		f.mentions(strings.ReplaceAll(strings.ToLower(start(db.writes).expectExit(2)), "-", " "), "read only transaction")
		p := start(db.sleeps)
		sleeping(1)
		p.signal(os.Interrupt)
		p.expectExit(2)
		sleeping(0)
		f.mentions(start(db.sleeps, "--timeout", "1s").expectExit(2), "raise --timeout")
		sleeping(0)
	}
}

func TestDiffRepairsATableWhileItsSourceChanges(t *testing.T) {
	f := newFixture(t)
	w := workload{rand.New(rand.NewPCG(*workloadSeed, 0))}
	source := f.postgres()
	// The workload leaves these rows alone, so nothing but a repair can mend them.
	f.must(source.Exec(f.Context(), workloadTables+w.transactions(100)+
		"INSERT INTO accounts (id, name, note) SELECT i, 'quiet', repeat('long ', 900) FROM generate_series(1, 30) AS i"))
	capture := f.debezium(source, map[string]string{"table.include.list": "public.accounts"})
	config := f.config(settings{"flush.interval": "2s"})
	worker, _ := f.startWorker(config)
	f.await("SELECT count(*) FROM $accounts WHERE id <= 30", "30")
	f.sql("MERGE INTO $accounts AS t USING (SELECT 1 AS id UNION ALL SELECT 2 UNION ALL SELECT 31) AS s ON t.id = s.id " +
		"WHEN MATCHED AND t.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET note = 'damaged' WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)")

	changing, stop := context.WithCancel(f.Context())
	defer stop()
	stopped := make(chan error, 1)
	go func() {
		var err error
		for ; err == nil && changing.Err() == nil; time.Sleep(100 * time.Millisecond) {
			err = source.Exec(f.Context(), w.transactions(1))
		}
		stopped <- err
	}()
	events := worker.status(f.prefix + "pg.public.accounts").Events
	f.diff(0, "-c", config, "--source", source.URL, "--repair", "--url", worker.url()).finds("missing 1", "changed 2: note", "extra 31").says("3 repaired")
	if stop(); worker.status(f.prefix+"pg.public.accounts").Events == events {
		t.Error("no change flowed during the diff")
	}
	f.must(<-stopped)

	oracle, err := source.Oracle(f.Context(), "accounts")
	f.must(err)
	f.eventually(func() error { return f.compare(oracle, "") })
	f.diff(0, "-c", config, "--source", source.URL).says(": equal\n")

	// A rewrite sends no event, and in a quiet database only the log shows that Debezium has nothing left to send.
	args := []string{"-c", config, "--source", source.URL, "--repair", "--url", worker.url(), "--settle", "100ms"}
	f.must(source.Exec(f.Context(), "ALTER TABLE accounts ALTER name TYPE text USING CASE id WHEN 3 THEN 'rewritten' ELSE name END"))
	f.diff(0, args...).finds("changed 3: name").says("1 repaired")

	// Repaired early, row 4 would have its new note by the time that its move to 40 takes the note along.
	f.must(capture.SetPaused(f.Context(), true))
	f.must(source.Exec(f.Context(), "UPDATE accounts SET id = 40 WHERE id = 4; UPDATE accounts SET id = 4, note = 'other' WHERE id = 5"))
	f.diff(2, append(args, "--wait", "1s")...).finds("changed 4: note", "extra 5", "missing 40").says("Debezium has not sent the table's change")
	f.must(source.Exec(f.Context(), "CREATE ROLE reader LOGIN; GRANT SELECT ON accounts TO reader"))
	f.diff(2, append(args, "--wait", "1s", "--source", strings.Replace(source.URL, "postgres@", "reader@", 1))...).says("the source's log cannot be read")
	f.must(capture.SetPaused(f.Context(), false))
	oracle, err = source.Oracle(f.Context(), "accounts")
	f.must(err)
	f.eventually(func() error { return f.compare(oracle, "") })
	worker.stop()
}

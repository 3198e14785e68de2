//go:build real

package origin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/recording"
)

// confirming plays Debezium's part in PostgreSQL until the result is called: it makes the given changes over and over, and
// after each moves a slot past what it has sent.
func (f *fixture) confirming(changes ...func(n int) (sql string)) (stop func()) {
	f.sql("SELECT pg_create_logical_replication_slot('" + f.name + "', 'pgoutput')")
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ctx := context.Background()
		for n, err := 0, error(nil); ; n++ {
			for _, change := range changes {
				err = errors.Join(err, f.exec(ctx, strings.ReplaceAll(change(n), "$", f.name+".")))
			}
			for _, t := range f.tables {
				err = errors.Join(err, recording.Produce(ctx, env.Brokers, t.Take()))
			}
			err = errors.Join(err, f.exec(ctx, "SELECT pg_logical_emit_message(true, '', '')"),
				f.exec(ctx, "SELECT pg_replication_slot_advance('"+f.name+"', pg_current_wal_lsn())"))
			select {
			case <-time.After(100 * time.Millisecond):
			case <-stopping:
				if err := errors.Join(err, f.exec(ctx, "SELECT pg_drop_replication_slot('"+f.name+"')")); err != nil {
					f.Error(err)
				}
				return
			}
		}
	})
	stop = sync.OnceFunc(func() { close(stopping); running.Wait() })
	f.Cleanup(stop)
	return stop
}

var liveRows = map[string]string{"mirror": "true", "soft-delete": "NOT _deleted", "history": "_valid_to IS NULL"}

func TestAHealProvesATableWhoseKeysNeverRest(t *testing.T) {
	for mode, live := range liveRows {
		f := newFixture(t, "postgres")
		f.sql("CREATE TABLE $t (id int PRIMARY KEY, n int, big text)", "INSERT INTO $t SELECT i, 0, 'right' FROM generate_series(1, 4) AS i")
		table := f.topic("t", "id int32, n int32?, big string?")
		table.Snapshot(row{1, 0, "wrong"}, row{2, 0, "wrong"}, row{3, 0, "wrong"}, row{9, 0, "extra"})
		f.start(map[string]string{"table.mode": mode})
		last := 0
		stop := f.confirming(func(n int) string {
			last, table.Now = n, time.Now()
			table.Update(1, n, "right")
			table.Update(2, n, debezium.Unchanged)
			return fmt.Sprintf("UPDATE $t SET n = %d WHERE id <= 2", n)
		})
		report := f.expectHealed("t")
		stop()
		f.sync()
		if report.Repair.Repaired != 4 || len(report.ProvenAt) != 1 {
			t.Errorf("%s: %+v at %v", mode, report.Repair, report.ProvenAt)
		}
		f.expect("SELECT id, n, big FROM $t WHERE "+live+" ORDER BY id", fmt.Sprintf("1,%d,right 2,%[1]d,right 3,0,right 4,0,right", last))
	}
}

func TestAHealRemovesTheRowsThatANewKeyLeftBehind(t *testing.T) {
	for mode, live := range liveRows {
		for _, unset := range []string{"NULL", "10"} {
			f := newFixture(t, "postgres")
			f.sql("CREATE TABLE $t (id int, code int PRIMARY KEY)", "INSERT INTO $t VALUES (1, 10), (2, 20), (3, 30)")
			table := f.topic("t", "id int32")
			table.Snapshot(row{1}, row{2})
			table.Columns, table.Key = debezium.Columns("id int32, code int32"), []string{"code"}
			table.Insert(3, 30)
			f.start(map[string]string{"table.mode": mode})
			f.query("UPDATE $t SET code = " + unset + " WHERE id < 3")
			stop := f.confirming()
			f.expectHealed("t")
			stop()
			f.expect("SELECT id, code FROM $t WHERE "+live+" ORDER BY id", "1,10 2,20 3,30")
		}
	}
}

func TestAHealCountsTheRowsOfABusyTableWithoutAKey(t *testing.T) {
	for mode, live := range liveRows {
		f := newFixture(t, "postgres")
		f.sql("CREATE TABLE $t (n int, v text)", "INSERT INTO $t VALUES (0, 'busy'), (1, 'a'), (1, 'a'), (1, 'a'), (2, NULL)")
		table := f.topic("t", "n int32?, v string?")
		table.Key = nil
		table.Snapshot(row{0, "busy"}, row{1, "a"}, row{2, nil}, row{2, nil}, row{2, nil}, row{3, "c"})
		f.start(map[string]string{"table.mode": mode})
		last := 0
		stop := f.confirming(func(n int) string {
			last, table.Now = n+1, time.Now()
			table.Emit(table.Next("u", row{n, "busy"}, row{n + 1, "busy"}))
			return "UPDATE $t SET n = n + 1 WHERE v = 'busy'"
		})
		report := f.expectHealed("t")
		stop()
		f.sync()
		if report.Missing != 2 || report.Extra != 3 || len(report.Schema) > 0 {
			t.Errorf("%s: %+v, %v", mode, report.Counts, report.Schema)
		}
		f.expect("SELECT n, v FROM $t WHERE "+live+" ORDER BY v NULLS LAST", fmt.Sprintf("1,a 1,a 1,a %d,busy 2,NULL", last))
	}
}

func TestAHealRoundsAsTheRuleDoes(t *testing.T) {
	f := newFixture(t, "postgres")
	f.sql("CREATE TABLE $t (id int PRIMARY KEY, n numeric)", "INSERT INTO $t VALUES (1, 5), (2, -1.005), (3, 1 / 3.0)")
	f.topic("t", "id int32, n int32?").Snapshot(row{1, 5})
	f.start(map[string]string{"column.round": "n", "column.types": "n:DECIMAL(12,2)"})
	f.confirming()
	f.expectHealed("t")
	f.expect("SELECT * FROM $t ORDER BY id", "1,5.00 2,-1.01 3,0.33")
}

func TestAHealSaysThatItsSourceIsGone(t *testing.T) {
	for _, engine := range []string{"postgres", "mariadb"} {
		f := newFixture(t, engine)
		f.loaded("t")
		f.start(nil)
		f.sql("DROP TABLE $t")
		if _, err := f.heal("t"); !errors.Is(err, diff.ErrSourceGone) {
			t.Errorf("%s: got %v", engine, err)
		}
	}
}

func TestTheBinlogTellsLagFromDamageInAQuietDatabase(t *testing.T) {
	f := newFixture(t, "mariadb")
	table := f.loaded("t")
	table.Take()
	// sent gives the topic's last record the place where the binlog now ends.
	sent := func(rows ...row) {
		var file, ignored string
		reads := table.Reads(rows...)
		f.must(mariadb.DB.QueryRow("SHOW MASTER STATUS").Scan(&file, &reads[len(reads)-1].LSN, &ignored, &ignored))
		table.Emit(reads...)
		if !bytes.Contains(table.Records[0].Value, []byte(file)) {
			t.Fatalf("the binlog is at %s", file)
		}
	}
	sent(row{1, 5})
	f.start(nil)
	f.sql("UPDATE $t SET n = 6")
	if _, err := f.heal("t"); err == nil || !strings.Contains(err.Error(), "has not sent the table's last change") {
		t.Fatalf("a change that Debezium has yet to send gave %v", err)
	}
	sent(row{1, 6})
	f.sync()
	f.sql("TRUNCATE $t")
	f.expectHealed("t")
	f.expect("SELECT count(*) FROM $t", "0")
}

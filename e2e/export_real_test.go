//go:build real

package e2e

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakesink/lakesink/testenv/workspace"
)

func withFeed(rows int) []string {
	return []string{
		"CREATE TABLE $t (id BIGINT NOT NULL, n BIGINT, CONSTRAINT pk PRIMARY KEY (id)) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')",
		fmt.Sprintf("INSERT INTO $t SELECT id, 0 FROM range(%d)", rows),
	}
}

// takeChanges is take without the time of each commit.
func (o *outlet) takeChanges() []string {
	rows := o.take("$t")
	for i, row := range rows {
		rows[i] = row[:strings.LastIndex(row, ",")]
	}
	return rows
}

func TestTheChangeFeedFromASnapshotToAVacuum(t *testing.T) {
	f := newFixture(t)
	o := f.outlet(env.Workspace, withFeed(4)...)
	args := []string{"--table", "$t", "--mode", "changes", "--query-rows", "2", "--max-queries", "1"}

	// Between the two ranges, a row moves from the first to the second.
	env.Workspace.OnStatement(func(st *workspace.Statement) {
		if strings.Contains(st.SQL, f.name) && strings.Contains(st.SQL, "`id` >= ") {
			if _, err := env.Workspace.Query(t.Context(), f.expand("UPDATE $t SET id = 9 WHERE id = 0")); err != nil {
				t.Error(err)
			}
		}
	})
	defer env.Workspace.OnStatement(nil)
	o.export(args...).end(0, "up to version 1")
	env.Workspace.OnStatement(nil)
	o.equal(o.takeChanges(), "0,0,insert,1", "1,0,insert,1", "2,0,insert,1", "3,0,insert,1")

	o.do("DELETE FROM $t WHERE id = 1")
	o.export(args...).end(0, "up to version 3")
	o.equal(o.takeChanges(), "0,0,update_preimage,2", "1,0,delete,3", "9,0,update_postimage,2")

	o.do("UPDATE $t SET n = 1 WHERE id = 2", "ALTER TABLE $t SET TBLPROPERTIES ('delta.deletedFileRetentionDuration' = 'interval 0 hours')", "VACUUM $t")
	state := filepath.Join(o.out, ".lakesink-state.json")
	o.export(args...).end(2, "the changes after version 3 cannot be read", "Nothing was skipped", "--reset", "full export")
	saved, err := os.ReadFile(state)
	o.must(err)
	o.mentions(string(saved), `"version": 3`)
	o.equal(o.files("$t"))

	o.do("ALTER TABLE $t UNSET TBLPROPERTIES ('delta.deletedFileRetentionDuration')")
	o.export("--table", "$t", "--mode", "changes", "--reset", "--split-key", "none").end(0, "3 rows")

	o.do("ALTER TABLE $t SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'false')", "INSERT INTO $t VALUES (5, 0)",
		"ALTER TABLE $t SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')")
	o.export(args...).end(2, "a time without the feed", "--reset")
}

// One table goes out twice, by a source connector and by the command, and a sink brings both topics back.
func TestARoundTripUnderWritesAndKills(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	const rows = 6000
	o := f.outlet(env.Workspace, withFeed(rows)...)
	polled, commanded := f.lakeTopic("t"), f.prefix+"lake.commanded"
	f.createTopics(map[string]int32{polled: 1, commanded: 3})

	var writing sync.WaitGroup
	var written atomic.Int32
	defer writing.Wait()
	step := make(chan struct{}, 10)
	defer close(step)
	writes := []string{
		"UPDATE $t SET n = n + 1 WHERE id % 2 = 0",
		"UPDATE $t SET id = id + 10000 WHERE id % 7 = 1",
		"INSERT OVERWRITE $t SELECT id, n + 10 FROM $t WHERE id % 5 > 0",
		"MERGE INTO $t t USING (SELECT id FROM range(3000, 7000)) s ON t.id = s.id WHEN MATCHED AND s.id % 3 = 0 THEN DELETE " +
			"WHEN MATCHED THEN UPDATE SET n = NULL WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, 7)",
	}
	writing.Go(func() {
		for _, sql := range writes {
			if _, more := <-step; !more {
				return
			}
			if _, err := env.Workspace.Query(t.Context(), f.expand(sql)); err != nil {
				t.Error(err)
			}
			written.Add(1)
		}
	})

	sourceConfig := f.config(nil, settings{"connectors": []settings{f.sourceConnector(settings{
		"name": f.name + "-source", "export.query.rows": rows / 2, "poll.interval": "3s",
	})}})
	sinkConfig := f.config(quickSession(settings{"table.name": f.name + ".back_{table}", "flush.interval": "3s"}))
	export := []string{"export", "--table", f.table("t"), "--mode", "changes", "--query-rows", fmt.Sprint(rows / 2),
		"--to", "kafka://" + commanded, "--state", filepath.Join(t.TempDir(), "state.json")}
	logged := func(topic string) func() int64 {
		admin := f.admin()
		return func() (sum int64) {
			ends, err := admin.ListEndOffsets(f.Context(), topic)
			f.must(err)
			for _, end := range ends[topic] {
				sum += end.Offset
			}
			return sum
		}
	}

	// A sender is killed with records on their way, in its snapshot and then among the changes. The sink is killed
	// with a write on its way.
	sides := []*victim{
		{args: []string{"run", "-c", sourceConfig}, acts: logged(polled), at: [killsEach]int64{rows/2 + 10, 2 * rows}},
		{args: export, acts: logged(commanded), at: [killsEach]int64{rows/2 + 10, 2 * rows}},
		{args: []string{"run", "-c", sinkConfig}, at: [killsEach]int64{1, 4}, acts: func() int64 { return int64(len(f.statements("/Volumes/"))) }},
	}
	// Writes are let go as the senders are killed, so that both always have more to send.
	for released, deadline := 0, time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		for _, v := range sides {
			v.harass(f, written.Load())
		}
		for ; released < min(2*min(sides[0].kills, sides[1].kills)+1, len(writes)); released++ {
			step <- struct{}{}
		}
		if min(sides[0].kills, sides[1].kills, sides[2].kills) == killsEach && int(written.Load()) == len(writes) {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("in %s there were %d, %d and %d kills", patience, sides[0].kills, sides[1].kills, sides[2].kills)
		}
	}

	if sides[1].p.expectExit(0); int(sides[1].writes) < len(writes) {
		f.start(export...).expectExit(0)
	}
	want := o.do("SELECT id, n FROM $t")
	f.eventually(func() error {
		if got, err := replayStrictly(f.exported(polled)); err != nil {
			t.Fatal(err)
		} else if !slices.Equal(got, want) {
			return fmt.Errorf("the topic makes %d rows, which are not the table's %d", len(got), len(want))
		}
		return nil
	})
	sides[0].p.stop()
	sides[2].p.stop()
	f.runOnce(sinkConfig)
	o.equal(o.do("SELECT id, n FROM $back_t"), want...)
	o.equal(o.do("SELECT id, n FROM $back_commanded"), want...)
}

const killsEach = 2

// victim is a command that is killed a few times, and started again. One that ends by itself waits for a write.
type victim struct {
	args []string
	acts func() int64     // counts what it has done
	at   [killsEach]int64 // the counts at which it is killed

	p      *process
	kills  int
	writes int32 // to the table, when p began
}

func (v *victim) harass(f *fixture, writes int32) {
	if v.p != nil {
		due := v.kills < killsEach && v.acts() >= v.at[v.kills]
		select {
		case <-v.p.exited:
			if v.p.expectExit(0); !due && writes == v.writes {
				return
			}
		default:
			if !due {
				return
			}
			v.p.kill()
			v.kills++
		}
	}
	v.p, v.writes = f.start(v.args...), writes
}

// replayStrictly returns the rows that events make. It fails on one that is repeated, missing or out of order.
func replayStrictly(events []string) ([]string, error) {
	table := map[string]string{}
	for i, event := range events {
		words := strings.Fields(event)
		if words[0] == "tombstone" {
			continue
		}
		key, before, after := words[1], words[2], words[3]
		if held := cmp.Or(table[key], "null"); held != before {
			return nil, fmt.Errorf("event %d is %s, but the row was %s", i, event, held)
		}
		if table[key] = after; after == "null" {
			delete(table, key)
		}
	}
	spell := strings.NewReplacer(`{"id":`, "", `,"n":`, " | ", "}", "", "null", "NULL")
	var rows []string
	for row := range maps.Values(table) {
		rows = append(rows, spell.Replace(row))
	}
	slices.Sort(rows)
	return rows, nil
}

func TestAWatermarkSparesRangesThatOnlyLostRows(t *testing.T) {
	t.Parallel()
	o := newFixture(t).outlet(env.Workspace, sameDay(3)...)
	o.export(byDay...).end(0)
	o.take("$t")
	o.do("UPDATE $t SET day = DATE '2022-01-01' WHERE id = 0")
	o.export(byDay...).end(0)
	o.equal(o.take("$t"), "0")

	o.do("UPDATE $t SET id = 9 WHERE id = 1")
	o.export(byDay...).end(0)
	o.equal(o.take("$t"), "2", "9")
}

func TestChangesStopAtAKeyThatWasRepeated(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	o := f.outlet(env.Workspace, withFeed(2)...)
	f.createTopics(map[string]int32{f.lakeTopic("t"): 1})
	args := []string{"export", "--table", "$t", "--mode", "changes", "--split-key", "none", "--to", "kafka://" + f.lakeTopic("t"), "--state", filepath.Join(o.home, "state.json")}
	o.begin(args...).end(0, "2 rows")
	// The delete of the second row would be taken for the delete of the key.
	o.do("INSERT INTO $t VALUES (1, 5)", "DELETE FROM $t WHERE n = 5")
	o.begin(args...).end(2, "has had, since version 1, several rows for 1 of", "--reset")
	if sent := f.exported(f.lakeTopic("t")); len(sent) != 2 {
		t.Errorf("got %q", sent)
	}
}

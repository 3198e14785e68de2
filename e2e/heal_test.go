//go:build !real

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/recording"
)

// lossy returns a table t that has the rows 1 to 3, and whose topic has then lost two records.
func (f *fixture) lossy(config string) *debezium.Table {
	f.Helper()
	s := f.source("t", 1, "id int32, v string?")
	s.Snapshot(row{1, "a"}, row{2, "b"}, row{3, "c"})
	f.sync(config, s)
	s.Update(1, "lost")
	s.Insert(4, "lost")
	f.expire(s, 5)
	return s
}

func TestASnapshotHealsATableAndRemovesItsDeletedRows(t *testing.T) {
	for name, c := range map[string]struct {
		settings settings
		query    string
		source   []row
		want     []string
	}{
		"mirror":      {nil, "SELECT * FROM $t", []row{{1, "x"}, {4, "y"}}, []string{"1 | x", "4 | y"}},
		"no rows":     {nil, "SELECT * FROM $t", nil, nil},
		"no staging":  {settings{"staging": "none"}, "SELECT * FROM $t", []row{{1, "x"}}, []string{"1 | x"}},
		"rows kept":   {settings{"snapshot.replace": "off"}, "SELECT * FROM $t", []row{{1, "x"}}, []string{"1 | x", "2 | b", "3 | c"}},
		"with a rule": {settings{"column.redact": "v"}, "SELECT * FROM $t", []row{{1, "x"}, {4, "y"}}, []string{"1 | NULL", "4 | NULL"}},
		"history": {settings{"table.mode": "history", "column.name.valid.to": "until"}, "SELECT id, v, until IS NULL FROM $t",
			[]row{{1, "x"}, {4, "y"}}, []string{"1 | a | false", "1 | x | true", "2 | b | false", "3 | c | false", "4 | y | true"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			d := f.scriptedDebezium()
			config := f.config(d.settings(c.settings))
			s := f.lossy(config)
			_, api := f.startWorker(config)
			d.answer(d.next(), s, c.source...)
			f.awaitHealed("t")
			f.expect(c.query, c.want...)
			api.await("/metrics", fmt.Sprintf("lakesink_heals_total{connector=%q,topic=%q} 1", f.name, s.Topic))
			d.expectNoSignal()
			f.expectCauses("t")
		})
	}
}

func TestAHealOutlastsItsWorkerAndShowsHowItGoes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	config := f.config(d.settings())
	s := f.lossy(config)
	p, api := f.startWorker(config)
	signal := d.next()
	api.await(f.topicPath(s.Topic, ""), `"phase":"waiting for Debezium"`, `"way":"signal"`, `"causes":["lost"]`, "let it heal by itself")
	d.start(signal, s)
	d.chunk(signal, s, row{1, "x"})
	api.await(f.topicPath(s.Topic, ""), `"phase":"taking a snapshot","done":1`)
	api.expect("GET "+f.topicPath(s.Topic, ""), nil, http.StatusOK)
	api.await("/metrics", fmt.Sprintf("lakesink_topic_healing{connector=%q,topic=%q} 1", f.name, s.Topic))
	f.mentions(f.start("status", "--url", p.url()).expectExit(1), "incomplete, healing", "taking a snapshot, 1 rows (by signal, attempt 1)")
	p.kill()

	d.chunk(signal, s, row{4, "y"})
	d.finish(signal, s, "SUCCEEDED", 2)
	p, _ = f.startWorker(config)
	f.awaitHealed("t")
	f.expect("SELECT * FROM $t", "1 | x", "4 | y")
	d.expectNoSignal()
	f.start("status", "--url", p.url()).expectExit(0)
}

func TestDamageDuringAHealTakesAnotherOne(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	s := f.source("t", 2, "id int32, v string?")
	s.Snapshot(row{1, "a"}, row{2, "b"})
	s.Update(7, "no row")
	f.send(s)
	f.startWorker(f.config(d.settings()))
	first := d.next()
	s.Now = s.Now.Add(time.Second)
	s.Update(8, "no row")
	f.send(s)
	f.await("SELECT v FROM $t WHERE id = 8", "no row")
	rows := []row{{1, "a"}, {7, "x"}, {8, "y"}}
	d.answer(first, s, rows...)
	second := d.next()
	f.expectCauses("t", "missing")
	d.answer(second, s, rows...)
	f.awaitHealed("t")
	f.expect("SELECT * FROM $t", "1 | a", "7 | x", "8 | y")
}

func TestHealingGivesUpUntilItIsRetried(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	config := f.config(d.settings())
	s := f.lossy(config)
	p, api := f.startWorker(config)
	for range 6 {
		signal := d.next()
		d.start(signal, s)
		d.finish(signal, s, "SQL_EXCEPTION", 0)
	}
	api.await(f.topicPath(s.Topic, ""), `"given_up":true`, "SQL_EXCEPTION", "lakesink retry", "diff --repair", `"failed_heals":6`)
	labels := fmt.Sprintf("{connector=%q,topic=%q} ", f.name, s.Topic)
	api.await("/metrics", "lakesink_topic_heal_given_up"+labels+"1", "lakesink_topic_healing"+labels+"0",
		fmt.Sprintf("lakesink_source_warnings{connector=%q} 0", f.name))
	p.stop()
	p, api = f.startWorker(config)
	api.await(f.topicPath(s.Topic, ""), `"given_up":true`)
	d.expectNoSignal()
	f.expect("SELECT count(*) FROM $t", "3")

	p.steer(0, "retry", s.Topic)
	d.answer(d.next(), s, row{1, "x"})
	f.awaitHealed("t")
}

func TestOnlyTheKeysOfDeadLettersAreAskedFor(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	config := f.config(d.settings(f.tolerant()))
	s := f.source("t", 2, "id int32, v string?")
	s.Snapshot(row{1, "a"}, row{2, "b"}, row{3, "c"})
	f.sync(config, s)
	s.Update(1, "x")
	s.Update(2, "y")
	for i := range s.Records {
		s.Records[i].Value = []byte("{damaged")
	}
	f.send(s)
	_, api := f.startWorker(config)
	signal := d.next()
	if want := `("id" = 1 OR "id" = 2)`; signal.filter() != want {
		t.Fatalf("the filter is %s, want %s", signal.filter(), want)
	}
	d.answer(signal, s, row{1, "x"}, row{3, "c"})
	f.awaitHealed("t")
	f.expect("SELECT * FROM $t", "1 | x", "3 | c")
	api.await(f.topicPath(s.Topic, ""), `"dead_letters":0`)
	d.expectNoSignal()
}

func TestSomeoneElsesFilteredSnapshotIsNotTakenForOurs(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	config := f.config(d.settings())
	s := f.lossy(config)
	f.startWorker(config)
	ours, source := d.next(), []row{{1, "x"}, {2, "b"}, {4, "y"}}

	earlier := ours
	earlier.ID = "sent before ours"
	d.answer(earlier, s, source[0])
	// Debezium loses ours, and goes on to a later one.
	f.produce(recording.Record{Topic: d.topic, Key: []byte(s.Prefix), Time: time.Now(), Value: []byte(`{"id":"later","type":"execute-snapshot",
		"data":{"type":"INCREMENTAL","data-collections":["public.t"],"additional-conditions":[{"data-collection":".*","filter":"\"id\" = 1"}]}}`)})
	d.answer(d.next(), s, source...)

	again := d.next()
	f.expect("SELECT id FROM $t", "1", "2", "3")
	f.expectCauses("t", "lost")
	d.answer(again, s, source...)
	f.awaitHealed("t")
	f.expect("SELECT id FROM $t", "1", "2", "4")
}

func TestARowThatASnapshotLeftOutIsAskedForAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	config := f.config(d.settings())
	s := f.lossy(config)
	f.startWorker(config)
	signal := d.next()
	d.start(signal, s)
	s.Update(1, unchanged)
	d.chunk(signal, s, row{2, "b"})
	s.Update(2, unchanged)
	f.send(s)
	d.finish(signal, s, "SUCCEEDED", 2)
	if signal = d.next(); signal.filter() != `("id" = 1)` {
		t.Fatalf("the filter is %q", signal.filter())
	}
	d.answer(signal, s, row{1, "lost"}, row{2, "b"})
	f.awaitHealed("t")
	f.expect("SELECT * FROM $t", "1 | lost", "2 | b")
}

func TestRowsThatAFilterDropsAreNotTakenForDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	config := f.config(d.settings())
	s := f.lossy(config)
	_, api := f.startWorker(config)
	signal := d.next()
	d.start(signal, s)
	for range 4 {
		s.Update(2, "busy")
	}
	f.send(s)
	d.finish(signal, s, "SUCCEEDED", 4)
	api.await(f.topicPath(s.Topic, ""), "a filter may drop rows")
	f.expect("SELECT id FROM $t", "1", "2", "3")
	f.expectCauses("t", "lost")
}

func TestWithoutNotificationsNoRowIsRemoved(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	d.mute = true
	config := f.config(d.settings())
	s := f.lossy(config)
	f.sql(`ALTER TABLE $t SET TBLPROPERTIES ('lakesink.incomplete.type' = '{"text":"a type has changed"}')`)
	_, api := f.startWorker(config)
	d.answer(d.next(), s, row{1, "x"}, row{2, "b"}, row{3, "c"})
	api.await(f.topicPath(s.Topic, ""), `"given_up":true`, "notification.enabled.channels=sink")
	f.expectCauses("t", "lost")
	d.expectNoSignal()
}

func TestEachTableOfATopicHealsAndSoDoesEachSourceOfATable(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	s := f.source("routed", 1, "id int32")
	emit := func(table string, do func()) {
		s.Name = table
		do()
	}
	a, b := f.source("a", 1, "id int32"), f.source("b", 1, "id int32")
	config := f.config(d.settings(settings{
		"table.name": f.name + ".{source.table}", "overrides": "one", "overrides.one.topics": `.*\.[ab]`, "overrides.one.table.name": f.name + ".ab",
	}))
	emit("x", func() { s.Snapshot(row{1}, row{2}) })
	emit("y", func() { s.Snapshot(row{1}, row{2}) })
	a.Snapshot(row{1}, row{2})
	b.Snapshot(row{11}, row{12})
	f.sync(config, s, a, b)
	s.Insert(3)
	f.expire(s, 5)
	emit("x", func() { s.Update(1) })
	emit("y", func() { s.Update(1) })
	f.send(s)
	b.Update(13)
	f.send(b)

	f.startWorker(config)
	for range 4 {
		switch signal := d.next(); signal.Data.Collections[0] {
		case "public.a":
			d.answer(signal, a, row{1}, row{2})
		case "public.b":
			d.answer(signal, b, row{11}, row{12}, row{13}, row{14})
		case "public.x":
			emit("x", func() { d.answer(signal, s, row{1}) })
		default:
			emit("y", func() { d.answer(signal, s, row{2}, row{3}) })
		}
	}
	for _, table := range []string{"x", "y", "ab"} {
		f.awaitHealed(table)
	}
	f.expect("SELECT * FROM $x", "1")
	f.expect("SELECT * FROM $y", "2", "3")
	f.expect("SELECT * FROM $ab", "1", "2", "11", "12", "13", "14")

	// A table that is made later may have had records among the lost ones.
	emit("z", func() { s.Snapshot(row{1}, row{2}) })
	emit("x", func() { s.Update(1) })
	emit("w", func() { s.Insert(1) })
	f.send(s)
	for range 2 {
		signal := d.next()
		emit(strings.TrimPrefix(signal.Data.Collections[0], "public."), func() { d.answer(signal, s, row{1}, row{2}) })
	}
	f.awaitHealed("z")
	f.awaitHealed("w")
	f.expect("SELECT * FROM $w", "1", "2")
	d.expectNoSignal()
}

func TestATableThatSomeoneDropsIsMadeAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	config := f.config(d.settings())
	s := f.source("t", 1, "id int32")
	s.Snapshot(row{1}, row{2})
	f.sync(config, s)
	f.sql("DROP TABLE $t")
	f.startWorker(config)
	d.answer(d.next(), s, row{1}, row{2})
	d.answer(d.next(), s, row{1}, row{2})
	f.awaitHealed("t")
	f.expect("SELECT * FROM $t", "1", "2")
	d.expectNoSignal()
}

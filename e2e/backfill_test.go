//go:build !real

package e2e

import (
	"regexp"
	"testing"
)

func TestBackfillFollowsEachTableOfItsTopics(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	plain, routed := f.source("plain", 2, "id int32"), f.source("routed", 1, "id int32")
	plain.Insert(1)
	routed.Name = "early"
	routed.Insert(1)
	routed.Name = "late"
	for id := range 150 {
		routed.Insert(id)
	}
	f.send(plain, routed)
	f.createTopics(map[string]int32{plain.Prefix + ".transaction": 1})

	p := f.start("backfill", "-c", f.config(d.settings()), "--wait", plain.Topic, regexp.QuoteMeta(f.prefix)+".*")
	first, second, third := d.next(), d.next(), d.next()
	d.answer(first, plain, row{1}, row{2})
	d.start(second, routed)
	d.finish(second, routed, "SQL_EXCEPTION", 0)
	routed.Name = "early"
	d.answer(third, routed)
	f.mentions(p.expectExit(1), "public.plain: Debezium has read 2 rows", "could not read public.late (SQL_EXCEPTION)",
		"public.early: Debezium has read 0 rows", "1 of 3 snapshots did not finish")

	p = f.start("backfill", "-c", f.config(d.settings()), "--wait", plain.Topic)
	d.answer(d.next(), plain, row{1})
	f.mentions(p.expectExit(0), "through "+d.topic, "public.plain: Debezium has read 1 rows")
	d.expectNoSignal()
}

func TestBackfillAsksOnlyForTablesThatItKnows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	d := f.scriptedDebezium()
	s := f.source("t", 1, "id int32")
	s.Insert(1)
	f.send(s)
	config := f.config(settings{"databricks.host": "http://127.0.0.1:1"}) // no workspace is needed
	backfill := func(code int, args ...string) string {
		return f.start(append([]string{"backfill", "-c", config}, args...)...).expectExit(code)
	}
	f.mentions(backfill(2, s.Topic), "no topic "+s.Prefix+"-signal", "signal.enabled.channels")
	f.mentions(backfill(2, "--signal-topic", d.topic, s.Topic, s.Topic+"ypo"), "there is no topic "+s.Topic+"ypo", "--prefix")
	f.mentions(backfill(2, "--signal-topic", d.topic, "other.public.t"), "no connector in the config reads")
	f.mentions(backfill(2, "--signal-topic", d.topic, "--source-table", "a.b", s.Topic, s.Topic+"2"), "names one table")
	d.expectNoSignal()

	f.mentions(backfill(0, "--signal-topic", d.topic, "--prefix", s.Prefix, "--blocking", s.Topic+"2"), "goes by its name")
	if signal := d.next(); signal.Data.Type != "BLOCKING" || signal.Data.Collections[0] != "public.t2" {
		t.Errorf("the signal is %+v", signal)
	}
	f.mentions(backfill(1, "--signal-topic", d.topic, "--wait", "--timeout", "1s", s.Topic),
		"Debezium has not answered", "notification.sink.topic.name="+d.topic)
}

//go:build !real

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/recording"
)

// scripted stands for a Debezium connector's signal channel and notifications. The test says when it answers.
type scripted struct {
	f       *fixture
	topic   string
	client  *kgo.Client
	pending []snapshotSignal
	mute    bool // it sends no notifications
}

type snapshotSignal struct {
	ID   string `json:"id"`
	Type string `json:"type"`
	Data struct {
		Type        string   `json:"type"`
		Collections []string `json:"data-collections"`
		Conditions  []struct {
			Filter string `json:"filter"`
		} `json:"additional-conditions"`
	} `json:"data"`
}

func (s snapshotSignal) filter() string {
	if len(s.Data.Conditions) == 0 {
		return ""
	}
	return s.Data.Conditions[0].Filter
}

// scriptedDebezium creates a signal topic, which the fixture's topics.regex matches.
func (f *fixture) scriptedDebezium() *scripted {
	d := &scripted{f: f, topic: f.prefix + "signals"}
	f.createTopics(map[string]int32{d.topic: 1})
	d.client = f.kafka(kgo.ConsumeTopics(d.topic), kgo.FetchMaxWait(100*time.Millisecond))
	return d
}

func (d *scripted) settings(more ...settings) settings {
	return merged(quickSession(settings{"heal.signal.topic": d.topic, "flush.interval": "100ms"}), more...)
}

// poll returns the next signal, if one comes in time.
func (d *scripted) poll(wait time.Duration) (s snapshotSignal, _ bool) {
	ctx, cancel := context.WithTimeout(d.f.Context(), wait)
	defer cancel()
	for len(d.pending) == 0 && ctx.Err() == nil {
		for r := range d.client.PollFetches(ctx).RecordsAll() {
			if string(r.Key) == d.f.prefix+"db" {
				var signal snapshotSignal
				d.f.must(json.Unmarshal(r.Value, &signal))
				d.pending = append(d.pending, signal)
			}
		}
	}
	if len(d.pending) == 0 {
		return s, false
	}
	s, d.pending = d.pending[0], d.pending[1:]
	return s, true
}

func (d *scripted) next() snapshotSignal {
	d.f.Helper()
	s, ok := d.poll(patience)
	if !ok {
		d.f.Fatal("no signal came")
	}
	return s
}

func (d *scripted) expectNoSignal() {
	d.f.Helper()
	if s, ok := d.poll(1500 * time.Millisecond); ok {
		d.f.Fatalf("another signal came: %+v", s)
	}
}

func (d *scripted) notify(id, kind string, data map[string]string) {
	if d.mute {
		return
	}
	data["connector_name"] = d.f.prefix + "db"
	value, err := json.Marshal(settings{"schema": settings{"type": "struct"}, "payload": settings{
		"id": id, "aggregate_type": "Incremental Snapshot", "type": kind, "additional_data": data, "timestamp": time.Now().UnixMilli(),
	}})
	d.f.must(err)
	d.f.produce(recording.Record{Topic: d.topic, Key: fmt.Appendf(nil, `{"id":%q}`, id), Value: value, Time: time.Now()})
}

func nameOf(t *debezium.Table) string {
	if t.Server != 0 {
		return t.DB + "." + t.Name
	}
	return t.Schema + "." + t.Name
}

// start takes a signal, which must be for the table.
func (d *scripted) start(s snapshotSignal, t *debezium.Table) {
	d.f.Helper()
	if s.Type != "execute-snapshot" || s.Data.Type != "INCREMENTAL" || !slices.Equal(s.Data.Collections, []string{nameOf(t)}) {
		d.f.Fatalf("the signal is not for a snapshot of %s: %+v", nameOf(t), s)
	}
	d.notify(s.ID, "STARTED", map[string]string{"data_collections": nameOf(t)})
}

// chunk sends some of the source's rows.
func (d *scripted) chunk(s snapshotSignal, t *debezium.Table, rows ...row) {
	d.notify(s.ID, "IN_PROGRESS", map[string]string{"data_collections": nameOf(t), "current_collection_in_progress": nameOf(t)})
	for _, r := range rows {
		read := t.Next("r", nil, r)
		read.Snapshot = "incremental"
		t.Emit(read)
	}
	d.f.send(t)
}

func (d *scripted) finish(s snapshotSignal, t *debezium.Table, status string, rows int) {
	d.notify(s.ID, "TABLE_SCAN_COMPLETED", map[string]string{
		"data_collections": nameOf(t), "scanned_collection": nameOf(t), "status": status, "total_rows_scanned": strconv.Itoa(rows),
	})
	d.notify(s.ID, "COMPLETED", map[string]string{})
}

// answer serves a signal from the source's rows, by a filter on id if it has one.
func (d *scripted) answer(s snapshotSignal, t *debezium.Table, rows ...row) {
	d.f.Helper()
	d.start(s, t)
	if s.filter() != "" {
		wanted := map[string]bool{}
		for _, term := range regexp.MustCompile(`"id" = (\d+)`).FindAllStringSubmatch(s.filter(), -1) {
			wanted[term[1]] = true
		}
		d.f.Logf("asked for the keys %v", slices.Sorted(maps.Keys(wanted)))
		rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !wanted[fmt.Sprint(r[0])] })
	}
	if len(rows) == 0 {
		d.finish(s, t, "EMPTY", 0)
		return
	}
	d.chunk(s, t, rows...)
	d.finish(s, t, "SUCCEEDED", len(rows))
}

// awaitHealed waits until a table has no mark, and no trace of an attempt.
func (f *fixture) awaitHealed(table string) {
	f.Helper()
	f.eventually(func() error {
		for _, property := range f.query("SHOW TBLPROPERTIES " + f.table(table)) {
			if regexp.MustCompile(`^lakesink\.(incomplete|heal)`).MatchString(property) {
				return fmt.Errorf("%s still has %s", table, property)
			}
		}
		return nil
	})
}

package stream

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
	"github.com/lakesink/lakesink/sink/storetest"
)

// fixture is a source table, and a builder of its topic for which no table exists yet.
type fixture struct {
	*debezium.Table
	*Builder
	t        *testing.T
	options  Options
	log      [][]*Event // by partition
	recovery Recovery
}

func newFixture(t *testing.T, partitions int, settings string) *fixture {
	f := &fixture{Table: debezium.NewTable("db.s.t", int32(partitions), "id int32, name string?"), t: t, log: make([][]*Event, partitions)}
	f.options = Options{Topic: storetest.Settings(t, f.Topic, settings), Recovery: &f.recovery}
	f.begin(Checkpoint{TopicID: "id", Partitions: make([]Partition, partitions)})
	return f
}

func (f *fixture) begin(at Checkpoint) {
	f.options.Planner = batch.NewPlanner(&batch.Topic{Topic: f.options.Topic}, batch.Resume{})
	f.Builder = NewBuilder(at, f.options)
}

// produce moves the source's new records to the log, all to one partition, and returns them.
func (f *fixture) produce(partition int) (events []*Event) {
	for _, e := range f.Events() {
		e.Partition, e.Offset = int32(partition), int64(len(f.log[partition]))
		events, f.log[partition] = append(events, &Event{Event: *e, Size: 1}), append(f.log[partition], &Event{Event: *e, Size: 1})
	}
	return events
}

// deliver offers all that has not been, and shows the ends for long enough that nothing is held back.
func (f *fixture) deliver() {
	var ends []int64
	for i, events := range f.log {
		for _, e := range events[f.Fetched(i):] {
			f.Offer([]*Event{new(*e)})
		}
		ends = append(ends, int64(len(events)))
	}
	f.Observe(ends)
	f.Observe(ends)
}

func (f *fixture) fill() (Outcome, error) {
	for {
		outcome, err := f.Fill(f.Now)
		if outcome != NeedsLookup {
			return outcome, err
		}
		f.options.Planner.SetTable(f.options.Planner.Lookup().Table, nil)
	}
}

func (f *fixture) expectFill(want Outcome) {
	f.t.Helper()
	if got, err := f.fill(); got != want || err != nil {
		f.t.Fatalf("Fill gives outcome %d, not %d: %v", got, want, err)
	}
}

// expectRows seals the batch, and compares its rows, such as "1=a" or "1 removed", in order.
func (f *fixture) expectRows(want ...string) *Job {
	f.t.Helper()
	j := f.Seal(f.Now)
	var got []string
	for _, p := range j.Batch.Parts {
		if p.Clear != nil {
			got = append(got, "cleared")
		}
		_ = p.Rows.Each(func(r *batch.Row) error {
			text := fmt.Sprintf("%d=%s", batch.IntOf(r.Cells[0].Value), r.Cells[1].Value)
			if r.Action == batch.Remove || r.Op == schema.Delete {
				text = fmt.Sprint(batch.IntOf(r.Cells[0].Value), " removed")
			}
			got = append(got, text)
			return nil
		})
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the batch has %q, not %q", got, want)
	}
	return j
}

func (f *fixture) wait(d time.Duration) { f.Now = f.Now.Add(d) }

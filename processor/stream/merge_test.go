package stream

import (
	"errors"
	"slices"
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/sink/batch"
)

const appends = "table.mode: append"

func TestPartitionsAreMergedInTheOrderOfEmission(t *testing.T) {
	f := newFixture(t, 2, appends)
	for i, partition := range []int{1, 0, 0, 1} {
		f.Insert(i, "a")
		f.produce(partition)
	}
	f.deliver()
	f.expectFill(Waiting)
	f.expectRows("0=a", "1=a", "2=a", "3=a")
}

func TestAnEventWaitsForPartitionsThatMayHaveEarlierOnes(t *testing.T) {
	f := newFixture(t, 2, appends)
	f.Insert(1, "a")
	f.produce(0)
	f.Insert(2, "b")
	f.Offer(f.produce(1))
	for _, ends := range [][]int64{nil, {0, 1}, {1, 1}} {
		f.Observe(ends)
		f.expectFill(Waiting)
		if !f.Empty() {
			t.Fatalf("with ends %v, the later event was taken", ends)
		}
	}
	f.deliver()
	f.expectFill(Waiting)
	f.expectRows("1=a", "2=b")
}

func TestWhatDebeziumSendsAgainIsDropped(t *testing.T) {
	for _, run := range []string{"run-0", ""} {
		f := newFixture(t, 1, appends)
		f.Run = run
		first, second := f.Next("c", nil, debezium.Row{1, "a"}), f.Next("u", nil, debezium.Row{1, "b"})
		f.Emit(first, second)
		if run != "" {
			f.Restart()
		}
		f.Emit(first, second)
		f.Delete(1)
		f.produce(0)
		f.deliver()
		f.expectFill(Waiting)
		if j := f.expectRows("1=a", "1=b", "1 removed"); !slices.Equal(j.To.Offsets(), []int64{6}) {
			t.Errorf("it ends at %v", j.To.Offsets())
		}
	}
}

func TestHalfOfAKeyChangeWaitsForTheOtherUntilItIsOld(t *testing.T) {
	for _, comes := range []bool{true, false} {
		f := newFixture(t, 2, "")
		halves := f.Halves(debezium.Row{1}, debezium.Row{2, "a"})
		f.Emit(halves[0])
		f.produce(0)
		f.deliver()
		f.expectFill(Waiting)
		if !f.Empty() {
			t.Fatal("the half went alone at once")
		}
		want := []string{"1 removed"}
		if comes {
			f.Emit(halves[1])
			f.produce(1)
			want = append(want, "2=a")
		} else {
			f.wait(partnerAge)
		}
		f.deliver()
		f.expectFill(Waiting)
		f.expectRows(want...)
	}
}

func TestAChangeFromBeforeATruncateIsDroppedIfItComesAfter(t *testing.T) {
	f := newFixture(t, 2, "")
	f.Insert(1, "a")
	f.produce(0)
	early := f.Next("c", nil, debezium.Row{2, "early"})
	f.Truncate()
	f.produce(0)
	f.deliver()
	f.expectFill(Cut)
	f.expectRows("1=a")
	f.expectFill(Waiting)
	f.Emit(early)
	f.Insert(3, "c")
	f.produce(1)
	f.deliver()
	f.expectFill(Waiting)
	f.expectRows("cleared", "3=c")
}

func TestALateTruncateHasTheTopicReadAgainOnceAndThenStopsIt(t *testing.T) {
	f := newFixture(t, 2, "")
	f.Truncate()
	late := f.Take()
	f.Insert(1, "a")
	f.produce(1)
	f.deliver()
	f.expectFill(Waiting)
	committed := f.expectRows("1=a").To

	f.Records = late
	f.produce(0)
	f.deliver()
	f.expectFill(Reorder)
	f.begin(committed)
	f.deliver()
	_, err := f.fill()
	if _, ok := errors.AsType[*LateTruncateError](err); !ok {
		t.Errorf("the second pass gives %v", err)
	}
}

func TestATruncateOfAnotherRunThanItsPartitionsLastChangeIsResent(t *testing.T) {
	f := newFixture(t, 2, "")
	lost, truncate, later := f.Next("c", nil, []any{1, "a"}), f.Next("t", nil, nil), f.Next("c", nil, []any{2, "b"})
	f.Restart()
	f.Emit(lost)
	f.produce(1)
	f.deliver() // the new run is met first
	f.Run = "earlier"
	f.Emit(later)
	f.produce(0)
	f.deliver()
	f.expectFill(Waiting)
	f.expectRows("1=a", "2=b")

	f.Run = "run-1"
	f.Emit(truncate, later)
	f.produce(0)
	f.deliver()
	f.expectFill(Waiting)
	f.expectRows("cleared", "2=b")
}

func TestReplayVisitsWhatABuilderApplies(t *testing.T) {
	f := newFixture(t, 2, "")
	insert := f.Next("c", nil, debezium.Row{1, "a"})
	f.Emit(insert)
	f.produce(1)
	halves := f.Halves(debezium.Row{1}, debezium.Row{2, "a"})
	f.Emit(halves[0])
	f.produce(1)
	f.Emit(halves[1])
	f.produce(0)
	f.Restart()
	f.Emit(insert)
	f.produce(1)

	var got [][2]*batch.Event
	left := slices.Clone(f.log)
	bad, err := Replay(f.options.Topic, Checkpoint{}, []int64{1, 4}, func(partition int) (events []*Event, _ error) {
		n := min(1, len(left[partition]))
		events, left[partition] = left[partition][:n], left[partition][n:]
		return events, nil
	}, func(e, moved *batch.Event) error {
		got = append(got, [2]*batch.Event{e, moved})
		return nil
	})
	if want := [][2]*batch.Event{{&f.log[1][0].Event}, {&f.log[1][1].Event, &f.log[0][0].Event}}; bad != 0 || err != nil || !slices.Equal(got, want) {
		t.Errorf("it visits %v, with %d bad records and %v", got, bad, err)
	}
}

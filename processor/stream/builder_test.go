package stream

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/testing/debezium"
)

func (f *fixture) insertRows(n int) {
	for i := range n {
		f.Insert(i, "a")
	}
	f.produce(0)
	f.deliver()
}

func TestABatchIsDueAtTheNextRoundUnlessItIsPartOfABacklog(t *testing.T) {
	const interval = 30 * time.Second
	round := time.Date(2026, 1, 1, 0, 0, 30, 0, time.UTC)
	began := round.Add(-time.Second)
	for name, c := range map[string]struct {
		age    time.Duration // of its first record
		unread int64
		want   time.Time
	}{
		"a quiet topic":            {time.Second, 0, round},
		"a busy topic":             {time.Second, 100, round},
		"a backlog":                {time.Hour, 100, began.Add(interval)},
		"a backlog that is all in": {time.Hour, 0, round},
	} {
		f := newFixture(t, 1, "flush.interval: 30s")
		f.Now = began.Add(-c.age)
		f.insertRows(1)
		f.Now = began
		f.expectFill(Waiting)
		f.Observe([]int64{1 + c.unread})
		if at, timed := f.Due(); !timed || !at.Equal(c.want) {
			t.Errorf("%s is due at %v (%t), not at %v", name, at, timed, c.want)
		}
	}
}

func TestAnOpenIntentEndsTheBatchWhateverItsSize(t *testing.T) {
	f := newFixture(t, 1, "flush.rows: 2, flush.rows.behind: 2")
	f.insertRows(5)
	f.expectFill(Cut)
	j := f.expectRows("0=a", "1=a")

	j.To.Partitions[0].Offset = 4
	f.begin(j.From.Intending(j.To, "t", "file"))
	f.deliver()
	f.expectFill(Cut)
	if again := f.expectRows("0=a", "1=a", "2=a", "3=a"); again.To.HasIntent() || !again.Batch.Parts[0].Repeat {
		t.Errorf("the replay ends at %+v", again.To)
	}
}

func TestABatchDoesNotEndInsideAShiftOfKeys(t *testing.T) {
	f := newFixture(t, 1, "flush.rows: 2, flush.rows.behind: 2")
	f.Emit(debezium.Together(slices.Concat(
		f.Halves(debezium.Row{1, "a"}, debezium.Row{2, "a"}), f.Halves(debezium.Row{2, "b"}, debezium.Row{3, "b"}))...)...)
	f.produce(0)
	f.deliver()
	f.expectFill(Waiting)
	if at := f.Close(f.Now); !at.Equal(f.Now.Add(shiftWait)) {
		t.Errorf("it would close at %v", at.Sub(f.Now))
	}
	f.Insert(9, "next")
	f.produce(0)
	f.deliver()
	f.expectFill(Cut)
	f.expectRows("1 removed", "2=a", "3=b")
}

func TestABadRecordStopsTheTopicUntilItIsSkipped(t *testing.T) {
	f := newFixture(t, 1, "")
	f.Insert(1, "a")
	f.Insert(2, "b")
	f.Insert(3, "c")
	f.produce(0)
	f.log[0][1].Fail("VALUE_CONVERTER", errors.New("not JSON"))
	f.deliver()
	_, err := f.fill()
	bad, ok := errors.AsType[*BadRecordError](err)
	if !ok || bad.At != (Place{0, 1}) {
		t.Fatalf("it gives %v", err)
	}

	f.recovery.Skip = bad
	f.begin(f.expectRows("1=a").To)
	f.deliver()
	f.expectFill(Cut)
	if j := f.expectRows(); !j.Batch.Marks.Has(mark.Skipped) || !j.To.PendingMarks().Has(mark.Skipped) {
		t.Errorf("the skip leaves the marks %v", j.Batch.Marks)
	}
	f.expectFill(Waiting)
	f.expectRows("3=c")
}

func TestARejectedRowIsFoundInFewWritesAndSetAside(t *testing.T) {
	const rows, rejected = 100, 61
	f := newFixture(t, 1, "errors.tolerance: all, errors.deadletterqueue.topic.name: dead")
	f.options.DeadLetters = true
	committed, writes := f.Position(), 0
	f.begin(committed)
	f.insertRows(rows)
	var letters []*Event
	for committed.Partitions[0].Offset < rows {
		if _, err := f.fill(); err != nil {
			t.Fatal(err)
		}
		j := f.Seal(f.Now)
		writes++
		if from, to := j.From.Offsets()[0], j.To.Offsets()[0]; from <= rejected && rejected < to && len(j.Letters) == 0 {
			f.recovery.Reject(j, fmt.Errorf("row %d breaks a constraint", rejected))
			f.begin(committed)
			f.deliver()
		} else {
			committed, letters = j.To, append(letters, j.Letters...)
		}
	}
	if len(letters) != 1 || letters[0].Offset != rejected || committed.DeadLetters != 1 || writes > 16 {
		t.Errorf("%d writes set aside %v", writes, letters)
	}
}

func TestMissingOffsetsMarkTheTablesOnlyIfATombstoneMayBeGone(t *testing.T) {
	for _, c := range []struct {
		compacted bool
		away      time.Duration
		marked    bool
	}{{true, 2 * time.Hour, true}, {true, time.Minute, false}, {false, 2 * time.Hour, false}} {
		f := newFixture(t, 1, "")
		f.insertRows(1)
		f.expectFill(Waiting)
		f.expectRows("0=a")
		f.wait(c.away)
		f.Insert(1, "compacted")
		f.Insert(2, "b")
		f.Offer(f.produce(0)[1:])
		f.expectFill(NeedsCompaction)
		f.SetCompaction(c.compacted, time.Hour, f.Now)
		f.expectFill(Waiting)
		if j := f.expectRows("2=b"); j.Batch.Marks.Has(mark.Lost) != c.marked {
			t.Errorf("%+v has the marks %v", c, j.Batch.Marks)
		}
	}
}

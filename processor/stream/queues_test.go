package stream

import (
	"slices"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

func TestEachUpcomingKeyIsGivenOnceAndInTime(t *testing.T) {
	s := newQueues(Checkpoint{Partitions: make([]Partition, 1)})
	s.queues[0].limit = noLimit
	var want, given []schema.Row
	for offset := range 3 * lookAhead {
		e := &Event{}
		e.Offset, e.Key = int64(offset), schema.Row{byte(offset)}
		s.enqueue(e, nil)
		want = append(want, e.Key)
	}
	for taken := range want {
		if taken%(lookAhead/3) == 0 {
			given = s.upcomingKeys(given)
		}
		if len(given) <= taken || len(given) > taken+lookAhead {
			t.Fatalf("%d keys are given when %d events are taken", len(given), taken)
		}
		s.take(unit{event: s.queues[0].at(0)})
	}
	if !slices.EqualFunc(given, want, slices.Equal) {
		t.Errorf("got %v", given)
	}
}

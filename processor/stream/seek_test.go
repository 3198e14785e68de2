package stream

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/internal/testing/debezium"
)

func checkpointAt(offsets ...int64) Checkpoint {
	c := Checkpoint{TopicID: "id"}
	for _, offset := range offsets {
		c.Partitions = append(c.Partitions, Partition{Offset: offset})
	}
	return c
}

func TestAdopt(t *testing.T) {
	log := Extent{Starts: []int64{0, 0}, Ends: []int64{9, 9}}
	for name, c := range map[string]struct {
		found      Checkpoint
		adoption   Adoption
		offsets    []int64
		incomplete string
	}{
		"a new topic":       {checkpointAt(-1, -1), Adoption{Log: log}, []int64{0, 0}, ""},
		"an expired start":  {checkpointAt(-1, -1), Adoption{Log: Extent{[]int64{0, 4}, log.Ends}}, []int64{0, 4}, incompleteStart},
		"a reset by a tool": {checkpointAt(5, 0), Adoption{Log: log, Written: true}, []int64{5, 0}, incompleteMoved},
		"a handover":        {checkpointAt(-1, -1), Adoption{Log: log, Written: true, HandedOver: true, Chosen: map[int32]int64{1: 7}}, []int64{0, 7}, ""},
	} {
		got := Adopt(c.found, c.adoption, time.Now())
		if !slices.Equal(got.Offsets(), c.offsets) || got.Incomplete != c.incomplete || !got.NeedsFence || got.Rewinding() != c.adoption.Written {
			t.Errorf("%s gives %+v", name, got)
		}
	}
}

func TestSkipLost(t *testing.T) {
	for name, c := range map[string]struct {
		offset, start, end, want int64
		loss, eventsID           string
	}{
		"nothing lost":            {5, 5, 9, 5, "", "id"},
		"a new partition":         {-1, 0, 9, 0, "", "id"},
		"a new, expired one":      {-1, 3, 9, 3, "is new, but already starts at offset 3", "id"},
		"expired records":         {5, 7, 9, 7, "the next offset is 5, but the topic now starts at 7", "id"},
		"a log that was cut back": {5, 0, 3, 3, "cut back to 3", "id.1"},
	} {
		got := checkpointAt(c.offset)
		losses := strings.Join(got.SkipLost(Extent{[]int64{c.start}, []int64{c.end}}, time.Now()), "")
		if got.Offsets()[0] != c.want || !strings.Contains(losses, c.loss) || (losses == "") != (c.loss == "") ||
			got.EventsID() != c.eventsID || (got.Incomplete == "") != (c.loss == "") {
			t.Errorf("%s gives %q and %+v", name, losses, got)
		}
	}
}

func TestARewindRemembersHowFarTheTopicMayHaveBeenApplied(t *testing.T) {
	c := new(checkpointAt(5, 2)).Intending(checkpointAt(8, 2), "t", "file")
	records := c.Rewind([]int64{1, 4}, policy.Mirror)
	if records != 4 || !slices.Equal(c.Offsets(), []int64{1, 2}) || c.Partitions[0].AppliedTo != 8 || !c.Guessed || !c.NeedsFence || c.HasIntent() {
		t.Fatalf("%d records, to %+v", records, c)
	}
	if c.MoveTo([]int64{8, 2}, policy.Mirror, time.Now()); c.Incomplete != "" {
		t.Errorf("moving over what was applied gives %q", c.Incomplete)
	}
	if c.MoveTo([]int64{9, 2}, policy.Mirror, time.Now()); c.Incomplete != incompleteMoved {
		t.Errorf("moving past it gives %q", c.Incomplete)
	}
}

func TestOnlyDeadLettersThatNothingHasFollowedAreApplied(t *testing.T) {
	f := newFixture(t, 1, "")
	for id := range 4 {
		f.Insert(id, "set aside")
	}
	f.Update(1, "later")
	f.Update(2, debezium.Unchanged)
	f.produce(0)
	var letters []*Letter
	setAside := map[Place]bool{}
	for _, e := range f.log[0][:4] {
		letters, setAside[e.Place()] = append(letters, &Letter{Event: new(*e)}), true
	}
	at := checkpointAt(6)
	at.Incomplete = incompleteLetters
	check := NewLetterCheck(at, letters, setAside, false)
	for _, e := range slices.Delete(f.log[0], 3, 4) { // the last letter's record has expired
		check.See(e)
	}
	if apply := check.Finish(); !slices.Equal(apply, letters[:1]) || !letters[1].Superseded || letters[2].Err == nil || letters[3].Err == nil {
		t.Fatalf("it would apply %d, and leave %v", len(apply), errors.Join(letters[2].Err, letters[3].Err))
	}
	if at.SettleLetters(letters); at.DeadLetters != 2 || at.Partitions[0].SettledTo != 2 || at.Incomplete == "" {
		t.Errorf("with two left: %+v", at)
	}
	if at.SettleLetters(letters[:2]); at.DeadLetters != 0 || at.Partitions[0].SettledTo != 6 || at.Incomplete != "" {
		t.Errorf("with none left: %+v", at)
	}
}

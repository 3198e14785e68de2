package worker

import (
	"maps"
	"slices"
	"testing"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/processor"
)

func TestDifferencesAreDroppedOnceTheirTopicHasHealed(t *testing.T) {
	different := Diff{Verdict: diff.Different, heals: 1}
	found := map[string]Diff{"healed": different, "waiting": different, "marked": different, "unproven": {Verdict: diff.Unproven}}
	twice := processor.Counts{Heals: 2}
	left := afterHeals(found, []processor.TopicStatus{
		{Topic: "healed", Counts: twice}, {Topic: "waiting", Counts: processor.Counts{Heals: 1}},
		{Topic: "marked", Counts: twice, Incomplete: "another of its tables"}, {Topic: "unproven", Counts: twice},
	})
	if got := slices.Sorted(maps.Keys(left)); !slices.Equal(got, []string{"marked", "unproven", "waiting"}) || len(found) != 4 {
		t.Errorf("%q are left", got)
	}
}

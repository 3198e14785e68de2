package processor

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAssignKeepsTablesWholeAndMovesLittle(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		bundles, wants, largest := map[string][]string{}, map[string]bool{}, 0
		for i := range 1 + random.IntN(40) {
			name, topic := fmt.Sprint(random.IntN(31)), fmt.Sprint("topic", i)
			bundles[name], wants[topic] = append(bundles[name], topic), true
			largest = max(largest, len(bundles[name]))
		}
		group := func(n int, owners map[string]int) []member {
			members := make([]member, n)
			for i := range members {
				members[i] = member{wants: wants, owns: map[string]bool{}}
				for topic, owner := range owners {
					members[i].owns[topic] = owner == i
				}
			}
			return members
		}
		n := 2 + random.IntN(5)
		before := assign(group(n, nil), bundles)
		if same := assign(group(n, before), bundles); !maps.Equal(same, before) {
			t.Fatalf("with no change in the group, %v became %v", before, same)
		}

		for _, size := range []int{n - 1, n + 1} {
			after, load := assign(group(size, before), bundles), make([]int, size)
			for _, topics := range bundles {
				for _, topic := range topics {
					if load[after[topic]]++; after[topic] != after[topics[0]] {
						t.Fatalf("%v are split: %v", topics, after)
					}
					if largest == 1 && after[topic] != before[topic] && before[topic] < size && after[topic] != n {
						t.Fatalf("%s moved between members that stayed: %v to %v", topic, before, after)
					}
				}
			}
			if len(after) != len(wants) || slices.Max(load)-slices.Min(load) > largest {
				t.Fatalf("the load is %v", load)
			}
		}
	}
}

func TestTheLaterClaimToATopicWins(t *testing.T) {
	claims := map[string]bool{"a": true}
	owners := assign([]member{{claims, claims, 3}, {claims, claims, 5}, {claims, claims, 4}}, map[string][]string{"t": {"a"}})
	if owners["a"] != 1 {
		t.Errorf("it went to member %d", owners["a"])
	}
}

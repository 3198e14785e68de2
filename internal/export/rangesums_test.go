package export

import (
	"maps"
	"math/big"
	"slices"
	"testing"
)

// Sums that have widened must equal those that the warehouse takes at the new width, or every range would seem changed.
func TestWidenedSumsEqualWideOnes(t *testing.T) {
	numbers := []int64{-1 << 63, 1<<63 - 1}
	for n := int64(-5000); n < 20_000; n += 3 {
		numbers = append(numbers, n)
	}
	widened := &rangeSums{Width: big.NewInt(1), Sums: map[string]uint64{}}
	for _, n := range numbers {
		widened.add(big.NewInt(n), sumMask-uint64(n&0xff))
	}
	width, want := widened.Width.Int64(), map[string]uint64{}
	for _, n := range numbers {
		name := big.NewInt(n - n%width).String()
		want[name] = (want[name] + sumMask - uint64(n&0xff)) % (sumMask + 1)
	}
	if width != 16 || !maps.Equal(widened.Sums, want) {
		t.Errorf("got %d ranges of width %d, want %d of 16", len(widened.Sums), width, len(want))
	}
}

func TestLateRangesAreNamedAtTheNextWidth(t *testing.T) {
	v := &rangeScan{next: &rangeSums{Width: big.NewInt(8)}, gained: &rangeSums{Width: big.NewInt(2), Sums: map[string]uint64{}}}
	if v.late() != nil {
		t.Error("nothing is late yet")
	}
	for _, r := range []rangeStart{{big.NewInt(18), "19"}, {big.NewInt(-10), "-11"}, {big.NewInt(16), "16"}} {
		v.markLate(r)
	}
	late := v.late()
	if late.From != "-11" || !slices.EqualFunc(late.Names, []int64{-8, 16}, func(a *big.Int, b int64) bool { return a.Int64() == b }) {
		t.Errorf("got %+v", late)
	}
}

package diff

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
)

// With so small a budget, every part is split, and one value is larger than the whole of it.
func TestAJoinBeyondItsBudgetVisitsEachKeyOnce(t *testing.T) {
	const keys = 6000
	dir := t.TempDir()
	s := newSpillStore(dir)
	defer s.close()
	s.budget = 2000
	value := func(key, side int) string {
		if key == 7 {
			return strings.Repeat("x", 3*blockSize)
		}
		return fmt.Sprint(side, strings.Repeat(".", key%200))
	}
	copies := func(key, side int) int { return [2]int{1 + key%2, key % 3}[side] }
	tables := []*spillTable{s.newTable(), s.newTable()}
	for side, p := range tables {
		for key := range keys {
			for range copies(key, side) {
				if err := p.add([]byte(strconv.Itoa(key)), []byte(value(key, side))); err != nil {
					t.Fatal(err)
				}
			}
		}
		if err := p.seal(); err != nil || p.file == nil {
			t.Fatalf("the table is not on disk: %v", err)
		}
	}

	seen := map[int]bool{}
	err := join(t.Context(), tables, func(text []byte, matches []match) error {
		key, err := strconv.Atoi(string(text))
		for side, m := range matches {
			if seen[key] || m.count != int64(copies(key, side)) || m.count > 0 && string(m.value) != value(key, side) {
				return fmt.Errorf("key %d, side %d: %d of %.20q; seen before: %t", key, side, m.count, m.value, seen[key])
			}
		}
		seen[key] = true
		return err
	})
	if err != nil || len(seen) != keys {
		t.Fatalf("%d keys were visited: %v", len(seen), err)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("a crash would leave %v", left)
	}
}

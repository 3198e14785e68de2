package cache

import "testing"

func TestTheFirstValueStaysUntilTheBudgetIsPassed(t *testing.T) {
	var m Map[string, int]
	if first, second := m.Intern("a", 1, 10), m.Intern("a", 2, 10); first != 1 || second != 1 {
		t.Errorf("got %d and %d, want the first value twice", first, second)
	}
	m.Intern("b", 3, budget)
	if _, kept := m.Get("a"); kept {
		t.Error("the map passed its budget and kept its old entries")
	}
	if value, _ := m.Get("b"); value != 3 {
		t.Errorf("the entry that passed the budget is %d", value)
	}
}

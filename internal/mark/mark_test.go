package mark

import (
	"maps"
	"slices"
	"testing"
)

func TestAReasonThatStandsCostsNoChange(t *testing.T) {
	first := New(Column, []string{"a"}, "older rows lack a")
	properties := List{}.Changes(first, New(Missing, nil, "2 rows"))
	l := Read(properties)
	if changes := l.Changes(New(Missing, nil, "3 rows"), New(Column, []string{"a"}, "again")); len(changes) > 0 {
		t.Errorf("it would set %v", changes)
	}

	accepted := New(Missing, nil, "4 rows")
	accepted.Accepted = true
	maps.Copy(properties, l.Changes(New(Column, []string{"b"}, "older rows lack b"), accepted))
	l = Read(properties)
	column, _ := l.Find(Column)
	if !slices.Equal(column.Columns, []string{"a", "b"}) || !column.Since.Equal(first.Since) || !l.Accepts(Missing) || l.Accepts(Column) ||
		l.String() != "older rows lack a; older rows lack b; 2 rows" {
		t.Errorf("it reads as %+v", l)
	}
}

func TestAMarkThatCannotBeReadStillCounts(t *testing.T) {
	l := Read(map[string]string{"lakesink.incomplete.lost": "*********(redacted)", "lakesink.incomplete.later": "{}", "lakesink.mode": "mirror"})
	if len(l) != 2 || !l.Has(Lost) || !l.Has("later") {
		t.Errorf("it reads as %+v", l)
	}
}

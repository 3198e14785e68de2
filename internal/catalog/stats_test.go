package catalog

import (
	"slices"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

func TestStatsFor(t *testing.T) {
	number := schema.Type{Kind: schema.Int}
	columns := []schema.Field{
		{Name: "a", Type: number}, {Name: "flag", Type: schema.Type{Kind: schema.Boolean}},
		{Name: "s", Type: schema.Type{Kind: schema.Struct, Fields: slices.Repeat([]schema.Field{{Type: number}}, 29)}},
		{Name: "last", Type: number}, {Name: "id", Type: number},
	}
	for _, c := range []struct{ key, value, cluster, want string }{
		{"", "", "last", ""},
		{"", "", "id", "`a`, `last`, `id`"},
		{propStatsCount, "-1", "id", ""},
		{propStatsCount, "1", "last", "`a`, `last`"},
		{PropStats, "s.x,`a,b`", "a", "s.x, `a,b`, `a`"},
		{PropStats, "ID", "id", ""},
		{PropStats, "*********(redacted)", "a", "`a`, `last`"},
	} {
		if got := StatsFor(columns, map[string]string{c.key: c.value}, []string{c.cluster})[PropStats]; got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

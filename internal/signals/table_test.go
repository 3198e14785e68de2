package signals

import (
	"reflect"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

func TestATableIsNamedAsDebeziumKnowsIt(t *testing.T) {
	source := schema.Source{Name: "p", Database: "db", Schema: "s", Table: "t"}
	byTopic := func(topic, prefix string) Table {
		if table, ok := TableOfTopic(topic, prefix); ok {
			return table
		}
		return Table{}
	}
	for name, c := range map[string]struct{ got, want Table }{
		"PostgreSQL":        {TableOf(source, true), Table{"p", []string{"s", "t"}}},
		"SQL Server":        {TableOf(source, false), Table{"p", []string{"db", "s", "t"}}},
		"MySQL":             {TableOf(schema.Source{Name: "p", Database: "db", Table: "t"}, false), Table{"p", []string{"db", "t"}}},
		"no position":       {TableOfChange("p.s.t", &schema.Change{Source: &source}), Table{"p", []string{"s", "t"}}},
		"no source":         {TableOfChange("q.s.t", &schema.Change{Source: &schema.Source{}}), Table{"q", []string{"s", "t"}}},
		"a dotted prefix":   {byTopic("eu.p.s.t", ""), Table{"eu.p", []string{"s", "t"}}},
		"a prefix is given": {byTopic("p.db.s.t", "p"), Table{"p", []string{"db", "s", "t"}}},
		"another prefix":    {byTopic("pq.s.t", "p"), Table{}},
		"too short a name":  {byTopic("s.t", ""), Table{}},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: got %#v, want %#v", name, c.got, c.want)
		}
	}
}

func TestANameIsEscapedOrQuoted(t *testing.T) {
	for name, want := range map[string]string{
		"orders": `s.orders`, "a$1+": `s.a\$1\+`, "a b": `"s"."a b"`, "a.b": `"s"."a.b"`, `"a"`: `"s"."""a"""`,
	} {
		if got := (Table{Parts: []string{"s", name}}).pattern(); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestASignalIsAsDebeziumReadsIt(t *testing.T) {
	table := Table{"p", []string{"s", "t"}}
	const start = `{"id":"1","type":"execute-snapshot","data":{"type":`
	for want, r := range map[string]Request{
		start + `"BLOCKING","data-collections":["s.t"]}}`: {ID: "1", Table: table, Blocking: true},
		start + `"INCREMENTAL","data-collections":["s.t"],"additional-conditions":[{"data-collection":".*","filter":"id = 1"}]}}`: {
			ID: "1", Table: table, Filter: "id = 1",
		},
	} {
		if got := string(r.value()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

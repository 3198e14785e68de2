package backfill

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

// evidenceOf decodes an event for each source, which is given as the fields of its JSON.
func evidenceOf(t *testing.T, topic string, sources ...string) (seen evidence) {
	t.Helper()
	decoders, err := schema.NewDecoders(schema.Options{})
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range sources {
		value := `{"op":"c","before":null,"after":{"id":1},"ts_ms":1,"source":{"ts_ms":1,` + source + `}}`
		var c schema.Change
		if err := decoders.New().Decode(t.Context(), schema.Record{Key: []byte(`{"id":1}`), Value: []byte(value)}, &c); err != nil {
			t.Fatal(err)
		}
		seen.see(topic, &c)
	}
	return seen
}

const (
	postgres  = `"connector":"postgresql","name":"p","db":"shop","schema":"public","table":"t","lsn":9,"sequence":"[\"1\",\"9\"]"`
	mysql     = `"connector":"mysql","name":"p","db":"shop","table":"t","server_id":1,"file":"bin.000001","pos":4,"row":0`
	oracle    = `"connector":"oracle","name":"p","db":"PDB","schema":"HR","table":"T","scn":"5","commit_scn":"6"`
	sqlServer = `"connector":"sqlserver","name":"p","db":"erp","schema":"dbo","table":"t",` +
		`"change_lsn":"00000027:00000758:0003","commit_lsn":"00000027:00000758:0005","event_serial_no":1`
)

func TestNamesComeFromOptionsThenEventsThenTheTopic(t *testing.T) {
	for name, c := range map[string]struct {
		topic   string
		sources []string
		options Options
		absent  bool
		want    string // the tables, or words of the error
		routed  bool
	}{
		"PostgreSQL": {topic: "p.public.t", sources: []string{postgres, postgres}, want: "p[public t]"},
		"MySQL":      {topic: "p.shop.t", sources: []string{mysql}, want: "p[shop t]"},
		"SQL Server": {topic: "p.erp.dbo.t", sources: []string{sqlServer}, want: "p[erp dbo t]"},
		"Oracle":     {topic: "p.HR.T", sources: []string{oracle}, want: "p[PDB HR T]"},
		"renamed":    {topic: "all", sources: []string{mysql}, want: "p[shop t]", routed: true},
		"two tables": {topic: "p.shop.t", sources: []string{mysql, postgres}, want: "p[shop t] p[public t]", routed: true},
		"a prefix":   {topic: "p.shop.t", sources: []string{mysql}, options: Options{Prefix: "q"}, want: "q[shop t]"},
		"a table":    {topic: "p.erp.dbo.t", sources: []string{sqlServer}, options: Options{Table: `a."b.""c"`}, want: `p[a b."c]`},

		"no record":            {topic: "eu.shop.public.t", want: "eu.shop[public t]"},
		"no record, a prefix":  {topic: "p.erp.dbo.t", options: Options{Prefix: "p"}, want: "p[erp dbo t]"},
		"no record, both":      {topic: "t", options: Options{Prefix: "p", Table: "s.t"}, want: "p[s t]"},
		"no record, no name":   {topic: "t", want: "give --prefix and --source-table"},
		"a prefix of no topic": {topic: "p.s.t", options: Options{Prefix: "q"}, want: "give --prefix and --source-table"},
		"no topic":             {topic: "p.s.t", absent: true, want: "there is no topic p.s.t"},
		"no topic, a prefix":   {topic: "p.s.t", absent: true, options: Options{Prefix: "p"}, want: "p[s t]"},
		"no topic, a table":    {topic: "p.s.t", absent: true, options: Options{Table: "s.u"}, want: "p[s u]"},
	} {
		seen := evidenceOf(t, c.topic, c.sources...)
		tables, err := c.options.tables(topic{name: c.topic, exists: !c.absent, named: true}, seen)
		var got []string
		for _, table := range tables {
			got = append(got, fmt.Sprintf("%s%v", table.Connector, table.Parts))
		}
		if strings.Join(got, " ") != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %q, %v; want %s", name, got, err, c.want)
		}
		if len(c.sources) > 0 && seen.routed(c.topic) != c.routed {
			t.Errorf("%s: routed is not %t", name, c.routed)
		}
	}
}

func TestATopicOfDebeziumsOwnIsRefusedByNameAndPassedOverByAPattern(t *testing.T) {
	var seen evidence
	seen.see("eu.shop.transaction", &schema.Change{Op: schema.Ignore})
	for _, named := range []bool{true, false} {
		tables, err := Options{}.tables(topic{name: "eu.shop.transaction", exists: true, named: named}, seen)
		if len(tables) > 0 || (err != nil) != named {
			t.Errorf("named is %t: got %v, %v", named, tables, err)
		}
	}
}

func TestArgumentsAreNamesOrWholePatterns(t *testing.T) {
	var existing []topic
	for _, name := range []string{"p", "p.s.a", "p.s.ab", "p.transaction", "pxs.a"} {
		existing = append(existing, topic{name: name, exists: true})
	}
	for arguments, want := range map[string][]string{
		"p.s.a":            {"p.s.a"},
		`p\.s\.a`:          {"p.s.a"},
		`p.s.ab p(\..*)?`:  {"p.s.ab", "p.s.a"},
		`p\.s\.a|pxs\.a`:   {"p.s.a", "pxs.a"},
		`p.s.a nothing.*`:  nil,
		`p.s.a unreadable`: nil,
		`p.s.(`:            nil,
	} {
		chosen, err := choose(existing, nil, strings.Fields(arguments))
		var got []string
		for _, c := range chosen {
			got = append(got, c.name)
		}
		if !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%s: got %q, %v; want %q", arguments, got, err, want)
		}
	}
}

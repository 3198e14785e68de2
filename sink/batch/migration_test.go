package batch_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
	"github.com/lakesink/lakesink/sink/storetest"
)

func describe(u batch.Upgrade) string {
	var steps []string
	for _, r := range u.Before.Rename {
		steps = append(steps, "rename "+r.From+" to "+r.To)
	}
	for _, c := range u.Before.Add {
		steps = append(steps, fmt.Sprint("add ", c.Name, " ", c.Type))
	}
	for _, c := range u.Before.Widen {
		steps = append(steps, fmt.Sprint("widen ", c.Name, " ", c.Type))
	}
	for _, c := range u.Conversions {
		steps = append(steps, fmt.Sprint("convert ", c.From.Name, " to ", c.To.Name, " ", c.To.Type))
	}
	for _, fill := range u.Fills {
		steps = append(steps, fmt.Sprintf("fill %s with %s%s", fill.Column.Name, fill.Value.Value, fill.From))
	}
	return strings.Join(steps, ", ")
}

func TestAChangeOfSchema(t *testing.T) {
	for name, c := range map[string]struct {
		columns   string
		byDefault any // of the last
		row       row
		upgrade   string
		marks     mark.Cause
	}{
		"none":                   {columns, nil, row{2, "b", "y"}, "", ""},
		"an optional column":     {columns + ", note string?", nil, row{2, "b", "y", "n"}, "add note STRING", ""},
		"one with a default":     {columns + ", note string", "new", row{2, "b", "y", "n"}, "add note STRING, fill note with new", ""},
		"a required one without": {columns + ", note string", nil, row{2, "b", "y", "n"}, "add note STRING", mark.Column},
		"a wider key":            {"id int64, name string?, doc string?", nil, row{2, "b", "y"}, "widen id BIGINT", ""},
		"a rename":               {"id int32, title string?, doc string?", nil, row{2, "b", "y"}, "rename name to title", ""},
		"a rename of the last":   {"id int32, name string?, body string?", nil, row{2, "b", "y"}, "add body STRING", mark.Column},
		"another type":           {"id int32, name int32?, doc string?", nil, row{2, 7, "y"}, "convert name to name INT", mark.Type},
		"a rename of the key":    {"key int32, name string?, doc string?", nil, row{2, "b", "y"}, "rename id to key", ""},
		"another case":           {"id int32, Name string?, doc string?", nil, row{2, "b", "y"}, "convert name to Name STRING", ""},
	} {
		f := newFilled(t, "", columns, 1, "a", "x")
		f.Columns = debezium.Columns(c.columns)
		f.Columns[len(f.Columns)-1].Default = c.byDefault
		f.Key = []string{f.Columns[0].Name}
		f.Insert(c.row...)
		p := f.part()
		u, err := p.Upgrade(f.table)
		if err != nil || describe(u) != c.upgrade || causes(p.Marks) != string(c.marks) {
			t.Errorf("%s: %q, marked for %q: %v", name, describe(u), causes(p.Marks), err)
		}
		if _, early := u.Before.Set[catalog.PropSchema]; early && len(u.Fills) > 0 {
			t.Errorf("%s: the table would remember the schema before its rows are filled", name)
		}
	}
}

func TestAColumnsRulesFollowItsRename(t *testing.T) {
	const settings = "column.hash: doc, column.hash.key: 0123456789abcdef"
	f := newFilled(t, settings, columns, 1, "a", "x")
	f.Columns[2].Name, f.renames = "body", map[string]string{"body": "doc"}
	f.Insert(2, "b", "ann")
	p := f.expectRows("write 2 b " + string(batch.Hasher("0123456789abcdef")(nil, []byte("ann"))))
	if u, err := p.Upgrade(f.table); err != nil || describe(u) != "rename doc to body" || len(p.Marks) > 0 {
		t.Errorf("%q, marked for %q: %v", describe(u), causes(p.Marks), err)
	}
}

func TestATableIsNotCopiedIfTheCopyWouldLoseSomething(t *testing.T) {
	for name, change := range map[string]func(*catalog.Table){
		"a mask":              func(table *catalog.Table) { table.Guarded = true },
		"a generated column":  func(table *catalog.Table) { table.Columns[2].Filled = true },
		"a hidden constraint": func(table *catalog.Table) { table.Properties["delta.constraints.c"] = "*********(redacted)" },
	} {
		f := newFilled(t, "", columns, 1, "a", "x")
		change(f.table)
		f.Columns[1].Type = "int32"
		f.Insert(2, 7, "y")
		if u, err := f.expectRows("write 2 7 y").Upgrade(f.table); err != nil || describe(u) != "" {
			t.Errorf("with %s: %q, %v", name, describe(u), err)
		}
	}
}

func TestAChangeFromBeforeARequiredColumnCanBeReadAgain(t *testing.T) {
	s := storetest.NewTopic(t, storetest.NewMemory(), "")
	s.Insert(1, "a", nil)
	earlier := s.Events()
	s.Insert(2, "b", nil)
	s.Sync()
	s.Columns, s.Key = append(s.Columns, debezium.Column{Name: "tenant", Type: "int32", Default: 1}), []string{"id", "tenant"}
	s.Insert(3, "c", nil, 1)
	s.Sync()
	s.TakeOver("", false)
	if tenant, _ := s.Describe().Column("tenant"); tenant.Nullable {
		t.Fatal("the key's new column may be NULL")
	}
	sealed, _ := s.Build(earlier, true)
	s.Must(s.Attempt(s.Writer.Write(sealed)))
	s.Expect("id, tenant", "1 1", "2 1", "3 1")
}

func TestInAUsersTableARenameIsACopy(t *testing.T) {
	f := newFilled(t, "", columns, 1, "a", "x")
	delete(f.table.Properties, catalog.PropCreated)
	f.Columns[1].Name = "title"
	f.Insert(2, "b", "y")
	if u, err := f.part().Upgrade(f.table); err != nil || describe(u) != "add title STRING, fill title with name" {
		t.Errorf("%q: %v", describe(u), err)
	}
}

func TestADroppedColumnBecomesNullInRowsThatChange(t *testing.T) {
	f := newFilled(t, "", columns, 1, "a", "x")
	f.Columns = debezium.Columns("id int32, name string?")
	f.Update(1, "b")
	f.expectRows("write 1 b NULL")
	if warning := f.planner.Warnings()["main.s.t dropped"]; !strings.Contains(warning, "no longer fills doc") {
		t.Errorf("the warning is %q", warning)
	}
}

func TestRefusals(t *testing.T) {
	const hashed = "column.hash: doc, column.hash.key: 0123456789abcdef"
	for name, c := range map[string]struct {
		first, then string // the settings
		change      func(*fixture)
		words       string
		kind        error
		acceptable  bool
	}{
		"a hidden column may be renamed": {first: hashed, then: hashed, words: "no longer have doc, which a rule hides",
			change: func(f *fixture) { f.Columns[2].Name = "body" }},
		"a rule hides nothing": {then: "column.redact: nmae", words: "would hide nothing", kind: batch.ErrUnmatchedRule},
		"the key has a new column": {words: "the key now has column doc2", acceptable: true,
			change: func(f *fixture) {
				f.Columns[2], f.Key = debezium.Column{Name: "doc2", Type: "string"}, []string{"id", "doc2"}
			}},
		"the columns may not change": {then: "schema.evolution: none", words: "has no column note",
			change: func(f *fixture) { f.Columns[2].Name = "note" }},
		"another mode":    {first: "table.mode: history", words: "is kept in history mode"},
		"a later format":  {words: "upgrade this worker", change: func(f *fixture) { f.table.Properties[catalog.PropFormat] = "2" }},
		"a view":          {words: "is a VIEW", change: func(f *fixture) { f.table.Type = "VIEW" }},
		"another's table": {words: "both lead to table", change: func(f *fixture) { f.table.Properties[catalog.PropTopic] = "other" }},
		"another group": {words: "already writes this topic", acceptable: true,
			change: func(f *fixture) { f.table.Properties[catalog.PropOwner] = "other" }},
		"a value that does not fit the user's type": {then: "column.types: 'name:INT'", words: "column name (INT)", kind: batch.ErrBadRecord,
			change: func(f *fixture) { f.table.Columns[1].Type = "INT" }},
	} {
		f := newFilled(t, c.first, columns, 1, "a", "x")
		if f.restart(c.then); c.change != nil {
			c.change(f)
		}
		f.Insert(2, "b", "y")
		sealed, err := f.build()
		_, acceptable := errors.AsType[*batch.Stop](err)
		if err == nil || !strings.Contains(err.Error(), c.words) || c.kind != nil && !errors.Is(err, c.kind) || acceptable != c.acceptable ||
			len(sealed.Parts) > 0 {
			t.Errorf("%s gives %v, and %d parts", name, err, len(sealed.Parts))
		}
	}
}

func TestAColumnThatNeedsADeltaFeatureGetsItOnlyInOurOwnTable(t *testing.T) {
	for _, ours := range []bool{true, false} {
		f := newFilled(t, "", columns, 1, "a", "x")
		f.table.Properties[catalog.PropCreated] = fmt.Sprint(ours)
		f.Columns = append(f.Columns, debezium.Column{Name: "two words", Type: "string", Optional: true})
		f.Insert(2, "b", "y", nil)
		if u, err := f.part().Upgrade(f.table); (err == nil) != ours || (u.Before.Set["delta.columnMapping.mode"] == "name") != ours {
			t.Errorf("ours %t: %v, %v", ours, u.Before.Set, err)
		}
	}
}

func TestRulesReplaceValuesBeforeTheyAreSpooled(t *testing.T) {
	f := newFixture(t, "column.hash: name, column.hash.key: 0123456789abcdef, column.redact: doc", columns)
	f.Insert(1, "ann", "x")
	// printf ann | openssl dgst -sha256 -hmac 0123456789abcdef
	f.expectRows("write 1 fb385915a0623c0be3e7b0a7134dbb620a2771faff45e92eb8647d11aa2947cf NULL")
}

func TestMaskText(t *testing.T) {
	for typ, want := range map[string]string{
		"STRING": "", "BOOLEAN": "false", "INT": "0", "DECIMAL(5,2)": "0.00", "DOUBLE": "0", "DATE": "1970-01-01",
		"TIMESTAMP": "1970-01-01T00:00:00.000000Z", "TIMESTAMP_NTZ": "1970-01-01T00:00:00.000000", "ARRAY<INT>": "[]", "VARIANT": "null",
	} {
		parsed, err := schema.ParseType(typ)
		if got := batch.MaskText(policy.Redaction{Mask: true}, parsed); err != nil || string(got) != want {
			t.Errorf("%s is masked as %q: %v", typ, got, err)
		}
	}
}

func TestAStoredSchemaKeepsItsFormerNamesAndItsLackOfAKey(t *testing.T) {
	text, err := os.ReadFile("testdata/schema-v1.json")
	table := &catalog.Table{Properties: map[string]string{catalog.PropSchema: string(text)}}
	rules := batch.Following(&policy.Topic{Columns: policy.Columns{Hash: []string{"address"}}}, table).Columns
	if names, _ := batch.SourceColumns(table); err != nil || !batch.IsKeyless(table) || !rules.Rule("mail").Hash || len(names) != 1 {
		t.Errorf("it has %q, with the rules %+v: %v", names, rules, err)
	}
}

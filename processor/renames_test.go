package processor

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// statements reads "edits = columns; ...", with edits as from>to. Each comes a second after the one before.
func statements(script string) (alters []alter) {
	for i, statement := range strings.Split(script, "; ") {
		edits, columns, _ := strings.Cut(statement, " = ")
		a := alter{emitted: int64(i+1) * 1e9, columns: strings.Fields(columns)}
		for edit := range strings.FieldsSeq(edits) {
			from, to, _ := strings.Cut(edit, ">")
			a.edits = append(a.edits, schema.ColumnEdit{From: from, To: to})
		}
		alters = append(alters, a)
	}
	return alters
}

func TestRenamesAreFollowedThroughStatements(t *testing.T) {
	for _, c := range []struct {
		script, gone, added string
		after, before       int64
		want                string
	}{
		{"a>b = id b", "a", "b", 0, 9, "map[b:a] true"},
		{"A>b = id b; b>c = id c", "a", "c", 0, 9, "map[c:a] true"},
		{"a>b = id b; b> = id; >b = id b", "a", "b", 0, 9, "map[] true"},
		{"a> >b = id b", "a", "b", 0, 9, "map[] true"},
		{"a> = id x; x>a = id a; a>b = id b", "a x", "b", 0, 9, "map[b:x] true"},
		{"a>y b>a = y a; a>x = y x", "a b", "x y", 0, 9, "map[x:b y:a] true"},
		{"a>b = id b; b>c = id c", "a", "b", 0, 1, "map[b:a] true"},
		{">a = id a; a>b = id b", "a", "b", 2, 9, "map[b:a] true"},
		{"a>b = id b", "a", "c", 0, 9, "map[] false"}, // the second statement has yet to arrive
		{"a>b = id b", "a", "b", 2, 9, "map[] false"},
	} {
		q := batch.RenameQuery{Gone: strings.Fields(c.gone), Added: strings.Fields(c.added), After: c.after * 1e9, Before: c.before * 1e9}
		if got := fmt.Sprint(renamesIn(statements(c.script), q)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.script, got, c.want)
		}
	}
}

func TestOnlyATableThatWasCreatedAndKeepsItsNameIsDeclared(t *testing.T) {
	topic := newDDLTopic()
	table := func(database, name string) schema.Source {
		return schema.Source{Name: "p", Database: database, Table: name}
	}
	created := func(s schema.Source) schema.Change {
		return schema.Change{Tables: []schema.TableChange{{Source: s, Created: true}}}
	}
	for _, c := range []schema.Change{
		created(table("a", "kept")), created(table("a", "dropped")), created(table("a", "old")), created(table("a", "unread")),
		created(table("b", "t")),
		{Dropped: []schema.Source{table("a", "dropped"), table("b", "")}},
		{Dropped: []schema.Source{table("a", "old")}, Tables: []schema.TableChange{{Source: table("a", "new")}}},
	} {
		topic.take(&c, func(name string) bool { return name != "p.a.unread" })
	}
	if got := slices.Collect(maps.Keys(topic.tables)); !slices.Equal(got, []schema.Source{table("a", "kept")}) {
		t.Errorf("got %v", got)
	}
}

func TestANameThatAnotherColumnHadIsASilentChange(t *testing.T) {
	for script, want := range map[string]bool{
		"a>b = b": false, "a>A = A": false, "a>b = b; b>a = a": false, "a>b = b; b>c = c; c>a = a": false, "a> = x; >b = x b": false,
		"a> = x; >a = x a": true, "a> >a = a": true, "a>b b>a = a b": true, "a>t = t b; b>a = t a": true, ">n = a n; a> = n; n>a = a": true,
	} {
		if got := silentEffect(statements(script)); (got != "") != want {
			t.Errorf("%s: got %q", script, got)
		}
	}
}

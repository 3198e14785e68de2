package batch_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
	"github.com/lakesink/lakesink/sink/storetest"
)

type row = debezium.Row

const unchanged = debezium.Unchanged

// fixture plans a source table's events for a table that is only described.
type fixture struct {
	*debezium.Table
	t       *testing.T
	table   *catalog.Table
	planner *batch.Planner
	options batch.Options
	waiting []*batch.Event
	renames map[string]string // what a lookup of them finds
}

func newFixture(t *testing.T, settings, columns string) *fixture {
	f := &fixture{Table: debezium.NewTable("db.s.t", 1, columns), t: t}
	f.restart(settings)
	return f
}

// newFilled returns a fixture whose table exists and has had a row.
func newFilled(t *testing.T, settings, columns string, first ...any) *fixture {
	f := newFixture(t, settings, columns)
	f.Insert(first...)
	ddl := f.part().Create()
	f.table = &catalog.Table{Type: "MANAGED", Format: "DELTA", Properties: maps.Clone(ddl.Set), PrimaryKey: ddl.PrimaryKey}
	for _, c := range ddl.Create {
		f.table.Columns = append(f.table.Columns, catalog.Column{Name: c.Name, Type: c.Type.String(), Nullable: !c.Required})
	}
	f.restart(settings)
	return f
}

func (f *fixture) restart(settings string) {
	f.planner = batch.NewPlanner(&batch.Topic{Topic: storetest.Settings(f.t, f.Topic, settings), ID: "id"}, batch.Resume{})
}

// build adds events until one cuts the batch or fails.
func (f *fixture) build() (*batch.Sealed, error) {
	f.waiting = slices.DeleteFunc(append(f.waiting, f.Events()...), func(e *batch.Event) bool { return e.Op == schema.Tombstone })
	b := f.planner.NewBatch(f.options)
	for len(f.waiting) > 0 {
		e, n := f.waiting[0], 1
		e.InSync = true
		var outcome batch.Outcome
		var err error
		if e.Half {
			n, f.waiting[1].InSync = 2, true
			outcome, err = b.Move(e, f.waiting[1])
		} else {
			outcome, err = b.Add(e)
		}
		switch lookup := f.planner.Lookup(); {
		case err != nil, outcome == batch.Cut:
			return b.Seal(false), err
		case outcome == batch.NeedsLookup && lookup.Rule != nil:
			f.planner.SetMatched(*lookup.Rule, false)
		case outcome == batch.NeedsLookup && lookup.Renames != nil:
			f.planner.SetRenames(f.renames)
		case outcome == batch.NeedsLookup:
			f.planner.SetTable(lookup.Table, f.table)
		default:
			f.waiting = f.waiting[n:]
		}
	}
	return b.Seal(false), nil
}

func (f *fixture) part() *batch.Part {
	f.t.Helper()
	sealed, err := f.build()
	if err != nil || len(sealed.Parts) != 1 {
		f.t.Fatalf("the batch has %d parts: %v", len(sealed.Parts), err)
	}
	return sealed.Parts[0]
}

// expectRows compares the next batch's rows, such as "write 1 a ~ from 2". A tilde is a gap.
func (f *fixture) expectRows(want ...string) *batch.Part {
	f.t.Helper()
	p := f.part()
	var got []string
	err := p.Rows.Each(func(r *batch.Row) error {
		words := []string{[]string{"write", "remove", "write-deleted"}[r.Action]}
		for i, c := range r.Cells {
			if r.Action != batch.Remove || p.Rows.Layout.IsKey(i) {
				words = append(words, textOf(p.Rows.Layout.Columns[i].Type, c))
			}
		}
		for _, c := range r.Origin.Cells(nil) {
			words = append(words, "from", fmt.Sprint(batch.IntOf(c.Value)))
		}
		if r.Closed {
			words = append(words, "closed")
		}
		got = append(got, strings.Join(words, " "))
		return nil
	})
	if rows, _ := p.Rows.Count(); err != nil || !slices.Equal(got, want) || int(rows) != len(want) {
		f.t.Errorf("the %d rows are %q, not %q: %v", rows, got, want, err)
	}
	return p
}

func textOf(typ schema.Type, c schema.Cell) string {
	switch {
	case batch.IsGap(c):
		return "~"
	case c.State == schema.Null:
		return "NULL"
	case typ.Kind == schema.String:
		return string(c.Value)
	default:
		return fmt.Sprint(batch.IntOf(c.Value))
	}
}

func causes(marks mark.List) string {
	var causes []string
	for _, r := range marks {
		causes = append(causes, string(r.Cause))
	}
	return strings.Join(causes, " ")
}

package batch

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

// Rename gives a table's column another name.
type Rename struct{ From, To string }

// RenameQuery is about an event that has new columns and lacks old ones, where its schema does not show why.
type RenameQuery struct {
	Source      schema.Source
	Table       *catalog.Table // as it was last read; nil if it did not exist then
	Gone, Added []string       // by the source's names
	// The source changed between the events that were emitted at these times, in nanoseconds since 1970.
	After, Before int64
}

// followRenames has the table take on the names that an event's columns now have. What is left of a change of schema
// is then as if they had always had them.
func (p *Planner) followRenames(t *target, e *Event) Outcome {
	if e.Shape == t.followed || !t.isNewest(e) {
		return Taken
	}
	r := newRenamer(t, e)
	r.findSure()
	if len(r.gone) > 0 && len(r.added) > 0 {
		if p.renames == nil {
			p.lookup = Lookup{Renames: &RenameQuery{*e.Source, t.found, r.gone, r.added, t.schema.Emitted, e.Emitted}}
			return NeedsLookup
		}
		for _, name := range slices.Clone(r.added) {
			r.pair(p.renames[name], name)
		}
	}
	r.apply()
	t.followed, p.renames = e.Shape, nil
	return Taken
}

// renamer finds the columns that a source has renamed, and renames them in its target.
type renamer struct {
	target      *target
	event       *Event
	was, now    []string // the source's columns, in order
	gone, added []string // those that are not paired yet
	pairs       []Rename // by the source's names
}

func newRenamer(t *target, e *Event) *renamer {
	r := &renamer{target: t, event: e, was: t.schema.currentNames(), now: namesOf(e.Shape)}
	r.gone, r.added = without(r.was, r.now), without(r.now, r.was)
	for _, name := range r.now {
		if c := t.schema.named(name); c.current() && c.Name != name && !slices.Contains(r.now, c.Name) {
			r.pairs = append(r.pairs, Rename{c.Name, name}) // only its case has changed
		}
	}
	return r
}

func (r *renamer) pair(old, name string) {
	if policy.ContainsName(r.gone, old) && policy.ContainsName(r.added, name) {
		r.pairs = append(r.pairs, Rename{old, name})
		r.gone, r.added = without(r.gone, []string{old}), without(r.added, []string{name})
	}
}

// findSure pairs the columns that need no lookup. PostgreSQL adds a column only at the end, so a new name before a
// column that has stayed is that of an old one.
func (r *renamer) findSure() {
	if !r.event.Position.InPostgreSQL() {
		return
	}
	var pairs []Rename
	was, now := r.was, r.now
	for {
		i := slices.IndexFunc(was, func(name string) bool { return !policy.ContainsName(r.gone, name) })
		j := slices.IndexFunc(now, func(name string) bool { return !policy.ContainsName(r.added, name) })
		if i < 0 || j < 0 {
			break
		}
		if !strings.EqualFold(was[i], now[j]) {
			return // columns have moved, so their places say nothing
		}
		for k := 0; i == j && k < i; k++ {
			pairs = append(pairs, Rename{was[k], now[k]})
		}
		was, now = was[i+1:], now[j+1:]
	}
	for _, p := range pairs {
		r.pair(p.From, p.To)
	}
}

func (r *renamer) apply() {
	if len(r.pairs) == 0 {
		return
	}
	t, next := r.target, r.target.schema.after(r.event)
	for _, p := range r.pairs {
		c := next.named(p.From)
		if !strings.EqualFold(p.From, p.To) {
			c.Formerly = append([]string{c.Name}, without(c.Formerly, []string{p.To})...)
		}
		c.Name = p.To
	}
	t.setSchema(next)
	for _, p := range r.pairs {
		c := next.named(p.To)
		if from, to := c.Into, t.topic.Columns.Rule(p.To).Name; from != "" && to != "" && from != to {
			r.move(next, c, Rename{from, to})
		}
	}
}

// move has a source column fill the table's column of its new name, if that can be given the old one's values.
func (r *renamer) move(next *sourceSchema, c *sourceColumn, to Rename) {
	t := r.target
	old, hasOld := t.column(t.layout, to.From)
	other, taken := t.column(t.layout, to.To)
	inTheWay := next.filling(to.To)
	switch {
	case strings.EqualFold(to.From, to.To):
		r.rename(to)
	case inTheWay.current():
		return
	case !hasOld: // an earlier attempt has renamed it
	case t.topic.mayRename(t.found) && !taken:
		r.rename(to)
	case t.topic.mayRename(t.found) && inTheWay != nil: // a column that the source has dropped
		inTheWay.Into = t.unusedName(to.To + "_dropped")
		r.rename(Rename{to.To, inTheWay.Into})
		r.rename(to)
	case taken && other.Type.Equal(old.Type), !taken && t.topic.Evolve:
		r.copy(old, to.To, inTheWay != nil)
		defer func() {
			next.Columns = append(next.Columns, sourceColumn{Name: c.Formerly[0], Into: to.From, Dropped: true})
		}()
	default:
		return
	}
	c.Into = to.To
	next.Key = renamed(next.Key, to)
	r.carryDoubts(to)
}

func (r *renamer) rename(to Rename) {
	t := r.target
	t.planned.renames, t.pending.renames = append(t.planned.renames, to), append(t.pending.renames, to)
	t.found = withRenames(t.found, to)
	if i := t.layout.index(to.From); i >= 0 {
		t.layout = t.layout.clone()
		t.layout.Columns[i].Name = to.To
	}
}

// copy is for a table whose columns may not be renamed.
func (r *renamer) copy(old Column, name string, overwrite bool) {
	t, to := r.target, Column{Name: name, Type: old.Type}
	if t.layout.index(name) < 0 {
		t.layout = t.layout.clone()
		t.layout.Columns = append(t.layout.Columns, to)
	}
	t.pending.fills = append(t.pending.fills, Fill{Column: to, From: old.Name, Overwrite: overwrite})
}

// carryDoubts makes what is in doubt about a column so under its new name too.
func (r *renamer) carryDoubts(to Rename) {
	t := r.target
	for _, reason := range t.marks {
		if policy.ContainsName(reason.Columns, to.From) {
			t.mark(mark.New(reason.Cause, []string{to.To}, "column %s is now %s", to.From, to.To))
		}
	}
	if value, ok := t.unconfirmed[to.From]; ok {
		delete(t.unconfirmed, to.From)
		t.unconfirmed[to.To] = value
	}
}

// withRenames returns a table as it is once those of the renames have been made that it still lacks.
func withRenames(table *catalog.Table, renames ...Rename) *catalog.Table {
	for _, to := range dueRenames(table, renames) {
		table = new(*table)
		table.Columns = slices.Clone(table.Columns)
		table.Columns[slices.IndexFunc(table.Columns, func(c catalog.Column) bool { return strings.EqualFold(c.Name, to.From) })].Name = to.To
		table.PrimaryKey, table.PartitionBy = renamed(table.PrimaryKey, to), renamed(table.PartitionBy, to)
	}
	return table
}

// dueRenames returns those of a sequence of renames that a table has not had.
func dueRenames(table *catalog.Table, renames []Rename) (due []Rename) {
	if table == nil {
		return nil
	}
	var names []string
	for _, c := range table.Columns {
		names = append(names, c.Name)
	}
	for _, to := range renames {
		free := !policy.ContainsName(names, to.To) || strings.EqualFold(to.From, to.To) && !slices.Contains(names, to.To)
		if free && policy.ContainsName(names, to.From) {
			due, names = append(due, to), renamed(names, to)
		}
	}
	return due
}

// unusedName returns the name, with a number after it if the table has such a column.
func (t *target) unusedName(name string) string {
	return unusedName(name, func(name string) bool {
		_, taken := t.column(t.layout, name)
		return taken
	})
}

func unusedName(name string, taken func(string) bool) string {
	unused := name
	for n := 2; taken(unused); n++ {
		unused = fmt.Sprintf("%s_%d", name, n)
	}
	return unused
}

func renamed(names []string, to Rename) []string {
	names = slices.Clone(names)
	if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, to.From) }); i >= 0 {
		names[i] = to.To
	}
	return names
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return policy.ContainsName(others, name) })
}

func namesOf(shape *schema.Shape) (names []string) {
	for _, c := range shape.Columns {
		names = append(names, c.Name)
	}
	return names
}

package processor

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

const (
	// renamesLimit bounds each way of finding renames, as the topic waits meanwhile.
	renamesLimit = 5 * time.Second
	// ddlDelay is how much later than a row the schema change before it may reach Kafka.
	ddlDelay = 2 * time.Second
)

// renames returns the old name of each new column that is sure to have been renamed. It fails only if ctx ends.
func (r *runner) renames(ctx context.Context, q batch.RenameQuery) (map[string]string, error) {
	p := r.processor
	found, reported := p.ddl.renames(ctx, r.decoders, q)
	if source := r.settings.Heal.Source; !reported && source != "" && p.askCatalog != nil {
		asking, cancel := context.WithTimeout(ctx, renamesLimit)
		defer cancel()
		// The table may have been made, or have been given its source's fingerprint, since the planner read it.
		if _, table, err := p.Lookout().Target(asking, r.settings, q.Source); err == nil && table != nil {
			q.Table = table
		}
		found = p.askCatalog(asking, source, q)
	}
	return found, ctx.Err()
}

// renames answers from the source's topic of schema changes. It returns false if that does not have the change.
func (d *ddlReader) renames(ctx context.Context, decoders *schema.Decoders, q batch.RenameQuery) (found map[string]string, reported bool) {
	if q.Source.Name == "" {
		return nil, false
	}
	ctx, cancel := context.WithTimeout(ctx, renamesLimit)
	defer cancel()
	for deadline := time.Now().Add(ddlDelay); ; {
		exists := false
		err := d.visit(ctx, decoders, q.Source.Name, 0, func(t *ddlTopic) {
			exists = len(t.offsets) > 0
			found, reported = renamesIn(t.alters[q.Source], q)
		})
		if err != nil {
			return nil, false
		}
		if reported || !exists || time.Now().After(deadline) {
			return found, reported
		}
		backoff.Sleep(ctx, ddlDelay/10)
	}
}

// alter is a statement that changed a table.
type alter struct {
	emitted   int64
	edits     []schema.ColumnEdit
	columns   []string // afterwards
	movesRows bool
}

func newAlter(emitted int64, table schema.TableChange) alter {
	a := alter{emitted: emitted, edits: table.Edits, movesRows: table.MovesRows}
	for _, c := range table.Columns {
		a.columns = append(a.columns, c.Name)
	}
	return a
}

// silentEffect says what the last of a table's statements has done to its rows that their next events would not show, if anything.
func silentEffect(alters []alter) string {
	last := alters[len(alters)-1]
	if last.movesRows {
		return "dropped, truncated or exchanged a partition"
	}
	for _, edit := range last.edits {
		switch {
		case edit.Computed:
			return "added column " + edit.To + " with computed values"
		case edit.To != "" && !strings.EqualFold(edit.From, edit.To) && wasAnothers(alters, edit.To):
			return "gave column " + edit.To + " the name that another had"
		}
	}
	return ""
}

// wasAnothers reports whether a column's name was last given up by some other column.
func wasAnothers(alters []alter, name string) bool {
	now := name // what the column was called after the statement at hand; empty before it was added
	for _, a := range slices.Backward(alters) {
		freeing := slices.IndexFunc(a.edits, func(e schema.ColumnEdit) bool { return strings.EqualFold(e.From, name) && !e.Conditional })
		if freeing >= 0 {
			return now == "" || !strings.EqualFold(a.edits[freeing].To, now)
		}
		if at := slices.IndexFunc(a.edits, func(e schema.ColumnEdit) bool { return now != "" && strings.EqualFold(e.To, now) }); at >= 0 {
			now = a.edits[at].From
		}
	}
	return false
}

// renamesIn returns false if none of the statements of the query's time left the table with the query's columns.
func renamesIn(alters []alter, q batch.RenameQuery) (map[string]string, bool) {
	const milli = int64(time.Millisecond) // a schema change has no finer time
	alters = slices.DeleteFunc(slices.Clone(alters), func(a alter) bool { return a.emitted < q.After/milli*milli || a.emitted > q.Before })
	for len(alters) > 0 && !alters[len(alters)-1].leaves(q) {
		alters = alters[:len(alters)-1]
	}
	found := map[string]string{}
	for _, name := range q.Added {
		if old := formerName(alters, name, q.Gone); old != "" {
			found[name] = old
		}
	}
	return found, len(alters) > 0
}

func (a alter) leaves(q batch.RenameQuery) bool {
	has := func(name string) bool { return policy.ContainsName(a.columns, name) }
	return !slices.ContainsFunc(q.Gone, has) && !slices.ContainsFunc(q.Added, func(name string) bool { return !has(name) })
}

// formerName follows a column back through statements, to the earliest of its names that is among some. It returns
// nothing for a column that one of them added.
func formerName(alters []alter, name string, among []string) (former string) {
	for i, a := range slices.Backward(alters) {
		at := slices.IndexFunc(a.edits, func(e schema.ColumnEdit) bool { return strings.EqualFold(e.To, name) })
		if at < 0 {
			continue
		}
		edit := a.edits[at]
		if edit.Conditional && i > 0 && edit.From != "" && !policy.ContainsName(alters[i-1].columns, edit.From) {
			continue // it did nothing
		}
		if edit.From == "" {
			return ""
		}
		name = edit.From
		if j := slices.IndexFunc(among, func(old string) bool { return strings.EqualFold(old, name) }); j >= 0 {
			former = among[j]
		}
	}
	return former
}

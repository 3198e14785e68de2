package sink

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

const noTime = math.MinInt64

// truncate makes the table's part replace the rows that the event's source had.
func (b *Batch) truncate(ctx context.Context, t *target, e *Event) error {
	f := b.feed
	appends := f.topic.Mode == config.Append
	if p := b.find(t.name); p != nil && !p.empty() && !appends {
		return ErrCut
	}
	// Another connector may have begun to write here.
	if err := f.look(ctx, t); err != nil {
		return err
	}
	if t.empty() && !appends {
		return nil
	}
	var only []string
	if f.shared(t) && !appends {
		if only = f.ties(t, *e.Source); only == nil {
			f.warn(t.name, "truncate", "%s was truncated (partition %d, offset %d), but other sources feed this table and no key column "+
				"tells their rows apart, so nothing was removed. Delete that source's rows by hand. To have it done for you, put a column "+
				"from column.add in table.keys", cmp.Or(sourceName(*e.Source), f.topic.Name), e.Partition, e.Offset)
			return nil
		}
	}

	b.shaper.reset()
	_, r, err := b.rowOf(t, e)
	if err != nil {
		return err
	}
	p, err := b.partFor(t, e, &r)
	if err != nil {
		return err
	}
	if err := b.beforeRow(ctx, t, p, e); err != nil {
		return err
	}
	if appends {
		if err := p.add(&r); err != nil {
			return err
		}
	} else {
		// The fold takes a cleared table to have no rows at all, which is untrue when other sources' stay.
		p.cleared, p.clearedAt, p.only, p.closed = true, e.SourceTime, only, only != nil
	}
	b.count(t, p, e)
	return nil
}

// ties returns conditions on key columns that hold for the rows of one source and of no other that we know,
// or nil if there are none.
func (f *Feed) ties(t *target, source schema.Source) []string {
	ours := f.tiesOf(t, source)
	for _, other := range t.sources {
		if other != source && slices.Equal(f.tiesOf(t, other), ours) {
			return nil
		}
	}
	return ours
}

func (f *Feed) tiesOf(t *target, source schema.Source) []string {
	var conditions []string
	tie := func(column, value string) {
		conditions = append(conditions, fmt.Sprintf("t.%s = %s", databricks.Ident(column), databricks.Quote(value)))
	}
	for _, a := range f.topic.Columns.Added {
		if value, ok := sourceConstant(f.topic, a, &source); ok && containsName(f.topic.Keys, a.Column) {
			tie(a.Column, value)
		}
	}
	if name := routerColumn(t); name != "" && source.Table != "" {
		// Unless the router was told otherwise, its field holds the name that the topic would have had.
		tie(name, source.Name+"."+cmp.Or(source.Schema, source.Database)+"."+source.Table)
	}
	return conditions
}

func routerColumn(t *target) string {
	if i := t.layout.routerKey(); i >= 0 {
		return t.layout.columns[i].name
	}
	return storedRouterColumn(t.found)
}

func storedRouterColumn(table *databricks.Table) string {
	if table != nil {
		for _, c := range table.Columns {
			if strings.HasPrefix(c.Name, routerField) {
				return c.Name
			}
		}
	}
	return ""
}

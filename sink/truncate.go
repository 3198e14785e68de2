package sink

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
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
			reason := mark.New(mark.Unswept, nil, "%s was truncated (partition %d, offset %d), but other sources feed this table and no key "+
				"column tells their rows apart, so nothing was removed", cmp.Or(sourceName(*e.Source), f.topic.Name), e.Partition, e.Offset)
			reason.Remedy = "delete that source's rows by hand, and run lakesink mark-complete. To have it done for you, put a column from column.add in table.keys"
			t.doubt(reason)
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
		_, seen := t.routerValues[*e.Source]
		if p.onlyIsGuess = only != nil && routerColumn(t) != "" && !seen; only == nil {
			p.truncate = &truncation{lastTruncate{e.SourceTime, e.Emitted}, !b.rewinding && !e.AfterLoss}
			p.ended = nil // a snapshot that this breaks off has no rows left to judge
			t.reapplied.begin(true, false)
			clear(t.unconfirmed)
		}
	}
	b.count(t, p, e)
	return nil
}

// truncation is a truncate of a whole table.
type truncation struct {
	lastTruncate
	clears bool // the table is as its source was, whatever it was before
}

// afterTruncate has the table remember the truncate, so that it is not applied again if the offsets are lost.
func (b *Batch) afterTruncate(ctx context.Context, p *part) error {
	f, properties := b.feed, map[string]string{}
	if p.mode != config.History { // there each record is known by its offset
		properties[propTruncated] = catalog.PropertyJSON(p.truncate.lastTruncate)
	}
	if !p.truncate.clears {
		if err := f.setProperties(ctx, p.name, properties); err != nil {
			return err
		}
		// A truncate that came late is what explains inserts that found a row.
		return f.monitor.clear(ctx, p.name, func(c mark.Cause) bool { return c == mark.Overwritten })
	}
	if err := (inspector{f}).verify(ctx, p.name, nil, p.truncate.Emitted, properties); err != nil {
		return err
	}
	return f.monitor.clear(ctx, p.name, func(c mark.Cause) bool {
		return c != mark.Rewinding && (!p.doubts.Has(c) || c == mark.Replaced) && (c != mark.Duplicates || p.mode == config.Mirror) &&
			(c != mark.Repeats || p.mode != config.History)
	})
}

// noteRouterValue remembers what the router's field holds for the event's source.
func (t *target) noteRouterValue(e *Event) {
	if _, seen := t.routerValues[*e.Source]; seen || e.KeyShape == nil || e.Source.Table == "" {
		return
	}
	for i, cell := range e.Key.Cells(nil) {
		if c := e.KeyShape.Columns[i]; strings.HasPrefix(c.Name, config.RouterField) && cell.State == schema.Present {
			if toText, err := schema.Converter(c, text.Type); err == nil {
				value, _ := toText(nil, cell.Value)
				t.routerValues[*e.Source] = string(value)
			}
		}
	}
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
		tie(name, cmp.Or(t.routerValues[source], source.Name+"."+cmp.Or(source.Schema, source.Database)+"."+source.Table))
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
			if strings.HasPrefix(c.Name, config.RouterField) {
				return c.Name
			}
		}
	}
	return ""
}

package sink

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
)

// preparer is the part of a Feed that brings a table up to what a batch needs. It belongs to the applying side.
type preparer struct{ *Feed }

// prepare makes the table ready for the part's rows: it exists, it has their columns and their marks, and no
// statement of an earlier attempt can still commit.
func (f preparer) prepare(ctx context.Context, p *part) error {
	state := f.state(p.name)
	state.unread++
	readsHistory := !f.mends && (p.rebuilds && state.ready == nil || state.unread > historyWrites || time.Since(state.historyRead) > historyInterval)
	if state.ready == p.layout && state.shared == p.shared && state.revision >= p.schema.revision() && !state.mustFence && !p.cleared &&
		!readsHistory && len(state.marks.Changes(p.doubts...)) == 0 {
		return nil
	}
	if err := f.cancelQueued(ctx, p.name); err != nil {
		return err
	}
	table, err := f.sink.client.Table(ctx, p.name)
	if err != nil {
		return err
	}
	if table == nil {
		if table, err = f.create(ctx, p); err != nil {
			return err
		}
		readsHistory = false
	}
	if p.assumesNew && !state.created {
		return kindError{errors.New("the table was created by another while its first load was built"), ErrStale}
	}
	if err := errors.Join(f.checkKind(p.name, table), f.checkOwner(p.name, table)); err != nil {
		return err
	}
	if p.cleared && p.only == nil && f.sharedByRecord(table, p.source) {
		return kindError{errors.New("another source began to feed the table before it could be truncated"), ErrStale}
	}

	if _, err := f.alterations(p, table, nil); err != nil { // a table that cannot take the rows is left as it is
		return err
	}
	properties := map[string]string{}
	if !f.mends {
		if properties, err = f.examine(ctx, p, table, readsHistory); err != nil {
			return err
		}
	}
	if state.mustFence {
		// The second half of the fence: any change of a property fails the writes that are running.
		properties[propFence] = newID()
	}
	statements, err := f.alterations(p, table, properties)
	if err != nil {
		return err
	}
	for _, sql := range statements {
		if _, err := f.exec(ctx, p.name, sql); databricks.KindOf(err) == databricks.BadData {
			return blameless("changing the table", err)
		} else if err != nil {
			return err
		}
	}
	if readsHistory {
		state.historyRead, state.unread = time.Now(), 0
	}
	f.monitor.HistoryRead = max(0, state.historyRead.Unix())
	f.monitor.marked(p.name, p.doubts...)
	f.monitor.remember(table)
	state.mustFence, state.ready, state.shared, state.selfOptimizing = false, p.layout, p.shared, table.SelfOptimizing
	state.revision = p.schema.revision()
	return nil
}

// examine hides what the table shows against the rules, and settles the part's doubts. It returns the properties to set.
func (f preparer) examine(ctx context.Context, p *part, table *databricks.Table, readsHistory bool) (map[string]string, error) {
	p.doubt(f.monitor.inspect(p.name, table)...)
	marks := f.state(p.name).marks
	if err := (hider{f.Feed, p.name, table}).run(ctx); err != nil {
		return nil, err
	}
	// A doubt about older rows needs some.
	ofOlderRows := func(r mark.Reason) bool {
		return r.Cause == mark.Column || r.Cause == mark.Default || r.Cause == mark.Type
	}
	if slices.ContainsFunc(p.doubts, func(r mark.Reason) bool { return ofOlderRows(r) && !marks.Has(r.Cause) }) && !p.mixed {
		some, err := f.hasRows(ctx, p.name, statement{part: p, added: &f.topic.Columns}.live()...)
		if err != nil {
			return nil, err
		}
		if !some || p.cleared && p.only == nil {
			p.doubts = slices.DeleteFunc(p.doubts, ofOlderRows)
		}
	}
	properties := map[string]string{}
	if readsHistory {
		removed, err := inspector(f).checkHistory(ctx, p, table, properties)
		if err != nil {
			return nil, err
		}
		p.doubt(removed...)
	}
	maps.Copy(properties, marks.Changes(p.doubts...))
	return properties, nil
}

// cancelQueued is all that can stop a statement which is still queued, where there is no file to delete.
func (f *Feed) cancelQueued(ctx context.Context, table databricks.Name) error {
	if !f.state(table).mustFence || f.sink.area != nil {
		return nil
	}
	return f.sink.client.CancelMatching(ctx, f.signature)
}

func (f preparer) create(ctx context.Context, p *part) (*databricks.Table, error) {
	client, state := f.sink.client, f.state(p.name)
	if err := client.Catalog.EnsureSchema(ctx, p.name); err != nil {
		return nil, err
	}
	if state.exists || f.wrote() {
		p.doubt(droppedReason())
	}
	if _, err := f.exec(ctx, p.name, f.createTable(p)); err != nil {
		return nil, err
	}
	f.log.Info("created the table", "table", p.name.String())
	table, err := client.Table(ctx, p.name)
	if err != nil {
		return nil, err
	}
	if table == nil {
		return nil, kindError{errors.New("the table was created, but the catalog does not show it yet"), ErrPassing}
	}
	// The old files were deleted while there was no table, so nothing can be running on it.
	state.mustFence, state.created, state.ready, state.historyRead = false, true, nil, time.Now()
	f.monitor.remember(table)
	return table, nil
}

func (f *Feed) setProperties(ctx context.Context, table databricks.Name, properties map[string]string) (err error) {
	for _, sql := range setProperties(table, properties) {
		_, err = f.exec(ctx, table, sql)
	}
	return err
}

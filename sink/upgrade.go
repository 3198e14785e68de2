package sink

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/sink/batch"
)

// upgrader carries out a part's batch.Upgrade.
type upgrader struct {
	*partWrite
	found *catalog.Table // is read again after a rewrite, which may give it another id
}

// run fences the table if it must, and gives it the part's columns and the given properties.
func (u *upgrader) run(ctx context.Context, properties map[string]string) error {
	plan, err := u.Upgrade(u.found)
	if err != nil {
		return err
	}
	t := u.table
	plan.Before.Fence = t.needsFence
	maps.Copy(plan.Before.Set, properties)
	if err := t.alter(ctx, plan.Before); err != nil {
		return err
	}
	if len(plan.Conversions) > 0 {
		if err := u.convert(ctx, plan); err != nil {
			return err
		}
	}
	for _, fill := range plan.Fills {
		if err := u.load.Fill(ctx, fill); err != nil {
			return err
		}
	}
	if len(plan.FormerKey) > 0 {
		if err := u.load.Rekey(ctx, plan.FormerKey); err != nil {
			return err
		}
	}
	if err := t.alter(ctx, plan.Constraints); errors.Is(err, ErrTransient) {
		return err
	} else if err != nil {
		t.writer.log.Warn("the table's constraints could not be restored", "table", t.name.String(), "error", err,
			"statements", strings.Join(t.writer.store.Explain(t.name, plan.Constraints), "; "))
	}
	for _, ddl := range plan.After {
		if err := t.alter(ctx, ddl); err != nil {
			return err
		}
	}
	return nil
}

// convert rewrites the table, once it is known what becomes of the values that do not fit.
func (u *upgrader) convert(ctx context.Context, plan batch.Upgrade) error {
	t, store := u.table, u.table.writer.store
	table, err := u.describe(ctx)
	if err != nil {
		return err
	}
	marks := t.marks.With(u.Marks...)
	for i := range plan.Conversions {
		if err := u.checkFit(ctx, table, &plan.Conversions[i]); err != nil {
			return err
		}
	}
	commits, err := store.History(ctx, t.name, 1)
	if err != nil {
		return err
	}
	// The history has just been checked, and the next version, which replaces the table, is ours.
	baseline, _ := catalog.Decode[catalog.Baseline](table, catalog.PropVerified)
	baseline.Version = commits[0].Version + 1
	maps.Copy(table.Properties, plan.Before.Set) // a catalog may lag behind its table
	maps.Copy(table.Properties, marks.Changes(u.Marks...))
	table.Properties[catalog.PropVerified] = catalog.PropertyJSON(baseline)
	if err := u.load.Convert(ctx, table, plan.Conversions); err != nil {
		return err
	}
	for _, c := range plan.Conversions {
		t.writer.log.Info("changed a column", "table", t.name.String(), "column", c.To.Name, "from", c.From.Type, "to", c.To.Type)
		if c.KeepAs != "" {
			t.warn("kept "+c.KeepAs, "some values of column "+c.To.Name+" do not fit its new type, so the earlier ones are kept in column "+c.KeepAs)
		}
	}
	u.found, err = u.describe(ctx)
	return err
}

func (u *upgrader) describe(ctx context.Context) (*catalog.Table, error) {
	table, err := u.table.describe(ctx)
	if table == nil && err == nil {
		err = batch.WithKind(errors.New("the table was dropped while it was being changed"), ErrTableChanged, batch.ErrStale)
	}
	return table, err
}

func (u *upgrader) checkFit(ctx context.Context, table *catalog.Table, c *batch.Conversion) error {
	if c.Exact() {
		return nil
	}
	w := u.table.writer
	unfit, err := w.store.HasRows(ctx, u.Table, Filter{Unfit: c})
	if !unfit || err != nil {
		return err
	}
	*c, err = u.WithUnfit(*c, func(name string) bool {
		return slices.ContainsFunc(table.Columns, func(other catalog.Column) bool { return strings.EqualFold(other.Name, name) })
	})
	if errors.Is(err, batch.ErrUnfit) {
		w.mixed[u.Table] = append(slices.Clip(w.mixed[u.Table]), c.To.Name)
	}
	return err
}

// Conform gives a table the columns of its source's outline, and creates it if there is none. No batch of the topic may be under way.
func (w *Writer) Conform(ctx context.Context, outline batch.Outline) error {
	var part *batch.Part
	planner := w.Planner()
	_, err := w.plan(ctx, planner, func() (outcome batch.Outcome, err error) {
		part, outcome, err = planner.Conform(outline, time.Now())
		return outcome, err
	})
	if err != nil {
		return err
	}
	write := w.Write(&batch.Sealed{Parts: []*batch.Part{part}})
	defer write.Release(context.WithoutCancel(ctx), false)
	if _, err := write.Stage(ctx); err != nil {
		return err
	}
	return write.attempt(ctx, write.parts[0], write.parts[0].prepare)
}

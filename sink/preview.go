package sink

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// Preview is what would happen to one table before its first write.
type Preview struct {
	batch.Preview
	Table      catalog.Name // zero if the settings and the records give no valid name
	Statements []string     // its DDL, as the store would run it
}

// Planner returns a planner for Preview or Projector, which write nothing and need no Begin.
func (w *Writer) Planner() *batch.Planner { return batch.NewPlanner(w.topic, batch.Resume{}) }

// Preview plans some of a topic's events as a batch would, and returns each table that they lead to. It calls rejected for
// each bad record. It only describes tables.
func (w *Writer) Preview(ctx context.Context, planner *batch.Planner, events []*batch.Event, rejected func(*batch.Event, error)) []Preview {
	if !w.topic.NamesBySource() { // the table is known, and can be unfit, before the topic has any row
		events = append([]*batch.Event{{Change: schema.Change{Source: &schema.Source{}}}}, events...)
	}
	refused := map[catalog.Name]error{}
	for _, e := range events {
		name, _ := w.topic.TableName(e.Source)
		if refused[name] != nil {
			continue
		}
		_, err := w.plan(ctx, planner, func() (batch.Outcome, error) { return planner.Rehearse(*e) })
		if errors.Is(err, batch.ErrBadRecord) {
			rejected(e, err)
		} else if err != nil {
			refused[name] = err
		}
	}

	planned := planner.Previews()
	w.report.WarnAll(planner.Warnings())
	for name, err := range refused {
		planned[name] = batch.Preview{Exists: planned[name].Exists, Refusal: err}
	}
	var previews []Preview
	for name, preview := range planned {
		p := Preview{Preview: preview, Table: name}
		for _, ddl := range p.DDL {
			p.Statements = append(p.Statements, w.store.Explain(name, ddl)...)
		}
		previews = append(previews, p)
	}
	slices.SortFunc(previews, func(a, b Preview) int { return strings.Compare(a.Table.String(), b.Table.String()) })
	return previews
}

// Projector returns a function that says what each of a topic's events would write. See batch.Projector.
func (w *Writer) Projector(planner *batch.Planner) func(context.Context, *batch.Event) (batch.Projection, error) {
	projector := batch.NewProjector(planner)
	return func(ctx context.Context, e *batch.Event) (p batch.Projection, err error) {
		_, err = w.plan(ctx, planner, func() (outcome batch.Outcome, err error) {
			p, outcome, err = projector.Project(e)
			return outcome, err
		})
		return p, err
	}
}

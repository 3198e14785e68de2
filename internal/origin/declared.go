package origin

import (
	"context"

	"github.com/lakesink/lakesink/internal/origin/fingerprint"
	"github.com/lakesink/lakesink/internal/signals"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// declared is what has been done for the tables that topics of schema changes show.
type declared struct {
	hasTopic map[string]bool        // whether a prefix is that of a connector which reports schema changes
	waited   map[schema.Source]bool // for a look, in which a first record could come
	done     map[schema.Source]bool
}

// createDeclared creates the tables that a topic of schema changes has, and whose own topics have had no record for a look.
func (w *Watcher) createDeclared(ctx context.Context, all []processor.TopicStatus) {
	for prefix, beside := range w.leading(ctx, all) {
		tables, err := w.lookout.Declared(ctx, prefix, beside.Topic)
		if err != nil {
			continue // the topics say so themselves, as they read it for the tables that are dropped
		}
		for _, table := range tables {
			if source := table.Source; w.declared.waited[source] && !w.declared.done[source] {
				err := w.create(ctx, table)
				w.warn("the source table of "+processor.DefaultTopic(source), err)
				w.declared.done[source] = err == nil
			}
			w.declared.waited[table.Source] = true
		}
	}
}

// leading returns, by its prefix, the first topic of each connector that reports schema changes, if this worker owns it.
func (w *Watcher) leading(ctx context.Context, all []processor.TopicStatus) map[string]*topic {
	leading, seen := map[string]*topic{}, map[string]bool{}
	for _, status := range all {
		table, ok := signals.TableOfTopic(status.Topic, "")
		if !ok || seen[table.Connector] {
			continue
		}
		t := w.topics[status.Topic]
		if t == nil || status.State == processor.Unassigned {
			seen[table.Connector] = true
			continue
		}
		reports, known := w.declared.hasTopic[table.Connector]
		if !known && !status.LastWrite.IsZero() {
			if tail, err := w.lookout.Tail(ctx, t.Name); err == nil && tail.Last != nil {
				e := tail.Last
				reports, known = e.Source.Name == table.Connector && !e.Position.IsZero() && !e.Position.InPostgreSQL(), true
				w.declared.hasTopic[table.Connector] = reports
			}
		}
		if seen[table.Connector] = known; reports {
			leading[table.Connector] = t
		}
	}
	return leading
}

func (w *Watcher) create(ctx context.Context, table schema.TableChange) error {
	settings, err := w.connector.Topic(processor.DefaultTopic(table.Source))
	if err != nil || settings.Heal.Source != "" || fingerprint.IsSignalTable(table.Columns) {
		return err
	}
	if tail, err := w.lookout.Tail(ctx, settings.Name); !tail.Unused || err != nil {
		return err
	}
	if _, found, err := w.lookout.Target(ctx, settings, table.Source); found != nil || err != nil {
		return err
	}
	return w.lookout.Conform(ctx, settings, batch.Outline{Source: table.Source, Columns: table.Columns, Key: table.Key})
}

package origin

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/origin/fingerprint"
	"github.com/lakesink/lakesink/internal/signals"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// This file is for source tables whose topics have had no record. Their rows are never copied from the database, as nothing shows
// that Debezium is meant to capture them.

// graceLooks is for how many looks Debezium may be late with a table's first rows.
const graceLooks = 2

var errUnsent = errors.New("it has rows, but Debezium has sent none, as for a table that was renamed or that it does not capture. " +
	"It is loaded with its first change, or after lakesink backfill --prefix. If it is not wanted, leave it out of the connector's topics")

// unused is what is known of the source of a topic that has filled no table.
type unused struct {
	taken      bool     // its target is there, and is not ours
	passedOver bool     // it is no table to copy, or had rows from the first
	traits     []string // as they were then
	withRows   int      // looks at which it had rows
}

// awaitsRows reports whether a table was made for a source that was empty.
func awaitsRows(table *catalog.Table, source schema.Source) bool {
	return table.Property(catalog.PropTopic) == "" && table.Property(catalog.PropSource) == batch.SourceName(source)
}

// tendUnused creates the tables of empty sources, and reports the sources that have come by rows of which no event has told.
func (w *Watcher) tendUnused(ctx context.Context, d *database, topics []*topic) error {
	findSuccessors(d, topics)
	waiting := map[schema.Source]*topic{}
	var tables []schema.Source
	for _, t := range topics {
		table, _, ok := d.byTopic.find(t.Name)
		look := d.looks[table]
		if !ok || look == nil || !t.listed || t.isFilled() || t.taken || t.passedOver {
			continue
		}
		t.traits = fingerprint.Of(look).Traits()
		if t.passedOver = look.Partition || fingerprint.IsSignalTable(look.Outline("").Columns); !t.passedOver {
			waiting[table], tables = t, append(tables, table)
		}
	}
	if len(tables) == 0 {
		return nil
	}
	tables, err := d.captured(ctx, tables)
	if err != nil {
		return err
	}
	hasRows, err := d.withRows(ctx, tables)
	if err != nil {
		return err
	}
	slices.SortFunc(tables, func(a, b schema.Source) int { return strings.Compare(waiting[a].Name, waiting[b].Name) })
	for _, table := range tables {
		w.warn("the source table of "+waiting[table].Name, w.tend(ctx, d, waiting[table], hasRows[table]))
	}
	return nil
}

// findSuccessors takes a table that has a trait of one which is gone for that one under a new name, as if it had been seen to appear.
func findSuccessors(d *database, topics []*topic) {
	gone := map[string]bool{}
	for _, t := range topics {
		for _, s := range t.subjects {
			for _, trait := range s.gone {
				gone[trait] = true
			}
		}
	}
	for _, t := range topics {
		succeeds := t.passedOver && slices.ContainsFunc(t.traits, func(trait string) bool { return gone[trait] })
		if table, _, ok := d.byTopic.find(t.Name); ok && succeeds && !d.appeared[table] {
			t.passedOver, d.appeared[table] = false, true
		}
	}
}

func (w *Watcher) tend(ctx context.Context, d *database, t *topic, hasRows bool) error {
	table, prefix, _ := d.byTopic.find(t.Name)
	exists := len(t.subjects) > 0
	if t.passedOver = hasRows && !exists && !d.appeared[table]; t.passedOver || exists && !hasRows {
		return nil
	}
	if tail, err := w.lookout.Tail(ctx, t.Name); !tail.Unused || err != nil {
		return err
	}
	if !hasRows {
		t.listed = false
		return w.lookout.Conform(ctx, t.Topic, d.looks[table].Outline(prefix))
	}
	if t.withRows == graceLooks {
		table.Name = prefix
		if err := w.askForRows(ctx, t, table); err != nil {
			return err
		}
	}
	if t.withRows++; t.withRows > graceLooks {
		return errUnsent
	}
	return nil
}

// askForRows marks a table that is no longer rightly empty, and asks Debezium for its rows. Debezium passes over a table that
// it does not capture.
func (w *Watcher) askForRows(ctx context.Context, t *topic, source schema.Source) error {
	if len(t.subjects) > 0 && t.Heals() {
		reason := mark.New(mark.NoSnapshot, nil, "the source has rows, but its topic has had no record")
		if err := w.lookout.MarkTable(ctx, t.Topic, t.subjects[0].name, nil, reason); err != nil {
			return err
		}
	}
	if t.Heal.SignalTopic == "" {
		return nil
	}
	request := signals.Request{ID: "lakesink-" + batch.NewID(), Table: signals.TableOf(source, source.Schema != "")}
	return signals.Send(ctx, w.connector.Kafka(), t.Heal.SignalTopic, request)
}

package processor

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

// Lookout serves whoever watches a connector's sources for what sends no events. It is safe for concurrent use.
type Lookout struct{ processor *Processor }

// Lookout returns the connector's Lookout.
func (p *Processor) Lookout() Lookout { return Lookout{p} }

func (l Lookout) topic(settings *policy.Topic) *batch.Topic {
	p := l.processor
	return &batch.Topic{Topic: settings, Connector: p.connector.Name, Group: p.connector.Group, Limits: p.sink.Limits()}
}

func (l Lookout) store(settings *policy.Topic) sink.Store {
	p := l.processor
	return p.sink.Store(l.topic(settings), p.topics.load().cluster, sink.NewReport(slog.New(slog.DiscardHandler)))
}

// Tables returns those that a topic was the first to fill, as they are now.
func (l Lookout) Tables(ctx context.Context, settings *policy.Topic) (map[catalog.Name]*catalog.Table, error) {
	store, tables := l.store(settings), map[catalog.Name]*catalog.Table{}
	names, err := store.Find(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		table, err := store.Describe(ctx, name)
		if err != nil {
			return nil, err
		}
		if table.Property(catalog.PropTopic) == settings.Name {
			tables[name] = table
		}
	}
	return tables, nil
}

// Target returns the table that a source's rows would go to, which is nil if there is none yet.
func (l Lookout) Target(ctx context.Context, settings *policy.Topic, source schema.Source) (catalog.Name, *catalog.Table, error) {
	name, err := l.topic(settings).TableName(&source)
	if err != nil {
		return name, nil, err
	}
	table, err := l.store(settings).Describe(ctx, name)
	return name, table, err
}

// Describe returns one of a topic's tables as it is now, or nil if there is none.
func (l Lookout) Describe(ctx context.Context, settings *policy.Topic, name catalog.Name) (*catalog.Table, error) {
	return l.store(settings).Describe(ctx, name)
}

// MarkTable is Controller's, for a topic that need not exist.
func (l Lookout) MarkTable(ctx context.Context, settings *policy.Topic, name catalog.Name, properties map[string]string,
	reasons ...mark.Reason) error {
	return l.write(ctx, settings, func(w *sink.Writer) error { return w.Monitor().MarkTable(ctx, name, properties, reasons...) })
}

// Conform gives a table the columns of its source's outline, and creates it if there is none. It fails as Controller.Between does.
func (l Lookout) Conform(ctx context.Context, settings *policy.Topic, outline batch.Outline) error {
	return l.write(ctx, settings, func(w *sink.Writer) error { return w.Conform(ctx, outline) })
}

// write calls act between two batches of a topic, or at once if there is no such topic, and so no owner.
func (l Lookout) write(ctx context.Context, settings *policy.Topic, act func(*sink.Writer) error) error {
	p, topics := l.processor, l.processor.topics.load()
	if !topics.has(settings.Name) {
		return act(p.sink.Writer(sink.WriterOptions{Topic: settings, Cluster: topics.cluster}))
	}
	return p.Topic(settings.Name).Between(ctx, func(k *Keeper) error {
		if err := act(k.writer); err != nil {
			return err
		}
		return k.commit(ctx) // a table that has been rewritten may have another id
	})
}

// Tail is the end of a topic.
type Tail struct {
	Unused bool // it has never had a record
	Lag    bool // it has records that have not been applied
	// Last is the newest of the changes that have been applied, or nil if none is left.
	Last *batch.Event
}

// Tail asks the brokers. A topic that does not exist is unused.
func (l Lookout) Tail(ctx context.Context, topic string) (Tail, error) {
	audit, err := l.processor.Audit(topic)
	if err != nil {
		return Tail{}, err
	}
	at, err := audit.Progress(ctx)
	if errors.Is(err, errNoTopic) {
		return Tail{Unused: true}, nil
	} else if err != nil {
		return Tail{}, err
	}
	tail, from := Tail{Unused: slices.Max(at.Ends) == 0, Lag: at.InSnapshot}, slices.Clone(at.Applied)
	for i := range from {
		tail.Lag, from[i] = tail.Lag || at.Applied[i] < at.Ends[i], max(0, from[i]-latestDepth)
	}
	_, err = audit.Scan(ctx, from, at.Applied, func(e *batch.Event) (bool, error) {
		if e.Row != nil && (tail.Last == nil || e.Emitted >= tail.Last.Emitted) {
			tail.Last = e
		}
		return true, nil
	})
	return tail, err
}

// Declared returns the tables that Debezium's topic of schema changes has created and not dropped, if the connector would read
// their topics. prefix is that topic's name, and beside is a topic whose records are in the same format.
func (l Lookout) Declared(ctx context.Context, prefix string, beside *policy.Topic) (tables []schema.TableChange, _ error) {
	decoders, err := schema.NewDecoders(beside.Format)
	if err != nil {
		return nil, err
	}
	err = l.processor.ddl.visit(ctx, decoders, prefix, ddlMaxAge, func(t *ddlTopic) { tables = slices.Collect(maps.Values(t.tables)) })
	return tables, err
}

// Renames returns what Debezium's topic of schema changes is sure of: the old name of each new column that was renamed.
func (l Lookout) Renames(ctx context.Context, settings *policy.Topic, q batch.RenameQuery) map[string]string {
	decoders, err := schema.NewDecoders(settings.Format)
	if err != nil {
		return nil
	}
	found, _ := l.processor.ddl.renames(ctx, decoders, q)
	return found
}

// SetWarnings replaces the warnings about the connector's sources in its status, and logs those that are new.
func (l Lookout) SetWarnings(warnings []string) {
	before := l.processor.warnings.Swap(&warnings)
	for _, text := range warnings {
		if before == nil || !slices.Contains(*before, text) {
			l.processor.log.Warn(text)
		}
	}
}

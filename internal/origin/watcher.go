// Package origin watches a connector's sources for what sends no events: DDL that rewrites rows, a change to a table that is
// then left alone, and a table that has never had a row. It reads the catalog of each heal.source, or else Debezium's topic of
// schema changes.
//
// A look that finds no change sends the warehouse no statement.
package origin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/internal/signals"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
)

// The time between two looks is the topics' shortest flush.interval, within these bounds.
const minInterval, maxInterval = time.Second, time.Minute

// Watcher looks after the topics of one connector that this worker owns. It belongs to one goroutine.
type Watcher struct {
	connector *config.Connector
	processor *processor.Processor
	lookout   processor.Lookout
	sourceURL func(name string) string

	databases map[string]*database // by heal.source
	topics    map[string]*topic
	declared  declared
	interval  time.Duration
	warnings  []string // of the look under way
}

// topic is one that this worker owns, or one that a source table would get with its first row.
type topic struct {
	*policy.Topic
	seen      bool // in the look under way
	lastWrite time.Time
	listed    bool       // subjects is as of lastWrite
	subjects  []*subject // its tables
	unused               // while it has filled none
}

// New returns a Watcher that has not looked yet. sourceURL returns the address of one of the worker's sources.
func New(connector *config.Connector, p *processor.Processor, sourceURL func(name string) string) *Watcher {
	return &Watcher{
		connector: connector, processor: p, lookout: p.Lookout(), sourceURL: sourceURL,
		databases: map[string]*database{}, topics: map[string]*topic{},
		declared: declared{hasTopic: map[string]bool{}, waited: map[schema.Source]bool{}, done: map[schema.Source]bool{}},
	}
}

// Run looks again and again, until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	defer w.Close()
	for backoff.Sleep(ctx, max(w.interval, minInterval)) {
		w.Look(ctx)
	}
}

// Close ends the connections to the sources.
func (w *Watcher) Close() {
	for _, d := range w.databases {
		d.disconnect()
	}
}

// Look brings the tables up to what their sources show now. What fails is a warning of the connector, until a later look succeeds.
func (w *Watcher) Look(ctx context.Context) {
	w.warnings, w.interval = nil, minInterval
	for _, t := range w.topics {
		t.seen = false
	}
	all := w.processor.Status().Topics
	var owned []*topic
	for _, status := range all {
		if t := w.own(status); t != nil {
			owned = append(owned, t)
		}
	}
	bySource := map[string][]*topic{}
	for i, t := range owned {
		bySource[t.Heal.Source] = append(bySource[t.Heal.Source], t)
		if interval := min(t.FlushInterval, maxInterval); i == 0 || interval < w.interval {
			w.interval = interval
		}
	}
	for _, name := range slices.Sorted(maps.Keys(bySource)) {
		if name == "" {
			w.createDeclared(ctx, all)
		} else if err := w.lookAt(ctx, name, bySource[name], all); err != nil {
			w.databases[name].disconnect()
			w.warn("source "+name+" cannot be watched for changes that send no events", err)
		}
	}
	maps.DeleteFunc(w.topics, func(_ string, t *topic) bool { return !t.seen })
	if ctx.Err() == nil {
		w.lookout.SetWarnings(w.warnings)
	}
}

// own returns nil for a topic that another worker has.
func (w *Watcher) own(status processor.TopicStatus) *topic {
	if status.State == processor.Unassigned {
		return nil
	}
	t := w.topic(status.Topic)
	if t != nil && !status.LastWrite.Equal(t.lastWrite) {
		t.lastWrite, t.listed = status.LastWrite, t.listed && t.isFilled() && !t.NamesBySource()
	}
	return t
}

// topic returns nil if the topic's settings are not valid, which stops it by itself.
func (w *Watcher) topic(name string) *topic {
	if w.topics[name] == nil {
		settings, err := w.connector.Topic(name)
		if err != nil {
			return nil
		}
		w.topics[name] = &topic{Topic: settings}
	}
	w.topics[name].seen = true
	return w.topics[name]
}

func (t *topic) isFilled() bool {
	return slices.ContainsFunc(t.subjects, func(s *subject) bool { return s.table.Property(catalog.PropTopic) != "" })
}

// warn passes over what the next look will get past.
func (w *Watcher) warn(subject string, err error) {
	if err != nil && !errors.Is(err, processor.ErrBusy) && !errors.Is(err, processor.ErrElsewhere) && !processor.IsTransient(err) {
		w.warnings = append(w.warnings, fmt.Sprintf("%s: %v", subject, err))
	}
}

// lookAt looks at one source's catalog, for some topics that this worker owns.
func (w *Watcher) lookAt(ctx context.Context, source string, topics []*topic, all []processor.TopicStatus) error {
	if w.databases[source] == nil {
		w.databases[source] = newDatabase()
	}
	d := w.databases[source]
	if err := d.refreshList(ctx, w.sourceURL(source)); err != nil {
		return err
	}
	topics = append(slices.Clip(topics), w.absentTopics(d, source, all)...)
	var wanted []schema.Source
	for _, t := range topics {
		w.warn(t.Name, w.list(ctx, d, t))
		if table, _, ok := d.byTopic.find(t.Name); ok && !t.passedOver {
			wanted = append(wanted, table)
		}
		for _, s := range t.subjects {
			if table, _, ok := s.locate(d); ok && !slices.Contains(wanted, table) {
				wanted = append(wanted, table)
			}
		}
	}
	if err := d.look(ctx, wanted); err != nil {
		return err
	}
	for _, t := range topics {
		for _, s := range t.subjects {
			w.warn(s.name.String(), follower{w.lookout, d, s}.follow(ctx))
			t.listed = t.listed && s.table != nil
		}
	}
	return w.tendUnused(ctx, d, topics)
}

// list finds a topic's tables: those that it has filled, or else the one that was made for it while its source was empty.
func (w *Watcher) list(ctx context.Context, d *database, t *topic) error {
	if t.listed {
		return nil
	}
	t.subjects = nil
	tables, err := w.lookout.Tables(ctx, t.Topic)
	if err != nil {
		return err
	}
	if source, prefix, ok := d.byTopic.find(t.Name); ok && len(tables) == 0 {
		source.Name = prefix
		name, table, err := w.lookout.Target(ctx, t.Topic, source)
		if err != nil {
			return err
		}
		if awaitsRows(table, source) {
			tables[name] = table
		}
		t.taken = table != nil && len(tables) == 0
	}
	for name, table := range tables {
		t.subjects = append(t.subjects, &subject{settings: t.Topic, name: name, table: table})
	}
	t.listed = true
	return nil
}

// absentTopics returns those that the connector would read, of source tables that have none. They are the job of the worker
// that owns the first topic with their prefix.
func (w *Watcher) absentTopics(d *database, source string, all []processor.TopicStatus) (topics []*topic) {
	exists, leads := map[string]bool{}, map[string]bool{}
	for _, status := range all {
		exists[status.Topic] = true
		_, prefix, ok := d.byTopic.find(status.Topic)
		if t := w.topics[status.Topic]; !ok && t != nil && slices.ContainsFunc(t.subjects, func(s *subject) bool { return s.gone != nil }) {
			var table signals.Table
			table, ok = signals.TableOfTopic(status.Topic, "")
			prefix = table.Connector
		}
		if _, known := leads[prefix]; ok && !known {
			leads[prefix] = status.State != processor.Unassigned
		}
	}
	for _, prefix := range slices.Sorted(maps.Keys(leads)) {
		for _, table := range d.tables {
			name := prefix + "." + topicSuffix(table)
			if !leads[prefix] || exists[name] || !w.connector.Matches(name) {
				continue
			}
			if t := w.topic(name); t != nil && t.Heal.Source == source {
				topics = append(topics, t)
			}
		}
	}
	return topics
}

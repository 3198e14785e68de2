package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

const (
	// ddlMaxAge lets the topics of one connector share a look at its schema changes.
	ddlMaxAge = time.Second
	// maxAlters is how many of a table's last statements are kept.
	maxAlters = 64
)

// ddlReader follows the topics in which Debezium reports DDL, whether or not the connector is set to read them. Each has the
// name of its connector's topic prefix. A table that is created, dropped or altered sends nothing to its own topic. It is safe for
// concurrent use.
type ddlReader struct {
	broker *broker

	turn   sink.Semaphore // guards topics; whoever waits for it can give up
	topics map[string]*ddlTopic
}

// ddlTopic is what one such topic has said so far.
type ddlTopic struct {
	read    time.Time
	offsets []int64                              // none if there is no such topic
	silent  map[silentKey]sink.SilentChange      // the last of each kind
	tables  map[schema.Source]schema.TableChange // those that exist, and whose topic the connector would read
	alters  map[schema.Source][]alter            // since each table was created, oldest first
}

type silentKey struct {
	source schema.Source
	cause  mark.Cause
}

func newDDLReader(b *broker) *ddlReader {
	return &ddlReader{broker: b, turn: make(sink.Semaphore, 1), topics: map[string]*ddlTopic{}}
}

// read returns the silent changes in some topics.
func (d *ddlReader) read(ctx context.Context, decoders *schema.Decoders, topics []string) (changes []sink.SilentChange, failure error) {
	for _, topic := range topics {
		err := d.visit(ctx, decoders, topic, ddlMaxAge, func(t *ddlTopic) { changes = slices.AppendSeq(changes, maps.Values(t.silent)) })
		if err != nil {
			failure = fmt.Errorf("reading %s for the changes that send no events: %w", topic, err)
		}
	}
	return changes, failure
}

// visit reads what is new in a topic, unless that was done within maxAge, and calls use even if that fails.
func (d *ddlReader) visit(ctx context.Context, decoders *schema.Decoders, topic string, maxAge time.Duration, use func(*ddlTopic)) error {
	return d.turn.Do(ctx, func() (err error) {
		t := d.topics[topic]
		if t == nil {
			t = newDDLTopic()
			d.topics[topic] = t
		}
		if time.Since(t.read) > maxAge {
			err = d.catchUp(ctx, decoders, topic, t)
		}
		use(t)
		return err
	})
}

func newDDLTopic() *ddlTopic {
	return &ddlTopic{
		silent: map[silentKey]sink.SilentChange{}, tables: map[schema.Source]schema.TableChange{}, alters: map[schema.Source][]alter{},
	}
}

func (d *ddlReader) catchUp(ctx context.Context, decoders *schema.Decoders, topic string, t *ddlTopic) error {
	listed, err := d.broker.StableOffsets(ctx, topic)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return err
	}
	ends := listed[topic]
	if len(t.offsets) != len(ends) || len(ends) > 0 && t.offsets[0] > ends[0] { // the topic is not the one that was read
		t.offsets = make([]int64, len(ends))
		clear(t.tables)
		clear(t.alters)
	}
	for e, err := range d.broker.events(ctx, decoders, topic, t.offsets, ends) {
		if err != nil {
			return err
		}
		t.take(&e.Change, d.broker.connector.Matches)
		t.offsets[e.Partition] = e.Offset + 1
	}
	t.offsets, t.read = slices.Clone(ends), time.Now()
	return nil
}

func (t *ddlTopic) take(c *schema.Change, reads func(topic string) bool) {
	for _, source := range c.Dropped {
		t.note(sink.SilentChange{Source: source, Emitted: c.Emitted, Cause: mark.Recreated, What: "dropped or renamed its table"})
		maps.DeleteFunc(t.tables, func(table schema.Source, _ schema.TableChange) bool {
			return table.Schema == source.Schema && (source.Database == "" || table.Database == source.Database) &&
				(source.Table == "" || table.Table == source.Table)
		})
		delete(t.alters, source)
	}
	for _, table := range c.Tables {
		source := table.Source
		if table.Created {
			delete(t.alters, source)
		} else {
			earlier := t.alters[source]
			t.alters[source] = append(earlier[max(0, len(earlier)+1-maxAlters):], newAlter(c.Emitted, table))
			if what := silentEffect(t.alters[source]); what != "" {
				t.note(sink.SilentChange{Source: source, Emitted: c.Emitted, Cause: mark.Altered, What: what})
			}
		}
		// A table that comes by a rename may have any rows.
		if earlier, known := t.tables[source]; (known || table.Created) && reads(DefaultTopic(source)) {
			table.Snapshot = table.Snapshot || !table.Created && earlier.Snapshot
			t.tables[source] = table
		}
	}
}

func (t *ddlTopic) note(c sink.SilentChange) {
	if key := (silentKey{c.Source, c.Cause}); c.Emitted > t.silent[key].Emitted {
		t.silent[key] = c
	}
}

// DefaultTopic returns the name that Debezium gives a table's topic. That of SQL Server has the database in it too.
func DefaultTopic(s schema.Source) string {
	if s.Schema != "" {
		s.Database = ""
	}
	return batch.AsTopicName(batch.SourceName(s))
}

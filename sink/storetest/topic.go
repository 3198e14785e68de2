package storetest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

// Harness is a store under test, and what another program can do to its tables.
type Harness interface {
	sink.Backend
	// Read returns some columns of all rows as text, with a timestamp in microseconds since 1970.
	Read(ctx context.Context, table catalog.Name, columns []string) ([][]*string, error)
	// Delete removes the rows whose column id has the value, in a commit whose operation is DELETE.
	Delete(ctx context.Context, table catalog.Name, id int) error
	// Duplicate adds a copy of every row.
	Duplicate(ctx context.Context, table catalog.Name) error
}

// Topic is a source table of one partition, and the way from it to a store. Each change at the source takes a millisecond, and
// the first is at 1 ms after the epoch, so that times are easy to read.
type Topic struct {
	*debezium.Table
	Target   catalog.Name
	Settings *policy.Topic
	Sink     *sink.Sink
	Report   *sink.Report
	Writer   *sink.Writer
	Planner  *batch.Planner

	t       testing.TB
	harness Harness
	offset  int64
	resume  batch.Resume
	memory  batch.TableMemory
	wrote   time.Time
}

// Settings returns those of a topic, given the connector's own as YAML, such as "table.mode: append, flush.rows: 5".
func Settings(t testing.TB, topic, settings string) *policy.Topic {
	t.Helper()
	file, err := config.Parse("test.yaml", fmt.Appendf(nil, `
bootstrap.servers: 127.0.0.1:1
connectors:
  - {name: test, topics: %s, databricks.host: 127.0.0.1:1, databricks.token: t, databricks.warehouse.id: abc, databricks.catalog: main, %s}`,
		topic, settings))
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := file.Connectors[0].Topic(topic)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

// NewTopic returns a topic with the columns id, name and doc, whose table has a name of its own. settings is as for Settings.
func NewTopic(t testing.TB, h Harness, settings string) *Topic {
	name, log := "t"+batch.NewID(), slog.New(slog.DiscardHandler)
	topic := &Topic{
		Table:  debezium.NewTable("db.suite."+name, 1, "id int32, name string?, doc string?"),
		Target: catalog.Name{Catalog: "main", Schema: "suite", Table: name},
		Sink:   sink.New(h, sink.Options{Connector: "test", Group: "test", SpoolDir: t.TempDir(), Log: log}),
		Report: sink.NewReport(log), t: t, harness: h,
	}
	topic.Now = time.UnixMicro(0)
	topic.TakeOver(settings, false)
	return topic
}

// Must ends the test at an error.
func (p *Topic) Must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

// TakeOver gives the topic to a new writer, from what has been committed.
func (p *Topic) TakeOver(settings string, needsFence bool) {
	p.t.Helper()
	p.Settings = Settings(p.t, p.Topic, settings)
	p.Writer = p.Sink.Writer(sink.WriterOptions{Topic: p.Settings, TopicID: "topic-id", NeedsFence: needsFence, Report: p.Report})
	planner, err := p.Writer.Begin(p.t.Context(), p.resume, p.wrote)
	p.Planner = planner
	p.Must(cmp.Or(err, p.Writer.Monitor().Start(p.t.Context(), p.memory, nil)))
}

// Events returns the source's new events, marked as a stream that is in order would mark them.
func (p *Topic) Events() []*batch.Event {
	events := slices.DeleteFunc(p.Table.Events(), func(e *batch.Event) bool { return e.Op == schema.Tombstone })
	for _, e := range events {
		e.InSync, e.OpensRun = e.Op != schema.Read, e.Op == schema.Read
	}
	return events
}

// Build returns the next batch, and the events that it had no room for.
func (p *Topic) Build(events []*batch.Event, repeat bool) (*batch.Sealed, []*batch.Event) {
	p.t.Helper()
	b := p.Planner.NewBatch(batch.Options{Start: map[int32]int64{0: p.offset}, Repeat: repeat, Scratch: p.Sink.Scratch})
	for len(events) > 0 && !b.Full(false) {
		n, add := 1, func() (batch.Outcome, error) { return b.Add(events[0]) }
		if events[0].Half {
			n, add = 2, func() (batch.Outcome, error) { return b.Move(events[0], events[1]) }
		}
		outcome, err := add()
		p.Must(err)
		switch outcome {
		case batch.Cut:
			return b.Seal(false), events
		case batch.NeedsLookup:
			p.Must(p.Writer.Describe(p.t.Context(), p.Planner))
		default:
			events = events[n:]
		}
	}
	return b.Seal(false), events
}

// Attempt stages and applies a write once.
func (p *Topic) Attempt(write *sink.Write) error {
	if _, err := write.Stage(p.t.Context()); err != nil {
		return err
	}
	return write.Apply(p.t.Context())
}

// Sync writes and commits the source's new events.
func (p *Topic) Sync() {
	p.t.Helper()
	p.sync(func([]*batch.Event) bool { return false })
}

// SyncTwice is Sync, but the writer of each batch dies before it commits, and the next one applies the batch again.
func (p *Topic) SyncTwice(settings string) {
	p.t.Helper()
	p.sync(func(events []*batch.Event) bool {
		sealed, _ := p.Build(events, false)
		p.Must(p.Attempt(p.Writer.Write(sealed)))
		p.TakeOver(settings, true)
		return true
	})
}

func (p *Topic) sync(first func([]*batch.Event) (repeat bool)) {
	p.t.Helper()
	for events := p.Events(); len(events) > 0; {
		sealed, rest := p.Build(events, first(events))
		write := p.Writer.Write(sealed)
		p.Must(p.Attempt(write))
		write.Release(p.t.Context(), true)
		p.offset, events = events[len(events)-len(rest)-1].Offset+1, rest
		p.resume, p.memory, p.wrote = batch.Resume{Snapshots: sealed.Snapshots}, p.Writer.Memory(), time.Now()
	}
}

// Expect compares some columns of the table, such as "id, name", with rows such as "1 NULL", in any order. Times are in
// milliseconds.
func (p *Topic) Expect(columns string, want ...string) {
	p.t.Helper()
	p.expect(columns, p.read(strings.Split(columns, ", ")), want)
}

// ExpectLive is Expect for the rows that the source has.
func (p *Topic) ExpectLive(columns string, want ...string) {
	p.t.Helper()
	names, live := strings.Split(columns, ", "), ""
	switch p.Settings.Mode {
	case policy.SoftDelete:
		names, live = append(names, "_deleted"), " false"
	case policy.History:
		names, live = append(names, "_valid_to"), " NULL"
	}
	var got []string
	for _, row := range p.read(names) {
		if rest, ok := strings.CutSuffix(row, live); ok {
			got = append(got, rest)
		}
	}
	p.expect(columns, got, want)
}

func (p *Topic) read(names []string) (got []string) {
	p.t.Helper()
	rows, err := p.harness.Read(p.t.Context(), p.Target, names)
	p.Must(err)
	for _, row := range rows {
		var cells []string
		for i, cell := range row {
			text := *cmp.Or(cell, new("NULL"))
			if cell != nil && (strings.HasPrefix(names[i], "_valid") || names[i] == "_op_time") {
				text = text[:len(text)-3]
			}
			cells = append(cells, text)
		}
		got = append(got, strings.Join(cells, " "))
	}
	return got
}

func (p *Topic) expect(columns string, got, want []string) {
	p.t.Helper()
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		p.t.Errorf("%s:\n got %q\nwant %q", columns, got, want)
	}
}

// Describe returns the table as it is now.
func (p *Topic) Describe() *catalog.Table {
	p.t.Helper()
	found, err := p.harness.Store(&batch.Topic{Topic: p.Settings}, "", p.Report).Describe(p.t.Context(), p.Target)
	p.Must(err)
	return found
}

// ExpectMarks compares the causes for which the table is marked.
func (p *Topic) ExpectMarks(want ...mark.Cause) {
	p.t.Helper()
	got := map[mark.Cause]bool{}
	for _, r := range mark.Read(p.Describe().Properties) {
		got[r.Cause] = true
	}
	if causes := slices.Sorted(maps.Keys(got)); !slices.Equal(causes, slices.Sorted(slices.Values(want))) {
		p.t.Errorf("the table is marked for %q, not %q", causes, want)
	}
}

// Package heal puts right the tables that are marked incomplete, by comparing them with their database or by asking Debezium
// for their rows.
//
// Its invariant: a reason is only cleared by an attempt that began after its cause last came up. An attempt begins by stamping
// the table's reasons with its id, and a cause that comes up again loses the stamp. All that must outlast a worker is in the
// table's properties.
package heal

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/sink"
)

// maxComparisons is how many tables a worker compares at once.
const maxComparisons = 4

// Options is what a Healer needs of its worker.
type Options struct {
	// SourceURL returns the address of one of the worker's sources, or nothing.
	SourceURL func(name string) string
	SpoolDir  func() string
	Control   diff.Controller
	Log       *slog.Logger
}

// Connector is a sink connector that is running on this worker.
type Connector struct {
	*config.Connector
	Processor *processor.Processor
}

// Healer heals the tables of the topics that one worker owns. It is safe for concurrent use.
type Healer struct {
	options     Options
	comparisons sink.Semaphore
	snapshots   sync.Map // Debezium's topic prefix to sink.Semaphore
	turns       sync.Map // connector and topic to sink.Semaphore: a repair holds a whole topic

	running  sync.WaitGroup
	mu       sync.Mutex
	jobs     map[jobKey]*job
	relapses map[jobKey]*relapses
}

type jobKey struct{ connector, table string }

// New returns a Healer that has nothing to do yet.
func New(options Options) *Healer {
	return &Healer{
		options: options, jobs: map[jobKey]*job{}, relapses: map[jobKey]*relapses{},
		comparisons: make(sink.Semaphore, maxComparisons),
	}
}

// slots returns those in which a table is healed by a way.
//
// A Debezium connector is asked for one table at a time. It reads no more at once, and if DDL fails a snapshot it may never come to those
// that wait behind it. See the last catch of readChunk in AbstractIncrementalSnapshotChangeEventSource.java.
func (h *Healer) slots(way Way, p *patient) sink.Semaphore {
	if way == BySource {
		return h.comparisons
	}
	slots, _ := h.snapshots.LoadOrStore(p.feeds[0].table.Connector, make(sink.Semaphore, 1))
	return slots.(sink.Semaphore)
}

// Heals reports whether a topic's tables heal by themselves. No repair can give an append table the events that it lacks.
func Heals(topic *policy.Topic) bool { return topic.Heal.On() && topic.Mode != policy.Append }

// Look starts to heal the tables that the connectors report as marked, and stops healing all others. It sends no request, and
// is to be called often. The work ends with ctx.
func (h *Healer) Look(ctx context.Context, connectors []Connector) {
	h.mu.Lock()
	defer h.mu.Unlock()
	reporters := map[jobKey][]string{}
	for _, c := range connectors {
		for _, t := range c.Processor.Status().Topics {
			for _, table := range markedTables(t) {
				key := jobKey{c.Name, table}
				if j := h.jobs[key]; j == nil {
					h.start(ctx, key, c, t.Topic)
				} else if j.connector.Processor != c.Processor {
					continue
				}
				reporters[key] = append(reporters[key], t.Topic)
			}
		}
	}
	for key, j := range h.jobs {
		if !slices.Contains(reporters[key], j.topic.Name) {
			j.cancel()
		}
	}
}

func markedTables(t processor.TopicStatus) (tables []string) {
	for _, r := range t.Reasons {
		// A reason that has yet to reach any table is for the topic's target.
		if table := cmp.Or(r.Table, t.Target); !strings.Contains(table, "{") && !slices.Contains(tables, table) {
			tables = append(tables, table)
		}
	}
	return tables
}

func (h *Healer) start(ctx context.Context, key jobKey, c Connector, topic string) {
	settings, err := c.Topic(topic)
	parts := strings.SplitN(key.table, ".", 3)
	if err != nil || !Heals(settings) || len(parts) < 3 {
		return
	}
	if h.relapses[key] == nil {
		h.relapses[key] = &relapses{}
	}
	j := &job{
		healer: h, retry: make(chan struct{}, 1), relapses: h.relapses[key],
		patient: patient{connector: c, topic: settings, name: catalog.Name{Catalog: parts[0], Schema: parts[1], Table: parts[2]}},
		log:     h.options.Log.With("connector", c.Name, "topic", topic, "table", key.table),
	}
	j.display = &display{ward: j.ward(topic), shown: processor.Healing{Table: key.table, Since: time.Now().UTC().Truncate(time.Second)}}
	ctx, j.cancel = context.WithCancel(ctx)
	h.jobs[key] = j
	h.running.Go(func() {
		defer j.cancel()
		j.run(ctx)
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.jobs, key)
	})
}

// Retry gives the tables of a topic their attempts anew, at once.
func (h *Healer) Retry(connector, topic string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, j := range h.jobs {
		if key.connector == connector && j.topic.Name == topic && len(j.retry) == 0 {
			j.retry <- struct{}{}
		}
	}
}

// Wait returns once the work has ended whose context has.
func (h *Healer) Wait() { h.running.Wait() }

// display is what the status shows of one job. It is safe for concurrent use.
type display struct {
	ward processor.Ward

	mu    sync.Mutex
	shown processor.Healing
}

func (d *display) change(change func(*processor.Healing)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.shown)
	d.ward.Show(d.shown.Table, &d.shown)
}

func (d *display) phase(phase string, done, total int64) {
	d.change(func(h *processor.Healing) { h.Phase, h.Done, h.Total = phase, done, total })
}

// trouble shows what holds the job up, and reports whether that is new.
func (d *display) trouble(text string) (changed bool) {
	d.change(func(h *processor.Healing) { changed, h.Error = h.Error != text, text })
	return changed
}

func (d *display) remove() { d.ward.Show(d.shown.Table, nil) }

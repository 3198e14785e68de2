// Package processor runs a connector: it shares topics with the other workers of its consumer group, fetches and decodes
// those that it owns, and commits their offsets once a batch is in its table.
//
// It wires the rest together. Package stream orders the events and cuts them into batches, and package sink writes those.
package processor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
	"github.com/lakesink/lakesink/sink/delta"
	"github.com/lakesink/lakesink/sink/warehouse"
)

// A run with Once set returns these if some topic stopped, or if its table is marked.
var (
	ErrStopped    = errors.New("stopped")
	ErrIncomplete = errors.New("is incomplete")
)

// Options is how a connector runs.
type Options struct {
	// Once applies what the topics hold at the start, and returns.
	Once bool
	// BufferBytes bounds the memory of decoded events and open batches.
	BufferBytes int64
	// SpoolDir is where rows wait to be staged. Empty means the system's temporary folder.
	SpoolDir string
	// Renames, if set, asks the database that a heal.source names for the old names of an event's new columns.
	Renames func(ctx context.Context, source string, q batch.RenameQuery) map[string]string
	// Log may be nil.
	Log *slog.Logger
}

// Processor runs one connector on this worker.
type Processor struct {
	connector *config.Connector
	once      bool
	log       *slog.Logger
	sink      *sink.Sink
	broker    *broker
	topics    *topicList
	group     *group
	rules     *ruleFinder
	ddl       *ddlReader
	faults    *faults
	budget    budget

	conductors conductors
	publisher  publisher

	askCatalog func(context.Context, string, batch.RenameQuery) map[string]string // see Options.Renames
	warnings   atomic.Pointer[[]string]                                           // see Lookout.SetWarnings

	// Set by Run.
	fetcher *fetcher
	bounds  map[string][]int64 // with Once, where each topic ends
}

// OpenSink returns a connector's Sink, on the store that its settings choose. It sends nothing. log may be nil.
func OpenSink(c *config.Connector, spoolDir string, log *slog.Logger) (*sink.Sink, error) {
	log = cmp.Or(log, slog.New(slog.DiscardHandler))
	var backend sink.Backend
	var err error
	if c.Direct() {
		backend, err = delta.New(delta.Options{Lake: c.Lake, SpoolDir: spoolDir, Log: log})
	} else {
		backend, err = warehouse.New(warehouse.Options{
			Workspace: c.Workspace, Staging: c.Staging, MaxStatements: c.MaxStatements, LiteralRows: c.LiteralRows, SpoolDir: spoolDir,
			Log: log,
		})
	}
	if err != nil {
		return nil, err
	}
	return sink.New(backend, sink.Options{Connector: c.Name, Group: c.Group, SpoolDir: spoolDir, Log: log}), nil
}

// New checks that the brokers and the store can be reached with the connector's settings.
func New(ctx context.Context, connector *config.Connector, opts Options) (_ *Processor, err error) {
	log := cmp.Or(opts.Log, slog.New(slog.DiscardHandler)).With("connector", connector.Name)
	p := &Processor{connector: connector, once: opts.Once, log: log, faults: &faults{log: log, texts: map[string]string{}}}
	p.askCatalog, p.publisher.processor = opts.Renames, p
	if p.sink, err = OpenSink(connector, opts.SpoolDir, log); err != nil {
		return nil, err
	}
	if err = p.sink.Verify(ctx); err == nil {
		p.broker, err = newBroker(connector)
	}
	if err != nil {
		p.sink.Close()
		return nil, err
	}
	p.topics = &topicList{broker: p.broker}
	p.group, p.rules, p.ddl = newGroup(p), newRuleFinder(p.broker, p.topics), newDDLReader(p.broker)
	p.SetBufferBytes(cmp.Or(opts.BufferBytes, defaultBufferBytes))
	if err := p.topics.refresh(ctx); err != nil {
		p.Close()
		return nil, fmt.Errorf("%w; check bootstrap.servers and the security settings", err)
	}
	return p, nil
}

// SetBufferBytes changes Options.BufferBytes, as when other connectors come or go.
func (p *Processor) SetBufferBytes(n int64) { p.budget.total.Store(n) }

// SetPaused says which topics are to be paused from now on, and returns once none of them is being written here.
// A paused topic keeps its owner. Those of them that a repair holds are fenced before their next write. It may be called before Run.
func (p *Processor) SetPaused(paused, held func(topic string) bool) { p.group.setPaused(paused, held) }

// Retry begins a topic again from its committed offsets, and forgets its warnings.
func (p *Processor) Retry(topic string) error {
	return p.group.interrupt(topic, func(t *task) error {
		t.status.report.ClearWarnings()
		return nil
	})
}

// Close releases a Processor that has run or is not going to.
func (p *Processor) Close() {
	forgetWrites(p.connector.Name)
	p.broker.Close()
	p.sink.Close()
}

// Run applies the connector's topics until ctx ends. It then finishes or cancels the writes in flight, and leaves
// the group. A fault of one topic stops only that topic, and shows in Status. Run may be called once.
func (p *Processor) Run(ctx context.Context) (err error) {
	topics := p.topics.load().names
	if err := p.reportMissing(topics); err != nil {
		return err
	}
	if p.once {
		p.openLastRounds(ctx)
		if p.bounds, err = p.broker.StableOffsets(ctx, topics...); err != nil || len(topics) == 0 {
			return err
		}
	}
	if p.fetcher, err = newFetcher(p.connector, &p.budget, p.topics.load().pace); err != nil {
		return err
	}
	defer p.fetcher.client.Close()
	if err := p.group.join(topics); err != nil {
		return err
	}

	// These outlive ctx, for the writes that are being finished.
	services, stopServices := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	for _, service := range p.services() {
		running.Go(func() { service(services) })
	}
	err = p.await(ctx)
	if p.once && p.publishes() && ctx.Err() == nil {
		pulses{}.take(ctx, p)
		err = errors.Join(err, p.publisher.publish(ctx, p.publisher.look()))
	}
	p.faults.close()
	p.group.leave(services)
	stopServices()
	running.Wait()
	return err
}

func (p *Processor) services() []func(context.Context) {
	services := []func(context.Context){p.fetcher.run, p.group.watch, p.watchTopics, p.watchEnds, p.watchAges}
	if !p.once {
		services = append(services, p.watchHeartbeats, p.watchRounds)
	}
	if !p.once && p.publishes() {
		services = append(services, p.publisher.run)
	}
	return services
}

func (p *Processor) publishes() bool { return p.connector.StatusTable.Table != "" }

// reportMissing says which topics were asked for and are not there. They are waited for, except with Once.
func (p *Processor) reportMissing(found []string) error {
	missing := slices.DeleteFunc(slices.Clone(p.connector.Listed()), func(topic string) bool { return slices.Contains(found, topic) })
	switch {
	case len(missing) > 0 && p.once:
		return fmt.Errorf("there is no topic %s; check the topics setting", strings.Join(missing, ", "))
	case len(missing) > 0:
		p.log.Warn("waiting for topics that do not exist yet", "topics", missing)
	case len(found) == 0:
		p.log.Warn("no topic matches topics.regex, which must match a whole name")
	}
	return nil
}

func (p *Processor) await(ctx context.Context) error {
	var poll <-chan time.Time
	if p.once {
		poll = time.Tick(20 * time.Millisecond)
	}
	run := onceRun{processor: p}
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-p.group.fatal:
			return err
		case <-poll:
			if done, err := run.check(ctx); done {
				return err
			}
		}
	}
}

// Status returns the state of each topic that matches. It sends no request.
func (p *Processor) Status() Status {
	s := Status{Name: p.connector.Name, Error: p.faults.text(), BufferBytes: p.budget.batchBytes.Load(), Topics: []TopicStatus{}}
	if warnings := p.warnings.Load(); warnings != nil {
		s.Warnings = *warnings
	}
	if fault := p.publisher.fault.Load(); fault != nil {
		s.Warnings = append(slices.Clip(s.Warnings), *fault)
	}
	topics, tasks := p.topics.load(), p.group.tasks()
	moments := p.conductors.moments()
	s.Topics = slices.Grow(s.Topics, len(topics.names))
	for _, topic := range topics.names {
		t := tasks[topic]
		if t == nil {
			s.Topics = append(s.Topics, TopicStatus{Topic: topic, State: Unassigned, Target: topics.targets[topic]})
			continue
		}
		status := t.status.snapshot()
		if settings := topics.settings[topic]; settings != nil {
			status.Moment = momentOf(moments[settings.TransactionTopic], topic)
		}
		s.Topics = append(s.Topics, status)
		if in := t.inbox.Load(); in != nil {
			s.BufferBytes += in.heldBytes()
		}
	}
	return s
}

// faults is what holds up a whole connector. It is safe for concurrent use.
type faults struct {
	log *slog.Logger

	mu     sync.Mutex
	texts  map[string]string // by activity
	closed bool
}

// report records whether one of the connector's activities is failing.
func (f *faults) report(activity string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, failing := f.texts[activity]
	switch {
	case err != nil && !f.closed:
		f.texts[activity] = err.Error()
		if !failing {
			f.log.Warn("held up; trying again", "error", err)
		}
	case failing:
		delete(f.texts, activity)
		f.log.Info("no longer held up", "in", activity)
	}
}

// close has later failures ignored, as they come of shutting down.
func (f *faults) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
}

func (f *faults) text() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return strings.Join(slices.Sorted(maps.Values(f.texts)), "; ")
}

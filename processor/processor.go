// Package processor runs a connector: it shares topics with the other workers of its consumer group, reads each
// as one ordered stream, cuts that into batches, and commits offsets once a batch is in its table.
// It knows no SQL and no HTTP.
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
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/sink"
)

// requestTimeout bounds one exchange with a broker, retries included.
const requestTimeout = 20 * time.Second

// ErrStopped is returned by a run with Once set, if some topic stopped.
var ErrStopped = errors.New("stopped")

// Options is how a connector runs.
type Options struct {
	// Once applies what the topics hold at the start, and returns.
	Once bool
	// BufferBytes bounds the memory of decoded events and open batches.
	BufferBytes int64
	// SpoolDir is where rows wait to be staged. Empty means the system's temporary folder.
	SpoolDir string
	// Log may be nil.
	Log *slog.Logger
}

// Processor runs one connector on this worker.
type Processor struct {
	connector *config.Connector
	opts      Options
	log       *slog.Logger
	sink      *sink.Sink
	client    *kgo.Client // for everything but the group and fetching
	admin     *kadm.Client
	budget    budget
	cluster   string
	rules     ruleFinder
	drops     dropReader

	// Set by Run.
	group   *kgo.Client
	fetcher *fetcher
	bounds  map[string][]int64 // with Once, where each topic ends
	fatal   chan error

	mu      sync.Mutex
	topics  map[string]topicInfo // those that match
	workers map[string]*worker   // of those that we own
	member  string               // our id in the group when we were given them
	closing bool
	faults  map[string]string // what holds up the whole connector, by activity
	paused  func(topic string) bool
}

// New checks that the brokers and the workspace can be reached with the connector's settings.
func New(ctx context.Context, connector *config.Connector, opts Options) (*Processor, error) {
	log := cmp.Or(opts.Log, slog.New(slog.DiscardHandler)).With("connector", connector.Name)
	s, err := sink.New(connector, opts.SpoolDir, log)
	if err != nil {
		return nil, err
	}
	if err := s.Verify(ctx); err != nil {
		s.Close()
		return nil, err
	}
	client, err := kgo.NewClient(append(connector.KafkaOptions(), deadLetterOptions...)...)
	if err != nil {
		return nil, err
	}
	p := &Processor{
		connector: connector, opts: opts, log: log, sink: s, client: client, admin: kadm.NewClient(client),
		fatal: make(chan error, 1), workers: map[string]*worker{}, faults: map[string]string{},
		paused: func(string) bool { return false },
	}
	p.rules = ruleFinder{processor: p, matched: map[config.HidingRule]bool{}, samples: map[string]*sample{}}
	p.drops = dropReader{processor: p, topics: map[string]*dropTopic{}}
	p.SetBufferBytes(cmp.Or(opts.BufferBytes, defaultBufferBytes))
	if p.topics, p.cluster, err = p.listTopics(ctx); err != nil {
		p.Close()
		return nil, fmt.Errorf("%w; check bootstrap.servers and the security settings", err)
	}
	return p, nil
}

// SetBufferBytes changes Options.BufferBytes, as when other connectors come or go.
func (p *Processor) SetBufferBytes(n int64) { p.budget.total.Store(n) }

// Close releases a Processor that has run or is not going to.
func (p *Processor) Close() {
	p.client.Close()
	p.sink.Close()
}

// Run mirrors the connector's topics until ctx ends. It then finishes or cancels the writes in flight, and leaves
// the group. A fault of one topic stops only that topic, and shows in Status. Run may be called once.
func (p *Processor) Run(ctx context.Context) (err error) {
	topics := p.topicNames()
	if err := p.reportMissing(topics); err != nil {
		return err
	}
	if p.opts.Once {
		if p.bounds, err = p.stableEnds(ctx, topics...); err != nil || len(topics) == 0 {
			return err
		}
	}
	if p.fetcher, err = newFetcher(p.connector, &p.budget); err != nil {
		return err
	}
	defer p.fetcher.client.Close()
	if err := p.join(topics); err != nil {
		return err
	}

	// These outlive ctx, for the writes that are being finished.
	services, stopServices := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	for _, service := range []func(context.Context){p.fetcher.run, p.watchTopics, p.watchEnds, p.watchAges, p.watchGroup} {
		running.Go(func() { service(services) })
	}
	err = p.await(ctx)
	p.leave(services)
	stopServices()
	running.Wait()
	return err
}

func (p *Processor) await(ctx context.Context) error {
	var poll <-chan time.Time
	if p.opts.Once {
		poll = time.Tick(20 * time.Millisecond)
	}
	var elsewhere elsewhere
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-p.fatal:
			return err
		case <-poll:
			if done, err := p.ranOnce(ctx, &elsewhere); done {
				return err
			}
		}
	}
}

// Status returns the state of each topic that matches. It sends no request.
func (p *Processor) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := Status{Name: p.connector.Name, BufferBytes: p.budget.batchBytes.Load(), Topics: []TopicStatus{}}
	if faults := slices.Sorted(maps.Values(p.faults)); len(faults) > 0 {
		s.Error = strings.Join(faults, "; ")
	}
	for _, topic := range slices.Sorted(maps.Keys(p.topics)) {
		if w := p.workers[topic]; w != nil {
			s.Topics = append(s.Topics, w.status.snapshot())
			if in := w.inbox.Load(); in != nil {
				s.BufferBytes += in.heldBytes()
			}
		} else {
			s.Topics = append(s.Topics, TopicStatus{Topic: topic, State: Unassigned, Target: p.topics[topic].target})
		}
	}
	return s
}

// report records whether one of the connector's activities is failing.
func (p *Processor) report(activity string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_, failing := p.faults[activity]
	switch {
	case err != nil && !p.closing:
		if p.faults[activity] = err.Error(); !failing {
			p.log.Warn("held up; trying again", "error", err)
		}
	case failing:
		delete(p.faults, activity)
		p.log.Info("no longer held up", "in", activity)
	}
}

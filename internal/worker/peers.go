package worker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
)

const (
	// reportInterval is how often a worker tells the others its status. After peerTimeout they take it to be gone.
	reportInterval = 2 * time.Second
	peerTimeout    = 5 * reportInterval
	// messageFormat is the version of the status topic's records. They are of use for seconds, so none is migrated.
	messageFormat = 1
)

// message is a value of the status topic: a report, a request or an answer.
type message struct {
	Format int    `json:"lakesink"`
	From   string `json:"from"`
	To     string `json:"to,omitempty"`
	ID     string `json:"id,omitempty"` // of a request, and of its answer

	Report  *report  `json:"report,omitempty"`
	Leaving bool     `json:"leaving,omitempty"`
	Request *request `json:"request,omitempty"`
	Answer  *answer  `json:"answer,omitempty"`
}

type answer struct {
	Result  json.RawMessage `json:"result,omitempty"`
	Refusal *Refusal        `json:"refusal,omitempty"`
	// Sealed takes the place of Result in the topic, if there is a key: the statements in a history can hold values.
	Sealed []byte `json:"sealed,omitempty"`
}

func (a *answer) outcome() (json.RawMessage, error) {
	if a.Refusal != nil {
		return nil, a.Refusal
	}
	return a.Result, nil
}

// peers is how a worker talks to the others. It goes through Kafka, so workers need no route to each other and no
// credentials for each other. Without a status topic there are none.
type peers struct {
	id      string // this worker's
	log     *slog.Logger
	keys    func() keyring
	report  func() report
	perform func(context.Context, request) *answer

	topic *topic
	wake  signal // has the status reported now
	leave func()

	mu      sync.Mutex
	reports map[string]report
	waiting map[string]chan *answer
}

func newPeers(id, statusTopic string, keys func() keyring, log *slog.Logger) *peers {
	p := &peers{id: id, keys: keys, log: log, wake: newSignal(), leave: func() {}}
	p.reports, p.waiting = map[string]report{}, map[string]chan *answer{}
	if statusTopic != "" {
		p.topic = &topic{name: statusTopic, log: log, apply: p.receive}
	}
	return p
}

func (p *peers) join(ctx context.Context, file *config.File) error {
	if p.topic == nil {
		return nil
	}
	const tenMinutes = "600000"
	if err := p.topic.open(ctx, file, map[string]string{"retention.ms": tenMinutes, "segment.ms": tenMinutes}, true); err != nil {
		return err
	}
	reporting, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { p.keepReporting(reporting) })
	p.leave = func() {
		stop()
		running.Wait()
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = p.send(ctx, message{Leaving: true}) // the others will notice the silence
	}
	return nil
}

func (p *peers) close() {
	p.leave()
	p.topic.close()
}

func (p *peers) keepReporting(ctx context.Context) {
	for failing := false; ctx.Err() == nil; {
		err := p.send(ctx, message{Report: new(p.report())})
		if err != nil && !failing && ctx.Err() == nil {
			p.log.Warn("the other workers cannot see this one's status", "error", err)
		}
		failing = err != nil
		time.Sleep(100 * time.Millisecond) // however often it is woken
		select {
		case <-ctx.Done():
		case <-p.wake:
		case <-time.After(reportInterval):
		}
	}
}

func (p *peers) send(ctx context.Context, m message) error {
	m.Format, m.From = messageFormat, p.id
	value, err := json.Marshal(m)
	if err == nil {
		_, err = p.topic.write(ctx, m.From, value)
	}
	return err
}

func (p *peers) receive(r *kgo.Record) {
	var m message
	if string(r.Key) == p.id {
		return
	}
	if err := json.Unmarshal(r.Value, &m); err != nil || m.Format != messageFormat || m.To != "" && m.To != p.id {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case m.Leaving:
		delete(p.reports, m.From)
	case m.Report != nil:
		if known, ok := p.reports[m.From]; !ok || known.Started != m.Report.Started {
			p.wake.notify() // it has not heard from us yet
		}
		m.Report.received = time.Now()
		p.reports[m.From] = *m.Report
	case m.Request != nil:
		go p.serve(m)
	case m.Answer != nil && p.waiting[m.ID] != nil:
		p.waiting[m.ID] <- m.Answer
		delete(p.waiting, m.ID)
	}
}

func (p *peers) serve(m message) {
	// A worker that was frozen must not act on a request that has long been given up.
	ctx, cancel := context.WithDeadline(context.Background(), m.Request.Deadline)
	defer cancel()
	if ctx.Err() != nil {
		return
	}
	a := p.perform(ctx, *m.Request)
	if keys := p.keys(); len(keys) > 0 && a.Result != nil {
		a.Result, a.Sealed = nil, keys.seal(a.Result, []byte(m.ID))
	}
	// With the report first, whoever asked sees the effect.
	err := p.send(ctx, message{Report: new(p.report())})
	if err == nil {
		err = p.send(ctx, message{To: m.From, ID: m.ID, Answer: a})
	}
	if err != nil {
		p.log.Warn("a request was not answered", "from", m.From, "error", err)
	}
}

// others returns the latest report of each of the other workers.
func (p *peers) others() map[string]report {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.reports, func(_ string, r report) bool { return time.Since(r.received) > peerTimeout })
	return maps.Clone(p.reports)
}

// ask sends a request to another worker, and waits for its answer for as long as that worker lives.
func (p *peers) ask(ctx context.Context, to string, r request) (json.RawMessage, error) {
	id, answered := rand.Text(), make(chan *answer, 1)
	p.mu.Lock()
	p.waiting[id] = answered
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.waiting, id)
	}()
	if err := p.send(ctx, message{To: to, ID: id, Request: &r}); err != nil {
		return nil, err
	}
	for check := time.Tick(200 * time.Millisecond); ; {
		select {
		case a := <-answered:
			if a.Sealed == nil {
				return a.outcome()
			}
			result, key := p.keys().open(a.Sealed, []byte(id))
			if key < 0 {
				return nil, refuse(Conflict, "worker %s did as asked, but sealed its answer with a key that this worker lacks: "+
					"add it to config.storage.key", to)
			}
			return result, nil
		case <-ctx.Done():
			return nil, refuse(Unavailable, "worker %s has not answered; see the status for whether it did as asked", to)
		case <-check:
			if _, lives := p.others()[to]; !lives {
				return nil, refuse(peerGone, "worker %s went away before it answered; see the status for whether it did as asked", to)
			}
		}
	}
}

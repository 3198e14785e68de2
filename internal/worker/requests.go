package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/sink"
)

// Action is something that one worker does at the request of any.
type Action string

// The actions on a topic, which its owner takes.
const (
	Retry       Action = "retry"
	Skip        Action = "skip"
	Rewind      Action = "rewind"
	Replay      Action = "replay"
	Complete    Action = "complete"
	Accept      Action = "accept"
	Sweep       Action = "sweep"
	History     Action = "history"
	DeadLetters Action = "dead-letters"
)

// The actions on a worker.
const (
	settle        Action = "settle" // follow the config topic as it is now
	restart       Action = "restart"
	restartFailed Action = "restart-failed"
	setLevel      Action = "set-level"
)

// Arguments are those of an action on a topic.
type Arguments struct {
	Record processor.Place `json:"record,omitzero"` // to skip
	To     time.Time       `json:"to,omitzero"`     // of a rewind; zero is the start
	Keep   bool            `json:"keep,omitempty"`  // a sweep removes no rows
}

// Rewound is the result of a rewind.
type Rewound struct {
	Records int64 `json:"records"` // that will be read again
}

// Swept is the result of a sweep.
type Swept struct {
	Removed int64 `json:"removed"` // rows
}

type request struct {
	Action    Action `json:"action"`
	Connector string `json:"connector,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Arguments
	Holder   string     `json:"holder,omitempty"`
	Level    slog.Level `json:"level,omitempty"`
	Deadline time.Time  `json:"deadline"`
}

// patience allows for a write in flight that has to be cancelled. Those that may wake a warehouse, or read a topic, get more.
func (a Action) patience() time.Duration {
	if a == Replay || a == Sweep || a == Complete || a == Accept {
		return 30 * time.Minute
	}
	return 90 * time.Second
}

// ownerWait is how long a request waits for a topic that is between owners.
const ownerWait = 5 * time.Second

// Act has a topic's owner take an action, and returns its result as JSON, if it has one.
func (w *Worker) Act(ctx context.Context, name, topic string, action Action, args Arguments) (json.RawMessage, error) {
	for began := time.Now(); ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		t, err := w.TopicStatus(name, topic)
		if err != nil {
			return nil, err
		}
		if t.Worker != "" {
			result, err := w.ask(ctx, t.Worker, request{Action: action, Connector: name, Topic: topic, Arguments: args})
			if KindOf(err) != elsewhere {
				return result, err
			}
		}
		if time.Since(began) > ownerWait {
			break
		}
	}
	return nil, w.unowned(topic)
}

func (w *Worker) unowned(topic string) error {
	if w.peers.topic == nil {
		return refuse(Conflict, "this worker does not have the topic %s. Ask the one that does, or set status.storage.topic on all of them", topic)
	}
	return refuse(Conflict, "no worker has the topic %s just now; try again when the status shows one", topic)
}

// PauseTopic pauses or resumes one topic, and returns once every worker follows.
func (w *Worker) PauseTopic(ctx context.Context, name, topic string, paused bool) error {
	t, err := w.TopicStatus(name, topic)
	if c, _ := w.lookUp(name); err != nil && (paused || !slices.Contains(c.paused, topic)) {
		return err
	}
	if paused && !w.Editable() && t.Worker != w.id {
		return refuse(Conflict, "this worker does not have the topic %s, and without config.storage.topic it cannot pause it on another", topic)
	}
	err = w.changeState(ctx, name, func(r *record) {
		if r.Paused = slices.DeleteFunc(r.Paused, func(other string) bool { return other == topic }); paused {
			r.Paused = slices.Sorted(slices.Values(append(r.Paused, topic)))
		}
	})
	if err != nil {
		return err
	}
	return w.askAll(ctx, request{Action: settle, Connector: name})
}

// Restart restarts a connector on the given workers, or on all. With onlyFailed, it leaves alone what is running
// and retries the topics that have stopped.
func (w *Worker) Restart(ctx context.Context, name string, onlyFailed bool, workers ...string) error {
	if _, err := w.lookUp(name); err != nil {
		return err
	}
	r := request{Action: restart, Connector: name}
	if onlyFailed {
		r.Action = restartFailed
	}
	return w.askAll(ctx, r, workers...)
}

// askAll asks the given workers, or all, side by side. One that has ended needs to do nothing.
func (w *Worker) askAll(ctx context.Context, r request, workers ...string) error {
	if len(workers) == 0 {
		workers = append(slices.Collect(maps.Keys(w.peers.others())), w.id)
	}
	errs := make([]error, len(workers))
	var asking sync.WaitGroup
	for i, id := range workers {
		asking.Go(func() {
			if _, err := w.ask(ctx, id, r); KindOf(err) != gone && KindOf(err) != NotFound {
				errs[i] = err
			}
		})
	}
	asking.Wait()
	return cmp.Or(errs...)
}

func (w *Worker) ask(ctx context.Context, id string, r request) (_ json.RawMessage, err error) {
	r.Deadline = time.Now().Add(r.Action.patience())
	ctx, cancel := context.WithDeadline(ctx, r.Deadline)
	defer cancel()
	var a *answer
	if id == w.id {
		a = w.perform(ctx, r)
		w.peers.poke()
	} else if a, err = w.peers.ask(ctx, id, r); err != nil {
		return nil, err
	}
	if a.Refusal != nil {
		return nil, a.Refusal
	}
	return a.Result, nil
}

// perform does here what some worker has asked for.
func (w *Worker) perform(ctx context.Context, r request) *answer {
	var a answer
	result, err := w.do(ctx, r)
	if err == nil && result != nil {
		a.Result, err = json.Marshal(result)
	}
	switch {
	case err == nil:
	case errors.Is(err, processor.ErrElsewhere):
		a.Refusal = &Refusal{elsewhere, err.Error()}
	case errors.Is(err, sink.ErrPassing):
		a.Refusal = &Refusal{Unavailable, err.Error()}
	default:
		a.Refusal = &Refusal{cmp.Or(KindOf(err), Conflict), err.Error()}
	}
	return &a
}

func (w *Worker) do(ctx context.Context, r request) (any, error) {
	switch r.Action {
	case setLevel:
		w.levels.set(r.Level)
		return nil, nil
	case hold, release:
		return nil, w.holdHere(ctx, r)
	case settle:
		if err := w.store.catchUp(ctx); err != nil {
			return nil, err
		}
		w.reconcile()
	}
	c, err := w.lookUp(r.Connector)
	if err != nil {
		return nil, err
	}
	running, _ := c.task.state()
	switch {
	case r.Action == settle:
		return nil, c.task.settle(ctx)
	case r.Action == restart, r.Action == restartFailed && running == nil:
		c.task.stop()
		w.forgetStale()
		w.reconcile()
		return nil, nil
	case r.Action == restartFailed:
		for _, t := range running.Status().Topics {
			if t.State == processor.Stopped {
				_ = running.Retry(t.Topic) // it fails only if the topic has moved, which retries it too
			}
		}
		return nil, nil
	case running == nil:
		return nil, processor.ErrElsewhere
	case r.Action == Retry:
		return nil, running.Retry(r.Topic)
	}
	p, ok := running.(*processor.Processor)
	if !ok {
		return nil, refuse(Invalid, "%s is for sink connectors only", r.Action)
	}
	return doToTopic(ctx, p, r)
}

func doToTopic(ctx context.Context, p *processor.Processor, r request) (any, error) {
	switch r.Action {
	case Skip:
		return nil, p.Skip(r.Topic, r.Record)
	case Rewind:
		records, err := p.Rewind(ctx, r.Topic, r.To)
		return Rewound{records}, err
	case Replay:
		return p.ReplayDeadLetters(ctx, r.Topic)
	case Complete:
		return nil, p.MarkComplete(ctx, r.Topic)
	case Accept:
		return nil, p.Accept(ctx, r.Topic)
	case Sweep:
		removed, err := p.Sweep(ctx, r.Topic, r.Keep)
		return Swept{removed}, err
	case History:
		return p.History(r.Topic)
	case DeadLetters:
		return p.DeadLetters(ctx, r.Topic)
	}
	return nil, refuse(Invalid, "this worker cannot %s; upgrade it", r.Action)
}

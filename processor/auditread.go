package processor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// auditChunk is how many events of a partition are handed to the merge at once.
const auditChunk = 256

// Scan visits the changes between two lists of offsets, in no order across partitions, until visit returns false.
// It returns how many records it passed over because they cannot be decoded.
func (a *Audit) Scan(ctx context.Context, from, to []int64, visit func(*sink.Event) (bool, error)) (bad int64, err error) {
	from = append(slices.Clone(from), make([]int64, max(0, len(to)-len(from)))...)
	err = a.decode(ctx, a.topic, from, to, func(e *event) error {
		if e.err != nil {
			bad++
		}
		if e.Op == schema.Ignore {
			return nil
		}
		more, err := visit(&e.Event)
		if err == nil && !more {
			return errEnough
		}
		return err
	})
	return bad, err
}

// latestDepth is how many of a partition's last records are tried for a change, past tombstones and markers.
const latestDepth = 8

// Latest visits the last changes that a Debezium connector, named by its topic prefix, has taken from its database's
// log, until visit returns false. It looks in our topics and in those that have the prefix, if they have had records
// since about some time.
func (a *Audit) Latest(ctx context.Context, prefix string, since time.Time, visit func(*sink.Event) bool) error {
	p := a.processor
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	all, err := p.admin.ListTopics(request)
	if err != nil {
		return kafkaFault(err)
	}
	topics := slices.DeleteFunc(all.Names(), func(name string) bool {
		return name != a.topic && !p.connector.Matches(name) && !strings.HasPrefix(name, prefix+".")
	})
	// A topic that cannot be read is no evidence, and no fault. Records have their producer's clock, which may be behind.
	recent, _ := p.admin.ListOffsetsAfterMilli(request, since.Add(-time.Minute).UnixMilli(), topics...)
	ends, _ := p.admin.ListCommittedOffsets(request, topics...)
	enough := false
	for topic, partitions := range ends {
		from, to := make([]int64, len(partitions)), make([]int64, len(partitions))
		for i := range to {
			first, _ := recent.Lookup(topic, int32(i))
			to[i] = partitions[int32(i)].Offset
			from[i] = max(first.Offset, to[i]-latestDepth)
		}
		if slices.Equal(from, to) {
			continue
		}
		_ = a.decode(ctx, topic, from, to, func(e *event) error {
			streamed := e.Op != schema.Ignore && e.Op != schema.Read && !e.Position.IsZero()
			if enough = streamed && e.Source.Name == prefix && !visit(&e.Event); enough {
				return errEnough
			}
			return nil
		})
		if enough {
			break
		}
	}
	return ctx.Err()
}

func (a *Audit) decode(ctx context.Context, topic string, from, to []int64, visit func(*event) error) error {
	decoder := pipeline{decoder: a.decoders.New()}
	return a.processor.scan(ctx, topic, from, to, func(r *kgo.Record) error {
		events, err := decoder.decode(ctx, []*kgo.Record{r})
		if err != nil {
			return err
		}
		return visit(events[0])
	})
}

// Replay visits the changes that were applied between two moments, or from the topic's start if since is nil. They
// come in a worker's order, and without those that it drops. If e is the Delete of a key change, moved is its Insert.
// It returns how many records could not be decoded.
func (a *Audit) Replay(ctx context.Context, since, until *Progress, visit func(e, moved *sink.Event) error) (bad int64, err error) {
	ctx, stop := context.WithCancel(ctx)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()

	n := len(until.Applied)
	state, from := checkpoint{partitions: make([]partitionState, n)}, make([]int64, n)
	if since != nil {
		earlier := since.at.clone()
		copy(state.partitions, earlier.partitions)
		copy(from, since.Applied)
		state.Floors = earlier.Floors
	}
	m := merge{lanes: make([]lane, n), state: &state, replaying: true, truncates: slices.Contains(a.settings.Operations, "truncate")}
	chunks, failures := make([]chan []*event, n), make([]error, n)
	for i := range n {
		m.lanes[i].limit, chunks[i] = until.Applied[i], make(chan []*event, 1)
		readers.Go(func() {
			defer close(chunks[i])
			to := make([]int64, n)
			to[i] = until.Applied[i]
			failures[i] = a.decodeChunks(ctx, from, to, chunks[i])
		})
	}

	for {
		if u, ok := m.next(time.Time{}); ok {
			if u.event.err != nil {
				bad++
			}
			if err := m.replay(u, visit); err != nil {
				return bad, err
			}
			continue
		}
		if _, drained := m.progress(); drained {
			return bad, nil
		}
		i := m.hungriest()
		if i < 0 {
			return bad, errors.New("the topic's partitions cannot be put in order")
		}
		l := &m.lanes[i]
		if events, open := <-chunks[i]; open {
			l.events, l.fetched = append(l.events, events...), events[len(events)-1].Offset+1
		} else if l.fetched = l.limit; failures[i] != nil {
			return bad, failures[i]
		}
	}
}

func (a *Audit) decodeChunks(ctx context.Context, from, to []int64, out chan<- []*event) error {
	var chunk []*event
	send := func() error {
		select {
		case out <- chunk:
			chunk = nil
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := a.decode(ctx, a.topic, from, to, func(e *event) error {
		if chunk = append(chunk, e); len(chunk) < auditChunk {
			return nil
		}
		return send()
	})
	if err != nil || len(chunk) == 0 {
		return err
	}
	return send()
}

// hungriest returns the lane with the fewest events among those that have more to come, or -1.
func (m *merge) hungriest() int {
	best := -1
	for i := range m.lanes {
		if l := &m.lanes[i]; !l.caughtUp() && (best < 0 || len(l.events) < len(m.lanes[best].events)) {
			best = i
		}
	}
	return best
}

// replay takes a unit, and visits it if it counts. Its rules are those of builder.add.
func (m *merge) replay(u unit, visit func(e, moved *sink.Event) error) (err error) {
	switch e := u.event; {
	case e.Op == schema.Ignore, m.repeats(e), m.state.belowFloor(e):
	case e.Op == schema.Truncate:
		_, again := m.state.overtaken(e)
		if m.state.addFloor(e); again {
			m.state.expectAgain(e)
		}
		err = visit(&e.Event, nil)
	case u.partner != nil:
		err = visit(&e.Event, &u.partner.Event)
	default:
		err = visit(&e.Event, nil)
	}
	if m.take(u.event); u.partner != nil {
		m.take(u.partner)
	}
	return err
}

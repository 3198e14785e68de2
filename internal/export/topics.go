package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Topics writes Debezium's records to Kafka, and keeps the positions in a state file. Each part is one transaction.
//
// The file cannot join that transaction. So before the commit it notes the place of one of the part's records, and a
// run that finds such a note asks the topic whether that record was committed.
type Topics struct {
	*State
	*brokers
	producers sync.Map // by run; each table has its own, so that one that fails stops no other
}

// committing is a part whose transaction may or may not have been committed. It is stored data.
type committing struct {
	Part      int   `json:"part"`
	Rows      int64 `json:"rows"`
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

// NewTopics connects to the brokers.
func NewTopics(ctx context.Context, state *State, opts TopicOptions, kafka ...kgo.Opt) (*Topics, error) {
	b, err := connect(ctx, opts, kafka)
	if err != nil {
		return nil, err
	}
	return &Topics{State: state, brokers: b}, nil
}

// Close ends the connection. The state stays open.
func (t *Topics) Close() { t.admin.Close() }

// producer has the same id in each run of one export, so that a run aborts what a killed one left open.
func (t *Topics) producer(ctx context.Context, r *run) (*producer, error) {
	if p, ok := t.producers.Load(r); ok {
		return p.(*producer), nil
	}
	id := "lakesink-export-" + digestOf(r.client.Host(), r.spec.Name(), r.selection())
	p, err := t.newProducer(ctx, id, max(8<<20, 2*int(t.largestBatch(t.topic(r.spec)))))
	if err == nil {
		t.producers.Store(r, p)
	}
	return p, err
}

func (t *Topics) release(r *run) {
	if p, ok := t.producers.LoadAndDelete(r); ok {
		p.(*producer).client.Close()
	}
}

func (t *Topics) write(ctx context.Context, r *run, p *part) error {
	if p.rows.Count == 0 {
		return r.advance(ctx, p, t.save)
	}
	producer, err := t.producer(ctx, r)
	if err != nil {
		return err
	}
	err = producer.transact(ctx, func(s *sender) error {
		if err := producer.sendPart(ctx, r, p, t.topic(r.spec), s); err != nil {
			return err
		}
		if err := s.flush(ctx); err != nil {
			return err
		}
		last := s.last.Load()
		err := r.amend(ctx, t.save, func(pending *plan) {
			pending.Committing = &committing{p.index, p.rows.Count, last.Partition, last.Offset}
		})
		if err != nil {
			return err
		}
		return producer.commit(ctx, s)
	})
	if err != nil {
		return err
	}
	return r.advance(ctx, p, t.save)
}

// load settles a part that an earlier run was committing.
func (t *Topics) load(ctx context.Context, r *run) (Position, error) {
	position, err := t.State.load(ctx, r)
	if err != nil || position.Pending == nil || position.Pending.Committing == nil || position.Pending.Digest != r.digest() {
		return position, err
	}
	if err := t.open(ctx, r); err != nil {
		return position, err
	}
	if _, err := t.producer(ctx, r); err != nil {
		return position, err
	}
	pending, part := *position.Pending, position.Pending.Committing
	committed, err := t.isCommitted(ctx, t.topic(r.spec), part)
	if err != nil {
		return position, kafkaFault(fmt.Errorf("read %s to learn whether the interrupted run committed its last part: %w", t.topic(r.spec), err))
	}
	if pending.Committing = nil; committed {
		pending.markDone(part.Part, part.Rows)
	}
	position.Pending = &pending
	return position, t.save(ctx, r.spec.Name(), position)
}

// isCommitted is false for a record that has expired, whose part is then sent again rather than lost.
func (t *Topics) isCommitted(ctx context.Context, topic string, part *committing) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	ends, err := kadm.NewClient(t.admin).ListEndOffsets(ctx, topic)
	if err = cmp.Or(err, ends.Error()); err != nil || ends[topic][part.Partition].Offset <= part.Offset {
		return false, err
	}
	client, err := kgo.NewClient(append(t.options(), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(200*time.Millisecond), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {part.Partition: kgo.NewOffset().At(part.Offset)}}))...)
	if err != nil {
		return false, err
	}
	defer client.Close()
	for { // if the record was aborted, the marker that says so comes first
		fetches := client.PollRecords(ctx, 1)
		for r := range fetches.RecordsAll() {
			return r.Offset == part.Offset, nil
		}
		if err := fetches.Err(); errors.Is(err, kerr.OffsetOutOfRange) {
			return false, nil
		} else if err != nil {
			return false, err
		}
	}
}

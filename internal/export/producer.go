package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	transactionTimeout = 10 * time.Minute // brokers allow 15 by default
	// longestStep is when a part that is still being sent commits what it has, without its position, rather than never end.
	longestStep = 6 * time.Minute
)

// producer writes transactions, one at a time.
type producer struct {
	client *kgo.Client

	turn   chan struct{} // is held during a transaction
	broken chan struct{}
	fault  error // is set before broken is closed
}

// newProducer fences every earlier producer of the id. Once it returns, their last transaction has ended one way or the other.
func (b *brokers) newProducer(ctx context.Context, id string, bufferBytes int) (*producer, error) {
	client, err := kgo.NewClient(append(b.options(), kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout),
		kgo.MaxBufferedBytes(bufferBytes), kgo.RecordDeliveryTimeout(deliveryTimeout), kgo.ProducerBatchMaxBytesFn(b.largestBatch))...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	if _, _, err = client.ProducerID(ctx); err != nil {
		client.Close()
		return nil, kafkaFault(fmt.Errorf("begin as the transactional producer %s: %w; check that the brokers take transactions, and that this user may write with that id", id, err))
	}
	return &producer{client: client, turn: make(chan struct{}, 1), broken: make(chan struct{})}, nil
}

// sendPart sends a part's records in the open transaction, and leaves that open.
func (t *producer) sendPart(ctx context.Context, r *run, p *part, topic string, s *sender) error {
	began := time.Now()
	e := &envelopes{run: r, part: p, topic: topic}
	e.send = func(key, value []byte) error {
		if time.Since(began) >= longestStep {
			r.warn("one query's rows take too long for one transaction, so a crash would send some again; lower %s, or set %s", r.option("query-rows"), r.option("split-key"))
			if err := t.commit(ctx, s); err != nil {
				return err
			}
			if err := t.orBreak(t.client.BeginTransaction()); err != nil {
				return err
			}
			began = time.Now()
		}
		return s.send(ctx, &kgo.Record{Topic: topic, Key: key, Value: value})
	}
	if err := r.copyRows(ctx, p, e); err != nil {
		return err
	}
	return e.Close()
}

// Broken is closed once a transaction has failed in a way that leaves the positions in doubt. Open another.
func (t *producer) Broken() <-chan struct{} { return t.broken }

// Fault says why it is broken, or is nil.
func (t *producer) Fault() error {
	select {
	case <-t.broken:
		return t.fault
	default:
		return nil
	}
}

func (t *producer) commit(ctx context.Context, s *sender) error {
	if err := s.flush(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return t.orBreak(t.client.EndTransaction(ctx, kgo.TryCommit))
}

// transact begins a transaction, which fill must commit, and aborts it if fill fails.
func (t *producer) transact(ctx context.Context, fill func(*sender) error) error {
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if t.Fault() != nil {
		return passing{errors.New("the producer is starting again")}
	}
	if err := t.orBreak(t.client.BeginTransaction()); err != nil {
		return err
	}
	s := &sender{client: t.client}
	err := fill(s)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		// After a record that was refused, this producer may have been fenced.
		refused := s.err()
		aborting := t.client.AbortBufferedRecords(ctx)
		if aborting == nil {
			aborting = t.client.EndTransaction(ctx, kgo.TryAbort)
		}
		_ = t.orBreak(cmp.Or(refused, aborting))
	}
	return err
}

// orBreak is called with the turn held.
func (t *producer) orBreak(err error) error {
	if err == nil {
		return nil
	}
	if t.Fault() == nil {
		t.fault = err
		close(t.broken)
	}
	return kafkaFault(fmt.Errorf("the transaction failed: %w", err))
}

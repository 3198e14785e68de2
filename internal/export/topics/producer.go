package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/kafka"
)

const (
	transactionTimeout = 10 * time.Minute // brokers allow 15 by default
	// longestStep is when a part that is still being sent commits what it has, without its position, rather than never end.
	longestStep = 6 * time.Minute
)

// producer writes transactions, one at a time.
type producer struct {
	client *kafka.Client

	turn   chan struct{} // is held during a transaction
	broken chan struct{} // is closed once a transaction has failed in a way that leaves its outcome in doubt
	fault  error         // is set before broken is closed
}

// newProducer fences every earlier producer of the id. Once it returns, their last transaction has ended one way or the other.
func (b *brokers) newProducer(ctx context.Context, id string, bufferBytes int) (*producer, error) {
	client, err := b.cluster.NewClient(kgo.TransactionalID(id), kgo.TransactionTimeout(transactionTimeout),
		kgo.MaxBufferedBytes(bufferBytes), kgo.RecordDeliveryTimeout(deliveryTimeout), kgo.ProducerBatchMaxBytesFn(b.largestBatch))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	if _, _, err := client.ProducerID(ctx); err != nil {
		client.Close()
		return nil, kafka.Classify(fmt.Errorf("begin as the transactional producer %s: %w; "+
			"check that the brokers take transactions, and that this user may write with that id", id, err))
	}
	return &producer{client: client, turn: make(chan struct{}, 1), broken: make(chan struct{})}, nil
}

// err says why it is broken, or is nil.
func (p *producer) err() error {
	select {
	case <-p.broken:
		return p.fault
	default:
		return nil
	}
}

// transact begins a transaction, which fill must commit, and aborts it if fill fails.
func (p *producer) transact(ctx context.Context, fill func(*transaction) error) error {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if p.err() != nil {
		return kafka.Classify(errors.New("the producer is starting again"))
	}
	if err := p.orBreak(p.client.BeginTransaction()); err != nil {
		return err
	}
	tx := &transaction{producer: p}
	err := fill(tx)
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		// After a record that was refused, this producer may have been fenced.
		refused := tx.err()
		aborting := p.client.AbortBufferedRecords(ctx)
		if aborting == nil {
			aborting = p.client.EndTransaction(ctx, kgo.TryAbort)
		}
		_ = p.orBreak(cmp.Or(refused, aborting))
	}
	return err
}

// orBreak marks the producer as broken if there is an error. It is called with the turn held.
func (p *producer) orBreak(err error) error {
	if err == nil {
		return nil
	}
	if p.err() == nil {
		p.fault = err
		close(p.broken)
	}
	return kafka.Classify(fmt.Errorf("the transaction failed: %w", err))
}

// transaction produces records without waiting for each, and keeps the first failure.
type transaction struct {
	producer *producer
	pending  sync.WaitGroup
	failure  atomic.Pointer[error]
	last     atomic.Pointer[kgo.Record] // that was acknowledged
}

func (tx *transaction) send(ctx context.Context, r *kgo.Record) error {
	tx.pending.Add(1)
	tx.producer.client.Produce(ctx, r, tx.answered)
	return tx.err()
}

func (tx *transaction) answered(r *kgo.Record, err error) {
	defer tx.pending.Done()
	if errors.Is(err, kerr.MessageTooLarge) {
		err = fmt.Errorf("%w. A record has %d bytes: raise the topic's max.message.bytes, or leave the column out",
			err, len(r.Key)+len(r.Value))
	}
	if err != nil {
		tx.failure.CompareAndSwap(nil, new(kafka.Classify(fmt.Errorf("write to the topic %s: %w", r.Topic, err))))
		return
	}
	tx.last.Store(r)
}

func (tx *transaction) err() error {
	if err := tx.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// flush waits for the brokers to answer for every record.
func (tx *transaction) flush(ctx context.Context) error {
	answered := make(chan struct{})
	go func() {
		tx.pending.Wait()
		close(answered)
	}()
	select {
	case <-answered:
		return tx.err()
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(deliveryTimeout):
		return kafka.Classify(fmt.Errorf("the brokers have not acknowledged the records in %s", deliveryTimeout))
	}
}

func (tx *transaction) commit(ctx context.Context) error {
	if err := tx.flush(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return tx.producer.orBreak(tx.producer.client.EndTransaction(ctx, kgo.TryCommit))
}

func (tx *transaction) commitAndBegin(ctx context.Context) error {
	if err := tx.commit(ctx); err != nil {
		return err
	}
	return tx.producer.orBreak(tx.producer.client.BeginTransaction())
}

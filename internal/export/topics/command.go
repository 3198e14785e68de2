package topics

import (
	"context"
	"fmt"

	"github.com/lakesink/lakesink/internal/export"
	"github.com/lakesink/lakesink/internal/kafka"
)

// Command is the destination of an export whose positions are in a file. The file cannot join a transaction, so before
// each commit it gets the place of one of the part's records, which the next run can look up in the topic.
type Command struct{ *brokers }

// NewCommand connects to the brokers.
func NewCommand(ctx context.Context, cluster kafka.Cluster, opts Options) (*Command, error) {
	b, err := connect(ctx, cluster, opts)
	if err != nil {
		return nil, err
	}
	return &Command{b}, nil
}

// Close ends the connection.
func (c *Command) Close() { c.admin.Close() }

// Open implements export.Destination.
func (c *Command) Open(t *export.Table) export.Writer {
	return &commandWriter{topicWriter: topicWriter{brokers: c.brokers, table: t}}
}

// commandWriter has a producer of its own, so that a table that fails stops no other.
type commandWriter struct {
	topicWriter
	producer *producer // nil until it is needed
}

// startProducer uses the same id in each run of one export, so that a run aborts what a killed one left open.
func (w *commandWriter) startProducer(ctx context.Context) (err error) {
	if t := w.table; w.producer == nil {
		id := "lakesink-export-" + export.Digest(t.Host, t.Spec.Name(), t.Selection())
		w.producer, err = w.brokers.newProducer(ctx, id, max(8<<20, 2*int(w.brokers.largestBatch(t.Target.Keyed))))
	}
	return err
}

func (w *commandWriter) Write(ctx context.Context, part export.Part) error {
	if part.Count == 0 {
		return nil
	}
	if err := w.startProducer(ctx); err != nil {
		return err
	}
	return w.producer.transact(ctx, func(tx *transaction) error {
		if err := w.send(ctx, tx, part); err != nil {
			return err
		}
		if err := tx.flush(ctx); err != nil {
			return err
		}
		last := tx.last.Load()
		if err := part.Prepare(export.Receipt{Partition: last.Partition, Offset: last.Offset}); err != nil {
			return err
		}
		return tx.commit(ctx)
	})
}

// Committed implements export.Recoverer.
func (w *commandWriter) Committed(ctx context.Context, r export.Receipt) (bool, error) {
	topic := w.table.Target.Keyed
	if err := w.brokers.ensure(ctx, topic); err != nil {
		return false, err
	}
	if err := w.startProducer(ctx); err != nil {
		return false, err
	}
	committed, err := w.brokers.hasRecord(ctx, kafka.Partition{Topic: topic, Number: r.Partition}, r.Offset)
	if err != nil {
		return false, fmt.Errorf("read %s to learn whether the interrupted run committed its last part: %w", topic, err)
	}
	return committed, nil
}

func (w *commandWriter) Close() {
	if w.producer != nil {
		w.producer.client.Close()
	}
}

package sink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

const mendAttempts = 4

// Mending is rows for an existing table that come from outside its topic.
type Mending struct {
	Table        databricks.Name
	Columns, Key []string // by the table's names; no column rule applies
	BatchRows    int

	// Rows calls write for each row, which has each key once. Values are text, as in a Projection. The operation is
	// Update or Delete. After ErrBadRecord, write takes further rows.
	Rows func(write func(schema.Op, schema.Row) error) error
	// Intend is called before every statement, once its rows are staged. It must fail unless nothing else is writing
	// the topic, and whatever writes it next is going to fence the table.
	Intend func(context.Context) error
}

// Mend writes rows as the topic's own batches are written, and where its next owner will fence them. It changes no
// column of the table, and runs no hook.
func (s *Sink) Mend(ctx context.Context, opts FeedOptions, m Mending) error {
	if table, err := s.client.Table(ctx, m.Table); err != nil {
		return err
	} else if table == nil {
		return fmt.Errorf("there is no table %s", m.Table)
	}
	names := opts.Topic.Columns
	opts.Topic = &config.Topic{
		Name: opts.Topic.Name, Mode: opts.Topic.Mode, Target: [3]string{m.Table.Catalog, m.Table.Schema, m.Table.Table},
		Keys: m.Key, Operations: slices.Clone(operationSettings[:]), FlushRows: m.BatchRows, SnapshotRows: m.BatchRows,
		Columns: config.Columns{
			Deleted: names.Deleted, Op: names.Op, OpTime: names.OpTime, ValidFrom: names.ValidFrom, ValidTo: names.ValidTo,
			TopicID: names.TopicID, Partition: names.Partition, Offset: names.Offset,
		},
	}
	// A history table tells its versions apart by their records' places, so these rows get a topic of their own.
	opts.TopicID, opts.Rivals, opts.Warn = "repair-"+newID(), func() []string { return nil }, func(string, string) {}
	f := s.Feed(opts)
	f.mends = true
	if err := m.Intend(ctx); err != nil {
		return err
	}
	if err := f.Begin(ctx, nil, time.Time{}); err != nil {
		return err
	}

	e := Event{Change: schema.Change{Shape: &schema.Shape{}, Source: &schema.Source{}, SourceTime: time.Now().UnixMicro()}}
	for _, name := range m.Columns {
		column := text
		column.Name = name
		e.Shape.Columns = append(e.Shape.Columns, column)
	}
	start := map[int32]int64{0: 0}
	b := f.NewBatch(maps.Clone(start), true)
	defer func() { b.Release(context.WithoutCancel(ctx), false) }()
	flush := func() error {
		err := b.mend(ctx, m.Intend)
		b.Release(context.WithoutCancel(ctx), false)
		start[0] = e.Offset
		b = f.NewBatch(maps.Clone(start), true)
		return err
	}
	err := m.Rows(func(op schema.Op, row schema.Row) error {
		e.Op, e.Row = op, row
		err := ErrCut
		if !b.Full(false) {
			err = b.Add(ctx, &e)
		}
		if errors.Is(err, ErrCut) {
			if err = flush(); err == nil {
				err = b.Add(ctx, &e)
			}
		}
		e.Offset++
		return err
	})
	if err != nil {
		return err
	}
	return flush()
}

func (b *Batch) mend(ctx context.Context, intend func(context.Context) error) (err error) {
	if len(b.Seal().Tables) == 0 {
		return nil
	}
	for range mendAttempts {
		if _, err = b.Stage(ctx); err == nil {
			err = intend(ctx)
		}
		if err == nil {
			err = b.Apply(ctx)
		}
		if !errors.Is(err, ErrPassing) || ctx.Err() != nil {
			break
		}
	}
	return err
}

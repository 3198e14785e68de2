package sink

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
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
	// Replace has each row take the place of all that a mirror has under its key, in one statement.
	Replace bool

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
	table, err := s.client.Table(ctx, m.Table)
	if err != nil {
		return err
	}
	if table == nil {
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
		if stored, _, _ := storedColumn(table, name); floatBits[stored.typ.Kind] > 0 {
			column = schema.Column{Type: stored.typ, Optional: true}
		}
		column.Name = name
		e.Shape.Columns = append(e.Shape.Columns, column)
	}
	start := map[int32]int64{0: 0}
	b := f.NewBatch(maps.Clone(start), true)
	defer func() { b.Release(context.WithoutCancel(ctx), false) }()
	flush := func() error {
		err := b.mend(ctx, m)
		b.Release(context.WithoutCancel(ctx), false)
		start[0] = e.Offset
		b = f.NewBatch(maps.Clone(start), true)
		return err
	}
	err = m.Rows(func(op schema.Op, row schema.Row) (err error) {
		if e.Row, err = readFloats(e.Shape, row); err != nil {
			return err
		}
		e.Op, err = op, ErrCut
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

var floatBits = map[schema.Kind]int{schema.Float: 32, schema.Double: 64}

// readFloats encodes the text of a row's floats. As a source's text, such as 1e+21 or -0, the sink would refuse it.
func readFloats(shape *schema.Shape, row schema.Row) (read schema.Row, _ error) {
	for i, cell := range row.Cells(nil) {
		if c := shape.Columns[i]; cell.State == schema.Present && floatBits[c.Type.Kind] > 0 {
			f, err := strconv.ParseFloat(string(cell.Value), floatBits[c.Type.Kind])
			if err != nil {
				return nil, badRecord("column %s (%s): the value is no number in its range", c.Name, c.Type)
			}
			cell.Value = binary.LittleEndian.AppendUint64(nil, math.Float64bits(f))
		}
		read = appendCell(read, cell)
	}
	return read, nil
}

func (b *Batch) mend(ctx context.Context, m Mending) (err error) {
	if len(b.Seal().Tables) == 0 {
		return nil
	}
	for range mendAttempts {
		if _, err = b.Stage(ctx); err == nil {
			err = m.Intend(ctx)
		}
		if err == nil && m.Replace {
			err = b.replace(ctx)
		} else if err == nil {
			err = b.Apply(ctx)
		}
		if !errors.Is(err, ErrPassing) || ctx.Err() != nil {
			break
		}
	}
	return err
}

// replace is Apply for a Mending that replaces.
func (b *Batch) replace(ctx context.Context) error {
	p := b.parts[0]
	err := preparer{b.feed}.prepare(ctx, p)
	if err == nil {
		_, err = b.write(ctx, p, b.statement(p).replaceRows())
	}
	if err != nil {
		b.noteFailure(p, err)
		return classify(fmt.Errorf("%s: %w", p.name, err))
	}
	return nil
}

// replaceRows reads each staged row twice: one copy deletes the stored rows, and the other matches none and is inserted.
func (s statement) replaceRows() string {
	selects := []string{"two.inserts"}
	var insert assignments
	for _, i := range s.written() {
		selects = append(selects, fmt.Sprintf("%s AS c%d", s.staged(i), i))
		insert.set(s.layout.columns[i].ident(), fmt.Sprint("s.c", i))
	}
	source := s.source(selects, []string{"CROSS JOIN (SELECT 0 AS inserts UNION ALL SELECT 1) AS two"})
	return s.mergeInto(source, append(s.onKey(), "s.inserts = 0"), "WHEN MATCHED THEN DELETE", "WHEN NOT MATCHED AND s.inserts = 1 THEN "+insert.insert())
}

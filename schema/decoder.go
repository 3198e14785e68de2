package schema

import (
	"bytes"
	"context"
	"errors"
	"time"
	"unicode/utf8"

	"github.com/lakesink/lakesink/schema/internal/envelope"
	"github.com/lakesink/lakesink/schema/internal/envelope/debezium"
)

// Record is a Kafka record. A nil Key or Value is Kafka's null.
type Record struct {
	Key, Value []byte
	Headers    []Header
	Time       time.Time
}

// Header is one of a record's headers.
type Header struct {
	Key   string
	Value []byte
}

// Decoder decodes the records of one partition. It is not safe for concurrent use.
type Decoder struct {
	headers debezium.Headers
	values  sideReader
	opener  *envelope.Opener
	keys    keyDecoder
}

// Decode replaces *c with the change that r holds. An error is a *DecodeError if the record is at fault.
// Otherwise it is ErrUnavailable, by errors.Is, or the error of ctx.
func (d *Decoder) Decode(ctx context.Context, r Record, c *Change) error {
	defer d.reset()
	*c = Change{Source: envelope.NoSource}
	if err := d.decodeValue(ctx, &r, c); err != nil {
		return failure(ctx, valueStage, err)
	}
	err := d.finish(ctx, &r, c)
	for i := 0; i < len(c.More) && err == nil; i++ {
		err = d.finish(ctx, &r, &c.More[i])
	}
	return err
}

func failure(ctx context.Context, stage string, err error) error {
	if errors.Is(err, ErrUnavailable) || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	return &DecodeError{Stage: stage, Err: err}
}

// reset drops what points into the record, which would pin its whole fetch.
func (d *Decoder) reset() {
	d.values.Reset()
	d.opener.Reset()
	d.keys.reset()
}

func (d *Decoder) decodeValue(ctx context.Context, r *Record, c *Change) error {
	for _, h := range r.Headers {
		if err := d.headers.Read(h.Key, h.Value, d.opener.Metadata(), c); err != nil {
			return err
		}
	}
	if r.Value == nil {
		c.Op = Tombstone
		return nil
	}
	t, err := d.values.read(ctx, r.Value, r.Headers)
	switch {
	case err != nil:
		return err
	case t == nil && d.values.JSON.AtNull():
		c.Op = Tombstone
		d.values.JSON.Value()
		return d.values.JSON.End()
	case t == nil:
		return d.opener.OpenSchemaless(&d.values.JSON, r.Key, c)
	}
	value, _ := d.values.Cell.Next()
	if value.State == Null {
		c.Op = Tombstone
		return nil
	}
	return d.opener.Open(t.plan, value.Value, d.values.Absent, c)
}

// finish adds the key and the metadata to a change.
func (d *Decoder) finish(ctx context.Context, r *Record, c *Change) error {
	if c.Op != Ignore && c.Key == nil && r.Key != nil {
		if err := d.keys.decode(ctx, r, c); err != nil {
			return failure(ctx, keyStage, err)
		}
		if d.keys.reader.HasReplacements() {
			return failure(ctx, keyStage, errKeyText)
		}
	}
	if d.values.HasReplacements() {
		c.Approximated = columnsWithReplacements(c.Row, c.Before)
	}
	if c.Op == Ignore || c.Op == Tombstone && c.Key == nil { // only a schema change has the fields that are kept
		*c = Change{Source: envelope.NoSource, Dropped: c.Dropped, Tables: c.Tables, Position: c.Position, Marker: c.Marker, More: c.More}
	}
	d.opener.Describe(c, r.Time)
	return nil
}

func columnsWithReplacements(rows ...Row) int {
	columns := map[int]bool{}
	for _, row := range rows {
		for i, cell := range row.Cells(nil) {
			if bytes.Contains(cell.Value, []byte(string(utf8.RuneError))) {
				columns[i] = true
			}
		}
	}
	return len(columns)
}

package schema

import (
	"context"
	"errors"
	"fmt"
	"time"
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
	shared     *Decoders
	key, value sideReader

	// The latest of each, which the next record most likely repeats.
	source       *Source
	run          string
	keyNames     string // of a key without a schema
	keyInference *inference
	structKeys   structKeys

	slab  slab
	facts facts
	row   Row // scratch
	loose looseValue
}

var noSource = &Source{}

// Decode replaces *c with the change that r holds. An error is a *DecodeError if the record is at fault.
// Otherwise it is ErrUnavailable, by errors.Is, or the error of ctx.
func (d *Decoder) Decode(ctx context.Context, r Record, c *Change) error {
	defer d.forget()
	*c = Change{Source: noSource}
	if err := d.decodeValue(ctx, &r, c); err != nil {
		return failure(ctx, valueStage, err)
	}
	if c.Op != Ignore {
		if err := d.decodeKey(ctx, &r, c); err != nil {
			return failure(ctx, keyStage, err)
		}
	}
	if c.Op == Tombstone && c.Key == nil {
		c.Op = Ignore
	}
	if c.Op == Ignore { // only a schema change has any of these
		*c = Change{Source: noSource, Dropped: c.Dropped, Position: c.Position, Marker: c.Marker}
	}
	d.describe(&r, c)
	return nil
}

func failure(ctx context.Context, stage string, err error) error {
	if errors.Is(err, ErrUnavailable) || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	return &DecodeError{Stage: stage, Err: err}
}

// forget drops what points into the record, which would pin its whole fetch, and any buffer that has grown large.
func (d *Decoder) forget() {
	d.facts = facts{}
	d.key.forget()
	d.value.forget()
	d.loose.forget()
	d.row = trim(d.row)
}

func trim(scratch Row) Row {
	if cap(scratch) > 1<<20 {
		return nil
	}
	return scratch
}

func (d *Decoder) decodeValue(ctx context.Context, r *Record, c *Change) error {
	if err := d.takeHeaders(r.Headers, c); err != nil {
		return err
	}
	if r.Value == nil {
		c.Op = Tombstone
		return nil
	}
	l, err := d.value.read(ctx, d.shared, r.Value, r.Headers)
	if err != nil {
		return err
	}
	var form form
	if l == nil {
		if d.value.json.Null() {
			c.Op = Tombstone
			return d.value.json.End()
		}
		if form, err = d.takeLooseValue(r, c); err != nil {
			return err
		}
	} else {
		value, _ := d.value.cell.next()
		if value.State == Null {
			c.Op = Tombstone
			return nil
		}
		if form, err = l.form, d.takeValue(l, value.Value, c); err != nil {
			return err
		}
	}
	switch form {
	case envelopeForm:
		err = d.envelopeOp(c)
	case rowForm:
		err = d.rowOp(c)
	default:
	}
	if err == nil && d.value.json.sawAbsent {
		clearAbsent(c)
	}
	return err
}

// clearAbsent makes NULL of the fields that a row is known not to have: any that an insert or a snapshot row leaves
// out, since those are whole rows, and any that an update had before.
func clearAbsent(c *Change) {
	whole := c.Op == Insert || c.Op == Read
	if !whole && c.Before == nil {
		return
	}
	for i, row, before := 0, c.Row, c.Before; len(row) > 0; i++ {
		var old Cell
		if !whole {
			old, before = before.next()
		}
		cell, rest := row.next()
		if cell.State == Absent && old.State != Absent {
			row[0], c.Omitted = byte(Null), append(c.Omitted, i)
		}
		row = rest
	}
}

func (d *Decoder) takeHeaders(headers []Header, c *Change) error {
	for _, h := range headers {
		switch h.Key {
		case "__debezium.newkey", "__debezium.oldkey":
			c.Half = true
		case "__debezium.context.runId":
			if d.run != string(h.Value) {
				d.run = string(h.Value)
			}
			c.Run = d.run
		case "__debezium.context.connectorLogicalName":
			// It is source.name, which a flattened record may have no other way to give.
			d.facts.values[roleName] = headerText(h.Value)
		case "__debezium.context.connectorName", "__debezium.context.taskId":
		case "ce_specversion":
			return errCloudEvents
		default:
			if r := d.shared.headerRoles[h.Key]; r != noRole {
				d.facts.values[r] = headerText(h.Value)
			}
		}
	}
	return nil
}

func opOf(letter []byte) (Op, error) {
	switch string(letter) {
	case "c":
		return Insert, nil
	case "u":
		return Update, nil
	case "d":
		return Delete, nil
	case "r":
		return Read, nil
	case "t":
		return Truncate, nil
	case "m":
		return Ignore, nil
	default:
		return Ignore, fmt.Errorf("op is %.10q, not one of Debezium's c, u, d, r, t and m; correct the producer", letter)
	}
}

func (d *Decoder) envelopeOp(c *Change) (err error) {
	if c.Op, err = opOf(d.facts.text(roleOp)); err != nil {
		return err
	}
	switch c.Op {
	case Delete:
		c.Row = c.Before
	case Truncate, Ignore:
		c.Row = nil
	default:
		if c.Row == nil {
			return fmt.Errorf("op is %s, but after holds no row; check the source connector's transforms", d.facts.text(roleOp))
		}
	}
	if c.Op != Update {
		c.Before = nil
	}
	return nil
}

func (d *Decoder) rowOp(c *Change) (err error) {
	switch {
	case string(d.facts.text(roleDeleted)) == "true":
		c.Op = Delete
	case d.facts.has(roleOp):
		c.Op, err = opOf(d.facts.text(roleOp))
	default:
		c.Op, c.Upsert = Update, true
	}
	if c.Op == Truncate {
		c.Row = nil
	}
	return err
}

func (d *Decoder) decodeKey(ctx context.Context, r *Record, c *Change) error {
	if r.Key == nil {
		return nil
	}
	l, err := d.key.readKey(ctx, d.shared, r.Key, r.Headers)
	switch {
	case err != nil:
		return err
	case l == nil:
		return d.takeLooseKey(c)
	}
	if err := d.takeKey(l, d.key.cell, c); err != nil || l != textKey {
		return err
	}
	return d.takeStructKey(c)
}

// describe fills in where and when the change happened.
func (d *Decoder) describe(r *Record, c *Change) {
	var ok bool
	if c.Emitted, ok = d.facts.emitted(); !ok && !r.Time.IsZero() {
		c.Emitted = r.Time.UnixNano()
	}
	if c.SourceTime, ok = d.facts.sourceTime(); !ok {
		c.SourceTime = c.Emitted / 1e3
	}
	if c.Op == Ignore {
		return
	}
	if c.Op == Read {
		c.Marker = d.facts.marker()
	}
	if c.Op != Tombstone || d.facts.has(roleTable) {
		c.Source = d.currentSource()
	}
	c.Position = d.facts.position()
	if d.row = d.facts.appendTransaction(d.row[:0]); len(d.row) > 0 {
		c.Transaction = d.slab.copy(d.row)
	}
}

func (d *Decoder) currentSource() *Source {
	f := &d.facts
	name, database, schema, table := f.text(roleName), f.text(roleDatabase), f.text(roleSchema), f.text(roleTable)
	if s := d.source; s.Name != string(name) || s.Database != string(database) ||
		s.Schema != string(schema) || s.Table != string(table) {
		s = &Source{string(name), string(database), string(schema), string(table)}
		d.source = d.shared.sources.intern(*s, s, s.size())
	}
	return d.source
}

func (s *Source) size() int { return len(s.Name) + len(s.Database) + len(s.Schema) + len(s.Table) }

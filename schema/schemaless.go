package schema

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// looseValue holds the members of a value that has no schema. Those of an envelope's blocks are read in the same
// pass, although only the whole value can show that it is an envelope.
type looseValue struct {
	top, before, after, source, transaction members

	text  []byte    // the whole value
	slots []*member // a row's members by column
}

func (v *looseValue) forget() {
	v.text = nil
	for _, list := range [...]*members{&v.top, &v.before, &v.after, &v.source, &v.transaction} {
		clear(*list)
		*list = (*list)[:0]
	}
}

func (v *looseValue) block(name []byte) *members {
	switch string(name) {
	case "before":
		return &v.before
	case "after":
		return &v.after
	case "source":
		return &v.source
	case "transaction":
		return &v.transaction
	default:
		return nil
	}
}

func (v *looseValue) read(r *jsonReader) (err error) {
	begin := r.Offset()
	if !r.Take('{') {
		if r.Value(); r.End() != nil {
			return fmt.Errorf("%w; set value.converter and its registry if the topic is not JSON", r.Err())
		}
		return errors.New("it is JSON, but not an object; lakesink reads change events and objects")
	}
	for i := 0; r.More(i, '}'); i++ {
		if i == maxColumns {
			return errTooManyColumns
		}
		m := member{name: r.Name()}
		if block, start := v.block(m.name), r.Offset(); block != nil && r.Take('{') {
			if len(*block) > 0 {
				return fmt.Errorf("field %q appears twice; correct the producer", m.name)
			}
			if *block, err = r.members(*block); err != nil {
				return fmt.Errorf("field %q: %w", m.name, err)
			}
			m.literal = literal{tagObject, r.Since(start)}
		} else if m.literal = r.literal(); r.Err() != nil {
			return fmt.Errorf("field %.100q: %w", m.name, r.Err())
		}
		v.top = append(v.top, m)
	}
	v.text = r.Since(begin)
	return r.End()
}

func (v *looseValue) classify(key []byte) (form, error) {
	o := v.top.outline()
	switch {
	case o.count == 1 && o.has("ts_ms") && (key == nil || bytes.Contains(key, []byte("serverName")) || bytes.IndexByte(key, 0) == 0):
		return ignoredForm, nil // a heartbeat
	case o.count <= 3 && o.only("id", "type", "data") && v.isSignal():
		return ignoredForm, nil
	default:
		return o.classify(v.source.get("connector").tag == tagString)
	}
}

// isSignal recognises the messages of a Kafka signal topic.
func (v *looseValue) isSignal() bool {
	switch data := v.top.get("data"); string(v.top.get("type").text) {
	case "execute-snapshot", "stop-snapshot", "pause-snapshot", "resume-snapshot":
		return data.tag != tagString // in a flattened row of the signal table it is text
	case "log":
		return data.tag == tagObject && v.top.get("id").tag == 0 // with an id it may well be someone's row
	default:
		return false
	}
}

// takeLooseValue fills in c and the decoder's facts from a value that has no schema.
func (d *Decoder) takeLooseValue(r *Record, c *Change) (form, error) {
	v := &d.loose
	if err := v.read(&d.value.json); err != nil {
		return 0, err
	}
	form, err := v.classify(r.Key)
	switch {
	case err != nil || form == ignoredForm:
		return form, err
	case form == envelopeForm:
		return form, d.takeLooseEnvelope(c)
	case form == schemaChangeForm:
		d.takeLooseFacts(v.top, envelopeRoles)
		d.takeLooseFacts(v.source, sourceRoles)
		return form, d.takeSchemaChange(v.text, c)
	}
	columns := v.top[:0]
	for _, m := range v.top {
		if role := d.shared.fieldRoles[string(m.name)]; role != noRole {
			d.facts.setLiteral(role, m.literal)
			continue
		}
		if m.tag == tagObject && v.block(m.name) != nil {
			m.text = compact(m.text)
		}
		columns = append(columns, m)
	}
	table, err := d.inferRows(columns, nil)
	if err != nil {
		return form, err
	}
	c.Shape = table.shape
	c.Row, err = d.looseRow(table, columns)
	return form, err
}

func (d *Decoder) takeLooseEnvelope(c *Change) error {
	v := &d.loose
	d.takeLooseFacts(v.top, envelopeRoles)
	d.takeLooseFacts(v.source, sourceRoles)
	d.takeLooseFacts(v.transaction, transactionRoles)
	if len(v.before)+len(v.after) == 0 {
		return nil
	}
	table, err := d.inferRows(v.after, v.before)
	if err != nil {
		return err
	}
	c.Shape = table.shape
	if len(v.before) > 0 {
		if c.Before, err = d.looseRow(table, v.before); err != nil {
			return err
		}
	}
	if len(v.after) > 0 {
		c.Row, err = d.looseRow(table, v.after)
	}
	return err
}

func (d *Decoder) takeLooseFacts(block members, roles map[string]role) {
	for i := range block {
		d.facts.setLiteral(roles[string(block[i].name)], block[i].literal)
	}
}

// inferRows marks the placeholders in the rows of one event, and finds the shape for them.
func (d *Decoder) inferRows(row, other members) (fit, error) {
	for _, ms := range [...]members{row, other} {
		if ms.holdYugabyteCells() {
			return fit{}, errYugabyte
		}
		for i := range ms {
			if m := &ms[i]; len(m.text) >= len(d.shared.placeholder) && m.isOneOf(d.shared.placeholderLiterals) {
				m.tag = tagUnchanged
			}
		}
	}
	source := d.currentSource()
	table, ok := d.shared.tables.get(*source)
	if !ok {
		table = d.shared.tables.intern(*source, newInference(), source.size())
	}
	return table.fit(row, other)
}

func (d *Decoder) takeLooseKey(c *Change) (err error) {
	r, v := &d.key.json, &d.loose
	if r.Null() {
		return r.End()
	}
	r.Take('{')
	clear(v.top)
	if v.top, err = r.members(v.top[:0]); err != nil {
		return err
	}
	if err = r.End(); err != nil || len(v.top) == 0 {
		return err
	}
	// A key never has an absent column, so each list of names has its own inference.
	d.row = d.row[:0]
	for _, m := range v.top {
		d.row = d.row.Append(m.name)
	}
	if string(d.row) != d.keyNames {
		d.keyNames = string(d.row)
		d.keyInference = d.shared.keys.intern(d.keyNames, newInference(), len(d.keyNames))
	}
	key, err := d.keyInference.fit(v.top, nil)
	if err != nil {
		return err
	}
	c.KeyShape = key.shape
	c.Key, err = d.looseRow(key, v.top)
	return err
}

// looseRow puts members in the order of their shape.
func (d *Decoder) looseRow(f fit, row members) (Row, error) {
	v := &d.loose
	v.slots = slices.Grow(v.slots[:0], len(f.shape.Columns))[:len(f.shape.Columns)]
	clear(v.slots)
	for i := range row {
		slot := &v.slots[f.known.find(row[i].name, i)]
		if *slot != nil {
			return nil, fmt.Errorf("column %.100q appears twice; correct the producer", row[i].name)
		}
		*slot = &row[i]
	}
	cells := d.row[:0]
	for _, m := range v.slots {
		switch {
		case m == nil:
			cells, d.value.json.sawAbsent = cells.AppendState(Absent), true
		case m.tag == tagNull:
			cells = cells.AppendState(Null)
		case m.tag == tagUnchanged:
			cells = cells.AppendState(Unchanged)
		default:
			cells = m.append(binary.AppendUvarint(cells, uint64(Present)+1+uint64(len(m.text))))
		}
	}
	d.row = cells
	return d.slab.copy(cells), nil
}

package topics

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakesink/lakesink/internal/export"
	"github.com/lakesink/lakesink/internal/rows"
)

// envelopes turns the rows of one part into Debezium's records.
type envelopes struct {
	table *export.Table
	plan  export.Plan
	part  export.Part
	send  func(key, value []byte) error

	names              []string // of the row's columns
	keyAt              []int
	keyHead, valueHead []byte
	sourceHead         []byte

	seen    int64
	removed change // is held until the next row tells a delete from an update
	holding bool
	current change
	scratch []byte
}

// change is a row as JSON.
type change struct {
	key, row      []byte
	version, time int64
}

// prepare encodes what every record of the part repeats.
func (e *envelopes) prepare(batch arrow.RecordBatch) error {
	t, topic, columns := e.table, e.table.Target.Keyed, e.part.Columns
	if t.Spec.Mode == export.Changes {
		columns = columns[:len(columns)-export.FeedColumns]
	}
	e.names = rows.UniqueNames(columns)
	row := connectSchema{Type: "struct", Optional: true, Name: topic + ".Value"}
	for i, c := range columns {
		row.Fields = append(row.Fields, schemaOf(batch.Column(i).DataType(), rows.TypeOf(c.Type)).as(e.names[i]))
	}
	key := connectSchema{Type: "struct", Name: topic + ".Key"}
	for _, name := range t.Keys {
		i := slices.IndexFunc(e.names, func(column string) bool { return strings.EqualFold(column, name) })
		if i < 0 {
			return fmt.Errorf("the key column %s is not among those exported: add it to %s, or set %s",
				name, t.Option("columns"), t.Option("key"))
		}
		row.Fields[i].Optional = !t.NotNull(name)
		e.keyAt, key.Fields = append(e.keyAt, i), append(key.Fields, row.Fields[i])
	}

	fields := func(kind string, optional bool, names string) (list []connectSchema) {
		for name := range strings.FieldsSeq(names) {
			list = append(list, connectSchema{Type: kind, Optional: optional, Field: name})
		}
		return list
	}
	source := connectSchema{Type: "struct", Name: "io.debezium.connector.databricks.Source", Fields: slices.Concat(
		fields("string", false, "version connector name db schema table"), fields("string", true, "snapshot"),
		fields("int64", true, "commit_version"), fields("int64", false, "ts_ms"), fields("int64", true, "ts_us ts_ns"))}
	envelope := connectSchema{Type: "struct", Name: topic + ".Envelope", Version: 2, Fields: slices.Concat(
		[]connectSchema{row.as("before"), row.as("after"), source.as("source")},
		fields("string", false, "op"), fields("int64", true, "ts_ms ts_us ts_ns"))}

	text := func(value any) []byte {
		text, _ := json.Marshal(value) // strings and their structs always marshal
		return text
	}
	table := t.Spec.Table
	if t.Spec.Query != "" {
		table.Schema, table.Table = "default", t.Spec.Name()
	}
	e.keyHead = fmt.Appendf(nil, `{"schema":%s,"payload":`, text(key))
	e.valueHead = fmt.Appendf(nil, `{"schema":%s,"payload":{"before":`, text(envelope))
	e.sourceHead = fmt.Appendf(nil, `,"source":{"version":"1","connector":"databricks","name":"lakesink",`+
		`"db":%s,"schema":%s,"table":%s,"snapshot":"`, text(table.Catalog), text(table.Schema), text(table.Table))
	return nil
}

func (e *envelopes) Write(batch arrow.RecordBatch) error {
	if e.valueHead == nil {
		if err := e.prepare(batch); err != nil {
			return err
		}
	}
	cells := make([]rows.Cell, len(e.names))
	for i := range cells {
		cells[i] = rows.JSON(batch.Column(i), rows.TypeOf(e.part.Columns[i].Type), connectJSON)
	}
	var keyNames []string
	var keyCells []rows.Cell
	for _, i := range e.keyAt {
		keyNames, keyCells = append(keyNames, e.names[i]), append(keyCells, cells[i])
	}
	row, key := rows.Object(e.names, cells), rows.Object(keyNames, keyCells)

	for i := range int(batch.NumRows()) {
		c := &e.current
		c.key, c.row = key(c.key[:0], i), row(c.row[:0], i)
		var err error
		if e.plan.Kind == export.KindChanges {
			err = e.change(batch.Columns()[len(e.names):], i)
		} else {
			err = e.snapshotRow()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// snapshotRow sends a row of a snapshot. Its markers let a sink remove the rows that a whole one lacks.
func (e *envelopes) snapshotRow() error {
	plan, c, marker := &e.plan, &e.current, "true"
	c.version, c.time = -1, plan.Began.UnixMicro()
	if plan.Version != nil {
		c.version = *plan.Version
	}
	e.seen++
	switch {
	case !plan.Whole():
		marker = "incremental"
	case e.seen == e.part.Count && e.part.Index == plan.Parts()-1:
		marker = "last"
	case e.seen == 1 && e.part.Before == 0:
		marker = "first"
	}
	return e.emit('r', marker, nil, c.row, c)
}

// change pairs what a commit removed of a key with what it added. The feed's own types do not serve: an update can
// change the key or leave the filter, and an overwrite deletes and inserts one key in one commit.
func (e *envelopes) change(feed []arrow.Array, i int) error {
	kinds, ok1 := feed[0].(*array.String)
	versions, ok2 := feed[1].(*array.Int64)
	times, ok3 := feed[2].(*array.Timestamp)
	if !ok1 || !ok2 || !ok3 {
		return fmt.Errorf("the change data feed does not end in its own three columns: check %s", e.table.Option("columns"))
	}
	c := &e.current
	c.version, c.time = versions.Value(i), times.Value(i).ToTime(times.DataType().(*arrow.TimestampType).Unit).UnixMicro()
	adds := kinds.Value(i) == "insert" || kinds.Value(i) == "update_postimage"
	if adds && e.holding && e.removed.version == c.version && bytes.Equal(e.removed.key, c.key) {
		e.holding = false
		return e.emit('u', "false", e.removed.row, c.row, c)
	}
	if err := e.Close(); err != nil {
		return err
	}
	if adds {
		return e.emit('c', "false", nil, c.row, c)
	}
	e.removed, e.current, e.holding = e.current, e.removed, true
	return nil
}

// Close sends the delete that is being held, if any, and its tombstone.
func (e *envelopes) Close() error {
	if !e.holding {
		return nil
	}
	e.holding = false
	if err := e.emit('d', "false", e.removed.row, nil, &e.removed); err != nil {
		return err
	}
	return e.send(e.keyOf(&e.removed), nil)
}

func (e *envelopes) keyOf(c *change) []byte {
	if len(e.keyAt) == 0 {
		return nil
	}
	return slices.Concat(e.keyHead, c.key, []byte("}"))
}

func (e *envelopes) emit(op byte, marker string, before, after []byte, c *change) error {
	v := appendOrNull(e.scratch[:0], before)
	v = appendOrNull(append(v, `,"after":`...), after)
	v = append(append(append(v, e.sourceHead...), marker...), `","commit_version":`...)
	if c.version < 0 {
		v = append(v, "null"...)
	} else {
		v = strconv.AppendInt(v, c.version, 10)
	}
	v = append(appendTimes(v, c.time*1e3), `},"op":"`...)
	e.scratch = append(appendTimes(append(v, op, '"'), time.Now().UnixNano()), "}}"...)
	return e.send(e.keyOf(c), slices.Concat(e.valueHead, e.scratch))
}

func appendOrNull(dst, value []byte) []byte {
	if value == nil {
		return append(dst, "null"...)
	}
	return append(dst, value...)
}

func appendTimes(dst []byte, nanos int64) []byte {
	dst = strconv.AppendInt(append(dst, `,"ts_ms":`...), nanos/1e6, 10)
	dst = strconv.AppendInt(append(dst, `,"ts_us":`...), nanos/1e3, 10)
	return strconv.AppendInt(append(dst, `,"ts_ns":`...), nanos, 10)
}

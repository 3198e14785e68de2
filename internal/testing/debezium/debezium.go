// Package debezium writes records as Debezium's PostgreSQL connector does with JsonConverter, for tests that need
// histories which no recording has.
package debezium

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// Unchanged is the placeholder for a large text that an update did not touch.
const Unchanged = "__debezium_unavailable_value"

// Record is a Kafka record. A tombstone's Value is nil.
type Record struct {
	Topic      string
	Partition  int32
	Key, Value []byte
	Headers    []kgo.RecordHeader
	Time       time.Time
}

// Column is a field of a Connect schema.
type Column struct {
	Name       string            `json:"field,omitempty"`
	Type       string            `json:"type"`
	Optional   bool              `json:"optional"`
	Semantic   string            `json:"name,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Default    any               `json:"default,omitempty"`
	Items      *Column           `json:"items,omitempty"`
	Fields     []Column          `json:"fields,omitempty"`
}

// Columns reads a list such as "id int32, note string?, at int64 io.debezium.time.MicroTimestamp".
// A question mark makes a column optional.
func Columns(list string) []Column {
	var columns []Column
	for item := range strings.SplitSeq(list, ",") {
		words := append(strings.Fields(item), "")
		typ, optional := strings.CutSuffix(words[1], "?")
		columns = append(columns, Column{Name: words[0], Type: typ, Optional: optional, Semantic: words[2]})
	}
	return columns
}

// Row is a value for each column, in order, as JsonConverter would write it.
type Row []any

// Change is an entry of the source's log.
type Change struct {
	Op            string
	Before, After Row
	Snapshot      string // the marker
	Half          bool   // of a key change
	Commit, LSN   int64  // the position: the previous commit's LSN, or 0 for none, and its own
	At            time.Time
}

// Table is a source table and its topic. Its fields may be changed between changes.
type Table struct {
	Topic                    string
	Partitions               int32
	Prefix, DB, Schema, Name string
	Columns                  []Column
	Key                      []string
	Run                      string // the runId header, which is left out if this is empty
	// Server, if it is not 0, has the records give a place in the binlog of that MySQL server instead.
	Server int
	Now    time.Time // the connector's clock, and the database's

	// Records are those that Take has not returned yet.
	Records []Record
	offsets map[int32]int64
	lsn     int64
	runs    int
}

// NewTable returns the table behind a topic that is named prefix.schema.table. Its key is its first column.
func NewTable(topic string, partitions int32, columns string) *Table {
	parts := strings.Split(topic, ".")
	n := len(parts)
	t := &Table{
		Topic: topic, Partitions: partitions, Prefix: strings.Join(parts[:n-2], "."), DB: "db", Schema: parts[n-2], Name: parts[n-1],
		Columns: Columns(columns), Run: "run-0", Now: time.Now().Truncate(time.Second), lsn: 1000, offsets: map[int32]int64{},
	}
	t.Key = []string{t.Columns[0].Name}
	return t
}

// Take returns the records made since it was last called.
func (t *Table) Take() []Record {
	records := t.Records
	t.Records = nil
	return records
}

// Events is Take, with each record decoded and given the next offset of its partition.
func (t *Table) Events() []*batch.Event {
	decoders, err := schema.NewDecoders(schema.Options{})
	decoder := decoders.New()
	var events []*batch.Event
	for _, r := range t.Take() {
		record := schema.Record{Key: r.Key, Value: r.Value, Time: r.Time}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, schema.Header(h))
		}
		e := &batch.Event{Partition: r.Partition, Offset: t.offsets[r.Partition], Timestamp: r.Time.UnixMicro()}
		err = cmp.Or(err, decoder.Decode(context.Background(), record, &e.Change))
		t.offsets[r.Partition]++
		events = append(events, e)
	}
	if err != nil {
		panic(err) // a test gave a value that does not fit its column
	}
	return events
}

// Next returns a change with a new position and time, in a transaction of its own. It emits nothing.
func (t *Table) Next(op string, before, after Row) Change {
	t.lsn += 100
	t.Now = t.Now.Add(time.Millisecond)
	return Change{Op: op, Before: before, After: after, Commit: t.lsn - 50, LSN: t.lsn, At: t.Now}
}

// Restart gives the connector a new run.
func (t *Table) Restart() {
	t.runs++
	t.Run = fmt.Sprint("run-", t.runs)
}

// Together puts changes in one transaction, which is the first one's, and returns them.
func Together(changes ...Change) []Change {
	for i := range changes {
		changes[i].Commit, changes[i].At = changes[0].Commit, changes[0].At
	}
	return changes
}

// Insert emits a create.
func (t *Table) Insert(row ...any) { t.Emit(t.Next("c", nil, row)) }

// Update emits an update without a before-image.
func (t *Table) Update(row ...any) { t.Emit(t.Next("u", nil, row)) }

// Delete emits a delete and its tombstone. Columns that are left out are null.
func (t *Table) Delete(row ...any) { t.Emit(t.Next("d", row, nil)) }

// Truncate emits a truncate.
func (t *Table) Truncate() { t.Emit(t.Next("t", nil, nil)) }

// Move emits a key change.
func (t *Table) Move(from, to Row) { t.Emit(t.Halves(from, to)...) }

// Halves returns the changes of a key change.
func (t *Table) Halves(from, to Row) []Change {
	d := t.Next("d", from, nil)
	d.Half = true
	c := d
	c.Op, c.Before, c.After = "c", nil, to
	return []Change{d, c}
}

// Snapshot emits the rows with the markers of a whole snapshot.
func (t *Table) Snapshot(rows ...Row) { t.Emit(t.Reads(rows...)...) }

// Reads returns the changes of a whole snapshot.
func (t *Table) Reads(rows ...Row) []Change {
	read := t.Next("r", nil, nil)
	read.Commit = 0
	var changes []Change
	for i, row := range rows {
		switch read.After = row; i {
		case len(rows) - 1:
			read.Snapshot = "last"
		case 0:
			read.Snapshot = "first"
		default:
			read.Snapshot = "true"
		}
		changes = append(changes, read)
	}
	return changes
}

// Emit adds the records of changes, which may have been emitted before.
func (t *Table) Emit(changes ...Change) {
	for _, c := range changes {
		t.Now = t.Now.Add(10 * time.Microsecond)
		r := Record{Topic: t.Topic, Time: t.Now, Value: t.envelope(c)}
		if t.Run != "" {
			r.Headers = []kgo.RecordHeader{{Key: "__debezium.context.runId", Value: []byte(t.Run)}}
		}
		var key []byte
		switch row := slices.Concat(c.After, c.Before); {
		case len(row) > 0 && len(t.Key) > 0:
			key, r.Key = t.key(row)
		default:
			key = fmt.Append(nil, c.LSN, t.Run) // any partition
		}
		r.Partition = int32(crc32.ChecksumIEEE(key) % uint32(t.Partitions))
		if c.Half {
			// A reader needs the header to be there, not what it says.
			name := map[string]string{"d": "__debezium.newkey", "c": "__debezium.oldkey"}[c.Op]
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: name, Value: []byte("{}")})
		}
		t.Records = append(t.Records, r)
		if r.Value = nil; c.Op == "d" {
			t.Records = append(t.Records, r)
		}
	}
}

func (t *Table) key(row Row) (payload, record []byte) {
	var fields []Column
	values := map[string]any{}
	for i, c := range t.Columns {
		if slices.Contains(t.Key, c.Name) {
			fields, values[c.Name] = append(fields, c), row[i]
		}
	}
	return marshal(values), withSchema(Column{Type: "struct", Semantic: t.Topic + ".Key", Fields: fields}, values)
}

var sourceColumns = Columns("connector string, name string, ts_ms int64, ts_us int64?, snapshot string? io.debezium.data.Enum, " +
	"db string, sequence string?, schema string, table string, txId int64?, lsn int64?")

var binlogColumns = Columns("connector string, name string, ts_ms int64, ts_us int64?, snapshot string? io.debezium.data.Enum, " +
	"db string, table string, server_id int64, file string, pos int64, row int32")

func (t *Table) envelope(c Change) []byte {
	image := func(name string) Column {
		return Column{Name: name, Type: "struct", Optional: true, Semantic: t.Topic + ".Value", Fields: t.Columns}
	}
	sequence := fmt.Sprintf(`["%d","%d"]`, c.Commit, c.LSN)
	if c.Commit == 0 {
		sequence = fmt.Sprintf(`[null,"%d"]`, c.LSN)
	}
	source := map[string]any{
		"connector": "postgresql", "name": t.Prefix, "ts_ms": c.At.UnixMilli(), "ts_us": c.At.UnixMicro(), "snapshot": "false",
		"db": t.DB, "sequence": sequence, "schema": t.Schema, "table": t.Name, "txId": c.Commit, "lsn": c.LSN,
	}
	if c.Snapshot != "" {
		source["snapshot"] = c.Snapshot
	}
	sourceFields := sourceColumns
	if t.Server != 0 {
		sourceFields = binlogColumns
		maps.DeleteFunc(source, func(name string, _ any) bool {
			return !slices.ContainsFunc(binlogColumns, func(c Column) bool { return c.Name == name })
		})
		maps.Copy(source, map[string]any{"connector": "mysql", "server_id": t.Server, "file": "binlog.000001", "pos": c.LSN, "row": 0})
	}
	fields := append([]Column{image("before"), image("after"), {Name: "source", Type: "struct", Fields: sourceFields}},
		Columns("op string, ts_ms int64?, ts_ns int64?")...)
	return withSchema(Column{Type: "struct", Semantic: t.Topic + ".Envelope", Fields: fields}, map[string]any{
		"before": t.image(c.Before), "after": t.image(c.After), "source": source,
		"op": c.Op, "ts_ms": t.Now.UnixMilli(), "ts_ns": t.Now.UnixNano(),
	})
}

// image gives the columns that a row leaves out the filler that PostgreSQL's deletes have.
func (t *Table) image(row Row) map[string]any {
	if row == nil {
		return nil
	}
	values := map[string]any{}
	for i, c := range t.Columns {
		switch {
		case i < len(row):
			values[c.Name] = row[i]
		case c.Optional:
			values[c.Name] = nil
		case c.Type == "string":
			values[c.Name] = ""
		default:
			values[c.Name] = 0
		}
	}
	return values
}

func withSchema(described Column, payload any) []byte {
	return marshal(struct {
		Schema  Column `json:"schema"`
		Payload any    `json:"payload"`
	}{described, payload})
}

func marshal(v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // a test gave a value that is not JSON
	}
	return text
}

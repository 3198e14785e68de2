package batch

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/lakesink/lakesink/schema"
)

// Action is what a store does with a Row. The numbers appear in SQL.
type Action uint8

const (
	// Upsert writes the row. In history and append mode it adds one.
	Upsert Action = 0
	// Remove deletes the stored row, marks it as deleted, or closes its version.
	Remove Action = 1
	// UpsertDeleted writes the row marked as deleted, in soft-delete mode.
	UpsertDeleted Action = 2
)

// Row is a folded change. A cell that is Unchanged or Absent is a gap, which takes its value from a stored row.
type Row struct {
	Action Action
	Op     schema.Op
	Cells  []schema.Cell // one for each column of the layout
	// Origin holds the key of the stored row that fills the gaps. Empty means the row's own key.
	Origin schema.Row

	Partition int32
	Offset    int64
	Time      int64 // the source's, in microseconds since 1970
	Closed    bool  // in history mode, the version ended at Until
	Until     int64
	// Bucket is from the key's hash. Rows of different buckets can be written apart, if bucket 0 goes last.
	Bucket uint32

	// What its event says, which is not spooled.
	before               presence
	approximated         int64
	reread, maybeApplied bool
	several              bool         // its record has other rows
	image                func() image // nil if it has no before-image
}

const rowHeader = 3 + 4 + 4 + 8 + 8 + 8 + 4

func (r *Row) encode(dst []byte) []byte {
	le := binary.LittleEndian
	var closed byte
	if r.Closed {
		closed = 1
	}
	dst = append(dst, byte(r.Action), byte(r.Op), closed)
	dst = le.AppendUint32(dst, r.Bucket)
	dst = le.AppendUint32(dst, uint32(r.Partition))
	dst = le.AppendUint64(dst, uint64(r.Offset))
	dst = le.AppendUint64(dst, uint64(r.Time))
	dst = le.AppendUint64(dst, uint64(r.Until))
	dst = le.AppendUint32(dst, uint32(len(r.Origin)))
	return schema.Row(append(dst, r.Origin...)).AppendCells(r.Cells)
}

// decode points r into record. Columns that were added after it was written are absent.
func (r *Row) decode(record []byte, columns int) {
	le := binary.LittleEndian
	r.Action, r.Op, r.Closed = Action(record[0]), schema.Op(record[1]), record[2] == 1
	r.Bucket = le.Uint32(record[3:])
	r.Partition = int32(le.Uint32(record[7:]))
	r.Offset = int64(le.Uint64(record[11:]))
	r.Time = int64(le.Uint64(record[19:]))
	r.Until = int64(le.Uint64(record[27:]))
	end := rowHeader + le.Uint32(record[35:])
	r.Origin = record[rowHeader:end]
	r.Cells = schema.Row(record[end:]).Cells(r.Cells[:0])
	for len(r.Cells) < columns {
		r.Cells = append(r.Cells, schema.Cell{State: schema.Absent})
	}
}

// live reports whether the key has a row once r is applied.
func (r *Row) live() bool { return r.Action == Upsert && !r.Closed }

func (r *Row) hasGaps() bool { return slices.ContainsFunc(r.Cells, IsGap) }

func (r *Row) hasPlaceholders() bool { return slices.ContainsFunc(r.Cells, isPlaceholder) }

func isPlaceholder(c schema.Cell) bool { return c.State == schema.Unchanged }

// fillFrom takes what r's gaps need from an earlier state of the row, and from where that state's gaps lead.
func (r *Row) fillFrom(earlier *Row) {
	for i, c := range r.Cells {
		if IsGap(c) && earlier.Cells[i].State != schema.Absent {
			r.Cells[i] = earlier.Cells[i]
		}
	}
	if r.hasGaps() {
		r.Origin = earlier.Origin
	}
}

// fillWithNull closes the gaps of a row that has no earlier state. It adds to lost, if given, where one was a placeholder.
func (r *Row) fillWithNull(lost *bits) {
	for i, c := range r.Cells {
		if c.State == schema.Unchanged && lost != nil {
			lost.add(uint32(i))
		}
		if IsGap(c) {
			r.Cells[i].State = schema.Null
		}
	}
}

// IsGap reports whether a cell must take its value from an earlier state of its row.
func IsGap(c schema.Cell) bool { return c.State == schema.Unchanged || c.State == schema.Absent }

// IntOf reads the value of a whole number, a date or a timestamp.
func IntOf(value []byte) int64 { return int64(binary.LittleEndian.Uint64(value)) }

// FloatOf reads the value of a FLOAT or a DOUBLE.
func FloatOf(value []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(value)) }

func appendCell(r schema.Row, c schema.Cell) schema.Row {
	if c.State == schema.Present {
		return r.Append(c.Value)
	}
	return r.AppendState(c.State)
}

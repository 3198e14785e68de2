package sink

import (
	"encoding/binary"
	"slices"

	"github.com/lakesink/lakesink/schema"
)

// action is what a statement does with a staged row. The numbers appear in SQL.
type action uint8

const (
	upsert        action = 0 // write the row; in history and append, add it
	remove        action = 1 // delete the stored row, mark it as deleted, or close its version
	upsertDeleted action = 2 // soft-delete: write the row, marked as deleted
)

// row is a folded change, as it waits in a spool.
type row struct {
	action    action
	op        schema.Op
	closed    bool   // history: the version ended at until
	piece     uint32 // from the key's hash, to split a statement by
	partition int32
	offset    int64
	time      int64
	until     int64

	// origin holds the key of the stored row that fills the gaps in cells. Empty means the row's own key.
	origin schema.Row
	cells  []schema.Cell

	// What its event says, which is not spooled.
	before         presence
	again, suspect bool
	image          func() image // nil if it has no before-image
}

const rowHeader = 3 + 4 + 4 + 8 + 8 + 8 + 4

func (r *row) encode(dst []byte) []byte {
	le := binary.LittleEndian
	var closed byte
	if r.closed {
		closed = 1
	}
	dst = append(dst, byte(r.action), byte(r.op), closed)
	dst = le.AppendUint32(dst, r.piece)
	dst = le.AppendUint32(dst, uint32(r.partition))
	dst = le.AppendUint64(dst, uint64(r.offset))
	dst = le.AppendUint64(dst, uint64(r.time))
	dst = le.AppendUint64(dst, uint64(r.until))
	dst = le.AppendUint32(dst, uint32(len(r.origin)))
	dst = append(dst, r.origin...)
	for _, c := range r.cells {
		dst = appendCell(dst, c)
	}
	return dst
}

// decode points r into record. Columns that were added after it was written are absent.
func (r *row) decode(record []byte, columns int) {
	le := binary.LittleEndian
	r.action, r.op, r.closed = action(record[0]), schema.Op(record[1]), record[2] == 1
	r.piece = le.Uint32(record[3:])
	r.partition = int32(le.Uint32(record[7:]))
	r.offset = int64(le.Uint64(record[11:]))
	r.time = int64(le.Uint64(record[19:]))
	r.until = int64(le.Uint64(record[27:]))
	end := rowHeader + le.Uint32(record[35:])
	r.origin = record[rowHeader:end]
	r.cells = schema.Row(record[end:]).Cells(r.cells[:0])
	for len(r.cells) < columns {
		r.cells = append(r.cells, schema.Cell{State: schema.Absent})
	}
}

// live reports whether the key has a row once r is applied.
func (r *row) live() bool { return r.action == upsert && !r.closed }

func (r *row) hasGaps() bool {
	for _, c := range r.cells {
		if isGap(c) {
			return true
		}
	}
	return false
}

// fillFrom takes what r's gaps need from an earlier state of the row, and from where that state's gaps lead.
func (r *row) fillFrom(earlier *row) {
	for i, c := range r.cells {
		if isGap(c) && earlier.cells[i].State != schema.Absent {
			r.cells[i] = earlier.cells[i]
		}
	}
	if r.hasGaps() {
		r.origin = earlier.origin
	}
}

func (r *row) hasPlaceholders() bool {
	return slices.ContainsFunc(r.cells, func(c schema.Cell) bool { return c.State == schema.Unchanged })
}

// fillWithNull closes the gaps of a row that has no earlier state. It sets lost, if given, where one was a placeholder.
func (r *row) fillWithNull(lost []bool) {
	for i, c := range r.cells {
		if c.State == schema.Unchanged && lost != nil {
			lost[i] = true
		}
		if isGap(c) {
			r.cells[i].State = schema.Null
		}
	}
}

// Package packed holds rows as bytes: the cells that a format writes, and JSON values that have no schema.
package packed

import (
	"encoding/binary"
	"math"
	"slices"
)

// State says whether a cell holds a value, and if not, why.
type State uint8

// The states of a cell.
const (
	Null      State = iota
	Unchanged       // Debezium's placeholder: keep the stored value
	Absent          // the record does not mention the column
	Present
)

// Row is a sequence of cells in one byte slice, so that a row costs no map and one allocation at most.
// A cell is a uvarint, which is its State or else Present plus its length, and then its bytes.
type Row []byte

// Append adds a cell that holds value.
func (r Row) Append(value []byte) Row {
	return append(binary.AppendUvarint(r, uint64(Present)+uint64(len(value))), value...)
}

// AppendState adds a cell that holds no value.
func (r Row) AppendState(s State) Row { return append(r, byte(s)) }

// Cell is one column of a Row. Value points into the row.
type Cell struct {
	State State
	Value []byte
}

// Cells appends the row's cells to dst.
func (r Row) Cells(dst []Cell) []Cell {
	for at := 0; at < len(r); {
		tag := int(r[at])
		if at++; tag >= 0x80 {
			tag, at = r.longTag(at - 1)
		}
		if tag < int(Present) {
			dst = append(dst, Cell{State: State(tag)})
			continue
		}
		end := at + tag - int(Present)
		dst, at = append(dst, Cell{Present, r[at:end:end]}), end
	}
	return dst
}

func (r Row) longTag(at int) (tag, end int) {
	n, size := binary.Uvarint(r[at:])
	return int(n), at + size
}

// Next splits off the first cell.
func (r Row) Next() (Cell, Row) {
	tag, at := int(r[0]), 1
	if tag >= 0x80 {
		tag, at = r.longTag(0)
	}
	if tag < int(Present) {
		return Cell{State: State(tag)}, r[at:]
	}
	end := at + tag - int(Present)
	return Cell{Present, r[at:end:end]}, r[end:]
}

// AppendCells is the reverse of Cells.
func (r Row) AppendCells(cells []Cell) Row {
	for i := range cells {
		switch c := &cells[i]; {
		case c.State != Present:
			r = append(r, byte(c.State))
		case len(c.Value) == 8: // most numbers and times, which this spares a call
			r = r.AppendInt(IntOf(c.Value))
		default:
			r = r.Append(c.Value)
		}
	}
	return r
}

func (r Row) AppendCell(c Cell) Row {
	if c.State == Present {
		return r.Append(c.Value)
	}
	return r.AppendState(c.State)
}

func (r Row) AppendInt(n int64) Row { return AppendInt(append(r, byte(Present)+8), n) }

// Open starts a cell whose length is not yet known. Append its bytes, then pass start to close.
func (r Row) Open() (_ Row, start int) { return append(r, 0), len(r) + 1 }

func (r Row) Close(start int) Row {
	tag := int(Present) + len(r) - start
	if r[start-1] = byte(tag); tag >= 0x80 {
		r = r.widenTag(start)
	}
	return r
}

// widenTag moves a cell's bytes, to make room for a tag of more than one.
func (r Row) widenTag(start int) Row {
	tag, end := uint64(Present)+uint64(len(r)-start), len(r)
	r = binary.AppendUvarint(r, tag>>7)
	copy(r[start+len(r)-end:], r[start:end])
	binary.PutUvarint(r[start-1:], tag)
	return r
}

// Slab hands out copies that share allocations. It starts small, because most partitions are quiet.
type Slab []byte

const maxSlab = 64 << 10

func (s *Slab) Copy(b []byte) []byte {
	if len(b) > maxSlab/4 {
		return slices.Clone(b)
	}
	if len(b) >= cap(*s)-len(*s) {
		*s = make(Slab, 0, min(2*cap(*s)+len(b)+1, maxSlab))
	}
	start := len(*s)
	*s = append(*s, b...)
	return slices.Clip((*s)[start:])
}

func AppendInt(dst []byte, n int64) []byte { return binary.LittleEndian.AppendUint64(dst, uint64(n)) }

func IntOf(value []byte) int64 { return int64(binary.LittleEndian.Uint64(value)) }

func AppendFloat(dst []byte, f float64) []byte {
	if math.IsNaN(f) {
		return AppendInt(dst, 0x7ff8<<48) // NaN has many encodings; this is Java's
	}
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(f))
}

func FloatOf(value []byte) float64 { return math.Float64frombits(binary.LittleEndian.Uint64(value)) }

// Reuse empties a buffer, and drops one that has grown large.
func Reuse(buffer Row) Row {
	if cap(buffer) > 1<<20 {
		return nil
	}
	return buffer[:0]
}

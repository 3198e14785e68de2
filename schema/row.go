package schema

import "encoding/binary"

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
	for len(r) > 0 {
		tag, n := binary.Uvarint(r)
		r = r[n:]
		if tag < uint64(Present) {
			dst = append(dst, Cell{State: State(tag)})
			continue
		}
		size := tag - uint64(Present)
		dst = append(dst, Cell{Present, r[:size:size]})
		r = r[size:]
	}
	return dst
}

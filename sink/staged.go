package sink

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

// stagedColumn is a column of what a statement reads, be that a Parquet file or a list of literals.
// Its name is ours, so that no name from a topic has to suit Parquet.
type stagedColumn struct {
	name  string
	typ   schema.Type
	value func(r *row) schema.Cell // valid until the next call
}

// The values of a gap flag; NULL means that the row has the column's value.
const (
	flagAbsent      = 1
	flagPlaceholder = 2
)

// stagedType returns the type in which a column's values travel. Dates and instants go as plain numbers, because
// a warehouse may shift old ones in a file that Spark did not write.
func stagedType(t schema.Type) schema.Type {
	switch t.Kind {
	case schema.TinyInt, schema.SmallInt, schema.Date:
		return schema.Type{Kind: schema.Int}
	case schema.Timestamp:
		return schema.Type{Kind: schema.BigInt}
	case schema.Float:
		return schema.Type{Kind: schema.Double}
	case schema.Variant, schema.Array, schema.Map, schema.Struct:
		return schema.Type{Kind: schema.String}
	default:
		return t
	}
}

// unstage is the SQL that undoes stagedType.
func unstage(ref string, t schema.Type) string {
	switch t.Kind {
	case schema.TinyInt, schema.SmallInt, schema.Float:
		return fmt.Sprintf("CAST(%s AS %s)", ref, t)
	case schema.Date:
		return "date_from_unix_date(" + ref + ")"
	case schema.Timestamp:
		return "timestamp_micros(" + ref + ")"
	case schema.Variant:
		return "parse_json(" + ref + ")"
	case schema.Array, schema.Map, schema.Struct:
		return fmt.Sprintf("from_json(%s, %s)", ref, databricks.Quote(t.String()))
	default:
		return ref
	}
}

func numberColumn(name string, kind schema.Kind, of func(*row) (int64, bool)) stagedColumn {
	var value [8]byte
	return stagedColumn{name, schema.Type{Kind: kind}, func(r *row) schema.Cell {
		n, ok := of(r)
		if !ok {
			return schema.Cell{}
		}
		binary.LittleEndian.PutUint64(value[:], uint64(n))
		return schema.Cell{State: schema.Present, Value: value[:]}
	}}
}

var opNames = [...][]byte{
	schema.Insert: []byte("INSERT"), schema.Update: []byte("UPDATE"), schema.Delete: []byte("DELETE"),
	schema.Tombstone: []byte("DELETE"), schema.Read: []byte("SNAPSHOT"), schema.Truncate: []byte("TRUNCATE"),
}

// stagedColumns lists what the fold's statement reads. Column i of the layout is ci, and has the flag fi if some
// row lacks its value; key column j of a row's origin is oj.
func (f *fold) stagedColumns(split bool) []stagedColumn {
	columns := []stagedColumn{numberColumn("act", schema.Int, func(r *row) (int64, bool) { return int64(r.action), true })}
	for _, i := range f.written() {
		columns = append(columns, stagedColumn{fmt.Sprint("c", i), stagedType(f.layout.columns[i].typ), func(r *row) schema.Cell {
			// A row that only closes a version has the cells of the next.
			if r.action == remove && f.mode == config.History && !f.layout.isKey(i) {
				return schema.Cell{}
			}
			return r.cells[i]
		}})
		if f.gaps[i] {
			columns = append(columns, numberColumn(fmt.Sprint("f", i), schema.Int, func(r *row) (int64, bool) {
				if r.cells[i].State == schema.Unchanged {
					return flagPlaceholder, r.action != remove
				}
				return flagAbsent, r.action != remove && r.cells[i].State == schema.Absent
			}))
		}
	}
	if f.carries() {
		columns = append(columns, numberColumn("carried", schema.Int, func(r *row) (int64, bool) { return 1, len(r.origin) > 0 }))
		var key []schema.Cell
		for j, i := range f.layout.keys {
			columns = append(columns, stagedColumn{fmt.Sprint("o", j), stagedType(f.layout.columns[i].typ), func(r *row) schema.Cell {
				if key = r.origin.Cells(key[:0]); len(key) == 0 {
					return schema.Cell{}
				}
				return key[j]
			}})
		}
	}
	if f.mode != config.Mirror {
		columns = append(columns, numberColumn("began", schema.BigInt, func(r *row) (int64, bool) { return r.time, true }))
	}
	if f.mode == config.History {
		columns = append(columns, numberColumn("ended", schema.BigInt, func(r *row) (int64, bool) { return r.until, r.closed }))
	}
	if f.mode == config.Append {
		columns = append(columns, stagedColumn{"op", text.Type, func(r *row) schema.Cell { return schema.Cell{State: schema.Present, Value: opNames[r.op]} }})
	}
	if f.mode == config.History || f.mode == config.Append {
		columns = append(columns,
			numberColumn("part", schema.Int, func(r *row) (int64, bool) { return int64(r.partition), true }),
			numberColumn("pos", schema.BigInt, func(r *row) (int64, bool) { return r.offset, true }))
	}
	if split {
		columns = append(columns, numberColumn("piece", schema.Int, func(r *row) (int64, bool) { return int64(r.piece), true }))
	}
	return columns
}

// keyColumns lists the columns of a file of keys, which is read along with those of other batches.
func (f *fold) keyColumns() []stagedColumn {
	var columns []stagedColumn
	for j, i := range f.layout.keys {
		columns = append(columns, stagedColumn{fmt.Sprint("k", j), stagedType(f.layout.columns[i].typ), func(r *row) schema.Cell { return r.cells[i] }})
	}
	return columns
}

// written lists the columns of the layout that the statement sets. One that no row mentions is left alone.
func (f *fold) written() []int {
	var columns []int
	for i := range f.layout.columns {
		if f.used[i] || f.cleared {
			columns = append(columns, i)
		}
	}
	return columns
}

// carries reports whether some row takes a value from the stored row of another key.
func (f *fold) carries() bool { return len(f.tied) > 0 }

// valuesRelation writes the rows as a subquery of literals.
func (f *fold) valuesRelation(columns []stagedColumn) (string, error) {
	var names, casts, rows, cells []string
	for _, c := range columns {
		names = append(names, c.name)
		casts = append(casts, fmt.Sprintf("CAST(%s AS %s) AS %[1]s", c.name, c.typ))
	}
	err := f.each(func(r *row) error {
		cells = cells[:0]
		for _, c := range columns {
			if cell := c.value(r); cell.State == schema.Present {
				cells = append(cells, literal(c.typ, cell.Value))
			} else {
				cells = append(cells, "NULL")
			}
		}
		rows = append(rows, "("+commas(cells)+")")
		return nil
	})
	where := ""
	if len(rows) == 0 {
		rows, where = []string{"(NULL" + strings.Repeat(", NULL", len(columns)-1) + ")"}, " WHERE false"
	}
	return fmt.Sprintf("(SELECT %s FROM (VALUES\n%s\n) AS v (%s)%s)", commas(casts), strings.Join(rows, ",\n"), commas(names), where), err
}

func commas(items []string) string { return strings.Join(items, ", ") }

func and(conditions ...string) string { return strings.Join(conditions, " AND ") }

package rows

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakesink/lakesink/schema"
)

// Format is a way to write rows.
type Format string

// The formats.
const (
	Table     Format = "table"
	CSV       Format = "csv"   // RFC 4180, with a header; NULL is an empty field, and an empty string is ""
	JSONArray Format = "json"  // an array of objects
	JSONLines Format = "jsonl" // an object on each line
	Parquet   Format = "parquet"
	// Grid is {"columns":[{"name","type"}],"rows":[[…]],"truncated":false}. Each cell is text or null, so that
	// JavaScript rounds none.
	Grid Format = "grid"
)

// Style is a format and its options. Exports store a digest of it, so a change to its fields restarts interrupted runs.
type Style struct {
	Format Format
	// EscapeFormulas puts an apostrophe before text in CSV that a spreadsheet would run.
	EscapeFormulas bool
	// Delimiter separates the fields of CSV in place of a comma.
	Delimiter string
}

// Writer writes batches of rows. Its output is whole only once it is closed, which does not close the io.Writer.
type Writer interface {
	Write(arrow.RecordBatch) error
	Close() error
}

// NewWriter returns the Writer for a style.
func NewWriter(w io.Writer, columns []Column, style Style) Writer {
	if style.Format == Parquet {
		return &parquetWriter{to: bufio.NewWriterSize(w, 64<<10), columns: columns}
	}
	return NewEncoder(w, columns, style)
}

// Encoder is the Writer for the text formats.
type Encoder struct {
	// Truncated tells the reader of a Grid that rows were left out.
	Truncated bool

	w       *bufio.Writer
	style   Style
	columns []Column
	types   []schema.Type
	rows    int64
	table   *table
	scratch []byte
}

// NewEncoder returns an Encoder, which has begun with the header.
func NewEncoder(w io.Writer, columns []Column, style Style) *Encoder {
	e := &Encoder{w: bufio.NewWriterSize(w, 64<<10), style: style, columns: columns}
	for _, c := range columns {
		e.types = append(e.types, TypeOf(c.Type))
	}
	var head []byte
	switch style.Format {
	case Table:
		e.table = newTable(e.w, columns, e.types)
	case CSV:
		for i, c := range columns {
			head = style.AppendCSVField(head, []byte(c.Name), true)
			head = append(head, e.afterField(i)...)
		}
	case JSONArray:
		head = []byte("[")
	case Grid:
		described, _ := json.Marshal(append([]Column{}, columns...)) // strings always marshal
		head = fmt.Appendf(nil, `{"columns":%s,"rows":[`, described)
	}
	_, _ = e.w.Write(head) // an error stays in the writer
	return e
}

// Write adds rows.
func (e *Encoder) Write(batch arrow.RecordBatch) error {
	line, between := e.line(batch), e.style.Format == JSONArray || e.style.Format == Grid
	for row := range int(batch.NumRows()) {
		dst := e.w.AvailableBuffer()
		if between {
			if e.rows > 0 {
				dst = append(dst, ',')
			}
			dst = append(dst, '\n')
		}
		if _, err := e.w.Write(line(dst, row)); err != nil {
			return err
		}
		e.rows++
	}
	return nil
}

func (e *Encoder) line(batch arrow.RecordBatch) Cell {
	arrays := batch.Columns()
	cells := make([]Cell, len(arrays))
	for i, a := range arrays {
		if e.style.Format == JSONArray || e.style.Format == JSONLines {
			cells[i] = JSON(a, e.types[i], nil)
		} else {
			cells[i] = Text(a, e.types[i])
		}
	}
	switch e.style.Format {
	case Table:
		return func(_ []byte, row int) []byte { return e.table.add(arrays, cells, row) }
	case JSONArray:
		return Object(UniqueNames(e.columns), cells)
	case JSONLines:
		object := Object(UniqueNames(e.columns), cells)
		return func(dst []byte, row int) []byte { return append(object(dst, row), '\n') }
	case Grid:
		for i, a := range arrays {
			cells[i] = JSON(a, e.types[i], func(arrow.Array, schema.Type) Cell { return Quoted(cells[i]) })
		}
		return func(dst []byte, row int) []byte {
			for i, cell := range cells {
				dst = cell(append(dst, "[,"[min(i, 1)]), row)
			}
			return append(dst, ']')
		}
	}
	return func(dst []byte, row int) []byte {
		for i, a := range arrays {
			if !IsNull(a, row) {
				e.scratch = cells[i](e.scratch[:0], row)
				dst = e.style.AppendCSVField(dst, e.scratch, a.DataType().ID() == arrow.STRING || a.DataType().ID() == arrow.BINARY)
			}
			dst = append(dst, e.afterField(i)...)
		}
		return dst
	}
}

func (e *Encoder) afterField(i int) string {
	if i == len(e.columns)-1 {
		return "\n"
	}
	return cmp.Or(e.style.Delimiter, ",")
}

var signedNumber = regexp.MustCompile(`^[-+]\d+(\.\d+)?$`)

// AppendCSVField appends a field that is not NULL. Only text can be taken for a formula. It does not use encoding/csv,
// which cannot tell an empty string from NULL.
func (s Style) AppendCSVField(dst, field []byte, text bool) []byte {
	if s.EscapeFormulas && text && len(field) > 0 && strings.IndexByte("=+-@\t\r", field[0]) >= 0 && !signedNumber.Match(field) {
		field = append([]byte("'"), field...)
	}
	if len(field) > 0 && !bytes.ContainsAny(field, "\"\r\n") && !bytes.Contains(field, []byte(cmp.Or(s.Delimiter, ","))) {
		return append(dst, field...)
	}
	dst = append(dst, '"')
	for _, c := range field {
		dst = append(dst, c)
		if c == '"' {
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// Close ends the output. It does not close the writer.
func (e *Encoder) Close() error {
	switch e.style.Format {
	case Table:
		e.table.finish(e.rows)
	case JSONArray:
		if e.rows > 0 {
			fmt.Fprintln(e.w)
		}
		fmt.Fprintln(e.w, "]")
	case Grid:
		fmt.Fprintf(e.w, "],\"truncated\":%t}\n", e.Truncated)
	}
	return e.w.Flush()
}

// UniqueNames returns the columns' names, with _2, _3 and so on after one that is taken, as a join's can be.
func UniqueNames(columns []Column) []string {
	names, given, used := make([]string, len(columns)), map[string]bool{}, map[string]bool{}
	for _, c := range columns {
		given[c.Name] = true
	}
	for i, c := range columns {
		names[i] = c.Name
		for n := 2; used[names[i]] || n > 2 && given[names[i]]; n++ {
			names[i] = fmt.Sprintf("%s_%d", c.Name, n)
		}
		used[names[i]] = true
	}
	return names
}

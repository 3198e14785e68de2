package rows

import (
	"bufio"
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/dustin/go-humanize/english"
	"github.com/rivo/uniseg"

	"github.com/lakesink/lakesink/schema"
)

const (
	measuredRows = 1000 // these decide the widths, so that the rest can stream
	widestColumn = 80   // a longer value is written whole, and pushes the rest of its row along
)

// table lines rows up for a terminal.
type table struct {
	w       *bufio.Writer
	numeric []bool
	widths  []int
	held    [][]string // the header and the first rows, until the widths are known
}

func newTable(w *bufio.Writer, columns []Column, types []schema.Type) *table {
	t := &table{w: w, widths: make([]int, len(columns)), held: [][]string{nil}}
	for i, c := range columns {
		t.held[0] = append(t.held[0], Printable(c.Name))
		t.numeric = append(t.numeric, schema.TinyInt <= types[i].Kind && types[i].Kind <= schema.Decimal)
	}
	return t
}

// add returns the text that is ready to be written.
func (t *table) add(arrays []arrow.Array, cells []Cell, row int) []byte {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = "NULL"
		if !IsNull(arrays[i], row) {
			texts[i] = Printable(string(cell(nil, row)))
		}
	}
	if t.held == nil {
		return t.appendLine(nil, texts)
	}
	t.held = append(t.held, texts)
	if len(t.held) > measuredRows {
		return t.release()
	}
	return nil
}

func (t *table) release() (text []byte) {
	rule := make([]string, len(t.widths))
	for i := range t.widths {
		for _, texts := range t.held {
			t.widths[i] = max(t.widths[i], min(uniseg.StringWidth(texts[i]), widestColumn))
		}
		rule[i] = strings.Repeat("-", t.widths[i])
	}
	for i, texts := range t.held {
		text = t.appendLine(text, texts)
		if i == 0 {
			text = t.appendLine(text, rule)
		}
	}
	t.held = nil
	return text
}

func (t *table) appendLine(dst []byte, texts []string) []byte {
	for i, text := range texts {
		padding := bytes.Repeat([]byte(" "), max(0, t.widths[i]-uniseg.StringWidth(text)))
		if t.numeric[i] {
			dst, padding = append(dst, padding...), nil
		}
		dst = append(dst, text...)
		if i < len(texts)-1 {
			dst = append(append(dst, padding...), "  "...)
		}
	}
	return append(dst, '\n')
}

func (t *table) finish(rows int64) {
	if len(t.widths) == 0 {
		fmt.Fprintln(t.w, "OK")
		return
	}
	fmt.Fprintf(t.w, "%s(%s)\n", t.release(), english.Plural(int(rows), "row", ""))
}

// Printable makes untrusted text safe for one line of a terminal. It escapes control characters, and those that
// reorder or hide text, as Go does. The zero-width joiners stay, since emoji and some scripts need them. A byte that
// is not UTF-8 becomes U+FFFD.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Cf, unicode.Zl, unicode.Zp) && !unicode.Is(unicode.Join_Control, r) {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

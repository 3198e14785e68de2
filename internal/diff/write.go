package diff

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/lakesink/lakesink/internal/rows"
)

// WriteJSON writes the report as one object.
func (r *Report) WriteJSON(w io.Writer) error {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	e.SetIndent("", "  ")
	return e.Encode(r)
}

//go:embed report.html
var pageText string

var page = template.Must(template.New("report").
	Funcs(template.FuncMap{"comma": humanize.Comma, "byColumn": byColumn, "lines": pageLines}).Parse(pageText))

// WriteHTML writes the report as a page that runs no script and loads nothing.
func (r *Report) WriteHTML(w io.Writer) error { return page.Execute(w, r) }

// pageLine is one side of a row.
type pageLine struct {
	Side  string
	Rows  int64 // of a duplicated key
	Cells []pageCell
}

type pageCell struct {
	Text                 string
	Known, Null, Changed bool
}

func pageLines(t *Table, row Row) (lines []pageLine) {
	add := func(side string, rows int64, values map[string]*string) {
		if values != nil {
			lines = append(lines, pageLine{side, rows, mapped(t.Columns, func(c ComparedColumn) pageCell {
				value, known := values[c.Name]
				return pageCell{*cmp.Or(value, new("")), known, value == nil, slices.Contains(row.Changed, c.Name)}
			})})
		}
	}
	add("source", row.SourceRows, row.Source)
	add("target", row.TargetRows, row.Target)
	return lines
}

// WriteCSV writes every difference: a line for each changed cell, for each other key that differs, and for each
// difference of schema. A doubt, an error and a skipped topic have a line too, so that an empty file means equal.
// As in lakesink query, NULL is an empty field, and no text can be taken for a formula.
func (r *Result) WriteCSV(ctx context.Context, w io.Writer) error {
	out, style := bufio.NewWriter(w), rows.Style{EscapeFormulas: true}
	fmt.Fprintln(out, "table,difference,key,column,source,target")
	var failure error
	add := func(fields ...*string) {
		var line []byte
		for _, field := range fields {
			if field != nil {
				line = style.AppendCSVField(line, []byte(*field), true)
			}
			line = append(line, ',')
		}
		line[len(line)-1] = '\n'
		_, failure = out.Write(line) // the writer repeats its first error
	}
	for _, t := range r.Tables {
		for _, d := range t.Schema {
			add(&t.Target, new("schema"), nil, &d.Column, &d.SourceType, &d.TargetType)
		}
		for _, doubt := range t.Doubts {
			add(&t.Target, new("doubt"), nil, nil, &doubt, nil)
		}
		if t.Error != "" {
			add(&t.Target, new("error"), nil, nil, &t.Error, nil)
		}
	}
	for _, why := range r.Skipped {
		add(nil, new("skipped"), nil, nil, &why, nil)
	}
	err := r.EachRow(ctx, func(t *Table, row Row) error {
		kind, key := string(row.Kind), objectText(row.Key)
		switch row.Kind {
		case Changed:
			for _, name := range row.Changed {
				add(&t.Target, &kind, key, &name, row.Source[name], row.Target[name])
			}
		case Duplicated:
			add(&t.Target, &kind, key, nil, new(strconv.FormatInt(row.SourceRows, 10)), new(strconv.FormatInt(row.TargetRows, 10)))
		default:
			// Without a key, each copy that is missing or extra has a line.
			for range max(1, row.SourceRows-row.TargetRows, row.TargetRows-row.SourceRows) {
				add(&t.Target, &kind, key, nil, objectText(row.Source), objectText(row.Target))
			}
		}
		return failure
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// objectText returns values as a JSON object, or nil if there are none.
func objectText(values map[string]*string) *string {
	if values == nil {
		return nil
	}
	var text strings.Builder
	e := json.NewEncoder(&text)
	e.SetEscapeHTML(false)
	_ = e.Encode(values) // any strings have a JSON
	return new(strings.TrimSuffix(text.String(), "\n"))
}

package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/lakesink/lakesink/internal/export"
	"github.com/lakesink/lakesink/internal/rows"
)

// exportReport tells how an export goes: a bar if a terminal is watching, then a line for each table.
type exportReport struct {
	w io.Writer

	mu             sync.Mutex
	bar            *progressbar.ProgressBar // nil without a terminal
	expected, read int64
}

func newExportReport(w io.Writer, streams bool) *exportReport {
	r := &exportReport{w: w}
	onTerminal := func(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
	if onTerminal(os.Stderr) && (!streams || !onTerminal(os.Stdout)) {
		r.bar = progressbar.NewOptions64(1, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription("planning"),
			progressbar.OptionShowIts(), progressbar.OptionSetItsString("rows"), progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	}
	return r
}

// A bar that cannot be drawn is no reason to stop, so its errors are dropped.
func (r *exportReport) progress(_ string, expected, read int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bar == nil {
		return
	}
	r.read += read
	r.expected = max(r.expected+expected, r.read)
	r.bar.ChangeMax64(r.expected + 1) // a bar that fills up never moves again, and other tables may follow
	r.bar.Describe(fmt.Sprintf("%s of %s rows", humanize.Comma(r.read), humanize.Comma(r.expected)))
	_ = r.bar.Set64(r.read)
}

func (r *exportReport) warn(name, text string) { r.println("warning: " + name + ": " + text) }

func (r *exportReport) println(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.bar != nil {
		_ = r.bar.Clear()
	}
	fmt.Fprintln(r.w, rows.Printable(line))
}

// finish returns the errors of the tables that failed.
func (r *exportReport) finish(results []export.Result) error {
	if r.bar != nil {
		_ = r.bar.Clear()
	}
	var errs []error
	for _, result := range results {
		if result.Err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", result.Name, result.Err))
			continue
		}
		line := fmt.Sprintf("%s: %s %s", result.Name, humanize.Comma(result.Rows), english.PluralWord(int(result.Rows), "row", ""))
		if p := result.Position; p.Version != nil {
			line += fmt.Sprintf(", up to version %d", *p.Version)
		} else if p.Watermark != nil {
			line += fmt.Sprintf(", up to %s %s", p.Cursor, *p.Watermark)
		}
		if result.Resumed {
			line += " (resumed)"
		}
		r.println(line)
	}
	return errors.Join(errs...)
}

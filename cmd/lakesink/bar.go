package main

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/rows"
)

// phaseBar shows each phase of a diff or a backfill in turn, if a terminal is watching. A bar that cannot be drawn is no reason to
// stop, so its errors are dropped.
type phaseBar struct {
	terminal *os.File // or nil
	bar      *progressbar.ProgressBar
	phase    diff.Progress
}

func newPhaseBar(f *os.File) *phaseBar {
	if !term.IsTerminal(int(f.Fd())) {
		f = nil
	}
	return &phaseBar{terminal: f}
}

func (b *phaseBar) show(p diff.Progress) {
	if b.terminal == nil {
		return
	}
	done := p.Done
	p.Done = 0
	if b.bar == nil || p != b.phase {
		b.clear()
		label, total := p.Phase, p.Total
		if p.Table != "" {
			label = rows.Printable(p.Table) + ": " + label
		}
		if total == 0 {
			total = -1 // a spinner
		}
		b.phase = p
		b.bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(b.terminal), progressbar.OptionSetDescription(label),
			progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionSetSpinnerChangeInterval(200*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = b.bar.Set64(done)
}

func (b *phaseBar) clear() {
	if b.bar != nil {
		_ = b.bar.Finish()
		_ = b.bar.Clear()
		b.bar = nil
	}
}

package check

import (
	"fmt"
	"io"
	"strings"

	"github.com/lakesink/lakesink/internal/rows"
)

// level is how much a finding matters.
type level int

const (
	passed  level = iota
	noted         // worth knowing, and may be as intended
	unknown       // could not be checked, or not for sure
	warned        // a run would go on, and something may be lost
	failed        // a run would stop, or not start
)

var labels = [...]string{passed: "ok", noted: "note", unknown: "unsure", warned: "warn", failed: "FAIL"}

// finding is one line of the report, and those that belong under it.
type finding struct {
	level   level
	subject string
	text    string
	details []string // such as SQL, which may span lines
	columns []Column // of the table that it is about
}

type section struct {
	title    string
	findings []*finding
}

func (s *section) add(l level, subject, format string, args ...any) *finding {
	f := &finding{level: l, subject: subject, text: fmt.Sprintf(format, args...)}
	s.findings = append(s.findings, f)
	return f
}

// printer is the only way out for text, so that none from a topic or a server can steer the terminal.
type printer struct {
	w      io.Writer
	err    error
	counts [len(labels)]int
}

func (p *printer) line(text string) {
	if p.err == nil {
		_, p.err = fmt.Fprintln(p.w, rows.Printable(text))
	}
}

// print leaves out the sections that found nothing.
func (p *printer) print(sections ...*section) {
	for _, s := range sections {
		if len(s.findings) == 0 {
			continue
		}
		p.line(s.title)
		for _, f := range s.findings {
			p.counts[f.level]++
			lead := fmt.Sprintf("  %-7s %-13s ", labels[f.level], f.subject)
			p.line(lead + f.text)
			for _, detail := range f.details {
				for text := range strings.SplitSeq(detail, "\n") {
					p.line(strings.Repeat(" ", len(lead)+2) + text)
				}
			}
		}
		p.line("")
	}
}

func (p *printer) summarize() {
	parts := []string{"Nothing failed"}
	if n := p.counts[failed]; n > 0 {
		parts[0] = count(n, "check") + " failed"
	}
	if n := p.counts[warned]; n > 0 {
		parts = append(parts, count(n, "warning"))
	}
	if n := p.counts[unknown]; n > 0 {
		parts = append(parts, fmt.Sprintf("%d unsure", n))
	}
	p.line(strings.Join(parts, ", ") + ".")
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// few lists the first names, and counts the rest.
func few(names []string) string {
	const most = 6
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

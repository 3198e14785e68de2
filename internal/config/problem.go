package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/internal/secret"
)

// Problem is one thing that is wrong with a config.
type Problem struct {
	Line    int    // 0 if no line is at fault
	Key     string // as it was written; empty if no one setting is at fault
	Message string
}

func (p Problem) String() string { return p.in("") }

func (p Problem) in(file string) string {
	var parts []string
	switch {
	case file != "" && p.Line > 0:
		parts = append(parts, fmt.Sprintf("%s, line %d", file, p.Line))
	case p.Line > 0:
		parts = append(parts, fmt.Sprintf("line %d", p.Line))
	case file != "":
		parts = append(parts, file)
	}
	if p.Key != "" {
		parts = append(parts, p.Key)
	}
	return strings.Join(append(parts, p.Message), ": ")
}

// Error is everything that is wrong with a config, in the order of its lines.
type Error struct {
	File     string
	Problems []Problem
}

func (e *Error) Error() string {
	if len(e.Problems) == 1 {
		return e.Problems[0].in(e.File)
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s has %d problems:", cmp.Or(e.File, "the config"), len(e.Problems))
	for _, p := range e.Problems {
		text.WriteString("\n  " + p.in(""))
	}
	return text.String()
}

// report gathers problems and warnings. A default is checked once for each connector, but reported once.
type report struct {
	file               string
	problems, warnings []Problem
	inputs             inputs            // the files that have been read
	allowed            *allowList        // nil unless the settings came through the API
	sources            map[string]Secret // the worker's
	reserved           []string          // the workers' own topics
}

func (r *report) problem(at entry, format string, args ...any) {
	r.problems = note(r.problems, at, fmt.Sprintf(format, args...))
}

// full reports whether further problems go unreported.
func (r *report) full() bool { return len(r.problems) > maxProblems }

// failure reports err, if there is one, with a problem for each of the errors that it joins.
func (r *report) failure(at entry, err error) {
	if err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			r.problem(at, "%s", line)
		}
	}
}

func (r *report) warn(at entry, format string, args ...any) {
	r.warnings = note(r.warnings, at, fmt.Sprintf(format, args...))
}

func note(list []Problem, at entry, message string) []Problem {
	if len(list) > maxProblems {
		return list
	}
	// What a reference gives may be a secret, whichever setting it was put in.
	for _, text := range at.provided {
		message = strings.ReplaceAll(message, strconv.Quote(text), strconv.Quote(secret.Mask))
	}
	p := Problem{Line: at.line, Key: shorten(at.written, 200), Message: shorten(message, maxMessage)}
	if slices.Contains(list, p) {
		return list
	}
	if len(list) == maxProblems {
		p = Problem{Line: slices.MaxFunc(list, byLine).Line, Message: fmt.Sprintf("there are more problems than the %d shown", maxProblems)}
	}
	return append(list, p)
}

func (r *report) err() error {
	if len(r.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(r.problems, byLine)
	return &Error{File: r.file, Problems: r.problems}
}

func (r *report) warningTexts() []string {
	slices.SortStableFunc(r.warnings, byLine)
	var texts []string
	for _, w := range r.warnings {
		texts = append(texts, w.in(r.file))
	}
	return texts
}

func byLine(a, b Problem) int { return a.Line - b.Line }

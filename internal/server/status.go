package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/lakesink/lakesink/processor"
)

// Status is the reply of the status route.
type Status struct {
	Connectors []processor.Status `json:"connectors"`
}

// FetchStatus asks the worker at an address.
func FetchStatus(ctx context.Context, address string) (Status, error) {
	var status Status
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, strings.TrimSuffix(address, "/")+statusRoute, nil)
	if err != nil {
		return status, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return status, fmt.Errorf("%w; is a worker running? Give its address with --url", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK || json.NewDecoder(resp.Body).Decode(&status) != nil {
		return status, fmt.Errorf("%s answered %s, and not as a lakesink worker does; check --url", req.URL.Redacted(), resp.Status)
	}
	return status, nil
}

// AnyStopped reports whether some topic has stopped.
func (s Status) AnyStopped() bool {
	return slices.ContainsFunc(s.Connectors, func(c processor.Status) bool {
		return slices.ContainsFunc(c.Topics, func(t processor.TopicStatus) bool { return t.State == processor.Stopped })
	})
}

// Print writes a line for each topic, and below them whatever needs attention.
func (s Status) Print(w io.Writer) error {
	lines := []string{"CONNECTOR\tTOPIC\tSTATE\tLAG\tEVENTS\tDEAD LETTERS\tLAST WRITE\tTABLE"}
	var notes []string
	note := func(kind, subject, text string) {
		if text != "" {
			notes = append(notes, printable(fmt.Sprintf("%s: %s: %s", kind, subject, text)))
		}
	}
	for _, c := range s.Connectors {
		note("error", "connector "+c.Name, c.Error)
		for _, t := range c.Topics {
			lastWrite := "-"
			if !t.LastWrite.IsZero() {
				lastWrite = time.Since(t.LastWrite).Round(time.Second).String() + " ago"
			}
			lines = append(lines, fmt.Sprintf("%s\t%s\t%s\t%d\t%d\t%d\t%s\t%s",
				printable(c.Name), t.Topic, t.State, t.Lag, t.Events, t.DeadLetters, lastWrite, printable(strings.Join(t.Tables, ", "))))
			note("error", t.Topic, t.Error)
			note("incomplete", t.Topic, t.Incomplete)
			for _, warning := range t.Warnings {
				note("warning", t.Topic, warning)
			}
		}
	}
	if len(notes) > 0 {
		lines = append(append(lines, ""), notes...)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := fmt.Fprintln(table, strings.Join(lines, "\n")); err != nil {
		return err
	}
	return table.Flush()
}

// printable keeps text from a topic from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

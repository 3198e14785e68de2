package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/testenv/workspace"
)

// outlet is a fixture that reads out of a workspace. In its SQL and its arguments, $name stands for a table.
type outlet struct {
	*fixture
	ws        *workspace.Server
	home, out string
	wrapper   []string // runs the binary, if set
}

func (f *fixture) outlet(ws *workspace.Server, setUp ...string) *outlet {
	f.Helper()
	o := &outlet{fixture: f, ws: ws, home: f.TempDir(), out: filepath.Join(f.TempDir(), "out")}
	o.do(append([]string{"CREATE SCHEMA main." + f.name}, setUp...)...)
	return o
}

// do returns the rows of the last statement, sorted, each as "1 | NULL | text".
func (o *outlet) do(statements ...string) (lines []string) {
	o.Helper()
	for _, sql := range statements {
		rows, err := o.ws.Query(o.Context(), o.expand(sql))
		o.must(err)
		lines = nil
		for _, row := range rows {
			cells := slices.Repeat([]string{"NULL"}, len(row))
			for i, cell := range row {
				if cell != nil {
					cells[i] = *cell
				}
			}
			lines = append(lines, strings.Join(cells, " | "))
		}
	}
	slices.Sort(lines)
	return lines
}

// invocation is a command whose two streams are kept apart.
type invocation struct {
	o              *outlet
	cmd            *exec.Cmd
	stdout, stderr strings.Builder
}

func (o *outlet) begin(args ...string) *invocation {
	o.Helper()
	line := append(slices.Clone(o.wrapper), binary)
	for _, arg := range args {
		line = append(line, o.expand(arg))
	}
	ctx, cancel := context.WithTimeout(o.Context(), patience)
	o.Cleanup(cancel)
	c := &invocation{o: o, cmd: exec.CommandContext(ctx, line[0], line[1:]...)}
	c.cmd.Stdout, c.cmd.Stderr = &c.stdout, &c.stderr
	c.cmd.Env = append(env.Environ(), "HOME="+o.home, "TZ=America/Chicago", "DATABRICKS_HOST="+o.ws.URL, "DATABRICKS_TOKEN="+o.ws.Token, watchRaces(o))
	o.must(c.cmd.Start())
	return c
}

// end expects an exit code and some words on standard error, and returns standard output.
func (c *invocation) end(code int, words ...string) string {
	c.o.Helper()
	if err := c.cmd.Wait(); c.cmd.ProcessState.ExitCode() != code {
		c.o.Fatalf("%q: %v, want the exit code %d:\n%s", c.cmd.Args[1:], err, code, &c.stderr)
	}
	c.o.mentions(c.stderr.String(), words...)
	return c.stdout.String()
}

// export writes CSV to the outlet's folder, unless the arguments say otherwise.
func (o *outlet) export(args ...string) *invocation {
	o.Helper()
	return o.begin(append([]string{"export", "--to", o.out, "--format", "csv"}, args...)...)
}

// files returns the paths of a table's files of rows, oldest first.
func (o *outlet) files(table string) []string {
	paths, err := filepath.Glob(filepath.Join(o.out, o.expand(table), "[^._]*"))
	o.must(err)
	return paths
}

// take removes a table's CSV files, and returns their rows, sorted.
func (o *outlet) take(table string) (rows []string) {
	o.Helper()
	for _, path := range o.files(table) {
		text, err := os.ReadFile(path)
		o.must(err)
		lines := strings.Split(string(text), "\n")
		rows = append(rows, lines[1:len(lines)-1]...)
		o.must(os.Remove(path))
	}
	slices.Sort(rows)
	return rows
}

func (o *outlet) equal(got []string, want ...string) {
	o.Helper()
	if !slices.Equal(got, want) {
		o.Fatalf("got %d: %.2000s\nwant %d: %.2000s", len(got), fmt.Sprintf("%q", got), len(want), fmt.Sprintf("%q", want))
	}
}

// asTable puts a Parquet file in a volume, and returns how SQL names it. So the engine reads it, not our own library.
func (o *outlet) asTable(path string) string {
	o.Helper()
	o.do("CREATE VOLUME IF NOT EXISTS $files")
	file, err := os.Open(path)
	o.must(err)
	remote := "/Volumes/main/" + o.name + "/files/" + filepath.Base(path)
	req, err := http.NewRequestWithContext(o.Context(), http.MethodPut, o.ws.URL+"/api/2.0/fs/files"+remote, file)
	o.must(err)
	req.Header.Set("Authorization", "Bearer "+o.ws.Token)
	req.Header.Set("Content-Type", "application/octet-stream")
	resp, err := http.DefaultClient.Do(req)
	o.must(err)
	if resp.Body.Close(); resp.StatusCode >= 300 {
		o.Fatalf("upload %s: %s", remote, resp.Status)
	}
	return "parquet.`" + remote + "`"
}

// exported returns each committed record of a topic as "op key before after", or "tombstone key".
func (f *fixture) exported(topic string) (events []string) {
	f.Helper()
	ends, err := f.admin().ListCommittedOffsets(f.Context(), topic)
	f.must(err)
	client := f.kafka(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	defer client.Close()
	for next := int64(0); next < ends[topic][0].Offset; {
		fetches := client.PollFetches(f.Context())
		f.must(fetches.Err())
		for r := range fetches.RecordsAll() {
			if next = r.Offset + 1; r.Attrs.IsControl() {
				continue
			}
			var key struct{ Payload json.RawMessage }
			var value struct {
				Payload struct {
					Op            string
					Before, After json.RawMessage
				}
			}
			if f.must(json.Unmarshal(r.Key, &key)); r.Value == nil {
				events = append(events, fmt.Sprintf("tombstone %s", key.Payload))
				continue
			}
			f.must(json.Unmarshal(r.Value, &value))
			events = append(events, fmt.Sprintf("%s %s %s %s", value.Payload.Op, key.Payload, value.Payload.Before, value.Payload.After))
		}
	}
	return events
}

// sourceConnector returns the settings of a source connector, as the API takes them.
func (f *fixture) sourceConnector(more settings) settings {
	return merged(settings{
		"connector.class": "io.lakesink.DatabricksSourceConnector", "export.tables": f.table("t"), "topic.prefix": f.prefix + "lake",
		"topic.creation.default.partitions": 1, "poll.interval": "200ms", "consumer.override.session.timeout.ms": 2000,
	}, more)
}

func (f *fixture) lakeTopic(table string) string { return f.prefix + "lake." + f.name + "." + table }

func sortedLines(text string) []string {
	return slices.Sorted(strings.SplitSeq(strings.TrimSuffix(text, "\n"), "\n"))
}

package workspace_test

import (
	"bytes"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/workspace"
)

// shared runs on Spark under the real tag. It is for tests of what engines do.
var shared *workspace.Server

func TestMain(m *testing.M) {
	var err error
	if shared, err = workspace.Start(workspace.Options{Engine: engine}); err != nil {
		log.Fatal(err)
	}
	defer shared.Close()
	m.Run()
}

// client calls a workspace as its user would.
type client struct {
	*workspace.Server
	t     *testing.T
	token string
}

func connect(t *testing.T, s *workspace.Server) client { return client{s, t, s.Token} }

// start gives a test a workspace of its own, on DuckDB.
func start(t *testing.T, opts workspace.Options) client {
	t.Helper()
	s, err := workspace.Start(opts)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return connect(t, s)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// send sends bytes as they are, and anything else as JSON.
func (c client) send(method, path string, body any, headers ...string) (int, string) {
	c.t.Helper()
	data, raw := body.([]byte)
	if !raw && body != nil {
		data, _ = json.Marshal(body)
	}
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+strings.TrimPrefix(path, c.URL), bytes.NewReader(data))
	must(c.t, err)
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := http.DefaultClient.Do(req)
	must(c.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(c.t, err)
	return resp.StatusCode, string(text)
}

// expect checks the status of a call and a part of its answer, which it returns.
func (c client) expect(status int, part, method, path string, body any, headers ...string) string {
	c.t.Helper()
	got, text := c.send(method, path, body, headers...)
	if got != status || !strings.Contains(text, part) {
		c.t.Fatalf("%s %s: got %d %s, want %d with %s", method, path, got, text, status, part)
	}
	return text
}

const statements = "/api/2.0/sql/statements"

// statement makes the body of a submit. Fields come as name, value, ...
func (c client) statement(sql string, fields ...any) map[string]any {
	body := map[string]any{"statement": sql, "warehouse_id": c.WarehouseID, "wait_timeout": "50s"}
	for i := 0; i < len(fields); i += 2 {
		body[fields[i].(string)] = fields[i+1]
	}
	return body
}

// rows runs SQL, and spells its result with a line for each row.
func (c client) rows(sql string) string {
	c.t.Helper()
	rows, err := c.Query(c.t.Context(), sql)
	must(c.t, err)
	return formatRows(rows)
}

func formatRows(rows [][]*string) string {
	lines := make([]string, len(rows))
	for i, row := range rows {
		cells := make([]string, len(row))
		for j, cell := range row {
			if cells[j] = "NULL"; cell != nil {
				cells[j] = *cell
			}
		}
		lines[i] = strings.Join(cells, " | ")
	}
	return strings.Join(lines, "\n")
}

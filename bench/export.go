package main

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	_ "github.com/duckdb/duckdb-go/v2" // reads the files back

	"github.com/lakesink/lakesink/testenv/workspace"
)

var exportSections = []section{{"export", (*bench).export}}

const (
	exportRows      = 5_000_000
	exportChunkRows = 150_000 // about 17 MB, as a warehouse's chunks are
	exportTable     = "main.default.exported"

	exportChecksum = "SELECT count(*) || ' rows, checksum ' || sum(hash(id, customer, status, total, paid, day, placed, note) % 1000000007) FROM "
)

func (b *bench) export(ctx context.Context) error {
	ws, err := workspace.Start(workspace.Options{Engine: workspace.DuckDB, Dir: b.dir, ChunkRows: exportChunkRows})
	if err != nil {
		return err
	}
	defer ws.Close()
	rows := b.scaled(exportRows)
	want, err := fillExportTable(ctx, ws, rows)
	if err != nil {
		return err
	}
	dir := filepath.Join(b.dir, b.newName("export"))
	if err := os.CopyFS(dir, scripts); err != nil {
		return err
	}
	out := filepath.Join(dir, "out")
	sdk, err := ws.PythonSDK(ctx, filepath.Join(dir, "export_sdk.py"), exportTable, filepath.Join(out, exportTable))
	if err != nil {
		return err
	}
	names := [...]string{"lakesink", "SDK with pyarrow"}
	commands := [...][]string{{b.binary, "export", "--table", exportTable, "--to", out}, sdk.Args}

	ws.Intercept(cacheResults())
	var wall, cpu, peak [len(names)]samples
	for run := range b.runs + 1 {
		for turn := range names {
			i := (turn + run) % len(names)
			u, err := exportOnce(ctx, commands[i], sdk.Env, out, want)
			if err != nil {
				return fmt.Errorf("%s: %w", names[i], err)
			}
			log.Printf("run %d: %s took %.1f s, %.1f s of CPU and %d MiB", run, names[i], u.Wall.Seconds(), u.CPU.Seconds(), u.PeakBytes>>20)
			wall[i], cpu[i], peak[i] = append(wall[i], u.Wall.Seconds()), append(cpu[i], u.CPU.Seconds()), append(peak[i], float64(u.PeakBytes)/(1<<20))
		}
	}

	var r report
	for i, name := range names {
		r.add(name+", first run", wall[i][:1], seconds, bar{})
		r.add(name+", cached results", wall[i][1:], seconds, bar{})
		r.add(name+", CPU", cpu[i][1:], seconds, bar{})
		r.add(name+", highest peak RSS", samples{peak[i].quantile(1)}, mebibytes, [...]bar{under(256), {}}[i])
	}
	r.add("Speed against the SDK, first run", wall[1][:1].over(wall[0][:1]), times, atLeast(1))
	r.add("Speed against the SDK, cached results", wall[1][1:].over(wall[0][1:]), times, atLeast(1))
	r.print("Export", "%s rows of 8 columns to Parquet, by whole processes. A first run mostly waits for the stand-in; later ones find their results cached.", count(rows))
	return nil
}

// fillExportTable returns the table's checksum.
func fillExportTable(ctx context.Context, ws *workspace.Server, rows int) (_ string, err error) {
	var result [][]*string
	for _, statement := range []string{
		"CREATE TABLE " + exportTable + ` (id BIGINT NOT NULL, customer INT, status STRING, total DECIMAL(12,2), paid BOOLEAN, day DATE,
			placed TIMESTAMP, note STRING, CONSTRAINT pk PRIMARY KEY (id))`,
		fmt.Sprintf(`INSERT INTO %s SELECT id, id * 7919 %% 100003, 'status-' || id %% 7, id * 104729 %% 1000003 / 100, id %% 3 = 0,
			date_from_unix_date(20000 + id %% 700), timestamp_micros(1767225600000000 + id * 1000003),
			CASE WHEN id %% 10 > 0 THEN 'deliver to the side door, ref ' || md5(CAST(id AS STRING)) END FROM range(%d) AS r(id)`, exportTable, rows),
		exportChecksum + exportTable,
	} {
		if result, err = ws.Query(ctx, statement); err != nil {
			return "", err
		}
	}
	return *result[0][0], nil
}

// cacheResults answers a statement that was sent before with its first result, as a warehouse's result cache does.
// The stand-in takes far longer to make a result than a client to read it, and would hide the difference.
func cacheResults() func(http.ResponseWriter, *http.Request, http.Handler) {
	var replies sync.Map
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method != http.MethodPost || filepath.Base(r.URL.Path) != "statements" {
			next.ServeHTTP(w, r)
			return
		}
		body, _ := io.ReadAll(r.Body) // the workspace refuses half a body
		reply, known := replies.Load(string(body))
		if !known {
			first := httptest.NewRecorder()
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(first, r)
			reply = first
			replies.Store(string(body), reply)
		}
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(reply.(*httptest.ResponseRecorder).Code)
		_, _ = w.Write(reply.(*httptest.ResponseRecorder).Body.Bytes())
	}
}

// exportOnce runs a command through the launcher, checks the files that it leaves in out, and removes them.
func exportOnce(ctx context.Context, command, environ []string, out, want string) (u usage, _ error) {
	self, err := os.Executable()
	if err != nil {
		return u, err
	}
	defer os.RemoveAll(out)
	cmd := exec.CommandContext(ctx, self, append([]string{launcherCommand, out + ".usage"}, command...)...)
	cmd.Env, cmd.Cancel = environ, func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if output, err := cmd.CombinedOutput(); err != nil {
		return u, fmt.Errorf("%w\n%.3000s", err, output)
	}
	text, err := os.ReadFile(out + ".usage")
	if err == nil {
		err = json.Unmarshal(text, &u)
	}
	if err != nil {
		return u, err
	}

	db, err := sql.Open("duckdb", "")
	if err != nil {
		return u, err
	}
	defer db.Close()
	var got string
	err = db.QueryRowContext(ctx, exportChecksum+"read_parquet(?)", filepath.Join(out, exportTable, "*.parquet")).Scan(&got)
	if err == nil && got != want {
		err = fmt.Errorf("the files have %s, and the table %s", got, want)
	}
	return u, err
}

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/testenv/realstack"
)

var diffSections = []section{{"diff-speed", (*bench).diffSpeed}, {"diff-memory", (*bench).diffMemory}}

const (
	diffRows      = 2_000_000
	diffPeakLimit = 256 // MiB

	// diffSelect yields rows of eight columns, up to an id.
	diffSelect = `SELECT i AS id, (i * 7919 %% 100000)::int AS customer, (ARRAY['new', 'paid', 'sent', 'done'])[1 + i %% 4] AS status,
		(i * 31 %% 1000000 * 0.01)::numeric(12,2) AS total, i %% 1000 / 8::float8 AS weight, i %% 3 = 0 AS gift,
		timestamp '2026-01-01' + i * interval '1.000001 s' AS placed, md5(i::text) AS note FROM generate_series(1::int8, %d) AS i`
)

var diffColumns = []string{"customer", "status", "total", "weight", "gift", "placed", "note"}

// diffCase is a table in which the total of every so many rows has been changed.
type diffCase struct {
	label, table string
	rows, every  int
}

func (c diffCase) changed() int { return c.rows / c.every }

// create makes the table. If every is above the number of rows, none is changed.
func (c diffCase) create(ctx context.Context, pg *realstack.Postgres) error {
	log.Printf("filling %s with %s rows", c.table, count(c.rows))
	columns := strings.Replace(strings.Join(diffColumns, ", "), "total", fmt.Sprintf("(total + (id %% %d = 0)::int * 0.01)::numeric(12,2) AS total", c.every), 1)
	err := pg.Exec(ctx, fmt.Sprintf("CREATE UNLOGGED TABLE %s AS SELECT id, %s FROM (%s) AS r; ALTER TABLE %[1]s ADD PRIMARY KEY (id)",
		c.table, columns, fmt.Sprintf(diffSelect, c.rows)))
	if err != nil {
		return err
	}
	return pg.Exec(ctx, "VACUUM ANALYZE "+c.table) // or the first to read it would pay for its hint bits
}

// startDiffSource starts a server that has the cases' tables, and the table source.
func startDiffSource(ctx context.Context, cases ...diffCase) (*realstack.Postgres, error) {
	pg, err := realstack.StartPostgres(ctx)
	if err != nil {
		return nil, err
	}
	cases = append(cases, diffCase{table: "source", rows: cases[0].rows, every: cases[0].rows + 1})
	failures := make(chan error)
	for _, c := range cases {
		go func() { failures <- c.create(ctx, pg) }()
	}
	for range cases {
		err = errors.Join(err, <-failures)
	}
	if err != nil {
		pg.Close()
		return nil, err
	}
	return pg, nil
}

func (b *bench) diffSpeed(ctx context.Context) error {
	reladiff, err := realstack.Reladiff(ctx)
	if err != nil {
		return err
	}
	rows := max(1000, b.scaled(diffRows))
	cases := []diffCase{{"10 changed rows", "few", rows, rows / 10}, {"1% changed", "many", rows, 100}}
	pg, err := startDiffSource(ctx, cases...)
	if err != nil {
		return err
	}
	defer pg.Close()

	var r report
	for i, c := range cases {
		var ours, theirs, peaks samples
		for run := range b.runs {
			log.Printf("%s, run %d", c.label, run+1)
			u, err := b.lakesinkDiff(ctx, pg, c)
			if err != nil {
				return err
			}
			ours, peaks = append(ours, u.Wall.Seconds()), append(peaks, float64(u.PeakBytes)/(1<<20))
			if run > 0 && c.changed() > 10 { // it takes over a minute
				continue
			}
			if u, err = b.reladiff(ctx, reladiff, pg, c); err != nil {
				return err
			}
			theirs = append(theirs, u.Wall.Seconds())
		}
		r.add(c.label+": lakesink", ours, seconds, bar{})
		r.add(c.label+": reladiff", theirs, seconds, bar{})
		for len(theirs) < len(ours) {
			theirs = append(theirs, theirs[0])
		}
		r.add(c.label+": speed beside reladiff", theirs.over(ours), times, atLeast([]float64{2, 5}[i]))
		r.add(c.label+": lakesink's peak RSS", peaks, mebibytes, under(diffPeakLimit))
	}
	r.print("Diff: speed", "Two PostgreSQL tables of %s rows and 8 columns, on a server that shares the cores. With 1%% changed, reladiff runs once.", count(rows))
	return nil
}

func (b *bench) diffMemory(ctx context.Context) error {
	rows := 10 * b.scaled(diffRows)
	c := diffCase{table: "other", rows: rows, every: 1}
	pg, err := startDiffSource(ctx, c)
	if err != nil {
		return err
	}
	defer pg.Close()
	u, err := b.lakesinkDiff(ctx, pg, c)
	if err != nil {
		return err
	}
	var r report
	r.add("Peak RSS", samples{float64(u.PeakBytes) / (1 << 20)}, mebibytes, under(diffPeakLimit))
	r.add("Time", samples{u.Wall.Seconds()}, seconds, bar{})
	r.print("Diff: memory", "One run on two tables of %s rows, every one of which differs.", count(rows))
	return nil
}

func (b *bench) lakesinkDiff(ctx context.Context, pg *realstack.Postgres, c diffCase) (usage, error) {
	u, output, err := b.measureDiff(ctx, 1, exec.Command(b.binary, "diff", "--format", "json",
		"--source", pg.URL, "--source-table", "source", "--target", pg.URL, "--target-table", c.table))
	if err != nil {
		return u, err
	}
	var got diff.Counts
	want := diff.Counts{SourceRows: int64(c.rows), TargetRows: int64(c.rows), Changed: int64(c.changed())}
	if err := json.Unmarshal(output, &got); err != nil || got != want {
		return u, errors.Join(err, fmt.Errorf("lakesink found %+v, want %+v", got, want))
	}
	return u, nil
}

func (b *bench) reladiff(ctx context.Context, command func(...string) *exec.Cmd, pg *realstack.Postgres, c diffCase) (usage, error) {
	url := fmt.Sprintf("postgresql://postgres@%s:%s/postgres", pg.Host, pg.Port)
	// Told of one server twice, it would join the tables there, which no two systems can do.
	args := []string{url, "source", url, c.table, "--key-columns", "id", "--algorithm", "hashdiff", "--threads", "2"}
	for _, column := range diffColumns {
		args = append(args, "--columns", column)
	}
	u, output, err := b.measureDiff(ctx, 0, command(args...))
	if added := strings.Count("\n"+string(output), "\n+ "); err == nil && added != c.changed() {
		err = fmt.Errorf("reladiff found %d of %d changed rows:\n%.500s", added, c.changed(), output)
	}
	return u, err
}

// measureDiff runs a command through the launcher. It must print something, and end with this code.
func (b *bench) measureDiff(ctx context.Context, code int, command *exec.Cmd) (u usage, output []byte, err error) {
	self, err := os.Executable()
	if err != nil {
		return u, nil, err
	}
	path := filepath.Join(b.dir, b.newName("diff")+".usage")
	cmd := exec.CommandContext(ctx, self, append([]string{launcherCommand, path}, command.Args...)...)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	var complaints strings.Builder
	cmd.Stderr, cmd.Env = &complaints, append([]string{"HOME=" + b.dir, "TMPDIR=" + b.dir}, command.Env...)
	if output, err = cmd.Output(); cmd.ProcessState.ExitCode() != code || len(output) == 0 {
		return u, nil, errors.Join(err, fmt.Errorf("%s failed, or found nothing:\n%.3000s", command.Args[0], &complaints))
	}
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &u)
	}
	return u, output, err
}

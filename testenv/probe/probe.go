// Package probe asks a workspace whether it behaves as lakesink assumes. It is for the real ones that the project's
// own tests cannot reach: it works in a scratch schema, which it drops, and prints a report that leaves out
// its host and credentials.
package probe

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/testenv"
)

// ErrFailed says that the checks ran, and that some did not hold.
var ErrFailed = errors.New("the workspace does not behave as lakesink assumes")

// Options say what to probe.
type Options struct {
	Workspace databricks.Config // with a token, or a service principal and its OAuth secret
	Catalog   string            // in which the principal may create a schema
	Lakesink  string            // the binary
	Only      *regexp.Regexp    // of the checks' names; nil means all
}

// check is one assumption. run returns an error if it does not hold, and may return a remark if it does.
type check struct {
	name, claim string
	run         func(*probe, context.Context) (string, error)
}

type probe struct {
	Options
	client *databricks.Client
	schema string
	kafka  *testenv.Env
	tables int
}

// Run runs the checks, and reports each as it ends.
func Run(ctx context.Context, opts Options, report io.Writer) (err error) {
	checks := slices.DeleteFunc(slices.Concat(facts, fences, replays()), func(c check) bool { return opts.Only != nil && !opts.Only.MatchString(c.name) })
	if len(checks) == 0 {
		return fmt.Errorf("no check's name matches %s", opts.Only)
	}
	p := &probe{Options: opts, schema: "lakesink_probe_" + strings.ToLower(rand.Text()[:8])}
	if p.Workspace, err = opts.Workspace.Resolve(); err != nil {
		return err
	}
	if auth := p.Workspace.Auth; auth != databricks.AuthToken && auth != databricks.AuthOAuth {
		return fmt.Errorf("the sign-in %s cannot be used here: set DATABRICKS_TOKEN, or DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET", auth)
	}
	if p.client, err = databricks.New(p.Workspace, nil); err != nil {
		return err
	}
	defer p.client.Close()
	warehouse, err := p.client.Warehouse(ctx)
	if err != nil {
		return err
	}
	if p.kafka, err = testenv.Up(ctx, testenv.Options{}); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, p.kafka.Close()) }()

	fmt.Fprintf(report, "Warehouse: %s, serverless %t, %s. Sign-in: %s. Scratch schema: %s.%s\n\n",
		warehouse.Size, warehouse.Serverless, strings.ToLower(warehouse.State), p.Workspace.Auth, p.Catalog, p.schema)
	defer func() { err = errors.Join(err, p.cleanUp(ctx, report)) }()
	if err := p.client.Catalog.EnsureVolume(ctx, p.volume()); err != nil {
		return err
	}
	return p.runAll(ctx, checks, report)
}

func (p *probe) runAll(ctx context.Context, checks []check, report io.Writer) error {
	failed := 0
	for _, c := range checks {
		start, verdict := time.Now(), "ok"
		remark, err := c.run(p, ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			failed, verdict, remark = failed+1, "FAILED", err.Error()
		}
		fmt.Fprintf(report, "%-6s %-29s %5.1fs  %s\n", verdict, c.name, time.Since(start).Seconds(), c.claim)
		for line := range strings.Lines(strings.ReplaceAll(remark, p.Workspace.Host, "the workspace")) {
			fmt.Fprintf(report, "       %s\n", strings.TrimSpace(line))
		}
	}
	if fmt.Fprintf(report, "\n%d of %d checks passed.\n", len(checks)-failed, len(checks)); failed > 0 {
		return ErrFailed
	}
	return nil
}

// cleanUp runs after Ctrl-C too.
func (p *probe) cleanUp(ctx context.Context, report io.Writer) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Minute)
	defer cancel()
	drop := fmt.Sprintf("DROP SCHEMA IF EXISTS %s.%s CASCADE", databricks.Ident(p.Catalog), p.schema)
	if _, err := p.client.Exec(ctx, drop); err != nil {
		return fmt.Errorf("the scratch schema may be left; run %s yourself: %w", drop, err)
	}
	fmt.Fprintln(report, "The scratch schema is gone.")
	return nil
}

func (p *probe) name(table string) databricks.Name {
	return databricks.Name{Catalog: p.Catalog, Schema: p.schema, Table: table}
}

func (p *probe) volume() databricks.Name { return p.name("files") }

func (p *probe) path(name string) string {
	return "/Volumes/" + strings.ToLower(p.Catalog) + "/" + p.schema + "/files/" + name
}

// table is a scratch table. In its statements, $t stands for its name.
type table struct {
	name   databricks.Name
	client *databricks.Client
}

// newTable creates a table as lakesink would, with the key id and the row (1, 'one').
func (p *probe) newTable(ctx context.Context) (table, error) {
	p.tables++
	t := table{p.name(fmt.Sprint("t", p.tables)), p.client}
	return t, t.exec(ctx,
		fmt.Sprintf("CREATE TABLE $t (id INT NOT NULL, v STRING, CONSTRAINT pk_%s PRIMARY KEY (id)) USING DELTA CLUSTER BY (id) "+
			"TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')", t.name.Table),
		"INSERT INTO $t VALUES (1, 'one')")
}

// onTable makes a check of work on a new table.
func onTable(work func(context.Context, table) (string, error)) func(*probe, context.Context) (string, error) {
	return func(p *probe, ctx context.Context) (string, error) {
		t, err := p.newTable(ctx)
		if err != nil {
			return "", err
		}
		return work(ctx, t)
	}
}

func (t table) run(ctx context.Context, sql string) (*databricks.Result, error) {
	return t.client.Exec(ctx, strings.ReplaceAll(sql, "$t", t.name.SQL()))
}

func (t table) exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := t.run(ctx, sql); err != nil {
			return fmt.Errorf("%.100s: %w", sql, err)
		}
	}
	return nil
}

// expect returns an error unless the cells of a statement's result are these, row by row.
func (t table) expect(ctx context.Context, sql string, want ...string) error {
	result, err := t.run(ctx, sql)
	if err != nil {
		return fmt.Errorf("%.100s: %w", sql, err)
	}
	var got []string
	for _, cell := range slices.Concat(result.Rows...) {
		if got = append(got, "NULL"); cell != nil {
			got[len(got)-1] = *cell
		}
	}
	if !slices.Equal(got, want) {
		return fmt.Errorf("%.100s gave %q, not %q", sql, got, want)
	}
	return nil
}

// failsAs returns an error unless a statement's error is of one of these kinds, and says that nothing was written.
func failsAs(err error, kinds ...databricks.Kind) error {
	switch kind := databricks.KindOf(err); {
	case err == nil:
		return errors.New("it succeeded")
	case !slices.Contains(kinds, kind) || !databricks.Settled(err):
		return fmt.Errorf("lakesink takes this for %q (settled: %t), not %q: %w", kind, databricks.Settled(err), kinds, err)
	}
	return nil
}

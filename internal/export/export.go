// Package export reads tables out of Databricks, whole or by what has changed, into files, a stream or Kafka.
//
// A run of one table is planned as parts, each one query. The plan is saved before the first part is read, and a
// part is marked done only once it is durable, so a run that is cut short goes on where it was.
package export

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/rows"
)

// The defaults of Options.
const (
	DefaultTables    = 8
	DefaultQueries   = 4
	DefaultQueryRows = 1_000_000
)

// However many queries run, these bound the memory: the chunks in hand, and the results being encoded.
const (
	chunkBytes = 64 << 20
	maxWriters = 4
)

// Mode says which rows a run reads.
type Mode string

// The modes. The first run of each reads every row.
const (
	Full      Mode = "full"
	Watermark Mode = "watermark"
	Changes   Mode = "changes"
)

// Spec says what to read of one table or query. Columns and Where are SQL.
type Spec struct {
	Table      databricks.Name // for a query, its default catalog
	Query      string
	Parameters []databricks.Parameter
	Columns    []string
	Where      string

	Mode             Mode
	Cursor, Lookback string
	SplitKey         string   // "none" turns splitting off
	Keys             []string // of Kafka records, in place of the primary key
}

// Name is what its position, its folder and its messages go by.
func (s Spec) Name() string {
	if s.Query != "" {
		return "query"
	}
	return s.Table.String()
}

// Options tune an Exporter. The zero value works.
type Options struct {
	Tables, Queries int // at once; Queries for each table
	QueryRows       int
	Reset           bool // forget the saved positions

	// Connector words advice for the settings of a source connector, in place of flags.
	Connector bool
	// Warn and Progress may be called from many goroutines. Progress adds to the rows expected and to those read.
	Warn     func(name, text string)
	Progress func(name string, expected, read int64)
}

// Destination takes the rows of parts, and keeps the positions.
type Destination interface {
	// identity differs between destinations that cannot finish each other's runs.
	identity() string
	// ordered says that a table's parts must come one after another.
	ordered() bool
	// topic is where a table's records go, by their keys. It is empty unless that is Kafka.
	topic(Spec) string
	// load begins a run, and release ends it however it went.
	load(context.Context, *run) (Position, error)
	release(*run)
	// save returns once the position is durable.
	save(ctx context.Context, name string, p Position) error
	// open comes before a run's plan is saved, and finish after its last part.
	open(context.Context, *run) error
	finish(*run) error
	// write calls run.advance once the part is durable, or else makes both durable at once.
	write(context.Context, *run, *part) error
}

// Exporter reads from one workspace into one destination. It is safe for concurrent use, on different tables.
type Exporter struct {
	client *databricks.Client
	to     Destination
	opts   Options

	budget          *databricks.Budget
	tables, writers *semaphore.Weighted
}

// New returns an Exporter.
func New(client *databricks.Client, to Destination, opts Options) *Exporter {
	opts.Tables, opts.Queries = cmp.Or(opts.Tables, DefaultTables), cmp.Or(opts.Queries, DefaultQueries)
	opts.QueryRows = cmp.Or(opts.QueryRows, DefaultQueryRows)
	if opts.Warn == nil {
		opts.Warn = func(string, string) {}
	}
	if opts.Progress == nil {
		opts.Progress = func(string, int64, int64) {}
	}
	return &Exporter{
		client: client, to: to, opts: opts, budget: databricks.NewBudget(chunkBytes),
		tables: semaphore.NewWeighted(int64(opts.Tables)), writers: semaphore.NewWeighted(int64(min(runtime.GOMAXPROCS(0), maxWriters))),
	}
}

// Result is what was done for one table, even if it then failed.
type Result struct {
	Name       string
	Rows       int64
	Statements int64
	Resumed    bool
	Position   Position
	Err        error
}

// Run exports the tables side by side. One that fails stops no other.
func (e *Exporter) Run(ctx context.Context, specs []Spec) []Result {
	results := make([]Result, len(specs))
	var running sync.WaitGroup
	for i, spec := range specs {
		running.Go(func() { results[i] = e.Table(ctx, spec) })
	}
	running.Wait()
	return results
}

// Table brings one table's export up to date.
func (e *Exporter) Table(ctx context.Context, spec Spec) Result {
	r := &run{source: source{Exporter: e, spec: spec}}
	err := e.tables.Acquire(ctx, 1)
	if err == nil {
		defer e.tables.Release(1)
		defer e.to.release(r)
		err = r.export(ctx)
	}
	return Result{spec.Name(), r.rows.Load(), r.statements.Load(), r.resumed, r.position, r.explain(err)}
}

// run is a table on its way out.
type run struct {
	source
	resumed bool

	mu       sync.Mutex
	position Position // as it is saved
	rows     atomic.Int64
}

// part is one query of a plan, which has succeeded.
type part struct {
	index int
	rows  *databricks.Rows
}

func (r *run) export(ctx context.Context) (err error) {
	if err := r.describe(ctx); err != nil {
		return err
	}
	if !r.opts.Reset {
		if r.position, err = r.to.load(ctx, r); err != nil {
			return err
		}
	}
	if err := r.adopt(); err != nil {
		return err
	}
	if r.resumed = r.position.Pending != nil; r.resumed {
		r.plan = *r.position.Pending
		err := r.carryOut(ctx)
		switch {
		case isGone(err) && r.spec.Mode != Changes:
			r.warn("the version that the interrupted run was reading is gone, so that run begins again")
		case err != nil || r.spec.Mode == Full:
			return err
		}
	}

	r.position.Pending = nil
	work, err := r.makePlan(ctx, r.position)
	if err != nil {
		return err
	}
	if !work {
		return r.rest(ctx)
	}
	if r.to.topic(r.spec) != "" {
		if err := r.checkUnique(ctx, r.position); err != nil {
			return err
		}
	}
	return r.carryOut(ctx)
}

// adopt checks that the saved position is one of this export.
func (r *run) adopt() error {
	p := &r.position
	switch placed := p.Version != nil || p.Watermark != nil; {
	case placed && (p.Mode != r.spec.Mode || !strings.EqualFold(p.Cursor, r.cursor.Name)):
		return fmt.Errorf("its saved position is for the mode %s: go back to that, or %s", strings.TrimSpace(string(p.Mode)+" "+p.Cursor), r.resetAdvice())
	case placed && p.TableID != "" && p.TableID != r.id:
		return fmt.Errorf("it has been dropped and made again since its position was saved: %s", r.resetAdvice())
	case p.Version != nil && r.reselects(*p):
		return fmt.Errorf("its filter, columns, key or topic have changed since its position was saved, and changes alone would leave out the rows "+
			"that stay as they are: go back to what they were, or %s", r.resetAdvice())
	case p.Pending != nil && p.Pending.Digest != r.digest():
		r.warn("the interrupted run read something else, or wrote elsewhere, so it is not resumed")
		p.Pending = nil
	case p.Pending != nil && p.Pending.Kind == fullKind && len(p.Pending.Done) == 0: // nothing is gained by its older version
		p.Pending = nil
	}
	p.Mode, p.Cursor, p.TableID = r.spec.Mode, r.cursor.Name, r.id
	return nil
}

// rest ends a run that found no rows. It may still have passed some versions.
func (r *run) rest(ctx context.Context) error {
	if err := r.to.open(ctx, r); err != nil {
		return err
	}
	if next := r.position.after(r.plan); !next.equal(r.position) {
		return r.store(ctx, next, r.to.save)
	}
	return nil
}

func (r *run) carryOut(ctx context.Context) error {
	if err := r.to.open(ctx, r); err != nil {
		return err
	}
	if r.position.Pending == nil {
		next := r.position
		next.Pending = new(r.plan)
		if err := r.store(ctx, next, r.to.save); err != nil {
			return err
		}
	}
	r.opts.Progress(r.spec.Name(), max(0, r.plan.Expected-r.plan.Rows), 0)
	if err := r.readParts(ctx); err != nil {
		return err
	}
	if err := r.to.finish(r); err != nil {
		return err
	}
	return r.store(ctx, r.position.after(r.plan), r.to.save)
}

// readParts runs the next queries while earlier results are written.
func (r *run) readParts(ctx context.Context) error {
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(r.opts.Queries)
	from, inOrder := r.position, r.to.ordered() || r.plan.Kind == changesKind
	previous := make(chan struct{})
	close(previous)
	for i := range r.plan.parts() {
		if slices.Contains(r.plan.Done, i) {
			continue
		}
		turn, done := previous, make(chan struct{})
		if inOrder {
			previous = done
		}
		group.Go(func() error {
			rows, err := r.open(reading, r.partSQL(from, i))
			if err != nil {
				return err
			}
			if r.plan.Expected == 0 {
				r.opts.Progress(r.spec.Name(), rows.Count, 0)
			}
			select {
			case <-turn:
			case <-reading.Done():
				return reading.Err()
			}
			if err = r.to.write(reading, r, &part{i, rows}); err == nil {
				close(done)
			}
			return err
		})
	}
	return group.Wait()
}

type saver func(ctx context.Context, name string, p Position) error

// advance marks a part as done.
func (r *run) advance(ctx context.Context, p *part, save saver) error {
	err := r.amend(ctx, save, func(pending *plan) { pending.markDone(p.index, p.rows.Count) })
	if err == nil {
		r.rows.Add(p.rows.Count)
	}
	return err
}

// amend saves a change to the pending plan.
func (r *run) amend(ctx context.Context, save saver, change func(*plan)) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := r.position
	next.Pending = new(*next.Pending)
	change(next.Pending)
	return r.store(ctx, next, save)
}

func (r *run) store(ctx context.Context, next Position, save saver) error {
	err := save(ctx, r.spec.Name(), next)
	if err == nil {
		r.position = next
	}
	return err
}

// copyRows gives a part's rows to w, once it is among the few that may use memory.
func (r *run) copyRows(ctx context.Context, p *part, w rows.Writer) error {
	if err := r.writers.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.writers.Release(1)
	for batch, err := range p.rows.Batches(ctx, r.budget) {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = w.Write(batch)
		}
		if err != nil {
			return err
		}
		r.opts.Progress(r.spec.Name(), 0, batch.NumRows())
	}
	return nil
}

// Passing reports whether the error of a Result may go away by itself.
func Passing(err error) bool {
	kind := databricks.KindOf(err)
	return errors.As(err, &passing{}) || kind == databricks.Transient || kind == databricks.Timeout || kind == databricks.Conflict
}

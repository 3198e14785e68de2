package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/lakesink/lakesink/internal/mark"
)

// Result is a finished comparison. It holds connections, and every row that differs, until it is closed.
// It is not safe for concurrent use.
type Result struct {
	Report

	opts           Options
	source, target database
	discovery      discovery
	comparisons    []*comparison
	seed           maphash.Seed // of all spill tables, so that those of two comparisons can be joined
	progressMu     sync.Mutex
}

// Run compares. Of a whole connector, a table that cannot be compared has an Error in the report, and the rest go on.
func Run(ctx context.Context, opts Options) (_ *Result, err error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	opts.Limit, opts.BatchSize = cmp.Or(opts.Limit, DefaultLimit), cmp.Or(opts.BatchSize, DefaultBatchSize)
	opts.Timeout = cmp.Or(opts.Timeout, DefaultTimeout)
	r := &Result{opts: opts, seed: maphash.MakeSeed(), Report: Report{Started: time.Now().UTC().Truncate(time.Second)}}
	r.discovery = discovery{opts: &r.opts, result: r}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	r.notify(Progress{Phase: "connecting"})
	if !opts.Source.Kafka {
		r.source, err = opts.Source.open(ctx, opts.Timeout)
		if err != nil {
			return nil, fmt.Errorf("source: %w", err)
		}
	}
	r.target, err = opts.Target.open(ctx, opts.Timeout)
	if err != nil {
		return nil, fmt.Errorf("target: %w", err)
	}
	if opts.WholeConnector() {
		err = r.discovery.addConnector(ctx)
	} else {
		err = r.discovery.addPair(ctx)
	}
	if err == nil {
		err = r.compare(ctx)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// compare gives all tables their first pass before any is checked again, so that they settle at the same time.
func (r *Result) compare(ctx context.Context) error {
	for _, step := range []func(*comparison) error{
		func(c *comparison) error { return (&firstPass{c: c}).run(ctx) },
		func(c *comparison) error {
			if c.heals() {
				return settler{c}.run(ctx)
			}
			return (&rechecker{c: c}).run(ctx)
		},
		func(c *comparison) error { return c.count(ctx) },
		func(c *comparison) error { return scope{c, r.comparisons}.run(ctx) },
	} {
		for _, c := range r.comparisons {
			if c.report.Error != "" || c.awaitsColumns {
				continue
			}
			switch err := step(c); {
			case errors.Is(err, errAwaitsColumns):
				c.awaitsColumns, c.found = true, c.store.newTable()
			case err != nil && (ctx.Err() != nil || !r.opts.WholeConnector()):
				return cmp.Or(ctx.Err(), err)
			case err != nil:
				c.report.Counts, c.report.Error = Counts{}, err.Error()
			}
		}
	}
	r.conclude()
	return nil
}

func (r *Result) newComparison(sourceTable, targetTable string) *comparison {
	c := &comparison{
		opts: &r.opts, store: newSpillStore(r.opts.SpoolDir), progress: r.notify,
		pairing: pairing{only: r.opts.Only, tolerance: r.opts.Tolerance},
		report: &Table{Source: sourceTable, Target: targetTable, Began: r.Started,
			Key: []string{}, Schema: []SchemaDifference{}, Columns: []ComparedColumn{}, Rows: []Row{}},
		source: side{label: "source", db: r.source, table: sourceTable, filter: r.opts.Source.Where},
		target: side{label: "target", db: r.target, table: targetTable, filter: r.opts.Target.Where},
	}
	c.store.seed = r.seed
	c.unchecked.keys = c.store.newTable()
	r.comparisons, r.Tables = append(r.comparisons, c), append(r.Tables, c.report)
	return c
}

func (r *Result) notify(p Progress) {
	if r.opts.Progress != nil {
		r.progressMu.Lock()
		defer r.progressMu.Unlock()
		r.opts.Progress(p)
	}
}

// Close frees what the result holds. Its Report stays good.
func (r *Result) Close() {
	for _, c := range r.comparisons {
		c.store.close()
		if c.source.fold != nil {
			removeFile(c.source.fold.file)
		}
	}
	for _, p := range r.discovery.processors {
		p.Close()
	}
	for _, db := range []database{r.source, r.target} {
		if db != nil {
			db.close()
		}
	}
	r.comparisons, r.discovery.processors, r.source, r.target = nil, nil, nil, nil
}

// EachRow visits every row that differs, beyond Options.Limit, table by table and otherwise in no order.
func (r *Result) EachRow(ctx context.Context, visit func(*Table, Row) error) error {
	for _, c := range r.comparisons {
		if c.report.Error != "" {
			continue
		}
		err := c.found.each(ctx, func(_, value []byte) error { return visit(c.report, c.pairing.row(decodeState(value))) })
		if err != nil {
			return err
		}
	}
	return nil
}

// PlanRepair sets Repair on each table whose rows differ. It writes nothing.
func (r *Result) PlanRepair(ctx context.Context) error {
	for _, c := range r.comparisons {
		if c.report.Error != "" || c.report.Differences() == 0 || c.report.Repair != nil {
			continue
		}
		plan := &Repair{Insert: c.report.Missing, Update: c.report.Changed, Delete: c.report.Extra}
		if err := (&repairer{c, plan}).completePlan(ctx); err != nil {
			return err
		}
		c.report.Repair = plan
	}
	return nil
}

// Repair rewrites the rows that differ, table by table, and says how it went in each table's Repair. A topic that workers
// are running is held meanwhile, through the controller. The error joins those of all tables.
func (r *Result) Repair(ctx context.Context, controller Controller) error {
	if err := r.PlanRepair(ctx); err != nil {
		return err
	}
	defer r.conclude()
	var failures []error
	for _, c := range r.comparisons {
		plan := c.report.Repair
		if plan == nil || plan.Done {
			continue
		}
		err := errors.New(plan.Refusal)
		if plan.Refusal == "" {
			err = (&repairer{c, plan}).run(ctx, controller)
		}
		if err != nil {
			plan.Error, failures = err.Error(), append(failures, fmt.Errorf("repairing %s: %w", c.report.Target, err))
		}
	}
	return errors.Join(failures...)
}

// MarkComplete clears the marks and the dead letters of each topic whose tables have all been proven equal to their
// database. The report says what became of each: a failure does not change the verdict.
func (r *Result) MarkComplete(ctx context.Context, controller Controller) {
	done := map[*link]bool{}
	for _, c := range r.comparisons {
		t, l := c.report, c.link
		// What a repair has rewritten may be in the table's history, where it would be found later.
		if l == nil || r.opts.Healing || len(t.Incomplete) == 0 && l.first.DeadLetters == 0 && t.Verdict != Repaired || !t.fromOrigin {
			continue
		}
		marked := len(t.Incomplete) > 0 || l.first.DeadLetters > 0
		ofTopic := slices.DeleteFunc(slices.Clone(r.comparisons), func(other *comparison) bool { return other.report.Topic != t.Topic })
		if slices.ContainsFunc(ofTopic, func(other *comparison) bool { return !other.proves() }) {
			if marked {
				c.note("The table stays marked: clearing that takes every row and column of all its topic's tables " +
					"to be equal to the database's.")
			}
			continue
		}
		var err error
		if !done[ofTopic[0].link] {
			err = c.markComplete(ctx, controller)
		}
		done[ofTopic[0].link] = err == nil
		switch {
		case err != nil:
			c.note("The table could not be marked complete: %v. Run lakesink mark-complete, if nothing has happened to it since.", err)
		case marked:
			c.note("The table is now marked complete.")
		}
	}
}

// proves reports whether the target is known to lack nothing that its topic should have brought, whatever its marks say.
func (c *comparison) proves() bool {
	t := c.report
	return t.ProvenEqual && (c.opts.WholeConnector() || c.link.onlyTable) &&
		!slices.ContainsFunc(t.Incomplete, func(r mark.Reason) bool { return r.Since.After(t.Began) || r.Cause == mark.Rewinding })
}

func (c *comparison) markComplete(ctx context.Context, controller Controller) error {
	l := c.link
	switch now, err := c.topicProgress(ctx); {
	case err != nil:
		return err
	case now.DeadLetters != l.first.DeadLetters || now.Incomplete != l.first.Incomplete && now.Incomplete != "":
		return errors.New("records were lost or set aside meanwhile")
	case now.Running:
		return controller.MarkComplete(ctx, l.connector.Name, l.topic.Name)
	default:
		return l.audit.MarkComplete(ctx)
	}
}

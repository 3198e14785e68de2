package diff

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/staging"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// repairer carries out the plan of one comparison.
type repairer struct {
	*comparison
	plan *Repair
}

// Repair mends the rows that differ, table by table, and says how it went in each table's Repair. A topic that workers
// are running is held meanwhile, which needs steering. The error joins those of all tables.
func (r *Result) Repair(ctx context.Context, steering Steering) error {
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
			err = repairer{c, plan}.run(ctx, steering)
		}
		if err != nil {
			plan.Error, failures = err.Error(), append(failures, fmt.Errorf("repairing %s: %w", c.report.Target, err))
		}
	}
	return errors.Join(failures...)
}

func (c repairer) run(ctx context.Context, steering Steering) error {
	at, err := c.progress(ctx)
	if err != nil {
		return err
	}
	if at == nil || !at.Running {
		return c.repair(ctx, nil)
	}
	c.meter("pausing the topic", 0)
	h, err := takeHold(ctx, steering, c.link.connector.Name, c.link.topic.Name)
	if err != nil {
		return fmt.Errorf("the connector is running, and topic %s cannot be paused, so nothing was written: %w", c.link.topic.Name, err)
	}
	defer h.release(ctx)
	return c.repair(ctx, h.renew)
}

// repair reads the keys that differ once more, writes those that have no change on its way, and reads them back.
// If the topic is held, held checks that it still is.
func (c repairer) repair(ctx context.Context, held func(context.Context) error) error {
	// A row that a filter hides on one side is not gone from it.
	defer func(source, target string) { c.source.filter, c.target.filter = source, target }(c.source.filter, c.target.filter)
	c.source.filter, c.target.filter = "", ""
	at, err := c.progress(ctx)
	if err != nil {
		return err
	}
	plan, todo := c.plan, c.store.pile()
	err = c.lookAgain(ctx, c.found, at, func(key []byte, planned, now state, pending bool) error {
		switch {
		case c.judge(now, nil) == same:
			plan.Healed++
		case pending, now.source.count == 0 && planned.source.count > 0: // a delete that the plan did not have
			plan.Pending++
		case c.obstacle(now) != "":
			plan.Left++
			plan.explain(c.obstacle(now))
		default:
			return todo.add(key, now.encode(nil))
		}
		return nil
	})
	if err == nil && todo.count > 0 {
		todo, err = c.withoutLag(ctx, todo, at)
	}
	if err == nil && todo.count > 0 {
		if err = c.write(ctx, todo, at, held); err == nil {
			err = c.verify(ctx, todo)
		}
	}
	plan.Done = err == nil
	return err
}

// withoutLag returns those of some keys, just read, whose rows are not ahead of the stream. Written early, a row would
// meet older changes that take their unchanged values from it, or that add its version again.
func (c repairer) withoutLag(ctx context.Context, todo *pile, at *processor.Progress) (*pile, error) {
	sent, err := c.awaitedFrom(ctx)
	if err != nil || sent == nil {
		return todo, err
	}
	if err := c.sleepUntil(ctx, c.readAt.Add(c.settle())); err != nil {
		return nil, err
	}
	c.meter("telling lag from damage", 0)
	if err := sent.inspect(ctx); err != nil {
		return nil, err
	}
	if !sent.done {
		if agrees, err := (witness{c.comparison}).agrees(ctx, todo, at); err != nil || agrees {
			return todo, err
		}
		c.meter("waiting for Debezium", 0)
		if err := sent.await(ctx, c.link.patience(c.opts)); err != nil {
			return nil, err
		}
	}
	if !sent.done {
		c.plan.Refusal = "lag cannot be told from damage: the topic does not hold the source's rows, and " + sent.why
		return nil, errors.New(c.plan.Refusal)
	}
	// One partition's records can reach Kafka after another's later ones.
	if err := sleep(ctx, c.settle()); err != nil {
		return nil, err
	}
	arrived, settled := c.store.pile(), c.store.pile()
	defer arrived.discard()
	all, err := c.pending(ctx, at, arrived)
	if err != nil {
		return nil, err
	}
	return settled, join(ctx, []*pile{todo, arrived}, func(key []byte, m []match) error {
		switch {
		case m[0].count == 0:
		case all || m[1].count > 0:
			c.plan.Pending++
		default:
			return settled.add(key, m[0].value)
		}
		return nil
	})
}

// write hands the source's rows to the sink. Each key is in one statement, so no reader and no crash finds it half done.
func (c repairer) write(ctx context.Context, todo *pile, at *processor.Progress, held func(context.Context) error) error {
	m := sink.Mending{Table: c.target.lakeName, Key: c.report.Key, BatchRows: c.opts.BatchSize, Intend: held}
	m.Columns = mapped(c.pairs, func(p pair) string { return p.target.Name })
	if c.mode() == config.History {
		// A new version must bring along what was not compared.
		for _, column := range c.target.lake.Columns {
			if !hasName(m.Columns, column.Name) && !c.modeFills(column.Name) && !column.Filled {
				m.Columns = append(m.Columns, column.Name)
			}
		}
	}
	progress := c.meter("repairing", todo.count)
	for _, replacing := range []bool{true, false} {
		if m.Replace = replacing; replacing && c.mode() != config.Mirror {
			continue
		}
		m.Rows = func(write func(schema.Op, schema.Row) error) error {
			return todo.each(ctx, func(_, value []byte) error {
				s := decodeState(value)
				if replacing != (c.mode() == config.Mirror && s.source.count > 0 && s.target.count > 1) {
					return nil
				}
				op, row := schema.Update, c.forSink(s.either().value)
				for range m.Columns[len(c.pairs):] {
					row = row.AppendState(schema.Unchanged)
				}
				if s.source.count == 0 {
					op = schema.Delete
				}
				err := write(op, row)
				if progress.step(); errors.Is(err, sink.ErrBadRecord) {
					c.plan.explain(err.Error())
					return nil
				}
				return err
			})
		}
		if err := c.mend(ctx, at, m); err != nil {
			return err
		}
	}
	return nil
}

// forSink copies a row, with no exponent in a float that goes to a column of exact numbers.
func (c repairer) forSink(from schema.Row) (row schema.Row) {
	for i, cell := range from.Cells(nil) {
		if p := &c.pairs[i]; p.source.kind.float() && p.target.kind.exact() {
			cell.Value = plainNumber(cell.Value)
		}
		row = appendCell(row, cell)
	}
	return row
}

func (c repairer) mend(ctx context.Context, at *processor.Progress, m sink.Mending) error {
	if c.link != nil {
		return c.link.audit.Mend(ctx, at, m)
	}
	// No connector has written the table, so there is no staging area, and nothing to race or to fence.
	alone := &config.Connector{
		Name: "diff", Workspace: c.opts.Target.Workspace.Config(), Staging: staging.Config{Kind: staging.None},
		MaxStatements: 1, LiteralRows: c.opts.BatchSize,
	}
	s, err := sink.New(alone, c.opts.SpoolDir, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer s.Close()
	m.Intend = func(ctx context.Context) error { return unclaimed(ctx, c.opts.Target.Workspace, m.Table) }
	return s.Mend(ctx, sink.FeedOptions{Topic: &config.Topic{Name: "none", Mode: config.Mirror}}, m)
}

func unclaimed(ctx context.Context, client *databricks.Client, name databricks.Name) error {
	table, err := client.Table(ctx, name)
	if table != nil && table.Properties[propTopic] != "" {
		err = fmt.Errorf("topic %s has begun to fill the table; compare again, with its connector", table.Properties[propTopic])
	}
	return err
}

// verify counts the keys whose rows in the target are now those that were to be written.
func (c repairer) verify(ctx context.Context, written *pile) error {
	c.meter("reading the repair back", 0)
	batches, err := c.lookups(ctx, written)
	if err != nil {
		return err
	}
	stored, plan := c.store.pile(), c.plan
	defer stored.discard()
	if err := c.readKeys(ctx, &c.target, batches, stored.add); err != nil {
		return c.target.blame(err)
	}
	return join(ctx, []*pile{written, stored}, func(_ []byte, m []match) error {
		if m[0].count == 0 {
			return nil
		}
		now := state{decodeState(m[0].value).source, m[1]}
		if c.judge(now, func(i int) { plan.explain("column " + c.pairs[i].target.Name + " does not hold the source's value") }) == same {
			plan.Mended++
		} else {
			plan.Left++
		}
		return nil
	})
}

package diff

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/staging"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

const (
	maxReasons    = 10
	resumeTimeout = time.Minute
)

// Steering reaches the workers that run a connector.
type Steering interface {
	Paused(ctx context.Context, connector, topic string) (bool, error)
	// Pause returns once no worker writes the topic. After Resume, they fence its tables before they write again.
	Pause(ctx context.Context, connector, topic string) error
	Resume(ctx context.Context, connector, topic string) error
	MarkComplete(ctx context.Context, connector, topic string) error
}

// Repair is the plan to mend a table, and once Done, how that went.
type Repair struct {
	Insert  int64  `json:"insert"`
	Update  int64  `json:"update"`
	Delete  int64  `json:"delete"`
	Rewrite int64  `json:"rewrite"`           // keys whose rows all give way to the source's one
	Refusal string `json:"refusal,omitempty"` // why nothing can be done

	Done    bool     `json:"done"`
	Mended  int64    `json:"mended"`  // keys that were written, and then read back as equal
	Healed  int64    `json:"healed"`  // were equal by the time of the repair
	Pending int64    `json:"pending"` // were left alone, as changes of them are on their way
	Left    int64    `json:"left"`    // still differ
	Reasons []string `json:"reasons,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// Complete reports whether no difference that was found is left.
func (r *Repair) Complete() bool { return r != nil && r.Done && r.Pending+r.Left == 0 }

// PlanRepair sets Repair on each table whose rows differ. It writes nothing.
func (r *Result) PlanRepair(ctx context.Context) error {
	for _, c := range r.comparisons {
		if c.report.Error != "" || c.report.Differences() == 0 || c.report.Repair != nil {
			continue
		}
		plan := &Repair{Insert: c.report.Missing, Update: c.report.Changed, Delete: c.report.Extra, Refusal: c.refusal()}
		err := c.found.each(ctx, func(_, value []byte) error {
			switch s := decodeState(value); {
			case s.target.count < 2 || c.obstacle(s) != "":
			case s.source.count == 0:
				plan.Delete++
			default:
				plan.Rewrite++
			}
			return nil
		})
		if err != nil {
			return err
		}
		c.report.Repair = plan
	}
	return nil
}

func (c *comparison) refusal() string {
	switch l := c.link; {
	case c.target.lake == nil || c.target.lake.Type != "MANAGED" && c.target.lake.Type != "EXTERNAL":
		return "only a Delta table in Databricks can be repaired"
	case l == nil && c.owner() != "":
		return fmt.Sprintf("lakesink fills the table from topic %s, and a repair must not race it: give its connector with -c FILE", c.owner())
	case l == nil:
		return ""
	case len(l.key) > 0 && (len(l.key) != c.keys || slices.ContainsFunc(c.report.Key, func(name string) bool { return !hasName(l.key, name) })):
		return fmt.Sprintf("the connector's key is %s, and a repair must go by it: leave out --key", commas(l.key))
	case c.fold == nil && slices.ContainsFunc([]string{"insert", "update", "snapshot"}, func(op string) bool { return !slices.Contains(l.topic.Operations, op) }):
		return "the operations setting leaves out some changes on purpose"
	case c.report.Extra > 0 && l.shared && len(l.fixed) == 0:
		return "other sources feed the table, and the extra rows may be theirs: use --only source"
	default:
		return ""
	}
}

func (c *comparison) mode() config.Mode {
	if c.link == nil {
		return config.Mirror
	}
	return c.link.topic.Mode
}

// obstacle says why a key that differs cannot be mended, if it cannot.
func (c *comparison) obstacle(s state) string {
	inserts := s.source.count == 1 && s.target.count != 1
	switch {
	case s.source.count > 1:
		return "the source has more than one row for a key"
	case inserts && s.target.count > 1 && c.mode() == config.SoftDelete:
		return "soft-delete removes no row, so delete a duplicate by hand"
	case inserts && c.narrowed:
		return "a row cannot be inserted with only some of its columns; leave out --columns and --ignore"
	case inserts && slices.ContainsFunc(schema.Row(s.source.value).Cells(nil), func(c schema.Cell) bool { return c.State == schema.Unchanged }):
		return "the topic no longer has a large value of a row; repair from the database"
	default:
		return ""
	}
}

// Repair mends the rows that differ, table by table, and says how it went in each table's Repair. A topic that workers
// are running is paused meanwhile, which needs steering; it may be nil otherwise. The error joins those of all tables.
func (r *Result) Repair(ctx context.Context, steering Steering) error {
	if err := r.PlanRepair(ctx); err != nil {
		return err
	}
	var failures []error
	for _, c := range r.comparisons {
		plan := c.report.Repair
		if plan == nil || plan.Done {
			continue
		}
		*plan = Repair{Insert: plan.Insert, Update: plan.Update, Delete: plan.Delete, Rewrite: plan.Rewrite, Refusal: plan.Refusal}
		err := errors.New(plan.Refusal)
		if plan.Refusal == "" {
			err = c.holding(ctx, steering, func(paused func(context.Context) error) error { return c.repair(ctx, paused) })
		}
		if err != nil {
			plan.Error, failures = err.Error(), append(failures, fmt.Errorf("repairing %s: %w", c.report.Target, err))
		}
	}
	return errors.Join(failures...)
}

// holding calls act while no worker writes the topic. If that takes a pause, act gets a way to check that it lasts.
func (c *comparison) holding(ctx context.Context, steering Steering, act func(paused func(context.Context) error) error) (err error) {
	at, err := c.progress(ctx)
	if err != nil {
		return err
	}
	if at == nil || !at.Running {
		return act(nil)
	}
	connector, topic := c.link.connector.Name, c.link.topic.Name
	const cannot = "the connector is running, and topic %s cannot be paused, so nothing was written: %w"
	if steering == nil {
		return fmt.Errorf(cannot, topic, processor.ErrActive)
	}
	c.meter("pausing the topic", 0)
	was, err := steering.Paused(ctx, connector, topic)
	if err != nil {
		return fmt.Errorf(cannot, topic, err)
	}
	if !was {
		defer func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resumeTimeout)
			defer cancel()
			if failure := steering.Resume(ctx, connector, topic); failure != nil {
				err = errors.Join(err, fmt.Errorf("the topic may still be paused; run lakesink resume %s %s: %w", connector, topic, failure))
			}
		}()
		// Were it paused with its whole connector, this would leave it so when that is resumed.
		if err := steering.Pause(ctx, connector, topic); err != nil {
			return fmt.Errorf(cannot, topic, err)
		}
	}
	return act(func(ctx context.Context) error {
		paused, err := steering.Paused(ctx, connector, topic)
		if err == nil && !paused {
			err = fmt.Errorf("topic %s was resumed during the repair, which has stopped", topic)
		}
		return err
	})
}

// repair reads the keys that differ once more, writes those that have no change on its way, and reads them back.
func (c *comparison) repair(ctx context.Context, paused func(context.Context) error) error {
	// A row that a filter hides on one side is not gone from it.
	defer func(source, target string) { c.source.filter, c.target.filter = source, target }(c.source.filter, c.target.filter)
	c.source.filter, c.target.filter = "", ""
	at, err := c.progress(ctx)
	if err != nil {
		return err
	}
	plan, todo := c.report.Repair, c.store.pile()
	defer todo.discard()
	err = c.lookAgain(ctx, c.found, at, c.settle(), func(key []byte, _, now state, pending bool) error {
		switch {
		case c.judge(now, nil) == same:
			plan.Healed++
		case pending:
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
		if err = c.write(ctx, todo, at, paused); err == nil {
			err = c.verify(ctx, todo)
		}
	}
	plan.Done = err == nil
	return err
}

func (r *Repair) explain(reason string) {
	if len(r.Reasons) < maxReasons && !slices.Contains(r.Reasons, reason) {
		r.Reasons = append(r.Reasons, reason)
	}
}

// write hands the source's rows to the sink. A mirror's duplicates are deleted first, by a statement of their own.
func (c *comparison) write(ctx context.Context, todo *pile, at *processor.Progress, paused func(context.Context) error) error {
	m := sink.Mending{Table: c.target.lakeName, Key: c.report.Key, BatchRows: c.opts.BatchSize, Intend: paused}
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
	for _, clearing := range []bool{true, false} {
		if clearing && c.mode() != config.Mirror {
			continue
		}
		m.Rows = func(write func(schema.Op, schema.Row) error) error {
			return todo.each(ctx, func(_, value []byte) error {
				s := decodeState(value)
				if clearing && (s.source.count == 0 || s.target.count < 2) {
					return nil
				}
				op, row := schema.Update, schema.Row(slices.Clone(s.either().value))
				for range m.Columns[len(c.pairs):] {
					row = row.AppendState(schema.Unchanged)
				}
				if clearing || s.source.count == 0 {
					op = schema.Delete
				}
				err := write(op, row)
				if progress.step(); errors.Is(err, sink.ErrBadRecord) {
					c.report.Repair.explain(err.Error())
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

func (c *comparison) mend(ctx context.Context, at *processor.Progress, m sink.Mending) error {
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
func (c *comparison) verify(ctx context.Context, written *pile) error {
	c.meter("reading the repair back", 0)
	batches, err := c.lookups(ctx, written)
	if err != nil {
		return err
	}
	stored, plan := c.store.pile(), c.report.Repair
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

// MarkComplete clears the incomplete mark and the dead letters of each topic whose tables were all compared in full
// with their database, and are now equal to it. It returns those topics.
func (r *Result) MarkComplete(ctx context.Context, steering Steering) (topics []string, err error) {
	for _, c := range r.comparisons {
		l := c.link
		if l == nil || l.first.Incomplete == "" && l.first.DeadLetters == 0 || slices.Contains(topics, l.topic.Name) {
			continue
		}
		now, err := c.progress(ctx)
		if err != nil {
			return topics, err
		}
		if now.DeadLetters != l.first.DeadLetters || now.Incomplete != l.first.Incomplete ||
			slices.ContainsFunc(r.comparisons, func(other *comparison) bool { return other.report.Topic == l.topic.Name && !other.proves() }) {
			c.note("The topic stays marked: that takes every row and column of all its tables to be equal to the database's, with none unsettled.")
			continue
		}
		if !now.Running {
			c.note("The topic stays marked, as no worker runs its connector. Once one does, run lakesink mark-complete.")
			continue
		}
		if err := steering.MarkComplete(ctx, l.connector.Name, l.topic.Name); err != nil {
			return topics, fmt.Errorf("marking %s as complete: %w", l.topic.Name, err)
		}
		c.note("The topic is now marked complete.")
		topics = append(topics, l.topic.Name)
	}
	return topics, nil
}

// proves reports whether the target is known to lack nothing.
func (c *comparison) proves() bool {
	t, o := c.report, c.opts
	if t.Error != "" {
		return false
	}
	whole := c.fold == nil && c.only == BothSides && !c.narrowed && !c.source.isQuery && o.Source.Where+o.Target.Where == "" &&
		o.Tolerance == Tolerance{} && (o.WholeConnector() || c.link.sole)
	return whole && t.Unsettled == 0 && !t.LacksColumns() && (t.Differences() == 0 || t.Repair.Complete())
}

package worker

import (
	"context"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/diff"
)

// Side names one side of a comparison by what the operator has configured, so a request brings no address and no SQL.
type Side struct {
	From  string `json:"from"` // source:NAME, a name of Workspaces, or kafka for the connector's topics
	Table string `json:"table"`
}

const fromKafka, fromSource = "kafka", "source:"

// Comparison is a request for a diff. If neither side has a table, it is of all the tables of the target's connector.
type Comparison struct {
	Source  Side              `json:"source"`
	Target  Side              `json:"target"`
	Topics  []string          `json:"topics"`
	Key     []string          `json:"key"`
	Columns []string          `json:"columns"`
	Map     map[string]string `json:"map"`
	Only    diff.Only         `json:"only"`
	// RepairPlans has those tables mended whose plans are still these, by their ids in an earlier report.
	RepairPlans []string `json:"repair_plans"`
	// RepairUpTo has whichever rows differ mended, unless there are more of them.
	RepairUpTo int64 `json:"repair_up_to"`
}

// Repairs reports whether the comparison may write.
func (c Comparison) Repairs() bool { return len(c.RepairPlans) > 0 || c.RepairUpTo > 0 }

// OpenSide returns a side, and the function that closes it.
func (w *Worker) OpenSide(s Side) (diff.Side, func(), error) {
	side, nothing := diff.Side{Table: s.Table, Kafka: s.From == fromKafka}, func() {}
	if name, isSource := strings.CutPrefix(s.From, fromSource); isSource {
		if side.URL = string(w.File().API.Sources[name]); side.URL == "" {
			return side, nil, refuse(NotFound, "there is no source %q; set sources.%s in the worker's config file", name, name)
		}
	}
	if side.Kafka || side.URL != "" {
		return side, nothing, nil
	}
	c, err := w.Workspace(s.From)
	if err != nil {
		return side, nil, err
	}
	side.Catalog = c.Staging.Catalog
	if side.Workspace, err = databricks.New(c.Workspace, w.log); err != nil {
		return side, nil, err
	}
	return side, side.Workspace.Close, nil
}

// Compare runs a diff, and plans its repair. A worker runs one at a time, which bounds its memory. One that is to
// repair goes on when ctx ends, for as long as the worker runs.
func (w *Worker) Compare(ctx context.Context, c Comparison, progress func(diff.Progress)) (*diff.Report, error) {
	if c.Repairs() {
		ctx = context.WithoutCancel(ctx)
	}
	ctx, done := w.Job(ctx)
	defer done()
	report, err := w.compare(ctx, c, progress)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil && c.Repairs() {
		w.log.Warn("a repair wrote nothing", "target", c.Target, "error", err)
	}
	return report, err
}

func (w *Worker) compare(ctx context.Context, c Comparison, progress func(diff.Progress)) (*diff.Report, error) {
	opts := diff.Options{
		Topics: c.Topics, Key: c.Key, Columns: c.Columns, Map: c.Map, Only: c.Only, SpoolDir: w.File().SpoolDir, Progress: progress,
	}
	var closeSource, closeTarget func()
	var err error
	if opts.Source, closeSource, err = w.OpenSide(c.Source); err != nil {
		return nil, err
	}
	defer closeSource()
	if opts.Target, closeTarget, err = w.OpenSide(c.Target); err != nil {
		return nil, err
	}
	defer closeTarget()
	if c.Source.From == c.Target.From {
		opts.Source.Workspace = opts.Target.Workspace // which has them joined there
	}
	for _, candidate := range w.snapshot() {
		if candidate.config != nil && candidate.plugin() == config.Sink && (!opts.WholeConnector() || c.Target.From == "connector:"+candidate.name) {
			opts.Connectors = append(opts.Connectors, candidate.config)
		}
	}
	if opts.WholeConnector() && len(opts.Connectors) == 0 {
		return nil, refuse(Invalid, "name a table on each side, or a sink connector as the target")
	}

	progress(diff.Progress{Phase: "waiting for its turn"})
	select {
	case w.comparing <- struct{}{}:
		defer func() { <-w.comparing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	result, err := diff.Run(ctx, opts)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	if err := result.PlanRepair(ctx); err != nil {
		return &result.Report, err
	}
	defer result.MarkComplete(ctx, steering{w})
	if !c.Repairs() {
		return &result.Report, nil
	}
	if n := result.Differences(); c.RepairUpTo > 0 && n > c.RepairUpTo {
		return nil, refuse(Conflict, "%d rows differ now, which is more than the %d to be repaired, so nothing was written; compare again", n, c.RepairUpTo)
	}
	if len(c.RepairPlans) > 0 {
		result.Approve(c.RepairPlans)
	}
	if err := result.Repair(ctx, steering{w}); err != nil {
		w.log.Warn("a repair failed", "error", err) // the report has it too, table by table
	}
	// Whoever asked may have gone.
	for _, t := range result.Tables {
		if t.Repair != nil && t.Repair.Done {
			w.log.Info("a repair has ended", "table", t.Target, "source", t.Source, "outcome", t.Repair.Outcome())
		}
	}
	return &result.Report, nil
}

// steering lets a repair reach the workers.
type steering struct{ *Worker }

func (s steering) MarkComplete(ctx context.Context, name, topic string) error {
	_, err := s.Act(ctx, name, topic, Complete, Arguments{})
	return err
}

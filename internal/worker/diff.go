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
	// RepairUpTo has the rows that differ mended, unless there are more of them. So a plan that someone has agreed to
	// cannot grow.
	RepairUpTo int64 `json:"repair_up_to"`
}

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

// Compare runs a diff, and plans its repair. A worker runs one at a time, which bounds its memory.
func (w *Worker) Compare(ctx context.Context, c Comparison, progress func(diff.Progress)) (*diff.Report, error) {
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
	if err := result.PlanRepair(ctx); err != nil || c.RepairUpTo <= 0 {
		return &result.Report, err
	}
	if n := result.Differences(); n > c.RepairUpTo {
		return nil, refuse(Conflict, "%d rows differ now, which is more than the %d to be repaired, so nothing was written; compare again", n, c.RepairUpTo)
	}
	if err := result.Repair(ctx, steering{w}); err != nil {
		w.log.Warn("a repair failed", "error", err) // the report has it too, table by table
	}
	return &result.Report, nil
}

// steering lets a repair reach the workers.
type steering struct{ *Worker }

func (s steering) Paused(ctx context.Context, name, topic string) (bool, error) {
	s.CatchUp(ctx)
	c, err := s.lookUp(name)
	if err != nil || !(wish{all: c.state != Running, topics: c.paused}).pauses(topic) {
		return false, err
	}
	return true, s.askAll(ctx, request{Action: settle, Connector: name}) // a write may still be on its way
}

func (s steering) Pause(ctx context.Context, name, topic string) error {
	return s.PauseTopic(ctx, name, topic, true)
}

func (s steering) Resume(ctx context.Context, name, topic string) error {
	return s.PauseTopic(ctx, name, topic, false)
}

func (s steering) MarkComplete(ctx context.Context, name, topic string) error {
	_, err := s.Act(ctx, name, topic, Complete, Arguments{})
	return err
}

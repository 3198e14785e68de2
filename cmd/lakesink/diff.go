package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/rows"
	"github.com/lakesink/lakesink/internal/server"
)

// textLimit is how many rows of a table the text report shows, unless asked for more.
const textLimit = 10

// diffFlags is what lakesink diff was asked to do.
type diffFlags struct {
	cmd    *cobra.Command
	ws     *workspace
	worker *server.Client

	opts                  diff.Options
	source, target, where string
	format, output        string
	repair, dryRun        bool
}

func diffCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff --source URL (--source-table T | --source-query Q) (--target-table T | --target-query Q)",
		Short: "Compare a table with its source, and repair it",
		Long: "Compares two tables, views or queries, or all the tables of a connector, row by row. It exits with 0 if they are\n" +
			"proven equal, 1 if they differ or there is no proof, and 2 if they could not be compared. Without --repair it only reads.",
		Example: "  lakesink diff --source postgres://me@db/shop --source-table public.orders --target-table main.shop.orders\n" +
			"  lakesink diff -c lakesink.yaml --source postgres://me@db/shop --repair\n" +
			"  lakesink diff -c lakesink.yaml --source kafka --output report.html",
		Args: cobra.NoArgs,
	}
	f, flags := &diffFlags{cmd: cmd, ws: workspaceFlags(cmd), worker: clientFlags(cmd)}, cmd.Flags()
	flags.Lookup("config").Usage = "a config file, for its workspace and for the connector that writes the target"
	flags.Lookup("connector").Usage = "the connector of that file, if it has more than one"
	flags.Lookup("timeout").Usage = "cancel a statement that takes longer (default 1h)"
	flags.Lookup("url").Usage = "for --repair, " + flags.Lookup("url").Usage

	o := &f.opts
	flags.StringVar(&f.source, "source", "", sideForms+", or kafka for the connector's topics; or set LAKESINK_SOURCE")
	flags.StringVar(&f.target, "target", "", "as --source, but not kafka; or set LAKESINK_TARGET (default databricks)")
	for name, side := range map[string]*diff.Side{"source": &o.Source, "target": &o.Target} {
		flags.StringVar(&side.Table, name+"-table", "", "the "+name+"'s table or view")
		flags.StringVar(&side.Query, name+"-query", "", "a query in place of that table")
		flags.StringVar(&side.Where, name+"-where", "", "a condition on the "+name+"'s rows alone")
	}
	flags.StringVar(&f.where, "where", "", "a condition on the rows of both sides")
	flags.StringSliceVar(&o.Topics, "topic", nil, "of the connector's topics, only these")

	flags.StringSliceVar(&o.Key, "key", nil, "the columns that identify a row (default: the connector's key, or a primary key)")
	flags.StringSliceVar(&o.Columns, "columns", nil, "compare only these columns")
	flags.StringSliceVar(&o.Ignore, "ignore", nil, "compare all columns but these")
	flags.StringToStringVar(&o.Map, "map", nil, "columns that have another name in the target, as source=target")
	flags.StringVar((*string)(&o.Only), "only", "", "source or target: check only the keys that this side has")
	flags.Float64Var(&o.Tolerance.Absolute, "tolerance", 0, "how far two numbers may be apart")
	flags.Float64Var(&o.Tolerance.Relative, "relative-tolerance", 0, "the same, as a share of the larger number")
	flags.DurationVar(&o.Tolerance.Time, "time-tolerance", 0, "how far two dates or timestamps may be apart")

	flags.BoolVar(&o.Stream, "stream", false, "read every row, and ask the databases for no checksum or join")
	flags.IntVar(&o.BatchSize, "batch-size", diff.DefaultBatchSize, "keys to look up, or rows to repair, in one statement")
	flags.DurationVar(&o.Settle, "settle", 0,
		"how long a change takes to leave the source; rows that differ are read again after it (default: 5s with a connector)")
	flags.DurationVar(&o.Wait, "wait", 0,
		"how long to wait for the connector to catch up, and in a repair for Debezium (default: two flush intervals and a minute)")

	flags.StringVar(&f.format, "format", "", "text, json, csv or html (default: by the name of --output, or text)")
	flags.StringVarP(&f.output, "output", "o", "", "a file for the report; the text still goes to standard output")
	flags.IntVar(&o.Limit, "limit", 0, "rows to show for each table; csv has all (default: 10 in text, else 100)")
	flags.BoolVar(&f.repair, "repair", false, "make the target's rows equal to the source's")
	flags.BoolVar(&f.dryRun, "dry-run", false, "with --repair, show the plan and write nothing")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := f.check(); err != nil {
			return err
		}
		return f.run(cmd.Context())
	}
	return cmd
}

func (f *diffFlags) check() error {
	formats := []string{"text", "json", "csv", "html"}
	if named := strings.ToLower(strings.TrimPrefix(filepath.Ext(f.output), ".")); f.format == "" && slices.Contains(formats, named) {
		f.format = named
	}
	f.format = cmp.Or(f.format, "text")
	if !slices.Contains(formats, f.format) {
		return fmt.Errorf("--format %q is not one of %s", f.format, strings.Join(formats, ", "))
	}
	if f.cmd.Flags().Changed("limit") && f.opts.Limit < 1 {
		return errors.New("--limit is a number from 1 up")
	}
	if f.dryRun && !f.repair {
		return errors.New("--dry-run goes with --repair; without that, diff writes no rows anyway")
	}
	if _, err := os.Stat(filepath.Dir(f.output)); err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	for _, side := range []*diff.Side{&f.opts.Source, &f.opts.Target} {
		if f.where != "" && side.Where != "" {
			side.Where = "(" + f.where + "\n) AND (" + side.Where + "\n)"
		}
		side.Where = cmp.Or(side.Where, f.where)
	}
	f.ws.timeout = cmp.Or(f.ws.timeout, diff.DefaultTimeout)
	f.opts.Timeout = f.ws.timeout
	return nil
}

func (f *diffFlags) run(ctx context.Context) error {
	sides := &diffSides{ws: f.ws}
	defer sides.close()
	if err := sides.resolve(&f.opts, f.source, f.target); err != nil {
		return err
	}
	bar := newPhaseBar(os.Stderr)
	f.opts.Progress = bar.show
	result, err := diff.Run(ctx, f.opts)
	bar.clear()
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; nothing was written")
	} else if err != nil {
		return err
	}
	defer result.Close()

	var failure error
	if f.repair {
		failure = f.runRepair(ctx, result, bar)
		bar.clear()
	}
	if failure == nil && !f.dryRun {
		result.MarkComplete(ctx, workerController{*f.worker})
	}
	// After Ctrl-C in a repair, the report is what says how far that got.
	if err := errors.Join(failure, f.write(ctx, result)); err != nil {
		return err
	}
	return verdict(&result.Report)
}

func (f *diffFlags) runRepair(ctx context.Context, result *diff.Result, bar *phaseBar) error {
	if err := result.PlanRepair(ctx); err != nil || f.dryRun {
		return err
	}
	bar.clear()
	for _, t := range result.Tables {
		if t.Repair != nil && t.Repair.Refusal == "" {
			f.cmd.PrintErrln(rows.Printable(fmt.Sprintf("Repairing %s: %s.", t.Target, t.Repair.Plan())))
		}
	}
	return result.Repair(ctx, workerController{*f.worker})
}

func (f *diffFlags) write(ctx context.Context, result *diff.Result) error {
	write := func(w io.Writer, format string) error {
		switch format {
		case "json":
			return result.WriteJSON(w)
		case "csv":
			return result.WriteCSV(ctx, w)
		case "html":
			return result.WriteHTML(w)
		default:
			return result.WriteText(w, cmp.Or(f.opts.Limit, textLimit))
		}
	}
	if f.output == "" || f.output == "-" {
		return write(f.cmd.OutOrStdout(), f.format)
	}
	shown := write(f.cmd.OutOrStdout(), "text")
	file, err := os.Create(f.output)
	if err == nil {
		err = errors.Join(write(file, f.format), file.Close())
	}
	if err != nil {
		return fmt.Errorf("--output: %w", err)
	}
	return shown
}

// verdict is nil if every table is proven equal to its source, or has been made so.
func verdict(r *diff.Report) error {
	var failures []error
	var findings []string
	for _, t := range r.Tables {
		if t.Error != "" {
			failures = append(failures, errors.New(rows.Printable(cmp.Or(t.Target, t.Source)+" could not be compared: "+t.Error)))
		} else if !t.Verdict.Holds() {
			findings = append(findings, fmt.Sprintf("%s is %s", t.Target, t.Verdict))
		}
	}
	for _, skipped := range r.Skipped {
		topic, _, _ := strings.Cut(skipped, ": ")
		findings = append(findings, topic+" was skipped")
	}
	if failures == nil && !r.Verdict.Holds() {
		why := cmp.Or(strings.Join(findings, ", "), "no table was compared")
		return finding{errors.New("no proof of equality: " + rows.Printable(why))}
	}
	return errors.Join(failures...)
}

// workerController is diff.Controller through a worker's API.
type workerController struct{ client server.Client }

func (s workerController) Hold(ctx context.Context, connector, topic, holder string) error {
	return s.client.Topic(connector, topic).Hold(ctx, holder)
}

func (s workerController) Release(ctx context.Context, connector, topic, holder string) error {
	return s.client.Topic(connector, topic).Release(ctx, holder)
}

func (s workerController) MarkComplete(ctx context.Context, connector, topic string) error {
	return s.client.Topic(connector, topic).MarkComplete(ctx)
}

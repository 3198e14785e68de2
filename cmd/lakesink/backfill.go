package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/internal/backfill"
	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/rows"
)

func backfillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backfill -c FILE TOPIC|PATTERN...",
		Short: "Ask Debezium to send tables' rows again",
		Long: "Sends Debezium the signal for a snapshot of each table behind some topics. An argument that cannot be a topic's name\n" +
			"is a regular expression for whole names. The Debezium connector needs kafka among its signal.enabled.channels, and\n" +
			"for an incremental snapshot also a signal.data.collection.",
		Args: cobra.MinimumNArgs(1),
	}
	path, flags := configFlag(cmd), cmd.Flags()
	var o backfill.Options
	flags.BoolVar(&o.Blocking, "blocking", false,
		"take a blocking snapshot, which pauses streaming, but also finds the rows that the source has deleted")
	flags.StringVar(&o.Prefix, "prefix", "", "Debezium's topic.prefix (default: from the topic's events, or else its name)")
	flags.StringVar(&o.Table, "source-table", "", "the table as Debezium names it (default: from the topic's events, or else its name)")
	flags.StringVar(&o.SignalTopic, "signal-topic", "",
		"Debezium's signal.kafka.topic (default: heal.signal.topic, or else <prefix>-signal)")
	flags.StringVar(&o.NotificationTopic, "notification-topic", "",
		"Debezium's notification.sink.topic.name (default: heal.notification.topic, or else the signal topic)")
	wait := flags.Bool("wait", false, "follow Debezium's notifications until it has sent the rows, and exit with 1 if it does not")
	patience := flags.Duration("timeout", 2*time.Minute, "how long --wait lets Debezium be silent")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *patience <= 0 {
			return fmt.Errorf("--timeout is %s; give a time above 0, such as 5m", *patience)
		}
		file, _, err := loadConfig(*path)
		if err != nil {
			return err
		}
		ctx, out := cmd.Context(), cmd.OutOrStdout()
		o.Topics = args
		asks, err := backfill.Plan(ctx, file.Connectors, o)
		if err != nil {
			return err
		}
		var waiter *backfill.Waiter
		if *wait {
			if waiter, err = backfill.Listen(ctx, asks); err != nil {
				return err
			}
			defer waiter.Close()
		}
		if err := backfill.Send(ctx, asks, func(a backfill.Ask) { printAsk(out, a) }); err != nil {
			return err
		}
		if *wait {
			return awaitSnapshots(ctx, out, waiter, len(asks), *patience)
		}
		printLine(out, "Debezium may not have taken that yet. --wait follows a snapshot to its end.")
		return nil
	}
	return cmd
}

// printLine drops a failure to write, which is no reason to leave the snapshots half asked for.
func printLine(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(w, rows.Printable(fmt.Sprintf(format, args...)))
}

func printAsk(w io.Writer, a backfill.Ask) {
	printLine(w, "Asked Debezium connector %s for a snapshot of %s, through %s.", a.Table.Connector, a.Table, a.Channel.Signals)
	if a.Guessed {
		printLine(w, "No record of %s names its table, so that goes by its name. SQL Server and Oracle need --prefix and --source-table.",
			a.Topic)
	}
}

func awaitSnapshots(ctx context.Context, w io.Writer, waiter *backfill.Waiter, total int, patience time.Duration) error {
	bar, done, failed := newPhaseBar(os.Stderr), 0, 0
	defer bar.clear()
	show := func(f backfill.Followed) { bar.show(snapshotProgress(f, done, total)) }
	err := waiter.Wait(ctx, patience, show, func(f backfill.Followed) {
		bar.clear()
		if done++; f.Err != nil {
			failed++
			printLine(w, "%s: %v.", f.Table, f.Err)
		} else {
			printLine(w, "%s: Debezium has read %d rows.", f.Table, f.Rows)
		}
	})
	switch {
	case errors.Is(err, context.Canceled):
		return errors.New("no longer waiting; Debezium goes on with the snapshots")
	case err == nil && failed > 0:
		return finding{fmt.Errorf("%d of %d snapshots did not finish", failed, total)}
	default:
		return err
	}
}

func snapshotProgress(f backfill.Followed, done, total int) diff.Progress {
	p := diff.Progress{Table: fmt.Sprintf("%s (%d of %d)", f.Table, done+1, total), Phase: "waiting for Debezium"}
	switch {
	case f.Reading:
		p.Phase = "taking a snapshot"
	case f.Taken:
		p.Phase = "waiting in Debezium's queue"
	}
	if f.Share > 0 {
		p.Done, p.Total = int64(f.Share*999), 1000 // a full bar is cleared
	}
	return p
}

package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/internal/backfill"
)

func backfillCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "backfill -c FILE TOPIC",
		Short: "Ask Debezium to send a table's rows again",
		Long: "Sends Debezium the signal for a snapshot of the table behind a topic. The Debezium connector needs kafka among its\n" +
			"signal.enabled.channels, and for an incremental snapshot also a signal.data.collection.",
		Args: cobra.ExactArgs(1),
	}
	path := configFlag(cmd)
	var r backfill.Request
	cmd.Flags().BoolVar(&r.Blocking, "blocking", false,
		"take a blocking snapshot, which pauses streaming, but also finds the rows that the source has deleted")
	cmd.Flags().StringVar(&r.Prefix, "prefix", "", "Debezium's topic.prefix (default: the topic's name without its last two parts)")
	cmd.Flags().StringVar(&r.Table, "source-table", "", "the table as Debezium names it (default: the topic's name after the prefix)")
	cmd.Flags().StringVar(&r.SignalTopic, "signal-topic", "", "Debezium's signal.kafka.topic (default: <prefix>-signal)")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, _, err := loadConfig(*path)
		if err != nil {
			return err
		}
		r.Topic = args[0]
		sent, err := backfill.Send(cmd.Context(), file.Connectors, r)
		if err != nil {
			return err
		}
		_, err = fmt.Fprintf(cmd.OutOrStdout(), "Asked Debezium connector %s for a snapshot of %s, through %s.\n"+
			"Debezium does not answer signals: its log says when the snapshot starts and ends.\n",
			sent.Prefix, sent.Table, sent.SignalTopic)
		return err
	}
	return cmd
}

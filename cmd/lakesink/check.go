package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/internal/check"
	"github.com/lakesink/lakesink/internal/config"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check -c FILE",
		Short: "Test a config against Kafka and Databricks, and change nothing",
		Long: "Lists every problem with the brokers, topics, registry, sign-in, warehouse, grants, staging and tables, and shows the\n" +
			"DDL that a run would send. It exits with 0 if nothing failed, 1 if something did, and 2 if it could not run.",
		Args: cobra.NoArgs,
	}
	path := configFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := config.Load(*path) // its warnings go in the report, not in a log
		if err != nil {
			return err
		}
		ok, err := check.Run(cmd.Context(), file, cmd.OutOrStdout())
		if err == nil && !ok {
			return finding{errors.New("the check failed")}
		}
		return err
	}
	return cmd
}

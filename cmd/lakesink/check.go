package main

import (
	"cmp"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/internal/check"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/secret"
)

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check -c FILE",
		Short: "Test a config against Kafka and Databricks, and change nothing",
		Long: "Lists every problem with the brokers, topics, registry, sign-in, warehouse, grants, staging, tables and healing, and shows\n" +
			"the DDL that a run would send. It exits with 0 if nothing failed, 1 if something did, and 2 if it could not run.",
		Args: cobra.NoArgs,
	}
	path := configFlag(cmd)
	connectURL := cmd.Flags().String("connect-url", "", "the address of the Kafka Connect that runs Debezium, to check its settings too; "+
		"or set LAKESINK_CONNECT_URL; sign in with LAKESINK_CONNECT_USERNAME and LAKESINK_CONNECT_PASSWORD")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := config.Load(*path) // its warnings go in the report, not in a log
		if err != nil {
			return err
		}
		connect := check.Connect{
			URL:      secret.Text(cmp.Or(*connectURL, os.Getenv("LAKESINK_CONNECT_URL"))),
			Username: os.Getenv("LAKESINK_CONNECT_USERNAME"), Password: secret.Text(os.Getenv("LAKESINK_CONNECT_PASSWORD")),
		}
		ok, err := check.Run(cmd.Context(), file, connect, cmd.OutOrStdout())
		if err == nil && !ok {
			return finding{errors.New("the check failed")}
		}
		return err
	}
	return cmd
}

package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/testenv/probe"
)

func probeCommand() *cobra.Command {
	var opts probe.Options
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Check, in a scratch schema, that a real workspace behaves as lakesink assumes",
		Long: "Check, in a scratch schema, that a real workspace behaves as lakesink assumes.\n\n" +
			"It takes DATABRICKS_HOST, DATABRICKS_WAREHOUSE_ID, and DATABRICKS_TOKEN or DATABRICKS_CLIENT_ID and DATABRICKS_CLIENT_SECRET;\n" +
			"or else a profile. It keeps the warehouse busy while it runs.",
		Args: cobra.NoArgs,
	}
	addLakesinkFlag(cmd, &opts.Lakesink)
	cmd.Flags().StringVar(&opts.Catalog, "catalog", cmp.Or(os.Getenv("DATABRICKS_CATALOG"), "main"), "where the schema is made, or set DATABRICKS_CATALOG")
	only := cmd.Flags().String("only", "", "run the checks whose names match this pattern")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if opts.Only, err = regexp.Compile(*only); err != nil {
			return fmt.Errorf("--only: %w", err)
		}
		if opts.Lakesink, err = exec.LookPath(opts.Lakesink); err != nil {
			return fmt.Errorf("--lakesink: %w", err)
		}
		if opts.Workspace, err = opts.Workspace.WithEnvironment(""); err != nil {
			return err
		}
		return probe.Run(cmd.Context(), opts, cmd.OutOrStdout())
	}
	return cmd
}

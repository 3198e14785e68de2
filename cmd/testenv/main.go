// Command testenv runs Kafka, a schema registry and a stand-in for a Databricks
// workspace on this machine, and replays recorded Debezium topics into them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/testenv"
	"github.com/lakesink/lakesink/testenv/probe"
	"github.com/lakesink/lakesink/testenv/recording"
	"github.com/lakesink/lakesink/testenv/workspace"
)

func main() {
	root := &cobra.Command{
		Use:               "testenv",
		Short:             "Run a local Kafka, schema registry and Databricks stand-in",
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(upCommand(), replayCommand(), demoCommand(), liveCommand(), stackCommand(), workspaceCommand(), probeCommand())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if errors.Is(err, probe.ErrFailed) {
		os.Exit(1)
	} else if err != nil {
		os.Exit(2)
	}
}

func addEnvFlags(cmd *cobra.Command, opts *testenv.Options) {
	cmd.Flags().StringVar(&opts.Engine, "engine", workspace.DuckDB, "what runs SQL: duckdb, or spark (needs a JDK and Maven)")
	cmd.Flags().StringVar(&opts.Kafka, "kafka", testenv.FakeKafka, "the broker: fake, or real (needs a JDK and Maven)")
	cmd.Flags().StringVar(&opts.Dir, "dir", "", "where to keep data and logs while running (default: the temporary folder)")
}

func addLakesinkFlag(cmd *cobra.Command, binary *string) {
	cmd.Flags().StringVar(binary, "lakesink", "lakesink", "the lakesink binary")
}

func upCommand() *cobra.Command {
	var opts testenv.Options
	var envFile string
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Start everything, print KEY=value lines once ready, and run until stopped",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			env, err := testenv.Up(cmd.Context(), opts)
			if err != nil {
				return err
			}
			defer func() { err = errors.Join(err, env.Close()) }()
			lines := strings.Join(append(env.Environ(), "TESTENV_CLIENT_ID="+env.Workspace.ClientID,
				"TESTENV_CLIENT_SECRET="+env.Workspace.ClientSecret, "TESTENV_FEDERATED_TOKEN="+env.Workspace.FederatedToken), "\n") + "\n"
			if envFile != "" {
				if err := writeWhole(envFile, lines); err != nil {
					return fmt.Errorf("--env-file: %w", err)
				}
				defer os.Remove(envFile)
			}
			fmt.Print(lines)
			<-cmd.Context().Done()
			return nil
		},
	}
	addEnvFlags(cmd, &opts)
	cmd.Flags().StringVar(&envFile, "env-file", "", "also write the lines to this file, which exists only while all is ready")
	return cmd
}

// writeWhole lets a script that waits for the file never read half of it.
func writeWhole(path, text string) error {
	if err := os.WriteFile(path+".partial", []byte(text), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".partial", path)
}

func replayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "replay RECORDING",
		Short: "Produce a recording to KAFKA_BOOTSTRAP_SERVERS",
		Long: "Produce a recording to KAFKA_BOOTSTRAP_SERVERS, and give its Avro schemas to SCHEMA_REGISTRY_URL.\n\n" +
			"RECORDING is a folder, or one of: " + strings.Join(recording.Names(), ", "),
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := recording.Load(args[0])
			if err != nil {
				return err
			}
			brokers, registry := os.Getenv("KAFKA_BOOTSTRAP_SERVERS"), os.Getenv("SCHEMA_REGISTRY_URL")
			if brokers == "" || registry == "" && r.Schemas != nil {
				return errors.New("KAFKA_BOOTSTRAP_SERVERS or SCHEMA_REGISTRY_URL is not set: export the lines that `testenv up` prints")
			}
			if err := r.Register(cmd.Context(), registry); err != nil {
				return err
			}
			if err := r.Replay(cmd.Context(), strings.Split(brokers, ",")); err != nil {
				return err
			}
			fmt.Printf("%s: produced %d records to %d topics\n", r.Name, len(r.Records), len(r.Partitions))
			return nil
		},
	}
}

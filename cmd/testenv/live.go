package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/testenv"
	"github.com/lakesink/lakesink/testenv/recording"
)

const liveConfig = `bootstrap.servers: %s
listeners: http://127.0.0.1:%d
rest.advertised.host.name: localhost
rest.allow.writes: true
config.storage.topic: lakesink-config
databricks.catalog: main
`

// liveConnector is sent to the API, so that the console can edit it.
var liveConnector = map[string]string{
	"topics.regex":     `shop\..*`,
	"flush.interval":   "3s",
	"errors.tolerance": "all",

	"errors.deadletterqueue.topic.name": "shop-dead-letters",

	"overrides":                   "prices,ledger",
	"overrides.prices.topics":     `shop\.public\.products`,
	"overrides.prices.table.mode": "history",
	"overrides.ledger.topics":     `shop\.public\.payments`,
	"overrides.ledger.table.mode": "append",
}

func liveCommand() *cobra.Command {
	var opts testenv.Options
	var lakesink string
	cmd := &cobra.Command{Use: "live", Short: "Run a worker on a made-up shop that keeps changing, until stopped", Args: cobra.NoArgs}
	addEnvFlags(cmd, &opts)
	addLakesinkFlag(cmd, &lakesink)
	port := cmd.Flags().Int("port", 8083, "the worker's port; if it is taken, a free one is used")
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		env, err := testenv.Up(cmd.Context(), opts)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, env.Close()) }()
		if err := live(cmd.Context(), cmd.OutOrStdout(), env, lakesink, freeOrAny(*port)); cmd.Context().Err() == nil {
			return err
		}
		return nil
	}
	return cmd
}

func freeOrAny(port int) int {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil || listener.Close() != nil {
		return 0
	}
	return port
}

func live(ctx context.Context, out io.Writer, env *testenv.Env, lakesink string, port int) error {
	config, shop := filepath.Join(env.Dir, "lakesink.yaml"), openShop()
	err := errors.Join(
		os.WriteFile(config, fmt.Appendf(nil, liveConfig, env.Brokers[0], port), 0o600),
		recording.CreateTopics(ctx, env.Brokers, shop.topics()),
		recording.Produce(ctx, env.Brokers, shop.take()))
	if err != nil {
		return err
	}
	worker, err := testenv.StartWorker(ctx, lakesink, config, env.Dir, env.Environ())
	if err != nil {
		return err
	}
	defer worker.Stop()
	if err := worker.Configure(ctx, "shop", liveConnector); err != nil {
		return err
	}
	printWayIn(out, "A made-up shop is streaming into a stand-in for Databricks.", worker, env.Environ(), lakesink)

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(worker.Wait(ctx)) }()
	for tick := time.Tick(500 * time.Millisecond); ; <-tick {
		shop.trade()
		if err := recording.Produce(ctx, env.Brokers, shop.take()); err != nil {
			return errors.Join(context.Cause(ctx), err)
		}
	}
}

// printWayIn tells how to look at a running shop.
func printWayIn(out io.Writer, headline string, worker *testenv.Worker, environ []string, lakesink string) {
	fmt.Fprintf(out, `
%[1]s Ctrl-C stops it and removes its data.

  Console  %[2]s/
  Log      %[3]s

In another terminal:

  export %[4]s
  export LAKESINK_URL=%[2]s
  %[5]s query "SELECT status, count(*) AS orders, sum(total) AS total FROM main.public.orders GROUP BY status"
  %[5]s status

`, headline, worker.URL, worker.Log, strings.Join(environ, "\n  export "), lakesink)
}

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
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
config.storage.key: %s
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
	port := addPortFlag(cmd)
	cmd.RunE = untilStopped(&opts, func(cmd *cobra.Command, env *testenv.Env) error {
		ctx, config, shop := cmd.Context(), filepath.Join(env.Dir, "lakesink.yaml"), openShop()
		err := errors.Join(
			os.WriteFile(config, fmt.Appendf(nil, liveConfig, env.Brokers[0], freeOrAny(*port), rand.Text()+rand.Text()), 0o600),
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
		wayIn{
			headline: "A made-up shop is streaming into a stand-in for Databricks.", environ: env.Environ(), orders: "main.public.orders",
		}.print(cmd.OutOrStdout(), worker, lakesink)
		return keepTrading(ctx, worker, func(ctx context.Context) error {
			shop.trade()
			return recording.Produce(ctx, env.Brokers, shop.take())
		})
	})
	return cmd
}

// untilStopped makes a command of work in a new environment, for which being interrupted is the normal end.
func untilStopped(opts *testenv.Options, work func(*cobra.Command, *testenv.Env) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, _ []string) error {
		env, err := testenv.Up(cmd.Context(), *opts)
		if err != nil {
			return err
		}
		if err = work(cmd, env); cmd.Context().Err() != nil {
			err = nil
		}
		return errors.Join(err, env.Close())
	}
}

// keepTrading calls trade twice a second, until it fails or the context or the worker ends.
func keepTrading(ctx context.Context, worker *testenv.Worker, trade func(context.Context) error) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(worker.Wait(ctx)) }()
	for tick := time.Tick(500 * time.Millisecond); ; <-tick {
		if err := trade(ctx); err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
}

func addPortFlag(cmd *cobra.Command) *int {
	return cmd.Flags().Int("port", 8083, "the worker's port; if it is taken, a free one is used")
}

func freeOrAny(port int) int {
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil || listener.Close() != nil {
		return 0
	}
	return port
}

// wayIn tells how to look at a running shop.
type wayIn struct {
	headline string
	places   [][2]string // each a name and an address
	environ  []string
	orders   string // the table
}

func (w wayIn) print(out io.Writer, worker *testenv.Worker, lakesink string) {
	var b strings.Builder
	for _, place := range slices.Concat([][2]string{{"Console", worker.URL + "/"}}, w.places, [][2]string{{"Log", worker.Log}}) {
		fmt.Fprintf(&b, "  %-11s %s\n", place[0], place[1])
	}
	fmt.Fprintf(out, `
%s

%s
In another terminal:

  export %s
  %s status
  %[4]s query "SELECT status, count(*) AS orders, sum(total) AS total FROM %s GROUP BY status"

Ctrl-C stops it all, and removes its files.
`, w.headline, &b, strings.Join(append(w.environ, "LAKESINK_URL="+worker.URL), "\n  export "), lakesink, w.orders)
}

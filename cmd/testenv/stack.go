package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/testenv"
	"github.com/lakesink/lakesink/testenv/stack"
	"github.com/lakesink/lakesink/testenv/workspace"
)

var leadsToWorkspace = regexp.MustCompile(`^(DATABRICKS_|ARM_|SSL_CERT_|(?i:HTTPS_PROXY|NO_PROXY)=)`)

func stackCommand() *cobra.Command {
	var opts stack.Options
	cmd := &cobra.Command{
		Use:   "stack",
		Short: "Run the pipeline of docker-compose.yml as plain processes, until stopped",
		Long:  "Run the pipeline of docker-compose.yml as plain processes, until stopped.\nIf DATABRICKS_HOST is set, it writes to that workspace.",
		Args:  cobra.NoArgs,
	}
	addLakesinkFlag(cmd, &opts.Lakesink)
	port := addPortFlag(cmd)
	cmd.Flags().StringVar(&opts.Deploy, "deploy", "deploy", "the repository's deploy folder")
	cmd.RunE = untilStopped(&testenv.Options{Kafka: testenv.RealKafka}, func(cmd *cobra.Command, env *testenv.Env) error {
		opts.Port, opts.Environ = freeOrAny(*port), env.Environ()
		target, shown := "a stand-in for Databricks", env.Environ()
		if os.Getenv("DATABRICKS_HOST") != "" {
			opts.Environ = slices.DeleteFunc(os.Environ(), func(v string) bool { return !leadsToWorkspace.MatchString(v) })
			target, shown = "the workspace of DATABRICKS_HOST, where its tables will stay", nil
		}
		s, err := stack.Start(cmd.Context(), env, opts)
		if err != nil {
			return err
		}
		defer s.Close()
		wayIn{
			headline: "PostgreSQL is streaming through Debezium and Kafka into " + target + ".",
			places:   [][2]string{{"Sign in", "admin, " + stack.Password}, {"Prometheus", s.PrometheusURL}, {"PostgreSQL", s.Postgres.URL}},
			environ:  append(shown, "LAKESINK_PASSWORD="+stack.Password),
			orders:   "${DATABRICKS_CATALOG:-main}.lakesink_shop.orders",
		}.print(cmd.OutOrStdout(), s.Worker, opts.Lakesink)
		return keepTrading(cmd.Context(), s.Worker, s.Trade)
	})
	return cmd
}

func workspaceCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "workspace", Short: "Run the stand-in alone, at an address and with a token of your choice", Args: cobra.NoArgs}
	listen := cmd.Flags().String("listen", "127.0.0.1:8080", "the address to listen on")
	public := cmd.Flags().String("url", "", "its URL as clients know it (default: that of --listen)")
	token := cmd.Flags().String("token", "", "the access token that it takes")
	cobra.CheckErr(cmd.MarkFlagRequired("token"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		listener, err := net.Listen("tcp", *listen)
		if err != nil {
			return err
		}
		defer listener.Close()
		standIn, err := workspace.Start(workspace.Options{})
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, standIn.Close()) }()
		private, _ := url.Parse(standIn.URL) // it is a listener's
		if standIn.URL, standIn.Token = *public, *token; *public == "" {
			standIn.URL = "http://" + listener.Addr().String()
		}
		fmt.Fprintf(cmd.OutOrStdout(), "DATABRICKS_HOST=%s\nDATABRICKS_WAREHOUSE_ID=%s\n", standIn.URL, standIn.WarehouseID)

		server := &http.Server{Handler: httputil.NewSingleHostReverseProxy(private), ReadHeaderTimeout: time.Minute}
		context.AfterFunc(cmd.Context(), func() { _ = server.Close() })
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
	return cmd
}

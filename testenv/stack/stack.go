// Package stack runs the pipeline of docker-compose.yml as plain processes on loopback, from the same config files.
// It leaves out Grafana.
package stack

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lakesink/lakesink/testenv"
	"github.com/lakesink/lakesink/testenv/internal/tools"
	"github.com/lakesink/lakesink/testenv/realstack"
)

// Password is that of the worker's user, admin.
const Password = "lakesink"

// Options say what Start runs.
type Options struct {
	Deploy   string   // the repository's deploy folder
	Lakesink string   // the binary
	Port     int      // of the worker; 0 is any
	Environ  []string // lead lakesink to a workspace: DATABRICKS_HOST and so on
}

// Stack is a running pipeline.
type Stack struct {
	Postgres      *realstack.Postgres
	Worker        *testenv.Worker
	PrometheusURL string
	ConnectURL    string // of the Kafka Connect that runs Debezium

	environ []string // of the worker
	stops   []func()
}

// Start puts PostgreSQL and Debezium before the environment's Kafka, and lakesink and Prometheus after it. The
// context bounds only the start.
func Start(ctx context.Context, env *testenv.Env, opts Options) (_ *Stack, err error) {
	s := &Stack{}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	compose, err := filepath.Abs(filepath.Join(opts.Deploy, "compose"))
	if err != nil {
		return nil, err
	}
	shop, err := os.ReadFile(filepath.Join(compose, "postgres", "shop.sql"))
	if err != nil {
		return nil, err
	}
	prometheus, err := tools.Find("prometheus", "Prometheus (on Debian, the package prometheus)")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(env.Dir, "stack")
	if err != nil {
		return nil, err
	}

	if s.Postgres, err = realstack.StartPostgres(ctx); err != nil {
		return nil, err
	}
	s.stops = append(s.stops, s.Postgres.Close)
	if err := s.Postgres.Exec(ctx, string(shop)); err != nil {
		return nil, err
	}

	address, err := realstack.FreeAddress()
	if err != nil {
		return nil, err
	}
	s.ConnectURL = "http://" + address
	brokers := "KAFKA_BOOTSTRAP_SERVERS=" + strings.Join(env.Brokers, ",")
	debezium, err := realstack.StartDebeziumFrom(ctx, dir, filepath.Join(compose, "debezium"), s.Postgres,
		brokers, "CONNECT_LISTENER="+s.ConnectURL, "PGHOST="+s.Postgres.Host, "PGPORT="+s.Postgres.Port)
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, debezium.Kill)

	s.environ = append([]string{
		brokers, "SHOP_URL=" + s.Postgres.URL, "DATABRICKS_CATALOG=main", "LAKESINK_STORAGE_KEY=" + rand.Text() + rand.Text(),
		fmt.Sprint("LAKESINK_LISTENER=http://127.0.0.1:", opts.Port), "LAKESINK_PASSWORD=" + Password,
	}, opts.Environ...)
	s.Worker, err = testenv.StartWorker(ctx, opts.Lakesink, filepath.Join(compose, "lakesink", "lakesink.yaml"), dir, s.environ)
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, s.Worker.Stop)
	return s, s.startPrometheus(ctx, prometheus, dir, filepath.Dir(compose))
}

func (s *Stack) startPrometheus(ctx context.Context, binary, dir, deploy string) error {
	address, err := realstack.FreeAddress()
	worker, _ := url.Parse(s.Worker.URL) // it has answered there
	err = errors.Join(err,
		os.Symlink(filepath.Join(deploy, "compose", "prometheus", "prometheus.yml"), filepath.Join(dir, "prometheus.yml")),
		os.Symlink(filepath.Join(deploy, "helm", "monitoring", "alerts.yml"), filepath.Join(dir, "alerts.yml")),
		os.WriteFile(filepath.Join(dir, "workers.yml"), fmt.Appendf(nil, "- targets: [%q]\n", worker.Host), 0o600))
	if err != nil {
		return err
	}
	cmd := exec.Command(binary, "--config.file=prometheus.yml", "--web.listen-address="+address)
	cmd.Dir, s.PrometheusURL = dir, "http://"+address
	process, err := tools.Start(cmd, filepath.Join(dir, "prometheus.log"))
	if err != nil {
		return err
	}
	s.stops = append(s.stops, func() { process.Stop(syscall.SIGTERM) })
	return process.Await(ctx, func(ctx context.Context) error {
		return tools.Request(ctx, http.MethodGet, s.PrometheusURL+"/-/ready", nil)
	})
}

// Trade makes a moment's changes in the shop.
func (s *Stack) Trade(ctx context.Context) error { return s.Postgres.Exec(ctx, "CALL trade()") }

// Close stops what Start started, last first.
func (s *Stack) Close() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
}

// Package testenv runs all that lakesink talks to on one machine: Kafka, a
// schema registry and a stand-in for a Databricks workspace.
package testenv

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/lakesink/lakesink/testenv/realstack"
	"github.com/lakesink/lakesink/testenv/recording"
	"github.com/lakesink/lakesink/testenv/registry"
	"github.com/lakesink/lakesink/testenv/workspace"
)

// The kinds of Kafka.
const (
	FakeKafka = "fake" // kfake, in this process
	RealKafka = "real" // Apache Kafka, in a JVM
)

// Options choose what Up starts. The zero value needs only Go and a C compiler.
type Options struct {
	Engine string // workspace.DuckDB (the default) or workspace.Spark
	Kafka  string // FakeKafka (the default) or RealKafka
	Dir    string // data and logs go in a new folder here, which Close removes

	KafkaProperties   map[string]string // more server.properties for RealKafka
	ExternalLocations map[string]string // see workspace.Options
}

// Env is a running environment.
type Env struct {
	Brokers     []string
	Workspace   *workspace.Server
	Registry    *registry.Registry
	RegistryURL string
	Dir         string // Close removes it

	FakeKafka *kfake.Cluster   // nil unless Kafka is fake
	RealKafka *realstack.Kafka // nil unless it is real

	registry *httptest.Server
}

// Up starts everything on free loopback ports. The context bounds only the start.
func Up(ctx context.Context, opts Options) (_ *Env, err error) {
	parent := cmp.Or(opts.Dir, os.TempDir())
	if err := os.MkdirAll(parent, 0o750); err != nil {
		return nil, err
	}
	e := &Env{Registry: registry.New()}
	if e.Dir, err = os.MkdirTemp(parent, "testenv"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, e.Close())
		}
	}()
	e.Workspace, err = workspace.Start(workspace.Options{Engine: opts.Engine, Dir: e.Dir, ExternalLocations: opts.ExternalLocations})
	if err != nil {
		return nil, err
	}
	if err := e.startKafka(ctx, opts); err != nil {
		return nil, fmt.Errorf("start Kafka: %w", err)
	}
	e.registry = httptest.NewServer(e.Registry)
	e.RegistryURL = e.registry.URL
	_, err = e.Workspace.Query(ctx, "SELECT 1")
	return e, err
}

func (e *Env) startKafka(ctx context.Context, opts Options) (err error) {
	switch opts.Kafka {
	case FakeKafka, "":
		e.FakeKafka, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.BrokerConfigs(map[string]string{"group.min.session.timeout.ms": "1000"}))
		if err == nil {
			e.Brokers = e.FakeKafka.ListenAddrs()
		}
	case RealKafka:
		if e.RealKafka, err = realstack.StartKafka(ctx, e.Dir, opts.KafkaProperties); err == nil {
			e.Brokers = []string{e.RealKafka.Address}
		}
	default:
		err = fmt.Errorf("unknown kind %q: use %s or %s", opts.Kafka, FakeKafka, RealKafka)
	}
	return err
}

// Environ returns the KEY=value lines that lead a program to the environment.
func (e *Env) Environ() []string {
	return []string{
		"KAFKA_BOOTSTRAP_SERVERS=" + strings.Join(e.Brokers, ","),
		"SCHEMA_REGISTRY_URL=" + e.RegistryURL,
		"DATABRICKS_HOST=" + e.Workspace.URL,
		"DATABRICKS_TOKEN=" + e.Workspace.Token,
		"DATABRICKS_WAREHOUSE_ID=" + e.Workspace.WarehouseID,
	}
}

// Replay registers a recording's schemas and produces its records.
func (e *Env) Replay(ctx context.Context, r *recording.Recording) error {
	if err := r.Register(ctx, e.RegistryURL); err != nil {
		return err
	}
	return r.Replay(ctx, e.Brokers)
}

// Target returns the workspace as a place to compare a recording's oracle with.
func (e *Env) Target() recording.Target {
	return recording.Target{URL: e.Workspace.URL, Token: e.Workspace.Token, WarehouseID: e.Workspace.WarehouseID}
}

// Close stops everything and removes its files.
func (e *Env) Close() (err error) {
	if e.registry != nil {
		e.registry.Close()
	}
	if e.FakeKafka != nil {
		e.FakeKafka.Close()
	}
	if e.RealKafka != nil {
		e.RealKafka.Close()
	}
	if e.Workspace != nil {
		err = e.Workspace.Close()
	}
	return errors.Join(err, os.RemoveAll(e.Dir))
}

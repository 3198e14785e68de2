package realstack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/lakesink/lakesink/testenv/internal/tools"
)

const debeziumVersion = "3.7.1.Final"

// Debezium is a standalone Kafka Connect worker that runs one PostgreSQL connector.
type Debezium struct {
	dir, jars string
	config    string // the folder of worker.properties and connector.properties
	environ   []string
	connector string // its URL in Connect's API, if we chose the port
	source    *Postgres
	process   *tools.Process
}

// StartDebezium captures all of source into topics that start with prefix and
// have three partitions. It works in a new folder under dir, and returns once
// the snapshot is read and streaming has begun. Settings add to the connector's.
func StartDebezium(ctx context.Context, dir string, brokers []string, source *Postgres, prefix string, settings map[string]string) (_ *Debezium, err error) {
	d, err := newDebezium(ctx, dir, source)
	if err != nil {
		return nil, err
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	d.connector = "http://" + address + "/connectors/" + prefix
	worker := map[string]string{
		"bootstrap.servers":            strings.Join(brokers, ","),
		"listeners":                    "http://" + address,
		"plugin.path":                  filepath.Join(d.dir, "plugins"),
		"plugin.discovery":             "service_load",
		"offset.storage.file.filename": filepath.Join(d.dir, "offsets"),
		"offset.flush.interval.ms":     "1000",
	}
	for _, converter := range []string{"key.converter", "value.converter"} {
		worker[converter], worker[converter+".replace.null.with.default"] = "org.apache.kafka.connect.json.JsonConverter", "false"
	}
	connector := map[string]string{
		"name":                              prefix,
		"connector.class":                   "io.debezium.connector.postgresql.PostgresConnector",
		"plugin.name":                       "pgoutput",
		"database.hostname":                 source.Host,
		"database.port":                     source.Port,
		"database.user":                     "postgres",
		"database.dbname":                   "postgres",
		"topic.prefix":                      prefix,
		"skipped.operations":                "none", // or truncates are dropped
		"topic.creation.default.partitions": "3",
		"topic.creation.default.replication.factor": "1",
	}
	maps.Copy(connector, settings)
	err = errors.Join(
		writeProperties(filepath.Join(d.dir, "worker.properties"), worker),
		writeProperties(filepath.Join(d.dir, "connector.properties"), connector))
	if err == nil {
		err = d.Start(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("start Debezium: %w", err)
	}
	return d, nil
}

// StartDebeziumFrom is StartDebezium with the worker.properties and connector.properties of a folder, and with more
// variables for them to refer to. The worker's own folder holds Debezium in plugins.
func StartDebeziumFrom(ctx context.Context, dir, config string, source *Postgres, environ ...string) (*Debezium, error) {
	d, err := newDebezium(ctx, dir, source)
	if err != nil {
		return nil, err
	}
	d.config, d.environ = config, environ
	if err := d.Start(ctx); err != nil {
		return nil, fmt.Errorf("start Debezium: %w", err)
	}
	return d, nil
}

func newDebezium(ctx context.Context, dir string, source *Postgres) (_ *Debezium, err error) {
	d := &Debezium{source: source}
	if d.jars, err = kafkaJars(ctx); err != nil {
		return nil, err
	}
	if d.dir, err = newFolder(dir, "connect"); err != nil {
		return nil, err
	}
	return d, installPlugin(ctx, filepath.Join(d.dir, "plugins", "debezium"))
}

// installPlugin links Debezium's jars into dir, without those that Connect must supply.
func installPlugin(ctx context.Context, dir string) error {
	jars, err := tools.Jars(ctx, "debezium", "io.debezium:debezium-connector-postgres:"+debeziumVersion)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(jars)
	err = errors.Join(err, os.MkdirAll(dir, 0o750))
	for _, entry := range entries {
		wanted := func(prefix string) bool { return strings.HasPrefix(entry.Name(), prefix) }
		if slices.ContainsFunc([]string{"debezium-", "postgresql-", "protobuf-java-", "sketches-java-"}, wanted) {
			err = errors.Join(err, os.Symlink(filepath.Join(jars, entry.Name()), filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// Start starts the worker again after Stop or Kill, from its stored offsets.
func (d *Debezium) Start(ctx context.Context) (err error) {
	cmd := tools.Java(d.jars, "-Xmx1g", "org.apache.kafka.connect.cli.ConnectStandalone",
		filepath.Join(d.config, "worker.properties"), filepath.Join(d.config, "connector.properties"))
	cmd.Dir, cmd.Env = d.dir, append(os.Environ(), d.environ...)
	if d.process, err = tools.Start(cmd, filepath.Join(d.dir, "connect.log")); err != nil {
		return err
	}
	return d.process.Await(ctx, func(ctx context.Context) error {
		return d.source.Exec(ctx, `DO $$ BEGIN
			ASSERT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming'), 'Debezium is not streaming';
		END $$`)
	})
}

// SetPaused pauses or resumes the connector of StartDebezium, and returns once its task follows. A paused one stays
// connected to its slot, and sends nothing.
func (d *Debezium) SetPaused(ctx context.Context, paused bool) error {
	verb, state := "/resume", "RUNNING"
	if paused {
		verb, state = "/pause", "PAUSED"
	}
	return d.process.Await(ctx, func(ctx context.Context) error {
		_, asking := d.call(ctx, http.MethodPut, verb)
		status, err := d.call(ctx, http.MethodGet, "/tasks/0/status")
		if err == nil && !strings.Contains(status, state) {
			err = fmt.Errorf("the task is not %s: %s", state, status)
		}
		return errors.Join(asking, err)
	})
}

func (d *Debezium) call(ctx context.Context, method, path string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, d.connector+path, nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// Stop ends the worker cleanly, so that it stores its offsets.
func (d *Debezium) Stop() { d.process.Stop(syscall.SIGTERM) }

// Kill ends the worker at once. Started again, it sends its last events a second time.
func (d *Debezium) Kill() { d.process.Stop(os.Kill) }

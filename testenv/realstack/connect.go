package realstack

import (
	"context"
	_ "embed"
	"errors"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/tools"
)

// DiscardSink is the class of the one sink that a Connect has.
const DiscardSink = "DiscardSink"

//go:embed DiscardSink.java
var discardSink []byte

// Connect is a distributed Kafka Connect worker, whose REST API is the one to be like.
type Connect struct {
	URL     string
	process *tools.Process
}

// StartConnect starts one in a new folder under dir. Its group and its topics begin with prefix.
func StartConnect(ctx context.Context, dir string, brokers []string, prefix string) (*Connect, error) {
	jars, err := kafkaJars(ctx)
	if err != nil {
		return nil, err
	}
	if dir, err = newFolder(dir, "connect"); err != nil {
		return nil, err
	}
	plugins := filepath.Join(dir, "plugins")
	if err := compileSink(ctx, jars, filepath.Join(plugins, "discard")); err != nil {
		return nil, err
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	worker := map[string]string{
		"bootstrap.servers": strings.Join(brokers, ","), "group.id": prefix + "workers", "listeners": "http://" + address,
		"plugin.path": plugins, "plugin.discovery": "service_load", "offset.flush.interval.ms": "200",
		"key.converter": "org.apache.kafka.connect.storage.StringConverter", "value.converter": "org.apache.kafka.connect.storage.StringConverter",
		"offset.storage.partitions": "1", "status.storage.partitions": "1",
	}
	for _, store := range []string{"config", "offset", "status"} {
		worker[store+".storage.topic"], worker[store+".storage.replication.factor"] = prefix+store, "1"
	}
	properties := filepath.Join(dir, "worker.properties")
	if err := writeProperties(properties, worker); err != nil {
		return nil, err
	}
	c := &Connect{URL: "http://" + address}
	c.process, err = tools.Start(tools.Java(jars, "-Xmx512m", "org.apache.kafka.connect.cli.ConnectDistributed", properties), filepath.Join(dir, "connect.log"))
	if err != nil {
		return nil, err
	}
	return c, c.process.Await(ctx, func(context.Context) error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func compileSink(ctx context.Context, jars, dir string) error {
	source, services := filepath.Join(dir, DiscardSink+".java"), filepath.Join(dir, "META-INF", "services")
	return errors.Join(
		os.MkdirAll(services, 0o750),
		os.WriteFile(filepath.Join(services, "org.apache.kafka.connect.sink.SinkConnector"), []byte(DiscardSink), 0o600),
		os.WriteFile(source, discardSink, 0o600),
		tools.Run(exec.CommandContext(ctx, "javac", "-proc:none", "-cp", filepath.Join(jars, "*"), source)))
}

// Close kills the worker.
func (c *Connect) Close() { c.process.Stop(os.Kill) }

// ConnectClient prepares a run of the command line of kafka-connect-py, a client of that API.
func ConnectClient(ctx context.Context, url string, args ...string) (*exec.Cmd, error) {
	path, err := tools.PythonPath(ctx, "kafka-connect-py", "kafka-connect-py==1.0.0")
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "python3", append([]string{filepath.Join(path, "bin", "kc"), "--url", url}, args...)...)
	cmd.Env = []string{"PYTHONPATH=" + path}
	return cmd, nil
}

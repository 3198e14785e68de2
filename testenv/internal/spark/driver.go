package spark

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
	"github.com/lakesink/lakesink/testenv/internal/tools"
)

//go:embed Driver.java
var driverSource []byte

const (
	sparkVersion = "4.2.0"
	kafkaSource  = "org.apache.spark:spark-sql-kafka-0-10_2.13:" + sparkVersion
)

var artifacts = []string{"org.apache.spark:spark-sql_2.13:" + sparkVersion, "io.delta:delta-spark_4.2_2.13:4.4.1"}

var settings = []string{
	"spark.master=local[4]",
	"spark.driver.host=127.0.0.1",
	"spark.ui.enabled=false",
	"spark.sql.extensions=io.delta.sql.DeltaSparkSessionExtension",
	"spark.sql.catalog.spark_catalog=org.apache.spark.sql.delta.catalog.DeltaCatalog",
	"spark.sql.datetime.java8API.enabled=true",
	"spark.sql.variable.substitute=false", // sqltree has done it
	"spark.delta.logStore.file.impl=Driver$PausingLogStore",
	"spark.databricks.delta.commitLock.enabled=false", // a paused commit must not block others

	// As on a SQL warehouse.
	"spark.sql.session.timeZone=UTC",
	"spark.sql.legacy.timeParserPolicy=EXCEPTION",
	"spark.sql.parquet.datetimeRebaseModeInRead=LEGACY",
}

// For large tables, Spark keeps its defaults but for the number of tasks, and the JVM gets its optimizing compiler.
var largeTableOptions = []string{
	"-XX:TieredStopAtLevel=4", "-XX:-UseSerialGC", "-XX:+UseParallelGC", "-Xms4g", "-Xmx6g",
	"-Dspark.master=local[*]",
	"-Dspark.sql.shuffle.partitions=" + strconv.Itoa(runtime.NumCPU()),
	"-Dspark.databricks.delta.snapshotPartitions=1",
	"-Dspark.sql.artifact.isolation.enabled=false", // or each streaming query compiles its code anew
}

// When tables are small, planning is most of the cost.
var smallTableSettings = []string{
	"spark.sql.shuffle.partitions=2",
	"spark.databricks.delta.snapshotPartitions=1",
	"spark.sql.codegen.wholeStage=false",
	"spark.sql.codegen.factoryMode=NO_CODEGEN",
	"spark.sql.adaptive.enabled=false",
	"spark.sql.artifact.isolation.enabled=false",
	"spark.sql.constraintPropagation.enabled=false",
	"spark.sql.leafNodeDefaultParallelism=1",
	"spark.sql.dataFrameQueryContext.enabled=false",
	"spark.sql.lightweightPlanChangeValidation=false",
	"spark.sql.analyzer.singlePassResolver.enabledTentatively=false",
	"spark.sql.ui.explainMode=simple",
	"spark.sql.maxPlanStringLength=100",
	"spark.broadcast.compress=false",
	"spark.shuffle.compress=false",
}

var openedPackages = strings.Fields(`java.lang java.lang.invoke java.lang.reflect java.io java.net java.nio java.util
	java.util.concurrent java.util.concurrent.atomic jdk.internal.ref sun.nio.ch sun.nio.cs sun.security.action sun.util.calendar`)

type request struct {
	ID    string `json:"id"`
	Op    string `json:"op"` // run, cancel, gateway; and when paused, commit or abort
	SQL   string `json:"sql,omitempty"`
	Pause bool   `json:"pause,omitzero"`
}

type reply struct {
	ID      string `json:"id"`
	Paused  bool   `json:"paused"`
	Class   string `json:"class"`
	Error   string `json:"error"`
	Columns []struct {
		Name     string `json:"name"`
		Type     string `json:"type"`
		Declared string `json:"declared"` // with CHAR and VARCHAR
		Nullable bool   `json:"nullable"`
		Comment  string `json:"comment"`
	} `json:"columns"`
	Rows [][]any `json:"rows"`
}

// driver talks to a JVM that runs Driver.java.
type driver struct {
	process *tools.Process
	ended   chan struct{}

	sending sync.Mutex
	input   io.Writer

	mu      sync.Mutex
	lastID  int
	waiting map[string]chan *reply
}

func startDriver(ctx context.Context, dir string, large bool) (*driver, error) {
	needed, tuning, options := artifacts, smallTableSettings, []string(nil)
	if large {
		needed, tuning, options = append(slices.Clone(artifacts), kafkaSource), nil, largeTableOptions
	}
	jars, err := tools.Jars(ctx, "spark", needed...)
	if err != nil {
		return nil, fmt.Errorf("the spark engine: %w", err)
	}
	source := filepath.Join(dir, "Driver.java")
	if err := errors.Join(os.MkdirAll(dir, 0o750), os.WriteFile(source, driverSource, 0o600)); err != nil {
		return nil, err
	}
	args := []string{
		"-Xms2g", "-Xmx4g", "-Xss16m", "-XX:MetaspaceSize=400m", "-XX:ReservedCodeCacheSize=400m",
		"-Duser.timezone=UTC", "-Djava.io.tmpdir=" + dir,
	}
	for _, setting := range slices.Concat(settings, tuning) {
		args = append(args, "-D"+setting)
	}
	args = append(args, options...) // of two that disagree, the JVM takes the later
	for _, name := range openedPackages {
		args = append(args, "--add-opens=java.base/"+name+"=ALL-UNNAMED")
	}
	cmd := tools.Java(jars, append(args, source)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "SPARK_LOCAL_IP=127.0.0.1")

	d := &driver{ended: make(chan struct{}), waiting: map[string]chan *reply{}}
	if d.input, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if d.process, err = tools.Start(cmd, filepath.Join(dir, "spark.log")); err != nil {
		return nil, err
	}
	go d.receive(output)
	return d, nil
}

func (d *driver) receive(output io.Reader) {
	defer close(d.ended)
	for decoder := jsontext.NewDecoder(output); ; {
		var r reply
		if json.UnmarshalDecode(decoder, &r) != nil {
			return
		}
		d.mu.Lock()
		replies := d.waiting[r.ID]
		if !r.Paused {
			delete(d.waiting, r.ID)
		}
		d.mu.Unlock()
		replies <- &r
	}
}

func (d *driver) send(r request) {
	line, _ := json.Marshal(r, jsontext.AllowInvalidUTF8(true)) // strings always marshal
	d.sending.Lock()
	defer d.sending.Unlock()
	_, _ = d.input.Write(append(line, '\n')) // if the JVM is gone, receive ends
}

// run waits for a statement's outcome, even after it has cancelled it.
func (d *driver) run(ctx context.Context, sql string, pause func() error) (*reply, error) {
	return d.call(ctx, request{Op: "run", SQL: sql, Pause: pause != nil}, pause)
}

func (d *driver) call(ctx context.Context, req request, pause func() error) (*reply, error) {
	replies := make(chan *reply, 2)
	d.mu.Lock()
	d.lastID++
	id := strconv.Itoa(d.lastID)
	d.waiting[id] = replies
	d.mu.Unlock()

	req.ID = id
	d.send(req)
	defer context.AfterFunc(ctx, func() { d.send(request{ID: id, Op: "cancel"}) })()
	var aborted error
	for {
		select {
		case <-d.ended:
			return nil, d.process.Failure(errors.New("the Spark driver has ended"))
		case r := <-replies:
			switch {
			case r.Paused:
				op := "commit"
				if aborted = pause(); aborted != nil {
					op = "abort"
				}
				d.send(request{ID: id, Op: op})
			case aborted != nil:
				return nil, aborted
			case r.Error != "":
				return nil, &sqltree.Error{Class: r.Class, Message: strings.Replace(r.Error, "["+r.Class+"] ", "", 1)}
			default:
				return r, nil
			}
		}
	}
}

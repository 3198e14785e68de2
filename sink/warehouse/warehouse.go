// Package warehouse is the sink.Store that writes through a Databricks SQL warehouse. It stages a part as a Parquet file,
// and applies it with one statement. The statements are the templates in its sql folder.
//
// A statement outlives its client, and takes no idempotency key. So a fence has two halves: deleting the staged file stops a
// statement that is still queued, and changing a table property stops one that is running. Databricks says that such a change also
// ends streaming reads, so no table is fenced without need. See https://learn.microsoft.com/en-us/azure/databricks/optimizations/isolation.
package warehouse

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"runtime"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/staging"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

// maxLiteralChars bounds a statement of literals, well below the 16 MiB that a warehouse takes.
const maxLiteralChars = 3_000_000

// Options says how to reach a warehouse.
type Options struct {
	Workspace     databricks.Config
	Staging       staging.Config
	MaxStatements int    // running at once
	LiteralRows   int    // in one statement, where there is no staging area
	SpoolDir      string // where a file is written before it is uploaded
	Log           *slog.Logger
}

// Warehouse is a sink.Backend.
type Warehouse struct {
	options Options
	client  *databricks.Client
	area    staging.Area // nil when rows go as literals

	encoders   sink.Semaphore // bounds the Parquet files being built at once, and so their memory
	statements sink.Semaphore
}

// New checks the options. It sends nothing.
func New(options Options) (*Warehouse, error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	client, err := databricks.New(options.Workspace, options.Log)
	if err != nil {
		return nil, err
	}
	area, err := staging.New(options.Staging, client)
	if err != nil {
		return nil, err
	}
	return &Warehouse{
		options: options, client: client, area: area,
		encoders: make(sink.Semaphore, min(runtime.GOMAXPROCS(0), 4)), statements: make(sink.Semaphore, options.MaxStatements),
	}, nil
}

func (w *Warehouse) Close() { w.client.Close() }

func (w *Warehouse) Verify(ctx context.Context) error { return w.client.Verify(ctx) }

func (w *Warehouse) Delay(ctx context.Context) string {
	state, err := w.client.Warehouse(ctx)
	if err != nil || state.State == "RUNNING" {
		return ""
	}
	return "waiting for the warehouse, which is " + state.State
}

func (w *Warehouse) Limits() batch.Limits {
	limits := batch.Limits{
		CheckTable:  func(name catalog.Name) error { return databricks.Name(name).Check() },
		CheckColumn: func(name string) error { return databricks.Ident(name).Check() },
	}
	limits.Chains = true
	if w.area == nil {
		limits.NoKeyFiles, limits.Rows, limits.Size, limits.SizeOf = true, w.options.LiteralRows, maxLiteralChars, literalLength
	}
	return limits
}

func (w *Warehouse) Store(topic *batch.Topic, cluster string, report *sink.Report) sink.Store {
	owner, name := fmt.Sprintf("%.6x", sha256.Sum256([]byte(cluster+"\x00"+topic.Group))), batch.AsTopicName(topic.Name)
	s := &store{
		warehouse: w, client: w.client, topic: topic, report: report,
		signature: fmt.Sprintf("lakesink connector=%s topic=%s owner=%s", batch.AsTopicName(topic.Connector), name, owner),
		// The prefixes matter: Spark skips names that begin with a dot or an underscore.
		files: &files{warehouse: w, dir: path.Join("lakesink", "g-"+owner, "t-"+name)},
	}
	if w.area == nil { // only then is a statement ever looked for in query history
		s.client = w.client.Tagged(s.signature)
	}
	return s
}

// classify gives a failure of the workspace its kinds as a store's.
func classify(err error) error {
	e, ok := errors.AsType[*databricks.Error](err)
	switch {
	case !ok:
		return err
	case e.Kind == databricks.BadData:
		return batch.WithKind(err, sink.ErrRejected)
	case e.Kind == databricks.Refused && e.Status == http.StatusUnauthorized:
		return batch.WithKind(err, sink.ErrRefused, sink.ErrSignIn)
	case e.Kind == databricks.Refused:
		return batch.WithKind(err, sink.ErrRefused)
	case e.Kind != databricks.StaleSchema:
		return batch.WithKind(err, sink.ErrTransient)
	case e.Class == "DELTA_METADATA_CHANGED" || e.Class == "DELTA_PROTOCOL_CHANGED":
		// The statement lost to another writer's ALTER TABLE, which need not have changed anything that we rely on.
		return batch.WithKind(err, sink.ErrTableChanged, sink.ErrTransient)
	default:
		return batch.WithKind(err, sink.ErrTableChanged, batch.ErrStale)
	}
}

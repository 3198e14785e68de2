// Package sink writes batches of changes into Delta tables: it plans columns, folds rows, stages files, sends
// statements and fences statements that others left behind. It knows no Kafka client.
//
// A Sink serves one connector, a Feed one topic, and a Batch one range of that topic's offsets.
package sink

import (
	"context"
	"log/slog"
	"runtime"
	"sync"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/staging"
	"github.com/lakesink/lakesink/schema"
)

// Event is a change and its place in the topic.
type Event struct {
	schema.Change
	Partition int32
	Offset    int64
	Timestamp int64 // the record's; microseconds since 1970

	// Late says that another partition has delivered events which belong after this one.
	Late bool
	// Doubled says that the event may be a producer's second copy of an earlier one.
	Doubled bool
	// Again says that the event is being read again, after a rewind or the loss of the offsets.
	Again bool
	// Suspect says that it is not known whether the event has been applied.
	Suspect bool
	// Sure says that a right table is just as the source was before the event.
	Sure bool
	// Initial says that the topic has had nothing before the event but rows of the same first snapshot.
	Initial bool
	// OpensRun says that the event is of the snapshot with which a run of Debezium began. InRun says that it is not.
	OpensRun, InRun bool
	// AfterLoss says that records from after the event may have been lost from another partition.
	AfterLoss bool
	// Behind says that a later change of the source has been taken, from another partition.
	Behind bool
	// Outdated says that the event is from before a snapshot that has been taken.
	Outdated bool
}

// Sink is a connector's way into its workspace. It is safe for concurrent use.
type Sink struct {
	connector *config.Connector
	client    *databricks.Client
	area      staging.Area // nil when rows go as literals
	spoolDir  string
	log       *slog.Logger

	encoders   chan struct{} // bounds the Parquet files being built at once, and so their memory
	statements chan struct{} // bounds those running; a channel serves in order, so no table starves another
	locks      sync.Map      // table name to chan struct{}: topics that share a table take turns
}

// New returns the Sink of a connector. Rows wait in spoolDir; empty means the system's temporary folder.
func New(c *config.Connector, spoolDir string, log *slog.Logger) (*Sink, error) {
	client, err := databricks.New(c.Workspace, log)
	if err != nil {
		return nil, err
	}
	area, err := staging.New(c.Staging, client)
	if err != nil {
		return nil, err
	}
	return &Sink{
		connector: c, client: client, area: area, spoolDir: spoolDir, log: log,
		encoders: make(chan struct{}, min(runtime.GOMAXPROCS(0), 4)), statements: make(chan struct{}, c.MaxStatements),
	}, nil
}

// Close closes the connections to the workspace.
func (s *Sink) Close() { s.client.Close() }

// Verify checks the spool folder, the host, the credentials and the warehouse. It sends no statement.
func (s *Sink) Verify(ctx context.Context) error {
	f, err := scratchFile(s.spoolDir)
	if err != nil {
		return err
	}
	f.discard()
	return s.client.Verify(ctx)
}

// Delay says why statements have to wait, or is empty if the warehouse is running or cannot be asked.
func (s *Sink) Delay(ctx context.Context) string {
	w, err := s.client.Warehouse(ctx)
	if err != nil || w.State == "RUNNING" {
		return ""
	}
	return "waiting for the warehouse, which is " + w.State
}

// lock waits for the turn to write a table, and returns the function that ends it.
func (s *Sink) lock(ctx context.Context, table databricks.Name) (func(), error) {
	turn, _ := s.locks.LoadOrStore(table, make(chan struct{}, 1))
	return acquire(ctx, turn.(chan struct{}))
}

func acquire(ctx context.Context, slots chan struct{}) (func(), error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

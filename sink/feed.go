package sink

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// FeedOptions describes the topic behind a Feed.
type FeedOptions struct {
	Topic   *config.Topic
	TopicID string // Kafka's, and after a dot whatever else it takes for an offset to name one event
	Cluster string // Kafka's cluster id, which keeps two clusters apart in one staging area

	// Unsure says that an earlier owner may have left a statement running, so that each table must be fenced
	// before its first write.
	Unsure bool

	// Rivals returns the connector's other topics that have the same target.
	Rivals func() []string
	// Warn reports what needs a person but stops nothing. A later call with the same subject replaces the
	// text, and an empty text withdraws it.
	Warn func(subject, text string)
	// Marks, if set, is told of a table's marks whenever they are read or change.
	Marks func(table string, marks mark.List)
	// Matched, if set, reports whether any topic that a rule covers has its column.
	Matched func(context.Context, config.HidingRule) (bool, error)
	// Topics, if set, returns all that the connector reads.
	Topics func() []string
	// Drops, if set, returns the tables that a Debezium connector has seen dropped, given its topic prefix.
	Drops func(ctx context.Context, connector string) ([]Drop, error)
	// Observe, if set, is told of each statement once it has ended.
	Observe func(Sent)
}

// Sent is a statement, and how it went.
type Sent struct {
	SQL  string
	Took time.Duration
	Err  error
}

// Feed carries one topic's batches to their tables.
//
// One goroutine may build and stage a batch while another applies the one before it. Begin and End need both
// to be at rest.
type Feed struct {
	sink      *Sink
	opts      FeedOptions
	topic     *config.Topic
	log       *slog.Logger
	dir       string // of this topic's files in the staging area
	signature string // is in every statement
	mends     bool   // its rows are not the topic's, so it neither claims a table nor asks whose it is
	// appliesAll says that the operations setting leaves nothing out.
	appliesAll bool

	// The building side.
	midRewind bool   // an earlier Begin has applied a part of the events that are being read again
	shifting  string // see Sealed
	targets   map[databricks.Name]*target
	routes    map[schema.Source]*target
	snapshots []Snapshot
	ahead     map[databricks.Name]map[int32]int64 // per table and partition, the last offset that it already holds

	// The applying side.
	tables    map[databricks.Name]*tableState
	outrun    map[databricks.Name]map[int32]int64 // the next Begin's ahead
	lastWrite time.Time
	monitor   Monitor

	rowLimit atomic.Int64 // lowered while statements time out
}

// tableState is what the applying side remembers of a table.
type tableState struct {
	mustFence bool
	created   bool    // by this feed
	ready     *layout // the layout that the table was last brought up to
	shared    bool    // it was then marked as shared
	streaming bool    // sql.before.stream has run, and sql.after.stream has not
	upkeep

	exists   bool // or did
	marks    mark.List
	revision int // of the sourceSchema that it has
	// historyRead is when its history was last read, and unread how many writes have followed.
	historyRead time.Time
	unread      int
}

// Feed returns the Feed of a topic that the caller has come to own. Call Begin before the first batch.
func (s *Sink) Feed(opts FeedOptions) *Feed {
	owner := fmt.Sprintf("%.6x", sha256.Sum256([]byte(opts.Cluster+"\x00"+s.connector.Group)))
	f := &Feed{
		sink: s, opts: opts, topic: opts.Topic,
		appliesAll: !slices.ContainsFunc(operationSettings[1:], func(op string) bool { return !slices.Contains(opts.Topic.Operations, op) }),
		log:        s.log.With("topic", opts.Topic.Name),
		// The prefixes matter: Spark skips names that begin with a dot or an underscore.
		dir:       path.Join("lakesink", "g-"+owner, "t-"+plain(opts.Topic.Name)),
		signature: fmt.Sprintf("lakesink connector=%s topic=%s owner=%s", plain(s.connector.Name), plain(opts.Topic.Name), owner),
		tables:    map[databricks.Name]*tableState{},
		outrun:    map[databricks.Name]map[int32]int64{},
	}
	f.monitor.feed = f
	return f
}

// Begin starts from the topic's committed offsets, where the given snapshots were open. It forgets what was
// planned, and deletes the files of earlier batches, so that a statement still queued for one cannot start.
// lastWrite is when the topic last wrote to a table, or zero if it is not known to have.
func (f *Feed) Begin(ctx context.Context, open []Snapshot, lastWrite time.Time) error {
	f.lastWrite = lastWrite
	f.targets = map[databricks.Name]*target{}
	f.routes = map[schema.Source]*target{}
	f.snapshots = slices.Clone(open)
	f.ahead = maps.Clone(f.outrun)
	standing, err := f.monitor.Survey(ctx)
	if err != nil || f.sink.area == nil {
		return err
	}
	// The keys of a snapshot that was not swept are kept for as long as its mark is.
	for _, r := range standing.Marks {
		if r.Sweep != nil {
			open = append(slices.Clip(open), Snapshot{Keys: r.Sweep.Keys})
		}
	}
	names, err := f.sink.area.List(ctx, f.dir)
	if err != nil {
		return classify(err)
	}
	return classify(f.deleteFiles(ctx, f.leftovers(names, open)))
}

// Resume follows Begin, with what else was stored with the offsets. shifting is as in Sealed. midRewind says that some
// of the events that are being read again have been applied again.
func (f *Feed) Resume(shifting string, midRewind bool) { f.shifting, f.midRewind = shifting, midRewind }

// wrote reports whether the topic has one table, and had written to it before Begin.
func (f *Feed) wrote() bool { return !f.lastWrite.IsZero() && !f.topic.NamesBySource() }

// End runs sql.after.stream for the tables whose stream is open. Call it when the topic is given up in good order.
func (f *Feed) End(ctx context.Context) error {
	for name := range f.tables {
		if err := f.setStreaming(ctx, name, false); err != nil {
			return classify(err)
		}
	}
	return nil
}

func (f *Feed) state(table databricks.Name) *tableState {
	state := f.tables[table]
	if state == nil {
		state = &tableState{mustFence: f.opts.Unsure, upkeep: upkeep{lastWrite: f.lastWrite}}
		f.tables[table] = state
	}
	return state
}

// applies reports whether the operations setting lets op through.
func (f *Feed) applies(op schema.Op) bool {
	return slices.Contains(f.topic.Operations, operationSettings[op])
}

var operationSettings = [...]string{
	schema.Insert: "insert", schema.Update: "update", schema.Delete: "delete", schema.Tombstone: "delete",
	schema.Read: "snapshot", schema.Truncate: "truncate",
}

func (f *Feed) warn(table databricks.Name, subject, format string, args ...any) {
	f.opts.Warn(table.String()+" "+subject, table.String()+": "+fmt.Sprintf(format, args...))
}

func (f *Feed) withdraw(table databricks.Name, subject string) {
	f.opts.Warn(table.String()+" "+subject, "")
}

func (f *Feed) exec(ctx context.Context, table databricks.Name, sql string) (*databricks.Result, error) {
	return f.send(ctx, f.sink.client.Exec, table, sql)
}

func (f *Feed) query(ctx context.Context, table databricks.Name, sql string) (*databricks.Result, error) {
	return f.send(ctx, f.sink.client.Query, table, sql)
}

// send opens each statement with a comment, by which query history can split the bill.
func (f *Feed) send(ctx context.Context, run func(context.Context, string) (*databricks.Result, error), table databricks.Name, sql string,
) (*databricks.Result, error) {
	release, err := acquire(ctx, f.sink.statements)
	if err != nil {
		return nil, err
	}
	defer release()
	began := time.Now()
	result, err := run(ctx, fmt.Sprintf("/* %s table=%s */\n%s", f.signature, plain(table.String()), sql))
	if f.opts.Observe != nil {
		f.opts.Observe(Sent{sql, time.Since(began), err})
	}
	return result, err
}

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9._-]`)

// plain makes a name safe in a path or a comment.
func plain(name string) string { return unsafeInName.ReplaceAllString(name, "_") }

var batchFileName = regexp.MustCompile(`^batch-[a-z2-7]{26}\.parquet$`)

func batchFile() string { return "batch-" + newID() + ".parquet" }

// newID returns a name that was never used before.
func newID() string { return strings.ToLower(rand.Text()) }

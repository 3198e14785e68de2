// Package worker is one lakesink process among its peers. It keeps the connectors that run here equal to those of
// the config file and the config topic, and answers for the whole cluster. It knows no HTTP.
package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/lakesink/lakesink/internal/config"
)

const (
	// checkInterval is how often the config file and the files that it refers to are compared with what was read.
	checkInterval = 2 * time.Second
	// requestTimeout bounds one exchange with the brokers.
	requestTimeout = 20 * time.Second
)

// Worker is safe for concurrent use.
type Worker struct {
	id      string
	log     *slog.Logger
	levels  *levels
	file    atomic.Pointer[config.File]
	store   *store
	peers   *peers
	cluster atomic.Pointer[string] // Kafka's id, once known

	wake     chan struct{}
	tasks    sync.WaitGroup
	starting atomic.Bool
	stopping atomic.Bool

	comparing chan struct{} // full while a diff runs
	diffs     diffs
	holds     holds
	jobs      jobs

	mu         sync.Mutex
	connectors map[string]*connector
	fileFault  string // why the file as it is now is not in use
}

// New returns a worker that has read the config topic, if there is one. level is that of log.
func New(ctx context.Context, id string, file *config.File, log *slog.Logger, level *slog.LevelVar) (*Worker, error) {
	w := &Worker{id: id, log: log, levels: &levels{level: level}, wake: make(chan struct{}, 1), connectors: map[string]*connector{}}
	w.comparing, w.diffs.found = make(chan struct{}, 1), map[string]map[string]Diff{}
	w.file.Store(file)
	w.starting.Store(true)
	w.peers = newPeers(w)
	var err error
	if w.store, err = openStore(ctx, file, log, w.poke); err != nil {
		return nil, fmt.Errorf("config.storage.topic: %w", err)
	}
	return w, nil
}

// ID names the worker to its peers.
func (w *Worker) ID() string { return w.id }

// File returns the config file as it was last read without a fault.
func (w *Worker) File() *config.File { return w.file.Load() }

// Close releases the worker's connections.
func (w *Worker) Close() { w.store.close() }

func (w *Worker) poke() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Join makes the worker known to the others, and starts its connectors. Run must follow.
func (w *Worker) Join(ctx context.Context) error {
	if err := w.peers.join(ctx); err != nil {
		return fmt.Errorf("status.storage.topic: %w", err)
	}
	w.reconcile()
	return nil
}

// Run follows the file and the config topic until ctx ends. It then lets the connectors finish their writes.
//
// If the file is all there is, a connector that cannot start at first is an error, as someone is most likely
// watching. Any other shows in the status, and is tried again.
func (w *Worker) Run(ctx context.Context) error {
	defer w.stop()
	for _, c := range w.snapshot() {
		if w.Editable() || c.task == nil {
			continue
		}
		if err := c.task.awaitStart(ctx); err != nil {
			return fmt.Errorf("connector %s: %w", c.name, err)
		}
	}
	w.starting.Store(false)
	w.tasks.Go(func() { w.compareOnSchedule(ctx) })
	for check := time.Tick(checkInterval); ; w.reconcile() {
		select {
		case <-ctx.Done():
			return nil
		case <-w.wake:
		case <-check:
			w.reload()
			w.forgetStale()
		}
	}
}

func (w *Worker) stop() {
	w.jobs.cancel()
	w.mu.Lock()
	w.stopping.Store(true)
	for _, c := range w.connectors {
		c.task.stop()
	}
	w.mu.Unlock()
	w.tasks.Wait()
	w.jobs.running.Wait()
	w.peers.close()
}

// reload reads the file again if it or its secrets have changed. One that does not validate replaces nothing.
func (w *Worker) reload() {
	old := w.File()
	w.mu.Lock()
	before := w.fileFault
	w.mu.Unlock()
	if before == "" && !old.Stale() {
		return
	}
	file, err := config.Load(old.Path)
	if err == nil && (file.Cluster != old.Cluster || !slices.Equal(file.API.Listeners, old.API.Listeners)) {
		err = errors.New("listeners and the storage topics change only with a restart")
	}
	fault := ""
	if err != nil {
		if fault = "the config file has changed, but the last good one stays in use: " + err.Error(); fault != before {
			w.log.Error(fault)
		}
	} else {
		w.use(old, file)
	}
	w.mu.Lock()
	w.fileFault = fault
	w.mu.Unlock()
}

func (w *Worker) use(old, file *config.File) {
	w.file.Store(file)
	w.log.Info("read the config again")
	for _, warning := range file.Warnings {
		w.log.Warn(warning)
	}
	if file.LogLevel != old.LogLevel {
		w.levels.set(file.LogLevel)
	}
	if !slices.Equal(file.StorageKeys, old.StorageKeys) {
		w.store.useKeys(file.StorageKeys)
	}
	if !file.SameKafka(old) {
		if err := errors.Join(w.store.topic.connect(file), w.peers.topic.connect(file)); err != nil {
			w.log.Error("the worker's new Kafka settings are not in use", "error", err)
		}
	}
}

// snapshot returns copies of the connectors, by name.
func (w *Worker) snapshot() []connector {
	w.mu.Lock()
	defer w.mu.Unlock()
	var all []connector
	for _, name := range slices.Sorted(maps.Keys(w.connectors)) {
		if c := w.connectors[name]; !c.deleted {
			all = append(all, *c)
		}
	}
	return all
}

func (w *Worker) lookUp(name string) (connector, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if c := w.connectors[name]; c != nil && !c.deleted {
		return *c, nil
	}
	return connector{}, refuse(NotFound, "Connector %s not found", name)
}

// KafkaCluster returns the id of the worker's Kafka cluster, or nothing while that cannot be reached.
func (w *Worker) KafkaCluster(ctx context.Context) string {
	if id := w.cluster.Load(); id != nil {
		return *id
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	admin, err := kadm.NewOptClient(w.File().KafkaOptions()...)
	if err != nil {
		return ""
	}
	defer admin.Close()
	metadata, err := admin.BrokerMetadata(ctx)
	if err == nil {
		w.cluster.Store(&metadata.Cluster)
	}
	return metadata.Cluster
}

// KafkaTopics lists the topics of the worker's Kafka cluster, but for its own and Kafka's.
func (w *Worker) KafkaTopics(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	file := w.File()
	admin, err := kadm.NewOptClient(file.KafkaOptions()...)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return nil, refuse(Unavailable, "listing the topics: %v", err)
	}
	return slices.DeleteFunc(topics.Names(), func(name string) bool {
		return name == file.Cluster.ConfigTopic || name == file.Cluster.StatusTopic
	}), nil
}

// Starting reports whether the worker has yet to start its connectors.
func (w *Worker) Starting() bool { return w.starting.Load() }

// Stopping reports whether the worker is finishing its writes, in order to end.
func (w *Worker) Stopping() bool { return w.stopping.Load() }

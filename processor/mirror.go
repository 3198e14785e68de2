package processor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/sink"
)

// ledger is what writing needs of Kafka.
type ledger interface {
	// commit stores the offsets of all partitions at once. It fails unless the broker agrees that we own the topic.
	commit(ctx context.Context, entries []committed) error
	// deadLetter returns nil once the records are durable in the dead-letter topic.
	deadLetter(ctx context.Context, events []*event) error
	// tombstoneLife returns how long the topic keeps a tombstone, if it is compacted.
	tombstoneLife(ctx context.Context) (life time.Duration, compacted bool, err error)
}

// mirror is one topic for as long as we own it. It may be begun many times, always from its committed offsets.
//
// Its invariants: no statement is sent before the broker has accepted the intent to send it, and no offset is
// committed before its change is durable.
type mirror struct {
	settings *config.Topic
	sink     *sink.Sink
	options  sink.FeedOptions
	ledger   ledger
	status   *tracker
	log      *slog.Logger

	feed       *sink.Feed
	skip       *stuck  // a bad record that an operator has asked to pass over
	hasLetters bool    // bad records that do not stop the topic go to a dead-letter topic
	ends       []int64 // of the partitions, when the topic was last begun

	// What earlier beginnings have learnt.
	hunt      hunt
	rejected  map[place]error
	reordered map[place]bool
}

// begin returns the builder of the batches that follow a checkpoint. bounds is where to end, or nil.
func (m *mirror) begin(ctx context.Context, at checkpoint, bounds []int64) (*builder, error) {
	if m.feed == nil || m.options.TopicID != at.eventsID() {
		// From here on the feed itself knows which of its statements may still be running.
		m.options.TopicID, m.options.Unsure = at.eventsID(), at.Unfenced || at.hasIntent()
		m.feed = m.sink.Feed(m.options)
		m.hunt, m.rejected, m.reordered = hunt{}, map[place]error{}, map[place]bool{}
	}
	for p := range m.rejected {
		if p.offset < at.partitions[p.partition].offset {
			delete(m.rejected, p)
		}
	}
	// A topic that is read from its very first record fills whatever table it finds.
	lastWrite, memory := at.LastWrite, at.Memory
	if slices.Max(at.offsetList()) <= 0 {
		lastWrite, memory = time.Time{}, sink.Memory{}
	}
	if err := m.feed.Begin(ctx, at.Snapshots, lastWrite); err != nil {
		return nil, err
	}
	m.feed.Resume(at.Shifting, at.rewinding() && !at.Unfenced)
	if err := m.feed.Monitor().Start(ctx, memory); err != nil {
		return nil, err
	}
	if reason, ok := at.pending(); ok {
		if err := m.feed.Monitor().Mark(ctx, reason); err != nil {
			return nil, err
		}
	}
	m.status.reached(at)
	return newBuilder(m, at, bounds), nil
}

// write makes one attempt at a job: stage, intend, apply, commit. After a passing fault, call it again.
func (m *mirror) write(ctx context.Context, j *job) error {
	started := time.Now()
	if len(j.tables) > 0 {
		file, err := j.batch.Stage(ctx)
		if err != nil {
			return err
		}
		intent := j.from.intending(j.to, j.tables[0], file)
		intent.Memory = m.feed.Monitor().Memory
		if err := m.commit(ctx, intent); err != nil {
			return err
		}
	}
	if err := j.batch.Apply(ctx); err != nil {
		return err
	}
	if len(j.letters) > 0 {
		if err := m.ledger.deadLetter(ctx, j.letters); err != nil {
			return err
		}
		m.log.Warn("sent to the dead-letter topic", "records", len(j.letters), "first", j.letters[0].place().String(), "error", j.letters[0].err)
		m.status.change(func() { m.status.status.SetAside += int64(len(j.letters)) })
		j.letters = nil
	}
	j.to.Memory = m.feed.Monitor().Memory
	if err := m.commit(ctx, j.to); err != nil {
		return err
	}
	m.status.wrote(j, started)
	if len(j.tables) > 0 {
		m.log.Info("flushed", "table", strings.Join(j.tables, ","), "events", j.events, "took", time.Since(started).Round(time.Millisecond))
	}
	return nil
}

func (m *mirror) commit(ctx context.Context, c checkpoint) error {
	entries, err := c.encode()
	if err != nil {
		return err
	}
	return m.ledger.commit(ctx, entries)
}

// errHunting asks for the topic to be read again, in the smaller batches of a hunt.
var errHunting = errors.New("looking for the rows that the warehouse rejects")

// learn takes note of a job that failed for good. Nothing else may be running.
func (m *mirror) learn(j *job, err error) error {
	if !errors.Is(err, sink.ErrRejected) {
		return err
	}
	if j.units > 1 {
		m.hunt = hunt{suspects: j.units}
	} else {
		m.hunt, m.rejected[j.newest] = hunt{stride: 1}, errors.New(err.Error())
	}
	return fmt.Errorf("%w: %s", errHunting, err.Error())
}

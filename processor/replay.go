package processor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

const (
	maxReplayed = 200_000 // they are all held in memory
	maxReasons  = 20
)

// Replay is what became of a topic's dead letters.
type Replay struct {
	Applied    int      `json:"applied"`
	Superseded int      `json:"superseded"` // a later change of the key has been applied
	Left       int      `json:"left"`
	Reasons    []string `json:"reasons,omitempty"` // why the first few were left
}

// letter is a dead letter that is being replayed.
type letter struct {
	*event
	found      bool // it is still in its topic, so whatever followed it is too
	superseded bool
	partly     bool // by changes that left out some values
}

// ReplayDeadLetters applies a topic's dead letters with its present settings. A table does not say how new a row
// is, so the topic is read from the first letter on, and a letter whose key has changed since is not applied.
func (p *Processor) ReplayDeadLetters(ctx context.Context, topic string) (result Replay, err error) {
	if p.connector.DeadLetterTopic == "" {
		return result, errors.New("the connector has no errors.deadletterqueue.topic.name")
	}
	err = p.amend(ctx, topic, func(w *worker, c *checkpoint) error {
		switch settings := w.mirror.settings; {
		case c.hasIntent(), len(c.Snapshots) > 0:
			return errors.New("the topic is in the middle of a batch or a snapshot; let it finish, then replay")
		case len(settings.Keys) > 0 && settings.Mode != config.Append:
			return errors.New("with table.keys, the records' keys do not show which rows have changed since; rewind the topic, or run lakesink diff --repair")
		}
		letters, all, err := w.collectLetters(ctx, c)
		if err == nil && len(letters) > 0 {
			err = w.judgeLetters(ctx, c, letters, all)
		}
		if err == nil {
			err = w.applyLetters(ctx, c, slices.DeleteFunc(slices.Clone(letters), func(l *letter) bool { return l.err != nil || l.superseded }))
		}
		if err == nil {
			result = c.settleLetters(letters)
			w.log.Info("replayed dead letters", "applied", result.Applied, "superseded", result.Superseded, "left", result.Left)
		}
		if err != nil || result.Left > 0 {
			return err
		}
		if c.Incomplete == incompleteLetters {
			c.Incomplete = ""
		}
		monitor, _, err := w.survey(ctx)
		if err != nil {
			return err
		}
		return monitor.Clear(ctx, mark.DeadLetters)
	})
	return result, err
}

// collectLetters decodes the letters that are not settled, in order. It also returns the places of all.
func (w *worker) collectLetters(ctx context.Context, c *checkpoint) ([]*letter, map[place]bool, error) {
	var letters []*letter
	all, withheld := map[place]bool{}, map[place]*letter{}
	decoder := pipeline{decoder: w.decoders.New()}
	err := w.processor.eachLetter(ctx, w.topic, 0, func(r *kgo.Record, d DeadLetter) error {
		at := place{d.Partition, d.Offset}
		if all[at] || int(at.partition) >= len(c.partitions) {
			return nil
		}
		// One at or past the committed offset is going to be read again anyway.
		if all[at] = true; at.offset < c.partitions[at.partition].Settled || at.offset >= c.partitions[at.partition].offset {
			return nil
		}
		if len(letters) == maxReplayed {
			return fmt.Errorf("the topic has more than %d dead letters; rewind it instead", maxReplayed)
		}
		if slices.ContainsFunc(r.Headers, func(h kgo.RecordHeader) bool { return h.Key == withheldHeader }) {
			e := &event{Event: sink.Event{Partition: at.partition, Offset: at.offset, Timestamp: r.Timestamp.UnixMicro()}}
			e.Source = &schema.Source{}
			e.fail(d.Stage, errors.New("its topic no longer has it; "+mark.Repair))
			withheld[at] = &letter{event: e}
			letters = append(letters, withheld[at])
			return nil
		}
		original := *r
		original.Partition, original.Offset = at.partition, at.offset
		events, err := decoder.decode(ctx, []*kgo.Record{&original})
		if err == nil {
			letters = append(letters, &letter{event: events[0]})
		}
		return err
	})
	if err == nil && len(withheld) > 0 {
		err = w.fetchWithheld(ctx, c, withheld)
	}
	slices.SortFunc(letters, func(a, b *letter) int { return cmp.Or(int(a.Partition-b.Partition), cmp.Compare(a.Offset, b.Offset)) })
	return letters, all, err
}

// fetchWithheld gives letters the records that they stand for.
func (w *worker) fetchWithheld(ctx context.Context, c *checkpoint, letters map[place]*letter) error {
	from, to := c.offsetList(), make([]int64, len(c.partitions))
	for at := range letters {
		from[at.partition], to[at.partition] = min(from[at.partition], at.offset), max(to[at.partition], at.offset+1)
	}
	decoder := pipeline{decoder: w.decoders.New()}
	return w.processor.scan(ctx, w.topic, from, to, func(r *kgo.Record) error {
		l := letters[place{r.Partition, r.Offset}]
		if l == nil {
			return nil
		}
		events, err := decoder.decode(ctx, []*kgo.Record{r})
		if err == nil {
			l.event = events[0]
		}
		return err
	})
}

// judgeLetters reads what was applied after the letters. It marks each as superseded, or with why it must be left.
func (w *worker) judgeLetters(ctx context.Context, c *checkpoint, letters []*letter, all map[place]bool) error {
	byPlace, byKey := map[place]*letter{}, map[string][]*letter{}
	earliest := letters[0].Timestamp
	for _, l := range letters {
		byPlace[l.place()], earliest = l, min(earliest, l.Timestamp)
		byKey[string(l.Key)] = append(byKey[string(l.Key)], l)
	}
	// A key moves to another partition when partitions are added, and a truncate can be on any.
	from, err := w.processor.offsetsAfter(ctx, w.topic, time.UnixMicro(earliest).Add(-time.Minute))
	if err != nil || len(from) < len(c.partitions) {
		return cmp.Or(err, errTopicChanged)
	}
	for _, l := range letters {
		from[l.Partition] = min(from[l.Partition], l.Offset)
	}

	appends := w.mirror.settings.Mode == config.Append
	decoder, seen := pipeline{decoder: w.decoders.New()}, make([]partitionState, len(c.partitions))
	err = w.processor.scan(ctx, w.topic, from, c.offsetList(), func(r *kgo.Record) error {
		events, err := decoder.decode(ctx, []*kgo.Record{r})
		if err != nil {
			return err
		}
		e, p := events[0], &seen[r.Partition]
		repeated := p.repeats(e)
		p.note(e, repeated)
		later := byKey[string(e.Key)]
		if e.Op == schema.Truncate || e.err != nil {
			later = letters
		}
		switch l := byPlace[e.place()]; {
		case l != nil:
			l.found = bytes.Equal(l.Key, e.Key) && bytes.Equal(l.Row, e.Row)
			l.superseded = l.superseded || repeated
		case !appends && !repeated && !all[e.place()]:
			for _, l := range later {
				l.followedBy(e)
			}
		}
		return nil
	})
	for _, l := range letters {
		l.judge(appends, !appends && l.err == nil && c.belowFloor(l.event))
	}
	return err
}

// followedBy takes note of a record that may have changed the letter's row, if it came later.
func (l *letter) followedBy(e *event) {
	later := e.Partition == l.Partition && e.Offset > l.Offset || e.Partition != l.Partition && e.Emitted > l.Emitted
	switch {
	case !later, l.err != nil, l.superseded:
	case e.err != nil:
		if e.Partition == l.Partition {
			l.err = fmt.Errorf("the record at %s can no longer be read, and may be a later change of its row", e.place())
		}
	case e.Op == schema.Ignore, e.Op == schema.Truncate && *e.Source != *l.Source:
	case e.Op == schema.Update && slices.ContainsFunc(e.Row.Cells(nil), func(c schema.Cell) bool { return c.State == schema.Unchanged || c.State == schema.Absent }):
		l.partly = true
	default:
		l.superseded = true
	}
}

func (l *letter) judge(appends, truncated bool) {
	const wayOut = "; run lakesink diff --repair"
	switch {
	case l.superseded || truncated:
		l.superseded, l.err = true, nil
	case l.err != nil:
	case !l.found:
		l.err = errors.New("its topic no longer has it, so later changes of its row cannot be ruled out" + wayOut)
	case appends:
	case l.partly:
		l.err = errors.New("its row has changed since, by an update that left out some values" + wayOut)
	case l.Op == schema.Truncate || l.Key == nil && l.Op != schema.Ignore:
		l.err = errors.New("it has no key by which later changes could be found" + wayOut)
	}
}

// applyLetters writes letters in as few batches as it can, and marks those that fail again.
func (w *worker) applyLetters(ctx context.Context, c *checkpoint, letters []*letter) error {
	options := w.mirror.options
	options.TopicID, options.Unsure = c.eventsID(), c.Unfenced
	feed := w.processor.sink.Feed(options)
	for size := len(letters); len(letters) > 0; {
		if w.mirror.settings.Mode == config.History {
			size = 1 // a batch closes the versions from before its start, which for a letter is its own offset
		}
		taken, err := w.writeLetters(ctx, feed, c, letters[:min(size, len(letters))])
		switch {
		case errors.Is(err, sink.ErrRejected) && taken > 1:
			size = taken / 2
			continue
		case errors.Is(err, sink.ErrRejected):
			letters[0].err = err
		case err != nil:
			return err
		}
		letters, size = letters[taken:], min(2*size, len(letters))
	}
	return nil
}

// writeLetters writes one batch, and returns how many of the letters that was for.
func (w *worker) writeLetters(ctx context.Context, feed *sink.Feed, c *checkpoint, letters []*letter) (taken int, err error) {
	if err := feed.Begin(ctx, nil, c.LastWrite); err != nil {
		return 0, err
	}
	start := c.offsets()
	for _, l := range letters {
		start[l.Partition] = min(start[l.Partition], l.Offset)
	}
	j := &job{batch: feed.NewBatch(start, true)}
	defer release(ctx, j, false)
	for _, l := range letters {
		e := l.Event
		if e.Op == schema.Read {
			e.Marker = schema.Incremental // its snapshot is long over
		}
		if err := j.batch.Add(ctx, &e); errors.Is(err, sink.ErrCut) {
			break
		} else if errors.Is(err, sink.ErrBadRecord) {
			l.err = err
		} else if err != nil {
			return taken, err
		}
		taken++
	}
	if len(j.batch.Seal().Tables) == 0 {
		return taken, j.batch.Apply(ctx) // for its marks
	}
	if _, err := j.batch.Stage(ctx); err != nil {
		return taken, err
	}
	// This is the intent: if the statement outlives us, whoever writes next fences it.
	intent := c.clone()
	intent.Unfenced = true
	if err := w.mirror.commit(ctx, intent); err != nil {
		return taken, err
	}
	return taken, j.batch.Apply(ctx)
}

// settleLetters records which letters need never be looked at again.
func (c *checkpoint) settleLetters(letters []*letter) (r Replay) {
	for i := range c.partitions {
		c.partitions[i].Settled = c.partitions[i].offset
	}
	for _, l := range letters {
		switch p := &c.partitions[l.Partition]; {
		case l.err != nil:
			if r.Left, p.Settled = r.Left+1, min(p.Settled, l.Offset); r.Left <= maxReasons {
				r.Reasons = append(r.Reasons, fmt.Sprintf("%s: %v", l.place(), l.err))
			}
		case l.superseded:
			r.Superseded++
		default:
			r.Applied++
		}
	}
	c.DeadLetters = int64(r.Left)
	return r
}

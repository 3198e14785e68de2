package processor

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/sink"
)

// extent is the offsets that a topic's partitions hold.
type extent struct{ starts, ends []int64 }

// load returns the checkpoint to begin from, once it is sure that the topic's log still continues there.
func (w *worker) load(ctx context.Context) (checkpoint, error) {
	stored, err := w.stored(ctx)
	if err != nil {
		return checkpoint{}, err
	}
	w.status.reached(stored) // for its lag, even if it cannot go on
	log, err := w.extent(ctx)
	if err != nil {
		return checkpoint{}, err
	}

	c := stored.clone()
	s := starter{worker: w, log: log}
	if c.topicID != w.info.id() {
		if c, err = s.adopt(ctx, c); err != nil {
			return c, err
		}
	}
	if err := s.checkGaps(ctx, &c); err != nil {
		return c, err
	}
	if c.Unfenced {
		// Rows may have been written that the records so far know nothing of.
		standing, err := s.standing(ctx)
		if err != nil {
			return c, err
		}
		for i := range c.partitions {
			if standing.Exists {
				c.partitions[i].Blind = max(c.partitions[i].Blind, log.ends[i])
			}
		}
	}
	if w.processor.keptByDebezium(w.topic) {
		c.Incomplete = ""
	}
	// Where a topic starts is committed at once: start.from may mean something else by the next time.
	if c.topicID != stored.topicID || c.Era != stored.Era ||
		!slices.EqualFunc(c.partitions, stored.partitions, func(a, b partitionState) bool { return a.offset == b.offset }) {
		if err := w.mirror.commit(ctx, c); err != nil {
			return c, err
		}
	}
	w.loss, w.accepts, w.mirror.ends = nil, "", log.ends
	return c, nil
}

// starter decides where one reading of a topic begins.
type starter struct {
	*worker
	log      extent
	surveyed *sink.Standing
}

// standing asks the topic's tables, once.
func (s *starter) standing(ctx context.Context) (sink.Standing, error) {
	if s.surveyed == nil {
		_, standing, err := s.survey(ctx)
		if err != nil {
			return standing, err
		}
		s.surveyed = &standing
	}
	return *s.surveyed, nil
}

// passLoss returns the error that stops the topic at lost records, or nil if it is to go on without them.
func (s *starter) passLoss(ctx context.Context, format string, args ...any) error {
	reason := mark.New(mark.Lost, nil, format, args...)
	standing, err := s.standing(ctx)
	switch {
	case s.mirror.settings.SkipGaps, s.accepts == mark.Lost, standing.Marks.Accepts(mark.Lost), s.processor.keptByDebezium(s.topic):
		s.worker.log.Warn("going on past lost records", "cause", reason.Text)
		return nil
	case errors.Is(err, sink.ErrPassing):
		return err
	default:
		return &sink.Stop{Reason: reason, Advice: "To go on past every such loss, set offsets.lost=continue"}
	}
}

// stored returns the checkpoint as it was committed.
func (w *worker) stored(ctx context.Context) (checkpoint, error) {
	p := w.processor
	infos, _, err := p.metadata(ctx, w.topic)
	if err != nil {
		return checkpoint{}, err
	}
	var exists bool
	if w.info, exists = infos[w.topic]; !exists {
		return checkpoint{}, passing{fmt.Errorf("the topic has been deleted")}
	}
	entries, err := p.committed(ctx, p.connector.Group, w.topic, w.info.partitions)
	if err != nil {
		return checkpoint{}, err
	}
	return decodeCheckpoint(entries)
}

func (w *worker) extent(ctx context.Context) (extent, error) {
	admin := w.processor.admin
	starts, err := listOffsets(ctx, admin.ListStartOffsets, w.topic)
	if err != nil {
		return extent{}, err
	}
	ends, err := listOffsets(ctx, admin.ListEndOffsets, w.topic)
	if err != nil {
		return extent{}, err
	}
	log := extent{starts[w.topic], ends[w.topic]}
	if len(log.starts) != w.info.partitions || len(log.ends) != w.info.partitions {
		return log, passing{fmt.Errorf("the topic's partitions are changing")}
	}
	return log, nil
}

// adopt makes a checkpoint of ours from offsets that are another program's, an earlier topic's, or not there.
func (s *starter) adopt(ctx context.Context, found checkpoint) (checkpoint, error) {
	log, now := s.log, time.Now()
	c := checkpoint{topicID: s.info.id(), partitions: found.partitions, topicState: topicState{Unfenced: true}}
	if found.topicID != "" {
		if err := s.passLoss(ctx, "the topic has been deleted and created again, and changes may have been lost with it"); err != nil {
			return c, err
		}
		for i := range c.partitions {
			c.partitions[i] = partitionState{offset: log.starts[i], epoch: -1}
		}
		c.Incomplete = incompleteGap
		return c, nil
	}

	fresh := !slices.ContainsFunc(c.partitions, func(p partitionState) bool { return p.offset >= 0 })
	var chosen map[int32]int64
	standing, err := s.standing(ctx)
	if fresh && err == nil {
		chosen, err = s.chosenStart(ctx, log)
	}
	if err != nil {
		return c, err
	}
	if c.Guessed = standing.Written; !standing.Written {
		c.Began = now.Unix()
	}
	// Another consumer's offsets say what it has applied. Anyone else's may be anywhere.
	handedOver := fresh && s.mirror.settings.Start.Time.IsZero()
	for i := range c.partitions {
		p := &c.partitions[i]
		if offset, ok := chosen[int32(i)]; ok {
			p.offset = offset
		}
		switch {
		case p.offset < 0 && log.starts[i] > 0:
			p.offset, p.Cut, c.Incomplete = log.starts[i], now.UnixNano(), incompleteStart
		case p.offset < 0:
			p.offset = 0
		case p.offset > 0 && standing.Written && !handedOver:
			c.Incomplete = incompleteMoved
		}
		if standing.Written { // but how far is lost with the offsets
			p.Seen = log.ends[i]
		}
	}
	return c, nil
}

// chosenStart returns the offsets that start.from names. A partition that it leaves out starts at its beginning.
func (w *worker) chosenStart(ctx context.Context, log extent) (map[int32]int64, error) {
	p, start := w.processor, w.mirror.settings.Start
	offsets := map[int32]int64{}
	switch {
	case !start.Time.IsZero():
		listed, err := p.offsetsAfter(ctx, w.topic, start.Time)
		for i, offset := range listed {
			// If the oldest record is already past that time, those that expired may have been too.
			if i < len(log.starts) && offset > log.starts[i] {
				offsets[int32(i)] = offset
			}
		}
		return offsets, err
	case start.Group != "":
		entries, err := p.committed(ctx, start.Group, w.topic, w.info.partitions)
		for i, entry := range entries {
			if entry.offset >= 0 {
				offsets[int32(i)] = entry.offset
			}
		}
		if err == nil && len(offsets) == 0 {
			err = fmt.Errorf("start.from: group %s has no offsets for this topic; correct it, or override start.from for this topic", start.Group)
		}
		return offsets, err
	case start.Checkpoint != "":
		return sparkOffsets(start.Checkpoint, w.topic)
	default:
		return nil, nil
	}
}

// sparkOffsets reads a topic's offsets from a file in the offsets folder of a Structured Streaming checkpoint,
// which has a line of JSON for each source.
func sparkOffsets(path, topic string) (map[int32]int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("start.from: %w", err)
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		var source map[string]map[int32]int64
		if json.Unmarshal(lines.Bytes(), &source) == nil && len(source[topic]) > 0 {
			return source[topic], nil
		}
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("start.from: %w; name one numbered file in the checkpoint's offsets folder", err)
	}
	return nil, fmt.Errorf("start.from: %s has no offsets for this topic; name a file in the offsets folder of the job that read it", path)
}

// checkGaps stops at records that are gone, or moves c past them if it is to go on.
func (s *starter) checkGaps(ctx context.Context, c *checkpoint) error {
	reused := false
	for i := range c.partitions {
		p, start, end := &c.partitions[i], s.log.starts[i], s.log.ends[i]
		if s.loss != nil && s.loss.Partition == int32(i) {
			end = min(end, s.loss.ResetTo)
		}
		if p.Last.From < start {
			p.Last.Many = false // its digests cannot be read again
		}
		var err error
		switch {
		case p.offset < 0 && start == 0: // a partition that was added
			p.offset = 0
			continue
		case p.offset < 0:
			err = s.passLoss(ctx, "partition %d is new, but already starts at offset %d: changes expired before they were applied", i, start)
		case p.offset < start:
			err = s.passLoss(ctx, "partition %d: the next offset is %d, but the topic now starts at %d: changes expired before they were applied",
				i, p.offset, start)
		case p.furthestEnd() > end:
			reused, p.Last.Many = true, false
			err = s.passLoss(ctx, "partition %d: records up to offset %d were read, but the broker's log was cut back to %d, so its offsets now "+
				"name other records", i, p.furthestEnd(), end)
		default:
			continue
		}
		if err != nil {
			return err
		}
		p.offset, p.epoch, p.Cut, c.Incomplete = max(start, min(p.offset, end)), -1, time.Now().UnixNano(), incompleteGap
		if p.Seen = min(p.Seen, end); p.Intent != nil {
			p.Intent = &intent{End: min(p.Intent.End, end)}
		}
		// An open snapshot has lost rows. Forgotten, it counts as having had no start marker.
		c.Snapshots = nil
	}
	if reused {
		c.Era++
	}
	return nil
}

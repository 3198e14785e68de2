package processor

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// The reasons that a topic is incomplete, which are stored.
const (
	incompleteStart = "the start of the topic had expired before it was first read"
	incompleteGap   = "changes were lost from the topic before they were applied"
	incompleteSkip  = "a record was skipped"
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
	if c.topicID != w.info.id() {
		if c, err = w.adopt(ctx, c, log); err != nil {
			return c, err
		}
	}
	if err := w.checkGaps(&c, log); err != nil {
		return c, err
	}
	// Where a topic starts is committed at once: start.from may mean something else by the next time.
	if c.topicID != stored.topicID || c.Era != stored.Era ||
		!slices.EqualFunc(c.partitions, stored.partitions, func(a, b partitionState) bool { return a.offset == b.offset }) {
		if err := w.mirror.commit(ctx, c); err != nil {
			return c, err
		}
	}
	w.loss = nil
	return c, nil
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
func (w *worker) adopt(ctx context.Context, found checkpoint, log extent) (checkpoint, error) {
	c := checkpoint{topicID: w.info.id(), partitions: found.partitions, topicState: topicState{Unfenced: true}}
	if found.topicID != "" {
		if !w.mirror.settings.SkipGaps {
			return c, fmt.Errorf("the topic has been deleted and created again, and changes may have been lost with it. " +
				"Set offsets.lost=continue to read the new one from its start, then take a new snapshot")
		}
		for i := range c.partitions {
			c.partitions[i] = partitionState{offset: log.starts[i], epoch: -1}
		}
		c.Incomplete = incompleteGap
		return c, nil
	}

	fresh := !slices.ContainsFunc(c.partitions, func(p partitionState) bool { return p.offset >= 0 })
	var chosen map[int32]int64
	if fresh {
		var err error
		if chosen, err = w.chosenStart(ctx, log); err != nil {
			return c, err
		}
	}
	for i := range c.partitions {
		p := &c.partitions[i]
		if offset, ok := chosen[int32(i)]; ok {
			p.offset = offset
		}
		if p.offset < 0 {
			if p.offset = log.starts[i]; p.offset > 0 {
				c.Incomplete = incompleteStart
			}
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

// checkGaps stops at records that are gone, or moves c past them if the settings say to go on.
func (w *worker) checkGaps(c *checkpoint, log extent) error {
	const wayOut = "Set offsets.lost=continue to go on without them, then take a new snapshot"
	reused := false
	for i := range c.partitions {
		p, start, end := &c.partitions[i], log.starts[i], log.ends[i]
		if w.loss != nil && w.loss.Partition == int32(i) {
			end = min(end, w.loss.ResetTo)
		}
		var gap error
		switch {
		case p.offset < 0: // a partition that was added
			if p.offset = 0; start > 0 {
				gap = fmt.Errorf("partition %d is new, but already starts at offset %d: changes expired before they were applied. %s", i, start, wayOut)
			}
		case p.offset < start:
			gap = fmt.Errorf("partition %d: the next offset is %d, but the topic now starts at %d: changes expired before they were applied. %s",
				i, p.offset, start, wayOut)
		case p.furthestEnd() > end:
			gap, reused = truncatedLog(&kgo.ErrDataLoss{Partition: int32(i), ConsumedTo: p.furthestEnd(), ResetTo: end}), true
		}
		if gap == nil {
			continue
		}
		if !w.mirror.settings.SkipGaps {
			return gap
		}
		w.log.Warn("going on past lost records, as offsets.lost says", "error", gap)
		p.offset, p.epoch, c.Incomplete = max(start, min(p.offset, end)), -1, incompleteGap
		if p.Intent != nil {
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

func truncatedLog(loss *kgo.ErrDataLoss) error {
	return fmt.Errorf("partition %d: records up to offset %d were read, but the broker's log was cut back to %d, so its offsets now name "+
		"other records. Set offsets.lost=continue to go on from there, then take a new snapshot", loss.Partition, loss.ConsumedTo, loss.ResetTo)
}

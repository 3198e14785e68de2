package processor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/processor/stream"
	"github.com/lakesink/lakesink/sink/batch"
)

// This file has the goroutines that ask the brokers on behalf of all of a connector's topics.

const (
	// discoveryInterval is how often topics are listed, to find new ones, deleted ones and added partitions.
	discoveryInterval = 10 * time.Second
	// lagInterval is how often the ends of all owned topics are listed, for their lag, unless they are very many.
	lagInterval = 5 * time.Second
	// configInterval is how long a topic's settings in Kafka are taken to hold.
	configInterval = time.Minute
)

// watchTopics keeps the group's subscription equal to the topics that match.
func (p *Processor) watchTopics(ctx context.Context) {
	for backoff.Sleep(ctx, discoveryInterval) {
		before := p.topics.load()
		err := p.topics.refresh(ctx)
		p.faults.report("listing topics", err)
		if err != nil {
			continue
		}
		now := p.topics.load()
		for topic, t := range p.group.tasks() {
			if before.has(topic) && now.has(topic) && before.infos[topic] != now.infos[topic] {
				t.topicChanged()
			}
		}
		if gone := slices.DeleteFunc(slices.Clone(before.names), now.has); len(gone) > 0 {
			p.log.Warn("topics were deleted; their tables stay as they are", "topics", gone)
			p.group.release(gone, 0)
			p.group.client.PurgeTopicsFromConsuming(gone...)
		}
		added := slices.DeleteFunc(slices.Clone(now.names), func(topic string) bool { return p.once || before.has(topic) })
		if len(added) > 0 {
			p.log.Info("found new topics", "topics", added)
			p.group.client.AddConsumeTopics(added...)
		}
		if matched := p.rules.recheck(ctx); matched || len(added) > 0 {
			p.retryUnmatched()
		}
	}
}

// retryUnmatched lets the topics go on that were stopped by a rule whose column may have turned up since, as it does when
// the table that has it comes late in a first snapshot.
func (p *Processor) retryUnmatched() {
	for topic, t := range p.group.tasks() {
		if t.finished() && errors.Is(t.err, batch.ErrUnmatchedRule) {
			_ = p.Retry(topic) // it fails only if the topic has moved, which retries it too
		}
	}
}

// watchEnds lists, in one request, the ends of the topics whose streams are waiting for them.
func (p *Processor) watchEnds(ctx context.Context) {
	var listedAll time.Time
	for backoff.Sleep(ctx, stream.HoldBack) {
		all := p.topics.asked.Swap(false) || time.Since(listedAll) > max(lagInterval, 6*p.topics.load().pace)
		tasks, asking := p.group.tasks(), map[string]bool{} // whether the stream is waiting
		for topic, t := range tasks {
			if waits := t.wantsEnds.Load(); waits || all {
				asking[topic] = t.wantsEnds.Swap(false)
			}
		}
		if all && len(asking) > 0 {
			listedAll = time.Now()
		}
		ends, err := p.broker.StableOffsets(ctx, slices.Collect(maps.Keys(asking))...)
		if len(asking) > 0 || all {
			p.faults.report("listing offsets", err)
		}
		for topic, waits := range asking {
			t := tasks[topic]
			if ends[topic] == nil {
				t.wantsEnds.Store(true)
				continue
			}
			moved := t.status.setEnds(ends[topic])
			if in := t.inbox.Load(); in != nil && (waits || moved) {
				in.setEnds(ends[topic])
			}
		}
	}
}

// watchAges finds out how near each topic is to losing a record that it has not applied. Nothing depends on it, so
// its failures are not reported.
func (p *Processor) watchAges(ctx context.Context) {
	described := map[string]time.Time{}
	for backoff.Sleep(ctx, max(time.Second, p.topics.load().pace)) {
		tasks := p.group.tasks()
		maps.DeleteFunc(described, func(topic string, at time.Time) bool { return tasks[topic] == nil || time.Since(at) > configInterval })
		var due []string
		for topic, t := range tasks {
			if _, known := described[topic]; !known {
				due, described[topic] = append(due, topic), time.Now()
			}
			if t.inbox.Load() == nil {
				p.findOldest(ctx, t)
			}
		}
		if len(due) == 0 {
			continue
		}
		configs, err := p.broker.topicConfigs(ctx, due...)
		if err != nil {
			p.log.Debug("retention is not known", "error", err)
		}
		for topic, config := range configs {
			tasks[topic].status.setRetention(config.retention())
		}
	}
}

// findOldest reads the next record of each partition, for a topic that is not being read.
func (p *Processor) findOldest(ctx context.Context, t *task) {
	offsets, ends := t.status.backlogOfUnknownAge()
	ranges := kafka.TopicRanges(t.topic, offsets, ends)
	waiting := maps.Clone(ranges)
	maps.DeleteFunc(waiting, func(_ kafka.Partition, r kafka.Range) bool { return max(0, r.From) >= r.To })
	if len(waiting) == 0 {
		return
	}
	var oldest time.Time
	// What is fetched here is outside the buffer, however far it decompresses.
	for r, err := range p.connector.Kafka().Read(ctx, ranges, kafka.ReadOptions{FetchBytes: minFetchBytes}) {
		if err != nil {
			return
		}
		partition := kafka.Partition{Topic: r.Topic, Number: r.Partition}
		if _, first := waiting[partition]; first && (oldest.IsZero() || r.Timestamp.Before(oldest)) {
			oldest = r.Timestamp
		}
		delete(waiting, partition)
		if len(waiting) == 0 {
			break
		}
	}
	t.status.setOldestAt(offsets, oldest)
}

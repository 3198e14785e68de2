package processor

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/sink"
)

// retentionInterval is how often the owned topics' retention is looked up.
const retentionInterval = time.Minute

// watchAges finds out how near each topic is to losing a record that it has not applied. Nothing depends on it, so
// its failures are not reported.
func (p *Processor) watchAges(ctx context.Context) {
	described := map[string]time.Time{}
	for sleep(ctx, time.Second) {
		p.mu.Lock()
		workers := maps.Clone(p.workers)
		p.mu.Unlock()
		maps.DeleteFunc(described, func(topic string, at time.Time) bool {
			return workers[topic] == nil || time.Since(at) > retentionInterval
		})
		due := map[string]*worker{}
		for topic, w := range workers {
			if _, known := described[topic]; !known {
				due[topic], described[topic] = w, time.Now()
			}
			if w.inbox.Load() == nil {
				w.findOldest(ctx)
			}
		}
		if len(due) > 0 {
			p.findRetention(ctx, due)
		}
	}
}

func (p *Processor) findRetention(ctx context.Context, workers map[string]*worker) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	topics, err := p.admin.DescribeTopicConfigs(ctx, slices.Collect(maps.Keys(workers))...)
	if err != nil {
		p.log.Debug("retention is not known", "error", err)
	}
	for _, topic := range topics {
		settings := settingsOf(topic)
		retention, err := time.ParseDuration(settings["retention.ms"] + "ms") // too long to parse is for good
		if err != nil || !strings.Contains(settings["cleanup.policy"], "delete") {
			retention = 0
		}
		status := workers[topic.Name].status
		status.change(func() { status.retention = retention })
	}
}

func settingsOf(topic kadm.ResourceConfig) map[string]string {
	settings := map[string]string{}
	for _, c := range topic.Configs {
		settings[c.Key] = c.MaybeValue()
	}
	return settings
}

// defaultTombstoneLife is Kafka's delete.retention.ms.
const defaultTombstoneLife = 24 * time.Hour

// tombstoneLife takes a topic whose settings it may not read to be compacted as Kafka's defaults have it.
func (w *worker) tombstoneLife(ctx context.Context) (time.Duration, bool, error) {
	if time.Since(w.described) > retentionInterval {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		topics, err := w.processor.admin.DescribeTopicConfigs(ctx, w.topic)
		if err := kafkaFault(err); errors.Is(err, sink.ErrPassing) && !errors.As(err, new(*kadm.AuthError)) {
			return 0, false, err
		}
		topic, _ := topics.On(w.topic, nil)
		w.described, w.settings = time.Now(), settingsOf(topic)
	}
	policy, known := w.settings["cleanup.policy"]
	life, err := time.ParseDuration(w.settings["delete.retention.ms"] + "ms") // too long to parse is for good
	if !known {
		return defaultTombstoneLife, true, nil
	}
	return life, err == nil && strings.Contains(policy, "compact"), nil
}

// findOldest reads the next record of each partition, for a topic that is not being read.
func (w *worker) findOldest(ctx context.Context) {
	t := w.status
	var offsets, ends []int64
	t.change(func() {
		if t.oldest.IsZero() {
			offsets, ends = t.offsets, slices.Clone(t.ends)
		}
	})
	waiting := map[int32]bool{}
	for i := range min(len(offsets), len(ends)) {
		if max(0, offsets[i]) < ends[i] {
			waiting[int32(i)] = true
		}
	}
	if len(waiting) == 0 {
		return
	}
	var oldest time.Time
	err := w.processor.scan(ctx, w.topic, offsets, ends, func(r *kgo.Record) error {
		if waiting[r.Partition] && (oldest.IsZero() || r.Timestamp.Before(oldest)) {
			oldest = r.Timestamp
		}
		if delete(waiting, r.Partition); len(waiting) == 0 {
			return errEnough
		}
		return nil
	}, kgo.FetchMaxBytes(minFetchBytes)) // what is fetched here is outside the buffer, however far it decompresses
	t.change(func() {
		if err == nil && slices.Equal(offsets, t.offsets) {
			t.oldest = oldest
		}
	})
}

// oldest returns the time of the first record that has been read and is not committed, or zero.
func (r *reading) oldest() time.Time {
	if r.writing != nil {
		return r.writing.first
	}
	first := r.builder.job.first
	for i := range r.builder.lanes {
		if e := r.builder.lanes[i].at(0); e != nil && (first.IsZero() || e.Timestamp < first.UnixMicro()) {
			first = time.UnixMicro(e.Timestamp)
		}
	}
	return first
}

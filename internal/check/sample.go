package check

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// sampleSize is how many offsets are read at each end of a partition.
const sampleSize = 10

// span is the offsets of a partition from one up to, but not including, another.
type span struct{ from, to int64 }

// oldest begins where a run would: what lies before the group's offset can no longer do harm.
func (p partition) oldest() span {
	from := max(p.start, min(p.committed, p.stable-sampleSize))
	return span{from, min(from+sampleSize, p.stable)}
}

func (p partition) newest() span { return span{max(p.oldest().to, p.stable-sampleSize), p.stable} }

func (k *cluster) sample(ctx context.Context, topics []*topic) {
	k.read(ctx, topics, partition.oldest)
	k.read(ctx, topics, partition.newest)
}

// read adds one span of each partition to its topic's sample. Its client is in no group, so it cannot commit.
func (k *cluster) read(ctx context.Context, topics []*topic, spanOf func(partition) span) {
	type place struct {
		topic     string
		partition int32
	}
	byName, open := map[string]*topic{}, map[place]span{}
	offsets := map[string]map[int32]kgo.Offset{}
	for _, t := range topics {
		for i, p := range t.partitions {
			if s := spanOf(p); s.from < s.to && !t.unread {
				if offsets[t.name] == nil {
					byName[t.name], offsets[t.name] = t, map[int32]kgo.Offset{}
				}
				open[place{t.name, int32(i)}], offsets[t.name][int32(i)] = s, kgo.NewOffset().At(s.from)
			}
		}
	}
	if len(open) == 0 {
		return
	}
	giveUp := func(err error) {
		for at := range open {
			byName[at.topic].failSample(fmt.Errorf("partition %d: %w", at.partition, err))
		}
	}
	client, err := kgo.NewClient(append(k.connector.KafkaOptions(),
		kgo.ConsumePartitions(offsets),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a partition can end with one
		kgo.FetchMaxBytes(8<<20),
		kgo.FetchMaxPartitionBytes(256<<10),
		kgo.FetchMaxWait(200*time.Millisecond),
	)...)
	if err != nil {
		giveUp(err)
		return
	}
	defer client.Close()
	finish := func(at place) {
		delete(open, at)
		client.PauseFetchPartitions(map[string][]int32{at.topic: {at.partition}})
	}

	for len(open) > 0 {
		poll, cancel := context.WithTimeout(ctx, requestTimeout)
		fetches := client.PollFetches(poll)
		cancel()
		for _, e := range fetches.Errors() {
			if byName[e.Topic] == nil { // the poll itself failed
				giveUp(e.Err)
				return
			}
			byName[e.Topic].failSample(fmt.Errorf("partition %d: %w", e.Partition, e.Err))
			finish(place{e.Topic, e.Partition})
		}
		fetches.EachRecord(func(r *kgo.Record) {
			at := place{r.Topic, r.Partition}
			s, ok := open[at]
			if !ok {
				return
			}
			// After compaction the first record can lie past the span. It is kept, or there would be none.
			if !r.Attrs.IsControl() {
				byName[r.Topic].keep(r)
			}
			if r.Offset+1 >= s.to {
				finish(at)
			}
		})
	}
}

// keep copies a record, which would otherwise hold on to its whole fetch.
func (t *topic) keep(r *kgo.Record) {
	for _, kept := range t.records {
		if kept.Partition == r.Partition && kept.Offset == r.Offset {
			return
		}
	}
	kept := &kgo.Record{Partition: r.Partition, Offset: r.Offset, Timestamp: r.Timestamp, Key: bytes.Clone(r.Key), Value: bytes.Clone(r.Value)}
	for _, h := range r.Headers {
		kept.Headers = append(kept.Headers, kgo.RecordHeader{Key: h.Key, Value: bytes.Clone(h.Value)})
	}
	t.records = append(t.records, kept)
}

func (t *topic) failSample(err error) {
	switch {
	case t.unread:
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		t.report.add(failed, "records", "they are closed to this Kafka user; allow it Read on the topic")
	case errors.Is(err, context.DeadlineExceeded):
		// That proves no fault: compaction can remove the records at a partition's end.
		t.report.add(unknown, "records", "some were not sampled: the brokers sent none for %s", requestTimeout)
	default:
		t.report.add(failed, "records", "they cannot be read: %v", err)
	}
	t.unread = true
}

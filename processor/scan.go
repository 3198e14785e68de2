package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// errEnough ends a scan early, without an error.
var errEnough = errors.New("enough records")

// scan hands over a topic's records from one offset of each partition up to another, outside the consumer group.
// Transaction markers are among them. What has expired is passed over.
func (p *Processor) scan(ctx context.Context, topic string, from, to []int64, each func(*kgo.Record) error, opts ...kgo.Opt) error {
	open := map[int32]kgo.Offset{}
	starts, err := listOffsets(ctx, p.admin.ListStartOffsets, topic)
	for i, start := range starts[topic] {
		if i < min(len(from), len(to)) && max(start, from[i]) < to[i] {
			open[int32(i)] = kgo.NewOffset().At(max(start, from[i]))
		}
	}
	if err != nil || len(open) == 0 {
		return err
	}
	client, err := kgo.NewClient(slices.Concat(p.connector.KafkaOptions(), []kgo.Opt{
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: open}),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxBytes(256<<10), kgo.FetchMaxWait(holdBack),
	}, opts)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for done := map[int32]bool{}; len(done) < len(open); {
		poll, cancel := context.WithTimeout(ctx, requestTimeout)
		fetches := client.PollFetches(poll)
		cancel()
		if err := fetches.Err(); err != nil {
			return kafkaFault(fmt.Errorf("reading %s: %w", topic, err))
		}
		for r := range fetches.RecordsAll() {
			if r.Offset < to[r.Partition] {
				if err := each(r); errors.Is(err, errEnough) {
					return nil
				} else if err != nil {
					return err
				}
			}
			if r.Offset+1 >= to[r.Partition] && !done[r.Partition] {
				done[r.Partition] = true
				client.PauseFetchPartitions(map[string][]int32{topic: {r.Partition}})
			}
		}
	}
	return nil
}

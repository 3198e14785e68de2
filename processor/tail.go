package processor

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// silence is how long a partition that is short of its end may send nothing before it is looked into.
const silence = 3 * time.Second

// skipEmptyTails moves lanes over offsets that hold no records. Compaction can remove a partition's last records,
// and the client then passes over them without a word, which would leave the merge waiting for good.
func (r *reading) skipEmptyTails(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, silence)
	defer cancel()
	for i := range r.builder.lanes {
		l := &r.builder.lanes[i]
		if l.caughtUp() || len(l.events) > 0 {
			continue
		}
		// An error is left for the fetcher to meet and report.
		if next, err := r.nextRecord(ctx, int32(i), l.fetched); err == nil {
			l.fetched = max(l.fetched, next)
		}
	}
}

// nextRecord returns an offset before which there is no record from the given one on.
func (w *worker) nextRecord(ctx context.Context, partition int32, offset int64) (int64, error) {
	described, err := w.processor.admin.Metadata(ctx, w.topic)
	if err != nil {
		return 0, err
	}
	want := kmsg.NewFetchRequestTopicPartition()
	want.Partition, want.FetchOffset, want.PartitionMaxBytes = partition, offset, 1
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel = 1
	req.Topics = []kmsg.FetchRequestTopic{{Topic: w.topic, TopicID: w.info.rawID, Partitions: []kmsg.FetchRequestTopicPartition{want}}}
	resp, err := req.RequestWith(ctx, w.processor.client.Broker(int(described.Topics[w.topic].Partitions[partition].Leader)))
	if err != nil || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return 0, err
	}
	got := &resp.Topics[0].Partitions[0]
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		KeepControlRecords: true, Offset: offset, IsolationLevel: kgo.ReadCommitted(), Topic: w.topic, Partition: partition,
	}, got, kgo.DefaultDecompressor(), nil)
	if fetched.Err != nil || len(fetched.Records) > 0 {
		return offset, fetched.Err
	}
	return next, nil
}

package processor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/internal/kafka"
)

// The stream waits for a partition until it has been read to its end. If compaction has taken its last records, no fetch ever
// gets there, so the broker is asked about a partition that stays where it is.
const (
	firstStall   = 2 * time.Second
	longestStall = time.Minute
)

// stall is where a partition that is waited for has been, and for how long.
type stall struct {
	at    int64
	since time.Time
	limit time.Duration
}

// passVacancies lets the stream go on without the records that it waits for, where they are gone. It asks about one partition
// at most. A failure only means waiting longer.
func (s *session) passVacancies(ctx context.Context, now time.Time) {
	for i := range s.stalls {
		st, at := &s.stalls[i], s.builder.Fetched(i)
		switch {
		case st.at != at || st.since.IsZero() || !s.builder.Awaits(i):
			*st = stall{at, now, firstStall}
		case now.Sub(st.since) >= st.limit:
			st.since, st.limit = now, min(2*st.limit, longestStall)
			to, err := s.runner.processor.broker.vacantTo(ctx, s.task.topic, int32(i), at)
			if err != nil {
				s.task.log.Debug("it is not known whether a partition has more records", "partition", i, "error", err)
				return
			}
			s.builder.PassOver(i, to, now)
			return
		}
	}
}

// vacantTo returns an offset up to which a partition surely has no records from another on.
func (b *broker) vacantTo(ctx context.Context, topic string, partition int32, from int64) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	topics, err := b.Admin.ListTopics(ctx, topic)
	if err != nil {
		return from, err
	}
	l := leader{b.Broker(int(topics[topic].Partitions[partition].Leader)), topic, topics[topic].ID, partition}
	answer, err := l.fetch(ctx, from)
	if err != nil {
		return from, err
	}
	// The cleaner may leave a batch with no records. See https://kafka.apache.org/documentation/#recordbatch.
	if len(answer.RecordBatches) > 0 {
		options := kgo.ProcessFetchPartitionOpts{KeepControlRecords: true, Offset: from, Topic: topic, Partition: partition}
		fetched, next := kgo.ProcessFetchPartition(options, answer, noDecompressor{}, nil)
		if len(fetched.Records) > 0 {
			return from, nil
		}
		return next, nil
	}
	// A broker that is slow to read also sends nothing. So the topic must be compacted, and its newest record one that we have had.
	if newest, err := l.newest(ctx); newest >= from || err != nil {
		return from, err
	}
	configs, err := b.topicConfigs(ctx, topic)
	if compacted, _ := configs[topic].compaction(); !compacted || err != nil {
		return from, err
	}
	return answer.LastStableOffset, nil
}

// noDecompressor leaves a compressed batch unread, as it has records.
type noDecompressor struct{}

func (noDecompressor) Decompress([]byte, kgo.CompressionCodecType) ([]byte, error) {
	return nil, errDeferred
}

// leader is the broker of a partition.
type leader struct {
	*kgo.Broker
	topic     string
	id        [16]byte
	partition int32
}

var errNoAnswer = errors.New("the broker did not answer for the partition")

func (l leader) fetch(ctx context.Context, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	req, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = l.partition, offset, minFetchBytes
	req.IsolationLevel, req.MinBytes, req.MaxWaitMillis = 1, 1, 500
	req.Topics = []kmsg.FetchRequestTopic{{Topic: l.topic, TopicID: l.id, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
	resp, err := req.RequestWith(ctx, l)
	if err != nil || resp.ThrottleMillis > 0 || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return nil, cmp.Or(err, errNoAnswer)
	}
	answer := &resp.Topics[0].Partitions[0]
	return answer, kerr.ErrorForCode(answer.ErrorCode)
}

// newest returns the offset of the record with the latest time, or -1 if there is none. A broker before Kafka 3.0 would take
// the question for another. See KIP-734.
func (l leader) newest(ctx context.Context) (int64, error) {
	const maxTimestamp, sinceVersion = -3, 7
	req, asked := kmsg.NewPtrListOffsetsRequest(), kmsg.NewListOffsetsRequestTopicPartition()
	asked.Partition, asked.Timestamp = l.partition, maxTimestamp
	req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: l.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{asked}}}
	resp, err := req.RequestWith(ctx, l)
	if err != nil || resp.Version < sinceVersion || len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return 0, cmp.Or(err, errNoAnswer)
	}
	answer := resp.Topics[0].Partitions[0]
	return answer.Offset, kerr.ErrorForCode(answer.ErrorCode)
}

// Package kafka_test runs the Kafka clients against brokers in the test's own process.
package kafka_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/kafka"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// newTopic starts a broker with the topic t, which has five records in each of two partitions.
func newTopic(t *testing.T) (kafka.Cluster, *kafka.Client) {
	broker := must(kfake.NewCluster(kfake.NumBrokers(1)))
	t.Cleanup(broker.Close)
	cluster := kafka.Cluster{kgo.SeedBrokers(broker.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner())}
	client := must(cluster.NewClient())
	t.Cleanup(client.Close)
	must(client.EnsureTopic(t.Context(), kafka.Topic{Name: "t", Partitions: 2, Configs: map[string]string{"retention.ms": "-1"}}))
	for i := range int32(10) {
		must(client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Partition: i % 2}).First())
	}
	return cluster, client
}

func expectRead(t *testing.T, cluster kafka.Cluster, ranges kafka.Ranges, opts kafka.ReadOptions, want ...string) {
	t.Helper()
	var got []string
	for r, err := range cluster.Read(t.Context(), ranges, opts) {
		if failed, ok := errors.AsType[*kafka.ReadError](err); ok {
			got = append(got, fmt.Sprintf("%s/%d timeout=%t", failed.Topic, failed.Number, errors.Is(err, context.DeadlineExceeded)))
		} else {
			got = append(got, fmt.Sprintf("%d@%d", r.Partition, r.Offset))
		}
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("read %q, want %q", got, want)
	}
}

func TestEnsureTopicLeavesAnExistingTopic(t *testing.T) {
	_, client := newTopic(t)
	if ends := must(client.EnsureTopic(t.Context(), kafka.Topic{Name: "t", Partitions: 1})); !slices.Equal(ends, []int64{5, 5}) {
		t.Errorf("the ends are %v", ends)
	}
	if got := client.TopicConfig(t.Context(), "t", "retention.ms"); got != "-1" {
		t.Errorf("retention.ms is %q", got)
	}
	if _, err := client.EnsureTopic(t.Context(), kafka.Topic{Name: "u", Replicas: 9}); err == nil || errors.Is(err, kafka.ErrTransient) {
		t.Errorf("nine replicas on one broker gave %v, want a permanent error", err)
	}
}

func TestReadKeepsToItsRanges(t *testing.T) {
	cluster, client := newTopic(t)
	expectRead(t, cluster, kafka.TopicRanges("t", []int64{1, 4}, []int64{3, 5}), kafka.ReadOptions{}, "0@1", "0@2", "1@4")

	all := kafka.TopicRanges("t", []int64{0, 0}, []int64{5, 5})
	for _, err := range cluster.Read(t.Context(), all, kafka.ReadOptions{}) {
		if err != nil {
			t.Error(err)
		}
		break // one more call of the loop's body would panic
	}

	var expired kadm.Offsets
	expired.AddOffset("t", 0, 3, -1)
	expired.AddOffset("t", 1, 5, -1)
	must(client.Admin.DeleteRecords(t.Context(), expired))
	expectRead(t, cluster, all, kafka.ReadOptions{}, "0@3", "0@4")
}

func TestReadSkipsAbortedRecords(t *testing.T) {
	cluster, _ := newTopic(t)
	producer := must(cluster.NewClient(kgo.TransactionalID("x")))
	defer producer.Close()
	must(0, producer.BeginTransaction())
	must(producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).First())
	must(0, producer.EndTransaction(t.Context(), kgo.TryAbort))

	aborted := kafka.TopicRanges("t", []int64{5}, []int64{6})
	expectRead(t, cluster, aborted, kafka.ReadOptions{})
	expectRead(t, cluster, aborted, kafka.ReadOptions{Overshoot: true}, "0@6")
}

func TestReadGoesOnAfterARangeFails(t *testing.T) {
	cluster, _ := newTopic(t)
	ranges := kafka.TopicRanges("t", []int64{4, 4}, []int64{5, 6})
	ranges[kafka.Partition{Topic: "missing"}] = kafka.Range{To: 1}
	expectRead(t, cluster, ranges, kafka.ReadOptions{Timeout: 2 * time.Second}, "0@4", "1@4", "missing/0 timeout=false", "t/1 timeout=true")
}

func TestMetricsLastAsLongAsTheirClient(t *testing.T) {
	cluster, _ := newTopic(t)
	fetched := func() (records []float64) {
		for _, family := range must(kafka.Gather()) {
			if family.GetName() == "lakesink_kafka_fetch_records_total" {
				for _, m := range family.GetMetric() {
					records = append(records, m.GetCounter().GetValue())
				}
			}
		}
		return records
	}
	old := must(cluster.NewClient(kafka.WithMetrics("shop")))
	client := must(cluster.NewClient(kafka.WithMetrics("shop"), kgo.ConsumeTopics("t")))
	old.Close()
	for n := 0; n < 10; {
		n += client.PollFetches(t.Context()).NumRecords()
	}
	if got := fetched(); !slices.Equal(got, []float64{10}) {
		t.Errorf("the series are %v, want one of 10 records", got)
	}
	client.Close()
	if got := fetched(); got != nil {
		t.Errorf("a closed client left %v", got)
	}
}

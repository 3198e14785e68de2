package processor

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
)

// fetcher reads the partitions of all owned topics with one client, and runs their pipelines. It decodes one
// fetch while the next is on its way, so raw records never pile up.
type fetcher struct {
	client  *kgo.Client
	meter   *fetchMeter
	inboxes map[string]*inbox // only run touches it

	mu        sync.Mutex
	interrupt context.CancelFunc
	pending   []func()
}

func newFetcher(c *config.Connector, budget *budget) (*fetcher, error) {
	meter := &fetchMeter{budget: budget, brokers: map[int32]bool{}}
	client, err := kgo.NewClient(append(c.KafkaOptions(),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()), // or it would pass over what retention took, without a word
		kgo.FetchMaxBytes(minFetchBytes),
		kgo.FetchMaxPartitionBytes(minFetchBytes),
		kgo.WithHooks(meter),
		kgo.WithPools(new(fetchPool)),
		kgo.FetchMaxWait(holdBack), // also how long a resumed partition can wait
		kgo.MetadataMinAge(100*time.Millisecond),
	)...)
	return &fetcher{client: client, meter: meter, inboxes: map[string]*inbox{}}, err
}

func (f *fetcher) run(ctx context.Context) {
	for ctx.Err() == nil {
		poll, interrupt := context.WithCancel(ctx)
		f.mu.Lock()
		pending := f.pending
		f.pending, f.interrupt = nil, interrupt
		f.mu.Unlock()
		for _, change := range pending {
			change()
		}
		fetches := f.client.PollFetches(poll)
		if limit, ok := f.meter.limit(); ok {
			f.client.UpdateFetchMaxBytes(limit, limit/4)
		}
		f.deliver(ctx, fetches)
		interrupt()
	}
}

// between makes a change to what is being read, between two polls: records that were polled for an earlier
// reading of a topic must not reach the inbox of a later one.
func (f *fetcher) between(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pending = append(f.pending, change); f.interrupt != nil {
		f.interrupt()
	}
}

// attach starts to read a topic into an inbox.
func (f *fetcher) attach(in *inbox, at checkpoint) {
	offsets := map[int32]kgo.Offset{}
	for i, p := range at.partitions {
		if offsets[int32(i)] = kgo.NewOffset().At(p.offset).WithEpoch(p.epoch); p.readFrom() < p.offset {
			offsets[int32(i)] = kgo.NewOffset().At(p.readFrom())
		}
	}
	f.between(func() {
		f.inboxes[in.topic] = in
		f.client.AddConsumePartitions(map[string]map[int32]kgo.Offset{in.topic: offsets})
	})
}

func (f *fetcher) detach(in *inbox) {
	f.between(func() {
		delete(f.inboxes, in.topic)
		f.client.PurgeTopicsFromClient(in.topic)
		f.client.ResumeFetchPartitions(in.allPartitions()) // a pause outlives the reading that set it
	})
}

// deliver decodes the partitions of a fetch side by side.
func (f *fetcher) deliver(ctx context.Context, fetches kgo.Fetches) {
	type source struct {
		in        *inbox
		partition int32
	}
	parts := map[source][]kgo.FetchPartition{}
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		if in := f.inboxes[p.Topic]; in != nil && p.Partition >= 0 && int(p.Partition) < len(in.pipelines) {
			s := source{in, p.Partition}
			parts[s] = append(parts[s], p.FetchPartition)
		}
	})
	var decoding sync.WaitGroup
	cores := make(chan struct{}, runtime.GOMAXPROCS(0))
	for s, fetched := range parts {
		cores <- struct{}{}
		decoding.Go(func() {
			for _, p := range fetched {
				s.in.receive(ctx, p)
				p.EachRecord((*kgo.Record).Recycle)
			}
			<-cores
		})
	}
	decoding.Wait()
}

func fetchFault(partition int32, err error) error {
	var loss *kgo.ErrDataLoss
	switch {
	case errors.As(err, &loss):
		return loss
	case errors.Is(err, kerr.OffsetOutOfRange):
		return passing{fmt.Errorf("fetching partition %d: %w", partition, err)} // beginning again finds out why
	default:
		return kafkaFault(fmt.Errorf("fetching partition %d: %w", partition, err))
	}
}

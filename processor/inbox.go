package processor

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/processor/stream"
)

// inbox carries a topic's events from its pipelines to one session. It never blocks a pipeline: a partition that is over
// its budget is paused instead.
type inbox struct {
	topic     string
	client    pauser
	budget    *budget
	pipelines []*Pipeline
	wake      chan struct{}

	mu     sync.Mutex
	mail   mail
	held   []int // bytes of each partition that the session has not released yet
	paused []bool
}

type pauser interface {
	PauseFetchPartitions(map[string][]int32) map[string][]int32
	ResumeFetchPartitions(map[string][]int32)
}

// mail is what has come for a session.
type mail struct {
	events [][]*stream.Event
	ends   []int64
	err    error // nothing more will come
}

func newInbox(topic string, client pauser, budget *budget, pipelines []*Pipeline) *inbox {
	return &inbox{
		topic: topic, client: client, budget: budget, pipelines: pipelines, wake: make(chan struct{}, 1),
		held: make([]int, len(pipelines)), paused: make([]bool, len(pipelines)),
	}
}

func (in *inbox) receive(ctx context.Context, p kgo.FetchPartition) {
	events, err := in.pipelines[p.Partition].Decode(ctx, p.Records)
	if err == nil && p.Err != nil {
		err = fetchError(p.Partition, p.Err)
	}
	in.post(func() {
		if in.mail.err != nil {
			return
		}
		in.mail.events, in.mail.err = append(in.mail.events, events), err
		for _, e := range events {
			in.held[p.Partition] += e.Size
		}
		if err != nil {
			in.client.PauseFetchPartitions(in.allPartitions())
		} else if in.held[p.Partition] > in.budget.partitionBytes() && !in.paused[p.Partition] {
			in.paused[p.Partition] = true
			in.client.PauseFetchPartitions(map[string][]int32{in.topic: {p.Partition}})
		}
	})
}

func (in *inbox) setEnds(ends []int64) { in.post(func() { in.mail.ends = ends }) }

// post changes the mail, and wakes the session.
func (in *inbox) post(change func()) {
	in.mu.Lock()
	change()
	in.mu.Unlock()
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

func (in *inbox) take() mail {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.mail
	in.mail = mail{err: taken.err}
	return taken
}

// release frees bytes of a partition, and resumes it if there is room. One that starves is resumed whatever it holds.
func (in *inbox) release(partition, bytes int, starves bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.held[partition] -= bytes
	if in.paused[partition] && in.mail.err == nil && (in.held[partition] <= in.budget.partitionBytes()/2 || starves) {
		in.paused[partition] = false
		in.client.ResumeFetchPartitions(map[string][]int32{in.topic: {int32(partition)}})
	}
}

func (in *inbox) heldBytes() (sum int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, held := range in.held {
		sum += int64(held)
	}
	return sum
}

func (in *inbox) allPartitions() map[string][]int32 {
	partitions := make([]int32, len(in.pipelines))
	for i := range partitions {
		partitions[i] = int32(i)
	}
	return map[string][]int32{in.topic: partitions}
}

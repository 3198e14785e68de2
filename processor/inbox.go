package processor

import (
	"context"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// inbox carries one reading of a topic from its pipelines to its builder. It never blocks a pipeline: a partition
// that is over its budget is paused instead.
type inbox struct {
	topic     string
	client    *kgo.Client
	budget    *budget
	pipelines []pipeline
	wake      chan struct{}

	mu     sync.Mutex
	mail   mail
	held   []int // bytes of each partition that the builder has not taken yet
	paused []bool
	closed bool
}

// mail is what has come for a builder.
type mail struct {
	events [][]*event
	ends   []int64
	fault  error // nothing more will come
}

func newInbox(topic string, client *kgo.Client, budget *budget, pipelines []pipeline) *inbox {
	return &inbox{
		topic: topic, client: client, budget: budget, pipelines: pipelines, wake: make(chan struct{}, 1),
		held: make([]int, len(pipelines)), paused: make([]bool, len(pipelines)),
	}
}

func (in *inbox) receive(ctx context.Context, p kgo.FetchPartition) {
	events, fault := in.pipelines[p.Partition].decode(ctx, p.Records)
	if fault == nil && p.Err != nil {
		fault = fetchFault(p.Partition, p.Err)
	}
	in.post(func(m *mail) {
		if in.closed {
			return
		}
		if m.events = append(m.events, events); fault != nil {
			m.fault, in.closed = fault, true
			in.client.PauseFetchPartitions(in.allPartitions())
			return
		}
		for _, e := range events {
			in.held[p.Partition] += e.size
		}
		if in.held[p.Partition] > in.budget.laneBytes() && !in.paused[p.Partition] {
			in.paused[p.Partition] = true
			in.client.PauseFetchPartitions(map[string][]int32{in.topic: {p.Partition}})
		}
	})
}

func (in *inbox) post(change func(*mail)) {
	in.mu.Lock()
	change(&in.mail)
	in.mu.Unlock()
	select {
	case in.wake <- struct{}{}:
	default:
	}
}

// exchange hands the builder its mail, and resumes the partitions that it has made room for.
func (in *inbox) exchange(b *builder) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, events := range in.mail.events {
		b.offer(events)
	}
	if in.mail.ends != nil {
		b.observe(in.mail.ends)
	}
	in.mail = mail{fault: in.mail.fault}
	for i := range in.held {
		in.held[i] -= b.freed[i]
		b.freed[i] = 0
		if in.paused[i] && !in.closed && (in.held[i] <= in.budget.laneBytes()/2 || b.starves(i)) {
			in.paused[i] = false
			in.client.ResumeFetchPartitions(map[string][]int32{in.topic: {int32(i)}})
		}
	}
	return in.mail.fault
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

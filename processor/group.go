package processor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/sink"
)

// writeGrace is how long a write in flight may go on once its topic is being given up. With the time to cancel
// it, that is well inside the group's rebalance timeout of a minute.
const writeGrace = 20 * time.Second

// join enters the consumer group. The group only decides who owns a topic, which is whoever has its partition 0;
// records are fetched by another client, so that one topic can be read again without disturbing the rest.
func (p *Processor) join(topics []string) error {
	opts := append(p.connector.KafkaOptions(),
		kgo.ConsumerGroup(p.connector.Group),
		kgo.ConsumeTopics(topics...),
		kgo.Balancers(balancer{kgo.CooperativeStickyBalancer(), p.targetOf}),
		kgo.DisableAutoCommit(),
		kgo.MetadataMinAge(time.Second),
		kgo.OnPartitionsAssigned(p.onAssigned),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) {
			p.release(withPartitionZero(revoked), writeGrace)
		}),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			p.release(withPartitionZero(lost), 0)
		}),
		kgo.AdjustFetchOffsetsFn(func(context.Context, map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
			return map[string]map[int32]kgo.Offset{}, nil
		}),
	)
	if timeout := p.connector.SessionTimeout; timeout > 0 {
		opts = append(opts, kgo.SessionTimeout(timeout), kgo.HeartbeatInterval(min(timeout/3, 3*time.Second)))
	}
	// The callbacks take the lock, so none runs before p.group is set.
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	p.group, err = kgo.NewClient(opts...)
	return err
}

func withPartitionZero(partitions map[string][]int32) []string {
	var topics []string
	for topic, numbers := range partitions {
		if slices.Contains(numbers, 0) {
			topics = append(topics, topic)
		}
	}
	return topics
}

func (p *Processor) onAssigned(_ context.Context, client *kgo.Client, assigned map[string][]int32) {
	p.report("the consumer group", nil)
	topics := withPartitionZero(assigned)
	member, _ := client.GroupMetadata()
	p.mu.Lock()
	kept, rejoined := slices.Collect(maps.Keys(p.workers)), member != p.member
	p.mu.Unlock()
	if rejoined {
		// We were out of the group unawares, so another worker may have written these meanwhile.
		p.release(kept, 0)
		topics = append(topics, kept...)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.member = member
	for _, topic := range topics {
		_, matches := p.topics[topic]
		if matches && !p.closing && p.workers[topic] == nil {
			p.workers[topic] = p.startWorker(topic, nil)
		}
	}
}

// release gives up topics, and returns when nothing of theirs is running here.
func (p *Processor) release(topics []string, grace time.Duration) {
	var stopping sync.WaitGroup
	p.mu.Lock()
	for _, topic := range topics {
		if w := p.workers[topic]; w != nil {
			w.released = true
			stopping.Go(func() {
				w.stop(grace)
				p.mu.Lock()
				defer p.mu.Unlock()
				if p.workers[topic] == w {
					delete(p.workers, topic)
				}
			})
		}
	}
	p.mu.Unlock()
	stopping.Wait()
}

// leave gives up every topic, and tells the group so that it need not wait for our session to end.
func (p *Processor) leave(ctx context.Context) {
	p.mu.Lock()
	p.closing = true
	topics := slices.Collect(maps.Keys(p.workers))
	p.mu.Unlock()
	p.release(topics, writeGrace)

	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if err := p.group.LeaveGroupContext(ctx); err != nil {
		p.log.Warn("could not leave the group; it will notice when our session ends", "error", err)
		go p.group.Close() // it would wait for the brokers
		return
	}
	p.group.Close()
}

// watchGroup reports the group's errors, which the client hands out as if they were fetched.
func (p *Processor) watchGroup(ctx context.Context) {
	for ctx.Err() == nil {
		fetches := p.group.PollFetches(ctx)
		if fetches.IsClientClosed() {
			return
		}
		fetches.EachError(func(_ string, _ int32, err error) {
			var session *kgo.ErrGroupSession
			if !errors.As(err, &session) {
				return
			}
			err = kafkaFault(fmt.Errorf("consumer group %s: %w%s", p.connector.Group, session.Err, groupAdvice(err)))
			p.mu.Lock()
			neverJoined := p.member == ""
			p.mu.Unlock()
			if p.report("the consumer group", err); neverJoined && !errors.Is(err, sink.ErrPassing) {
				select {
				case p.fatal <- err:
				default:
				}
			}
		})
	}
}

func groupAdvice(err error) string {
	switch {
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		return " Another kind of consumer is in the group; stop it, or set consumer.override.group.id."
	case errors.Is(err, kerr.InvalidSessionTimeout):
		return " Change consumer.override.session.timeout.ms."
	default:
		return ""
	}
}

// commit reads ownership and generation under one lock. The broker refuses an old generation, but not a member
// that lost the topic and joined again.
func (w *worker) commit(ctx context.Context, entries []committed) error {
	p := w.processor
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = p.connector.Group
	p.mu.Lock()
	req.MemberID, req.Generation = p.group.GroupMetadata()
	owned := p.workers[w.topic] == w && req.MemberID == p.member && req.MemberID != ""
	p.mu.Unlock()
	if !owned {
		return passing{errors.New("the topic is no longer this worker's")}
	}

	topic := kmsg.OffsetCommitRequestTopic{Topic: w.topic, TopicID: w.info.rawID}
	for i, entry := range entries {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{
			Partition: int32(i), Offset: entry.offset, LeaderEpoch: entry.epoch, Metadata: &entry.metadata,
		})
	}
	req.Topics = append(req.Topics, topic)
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	resp, err := req.RequestWith(ctx, p.client)
	if err == nil {
		for _, t := range resp.Topics {
			for _, partition := range t.Partitions {
				if partition.ErrorCode != 0 {
					err = kerr.ErrorForCode(partition.ErrorCode)
				}
			}
		}
	}
	if err != nil {
		return kafkaFault(fmt.Errorf("committing offsets: %w", err))
	}
	return nil
}

// committed returns a group's entry for each partition of a topic.
func (p *Processor) committed(ctx context.Context, group, topic string, partitions int) ([]committed, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.Topics = group, []kmsg.OffsetFetchRequestTopic{{Topic: topic}}
	entries := make([]committed, partitions)
	for i := range entries {
		entries[i] = committed{offset: -1, epoch: -1}
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, int32(i))
	}
	resp, err := req.RequestWith(ctx, p.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
		for _, t := range resp.Topics {
			for _, o := range t.Partitions {
				if o.ErrorCode != 0 {
					err = kerr.ErrorForCode(o.ErrorCode)
				}
				if entries[o.Partition] = (committed{offset: o.Offset, epoch: o.LeaderEpoch}); o.Metadata != nil {
					entries[o.Partition].metadata = *o.Metadata
				}
			}
		}
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, kafkaFault(fmt.Errorf("reading the offsets of group %s: %w", group, err))
	}
	return entries, nil
}

package processor

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/internal/config"
)

// discoveryInterval is how often topics are listed, to find new ones, deleted ones and added partitions.
const discoveryInterval = 10 * time.Second

type topicInfo struct {
	rawID      [16]byte
	partitions int
	target     string // shared by the topics that feed one table
}

// id is the topic's id as Kafka's tools print it.
func (t topicInfo) id() string { return base64.RawURLEncoding.EncodeToString(t.rawID[:]) }

// metadata describes the named topics, or all if none is named. It never answers from a cache.
func (p *Processor) metadata(ctx context.Context, names ...string) (map[string]topicInfo, string, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return nil, "", passing{fmt.Errorf("the Kafka brokers did not answer: %w", err)}
	}
	topics := map[string]topicInfo{}
	for _, t := range resp.Topics {
		err := kerr.ErrorForCode(t.ErrorCode)
		switch {
		case t.Topic == nil, t.IsInternal, errors.Is(err, kerr.UnknownTopicOrPartition), !p.connector.Matches(*t.Topic):
		case err != nil:
			return nil, "", kafkaFault(fmt.Errorf("topic %s: %w", *t.Topic, err))
		case len(t.Partitions) > 0:
			topics[*t.Topic] = topicInfo{rawID: t.TopicID, partitions: len(t.Partitions)}
		}
	}
	cluster := ""
	if resp.ClusterID != nil {
		cluster = *resp.ClusterID
	}
	return topics, cluster, nil
}

// listTopics returns the topics that match, and the cluster's id.
func (p *Processor) listTopics(ctx context.Context) (map[string]topicInfo, string, error) {
	topics, cluster, err := p.metadata(ctx, p.connector.Listed()...)
	for name, info := range topics {
		info.target = p.targetOf(name)
		topics[name] = info
	}
	return topics, cluster, err
}

// targetOf names a topic's table, with any placeholders for the source left in.
func (p *Processor) targetOf(topic string) string {
	settings, err := p.connector.Topic(topic)
	if err != nil {
		return topic // it will stop by itself
	}
	return strings.ToLower(strings.Join(settings.Target[:], "."))
}

func (p *Processor) topicNames() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Sorted(maps.Keys(p.topics))
}

// reportMissing says which topics were asked for and are not there. They are waited for, except with Once.
func (p *Processor) reportMissing(found []string) error {
	missing := slices.DeleteFunc(slices.Clone(p.connector.Listed()), func(topic string) bool { return slices.Contains(found, topic) })
	switch {
	case len(missing) > 0 && p.opts.Once:
		return fmt.Errorf("there is no topic %s; check the topics setting", strings.Join(missing, ", "))
	case len(missing) > 0:
		p.log.Warn("waiting for topics that do not exist yet", "topics", missing)
	case len(found) == 0:
		p.log.Warn("no topic matches topics.regex, which must match a whole name")
	}
	return nil
}

// rivals returns the other topics that have the same target, but for those that Debezium keeps for itself.
func (p *Processor) rivals(topic string) []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var rivals []string
	for name, info := range p.topics {
		if name != topic && info.target == p.topics[topic].target && !config.KeptByDebezium(name, topic) {
			rivals = append(rivals, name)
		}
	}
	slices.Sort(rivals)
	return rivals
}

// keptByDebezium reports whether a topic is one of Debezium's own, which has no rows to lose.
func (p *Processor) keptByDebezium(topic string) bool {
	return slices.ContainsFunc(p.topicNames(), func(beside string) bool { return config.KeptByDebezium(topic, beside) })
}

// watchTopics keeps the group's subscription equal to the topics that match.
func (p *Processor) watchTopics(ctx context.Context) {
	for sleep(ctx, discoveryInterval) {
		topics, _, err := p.listTopics(ctx)
		if p.report("listing topics", err); err != nil {
			continue
		}
		var added, gone []string
		p.mu.Lock()
		for name, was := range p.topics {
			now, exists := topics[name]
			if !exists {
				gone = append(gone, name)
			}
			if w := p.workers[name]; w != nil && exists && now != was {
				w.beginAgain()
			}
		}
		for name := range topics {
			if _, known := p.topics[name]; !known && !p.opts.Once {
				added = append(added, name)
			}
		}
		p.topics = topics
		p.mu.Unlock()

		if len(gone) > 0 {
			p.log.Warn("topics were deleted; their tables stay as they are", "topics", gone)
			p.release(gone, 0)
			p.group.PurgeTopicsFromConsuming(gone...)
		}
		if len(added) > 0 {
			p.log.Info("found new topics", "topics", added)
			p.group.AddConsumeTopics(added...)
		}
		p.rules.retryMatched(ctx, len(added) > 0)
	}
}

// listOffsets returns an offset for each partition of each topic, by one of kadm's listings. A topic with a
// partition that does not answer is left out, and its error returned.
func listOffsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error), topics ...string) (map[string][]int64, error) {
	if len(topics) == 0 {
		return nil, nil // kadm would list every topic
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	listed, err := list(ctx, topics...)
	offsets := map[string][]int64{}
	for _, topic := range topics {
		var each []int64
		for partition := range int32(len(listed[topic])) {
			if o, ok := listed[topic][partition]; ok && o.Err == nil {
				each = append(each, o.Offset)
			}
		}
		if len(each) > 0 && len(each) == len(listed[topic]) {
			offsets[topic] = each
		} else if err == nil {
			if err = listed.Error(); err == nil {
				err = kerr.UnknownTopicOrPartition
			}
		}
	}
	if err != nil {
		return offsets, kafkaFault(fmt.Errorf("listing offsets: %w", err))
	}
	return offsets, nil
}

// stableEnds returns the last stable offsets: how far a reader of committed records can get.
func (p *Processor) stableEnds(ctx context.Context, topics ...string) (map[string][]int64, error) {
	return listOffsets(ctx, p.admin.ListCommittedOffsets, topics...)
}

// lagInterval is how often the ends of all owned topics are listed, for their lag.
const lagInterval = 5 * time.Second

// watchEnds lists, in one request, the ends of the topics whose merges are waiting for them.
func (p *Processor) watchEnds(ctx context.Context) {
	var listedAll time.Time
	for sleep(ctx, holdBack) {
		all := time.Since(listedAll) > lagInterval
		asking := map[string]*worker{}
		p.mu.Lock()
		for topic, w := range p.workers {
			if w.wantsEnds.Swap(false) || all {
				asking[topic] = w
			}
		}
		p.mu.Unlock()
		if all && len(asking) > 0 {
			listedAll = time.Now()
		}
		ends, err := p.stableEnds(ctx, slices.Collect(maps.Keys(asking))...)
		if len(asking) > 0 || all {
			p.report("listing offsets", err)
		}
		for topic, w := range asking {
			if ends[topic] == nil {
				w.wantsEnds.Store(true)
				continue
			}
			w.status.change(func() { w.status.ends = ends[topic] })
			if in := w.inbox.Load(); in != nil {
				in.post(func(m *mail) { m.ends = ends[topic] })
			}
		}
	}
}

package processor

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakesink/lakesink/internal/config"
)

// topicList is the topics that a connector reads, as last listed. It is safe for concurrent use.
type topicList struct {
	broker *broker
	latest atomic.Pointer[topicSet]
}

// topicSet is one listing. It never changes.
type topicSet struct {
	cluster string // its id
	names   []string
	infos   map[string]topicInfo
	targets map[string]string   // by topic
	sharing map[string][]string // the topics of each target
}

func (l *topicList) load() *topicSet { return l.latest.Load() }

func (l *topicList) refresh(ctx context.Context) error {
	infos, cluster, err := l.broker.metadata(ctx, l.broker.connector.Listed()...)
	if err != nil {
		return err
	}
	s := &topicSet{cluster: cluster, names: slices.Sorted(maps.Keys(infos)), infos: infos, targets: map[string]string{},
		sharing: map[string][]string{}}
	for _, name := range s.names {
		target := targetOf(l.broker.connector, name)
		s.targets[name], s.sharing[target] = target, append(s.sharing[target], name)
	}
	l.latest.Store(s)
	return nil
}

// targetOf names a topic's table, with any placeholders for the source left in.
func targetOf(connector *config.Connector, topic string) string {
	settings, err := connector.Topic(topic)
	if err != nil {
		return topic // it will stop by itself
	}
	return strings.ToLower(strings.Join(settings.Target[:], "."))
}

func (s *topicSet) has(topic string) bool {
	_, ok := s.infos[topic]
	return ok
}

// sameTable returns the other topics that have the same target, but for those that Debezium keeps for itself.
func (s *topicSet) sameTable(topic string) []string {
	return slices.DeleteFunc(slices.Clone(s.sharing[s.targets[topic]]), func(name string) bool {
		return name == topic || config.KeptByDebezium(name, topic)
	})
}

// keptByDebezium reports whether a topic is one of Debezium's own, which has no rows to lose.
func (s *topicSet) keptByDebezium(topic string) bool {
	return slices.ContainsFunc(s.names, func(beside string) bool { return config.KeptByDebezium(topic, beside) })
}

// topicConfig is a topic's own settings in Kafka. A duration that is too long to parse is for good.
type topicConfig map[string]string

// retention returns for how long the topic keeps a record, or 0 if that is for good or not known.
func (c topicConfig) retention() time.Duration {
	retention, err := time.ParseDuration(c["retention.ms"] + "ms")
	if err != nil || !strings.Contains(c["cleanup.policy"], "delete") {
		return 0
	}
	return retention
}

// compaction takes a topic whose settings may not be read to be compacted, with Kafka's default delete.retention.ms.
func (c topicConfig) compaction() (compacted bool, tombstoneLife time.Duration) {
	cleanup, known := c["cleanup.policy"]
	if !known {
		return true, 24 * time.Hour
	}
	life, err := time.ParseDuration(c["delete.retention.ms"] + "ms")
	return err == nil && strings.Contains(cleanup, "compact"), life
}

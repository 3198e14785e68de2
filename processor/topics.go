package processor

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/processor/stream"
)

const slowestPace = 2 * time.Second

// topicList is the topics that a connector reads, as last listed. It is safe for concurrent use.
type topicList struct {
	broker *broker
	latest atomic.Pointer[topicSet]
	// asked is set after each listing. For a few seconds from then, the client knows all partitions' leaders without asking again.
	asked atomic.Bool
}

// topicSet is one listing. It never changes.
type topicSet struct {
	cluster string // its id
	names   []string
	infos   map[string]topicInfo
	targets map[string]string   // by topic
	sharing map[string][]string // the topics of each target
	// pace is the least time between two rounds of work that costs a little for each partition, however idle it is.
	pace time.Duration

	settings map[string]*policy.Topic // by topic, unless they are at fault
	// byHeartbeat and byTransactions have the topics that name each such topic, but for those that Debezium keeps for itself.
	byHeartbeat, byTransactions map[string][]string
}

func (l *topicList) load() *topicSet { return l.latest.Load() }

func (l *topicList) refresh(ctx context.Context) error {
	infos, cluster, err := l.broker.metadata(ctx, l.broker.connector.Listed()...)
	if err != nil {
		return err
	}
	l.asked.Store(true)
	known := cmp.Or(l.load(), &topicSet{})
	if known.infos != nil && known.cluster == cluster && maps.Equal(known.infos, infos) {
		return nil
	}
	s := &topicSet{cluster: cluster, names: slices.Sorted(maps.Keys(infos)), infos: infos, targets: map[string]string{},
		sharing: map[string][]string{}, settings: map[string]*policy.Topic{}, byHeartbeat: map[string][]string{},
		byTransactions: map[string][]string{}}
	for _, name := range s.names {
		target := name // it will stop by itself
		settings := known.settings[name]
		if settings == nil {
			settings, _ = l.broker.connector.Topic(name)
		}
		if settings != nil {
			target = targetOf(settings)
			s.add(settings)
		}
		s.targets[name], s.sharing[target] = target, append(s.sharing[target], name)
		s.pace += time.Duration(infos[name].partitions) * time.Millisecond
	}
	s.pace = min(max(s.pace, stream.HoldBack), slowestPace)
	l.latest.Store(s)
	return nil
}

func (s *topicSet) add(t *policy.Topic) {
	if s.settings[t.Name] = t; s.keptByDebezium(t.Name) {
		return
	}
	if t.HeartbeatTopic != "" {
		s.byHeartbeat[t.HeartbeatTopic] = append(s.byHeartbeat[t.HeartbeatTopic], t.Name)
	}
	if t.TransactionTopic != "" {
		s.byTransactions[t.TransactionTopic] = append(s.byTransactions[t.TransactionTopic], t.Name)
	}
}

// shortestFlush returns the least flush.interval of some topics.
func (s *topicSet) shortestFlush(topics []string) time.Duration {
	shortest := time.Duration(math.MaxInt64)
	for _, topic := range topics {
		shortest = min(shortest, s.settings[topic].FlushInterval)
	}
	return shortest
}

// targetOf names a topic's table, with any placeholders for the source left in.
func targetOf(settings *policy.Topic) string {
	return strings.ToLower(strings.Join(settings.Target[:], "."))
}

// bundleOf names the topics that must have one owner: those of a table, or those that are cut at one transaction.
func bundleOf(connector *config.Connector, topic string) string {
	switch settings, err := connector.Topic(topic); {
	case err != nil:
		return topic
	case settings.TransactionTopic != "":
		return "transactions of " + settings.TransactionTopic
	default:
		return targetOf(settings)
	}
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
	prefix, _, _ := strings.Cut(topic, ".")
	return config.KeptByDebezium(topic, prefix+".") && // which spares most topics a look at all the others
		slices.ContainsFunc(s.names, func(beside string) bool { return config.KeptByDebezium(topic, beside) })
}

// topicConfig is a topic's own settings in Kafka. A duration that is too long to parse is for good.
type topicConfig map[string]string

// topicConfigNames are those that are asked for.
var topicConfigNames = []string{"cleanup.policy", "retention.ms", "delete.retention.ms"}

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

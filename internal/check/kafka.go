package check

import (
	"context"
	"encoding/base64"
	"errors"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/kafka"
)

// cluster runs the checks of one connector that need its brokers.
type cluster struct {
	connector *config.Connector
	client    *kafka.Client
	report    *section
}

// checkKafka returns the connector's topics, in the order of their names, each with its sample.
func checkKafka(ctx context.Context, c *config.Connector, report *section) []*topic {
	client, err := c.Kafka().NewClient()
	if err != nil {
		report.add(failed, "brokers", "%v; check bootstrap.servers and the security settings", err)
		return nil
	}
	defer client.Close()
	k := &cluster{connector: c, client: client, report: report}
	metadata, err := k.metadata(ctx, c.Listed()...)
	if err != nil {
		report.add(failed, "brokers", "they did not answer: %v; check bootstrap.servers and the security settings", err)
		report.add(unknown, "topics", "not checked, nor are their tables, without the brokers")
		return nil
	}
	report.add(passed, "brokers", "%s", count(len(metadata.Brokers), "broker"))

	topics := k.findTopics(metadata)
	committed := k.checkGroup(ctx)
	k.checkDeadLetters(ctx)
	k.checkSignals(ctx, topics)
	if len(topics) > 0 { // given no names, kadm would ask about every topic
		k.checkOffsets(ctx, topics, committed)
		k.checkRetention(ctx, topics)
		k.sample(ctx, topics, partition.oldest)
		k.sample(ctx, topics, partition.newest)
	}
	return topics
}

// metadata describes the named topics, or all if none is named. It does not let the broker create any.
func (k *cluster) metadata(ctx context.Context, names ...string) (*kmsg.MetadataResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	req := kmsg.NewPtrMetadataRequest()
	req.IncludeTopicAuthorizedOperations = true
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req.RequestWith(ctx, k.client)
}

func (k *cluster) findTopics(metadata *kmsg.MetadataResponse) []*topic {
	var topics []*topic
	var others []string
	for _, m := range metadata.Topics {
		if m.Topic == nil || m.IsInternal {
			continue
		}
		switch name, err := *m.Topic, kerr.ErrorForCode(m.ErrorCode); {
		case !k.connector.Matches(name):
			others = append(others, name)
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			k.report.add(failed, "topics", "there is no topic %s; correct topics, or start the Debezium connector that writes it", name)
		case errors.Is(err, kerr.TopicAuthorizationFailed):
			k.report.add(failed, "topics", "%s is closed to this Kafka user; allow it Describe and Read on the topic", name)
		case err != nil:
			k.report.add(failed, "topics", "%s: %v", name, err)
		default:
			t := &topic{name: name, id: base64.RawURLEncoding.EncodeToString(m.TopicID[:]), report: &section{title: "Topic " + name}}
			t.settings, err = k.connector.Topic(name)
			if err != nil {
				t.report.add(failed, "settings", "%s", strings.Join(strings.Fields(err.Error()), " "))
			}
			if forbids(m.AuthorizedOperations, kmsg.ACLOperationRead) { // an empty topic would not show it
				t.failSample(kerr.TopicAuthorizationFailed)
			}
			topics = append(topics, t)
		}
	}
	slices.SortFunc(topics, func(a, b *topic) int { return strings.Compare(a.name, b.name) })

	if len(topics) > 0 {
		k.report.add(passed, "topics", "%s", count(len(topics), "topic"))
	} else if len(k.connector.Listed()) == 0 {
		f := k.report.add(failed, "topics", "no topic matches topics.regex, which must match a whole name; "+
			"correct it, or allow this Kafka user Describe and Read on the topics")
		slices.Sort(others)
		if len(others) > 0 {
			f.Details = []string{"The brokers show " + few(others)}
		}
	}
	return topics
}

// checkGroup returns the offsets that the connector's group has committed, or nil if they cannot be read.
func (k *cluster) checkGroup(ctx context.Context) kadm.OffsetResponses {
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	group := k.connector.Group
	committed, err := k.client.Admin.FetchOffsets(ctx, group)
	if err == nil || errors.Is(err, kerr.GroupIDNotFound) { // there is none before the first run
		err = k.mayJoin(ctx, group)
	}
	switch {
	case errors.Is(err, kerr.GroupAuthorizationFailed):
		k.report.add(failed, "group", "%s is closed to this Kafka user; allow it Read on the group", group)
	case err != nil:
		k.report.add(failed, "group", "%s: %v; check that every broker can be reached at the address that it advertises", group, err)
	default:
		k.report.add(passed, "group", "%s", group)
	}
	return committed
}

// mayJoin asks the broker what this user may do with a group. Some brokers do not say until the group exists.
func (k *cluster) mayJoin(ctx context.Context, group string) error {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Groups, req.IncludeAuthorizedOperations = []string{group}, true
	resp, err := req.RequestWith(ctx, k.client)
	if err != nil {
		return err
	}
	for _, g := range resp.Groups {
		if g.ErrorCode == 0 && forbids(g.AuthorizedOperations, kmsg.ACLOperationRead) {
			return kerr.GroupAuthorizationFailed
		}
	}
	return nil
}

// forbids reports whether a broker has listed the operations that are allowed, and left this one out.
func forbids(allowed int32, op kmsg.ACLOperation) bool {
	return allowed != math.MinInt32 && allowed != 0 && allowed&(1<<op) == 0
}

func (k *cluster) checkDeadLetters(ctx context.Context) {
	const subject = "dead letters"
	name := k.connector.DeadLetterTopic
	if name == "" {
		return
	}
	metadata, err := k.metadata(ctx, name)
	if err != nil {
		k.report.add(failed, subject, "%s: the brokers did not answer: %v", name, err)
		return
	}
	for _, m := range metadata.Topics {
		switch err := kerr.ErrorForCode(m.ErrorCode); {
		case errors.Is(err, kerr.TopicAuthorizationFailed), err == nil && forbids(m.AuthorizedOperations, kmsg.ACLOperationWrite):
			k.report.add(failed, subject, "%s is closed to this Kafka user; allow it Write on the topic", name)
		case err == nil:
			k.report.add(passed, subject, "%s", name)
		case !errors.Is(err, kerr.UnknownTopicOrPartition):
			k.report.add(failed, subject, "%s: %v; correct errors.deadletterqueue.topic.name", name, err)
		case int(k.connector.DeadLetterReplicas) > len(metadata.Brokers):
			k.report.add(failed, subject, "%s does not exist, and cannot be created with %d replicas on %s; create it, or lower "+
				"errors.deadletterqueue.topic.replication.factor", name,
				k.connector.DeadLetterReplicas, count(len(metadata.Brokers), "broker"))
		default:
			k.report.add(noted, subject,
				"%s does not exist, and is created for the first bad record; create it now if this Kafka user may not", name)
		}
	}
}

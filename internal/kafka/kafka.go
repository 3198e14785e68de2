// Package kafka builds Kafka clients, reads ranges of offsets, creates topics, and tells transient errors from permanent ones.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/backoff"
)

// RequestTimeout bounds one request to the brokers, with the client's own retries.
const RequestTimeout = 20 * time.Second

// Cluster is how to reach a Kafka cluster: its brokers, TLS and SASL.
type Cluster []kgo.Opt

// Client is a Kafka client with its admin API.
type Client struct {
	*kgo.Client
	Admin *kadm.Client
}

// NewClient returns a client with further options, which the caller closes. It connects at its first request.
func (c Cluster) NewClient(opts ...kgo.Opt) (*Client, error) {
	client, err := kgo.NewClient(slices.Concat(c, opts)...)
	if err != nil {
		return nil, err
	}
	return &Client{Client: client, Admin: kadm.NewClient(client)}, nil
}

// StartOffsets returns the first offset that each partition still holds, by topic and partition number.
// If some topics cannot be listed it returns the others, with a classified error.
func (c *Client) StartOffsets(ctx context.Context, topics ...string) (map[string][]int64, error) {
	return listOffsets(ctx, c.Admin.ListStartOffsets, topics)
}

// EndOffsets is StartOffsets for the high watermarks.
func (c *Client) EndOffsets(ctx context.Context, topics ...string) (map[string][]int64, error) {
	return listOffsets(ctx, c.Admin.ListEndOffsets, topics)
}

// StableOffsets is StartOffsets for the last stable offsets, before which no transaction is open.
func (c *Client) StableOffsets(ctx context.Context, topics ...string) (map[string][]int64, error) {
	return listOffsets(ctx, c.Admin.ListCommittedOffsets, topics)
}

// OffsetsAfter is StartOffsets for each partition's first offset at or after a time, or else its end.
func (c *Client) OffsetsAfter(ctx context.Context, at time.Time, topics ...string) (map[string][]int64, error) {
	return listOffsets(ctx, func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error) {
		return c.Admin.ListOffsetsAfterMilli(ctx, max(0, at.UnixMilli()), topics...)
	}, topics)
}

type lister func(ctx context.Context, topics ...string) (kadm.ListedOffsets, error)

func listOffsets(ctx context.Context, list lister, topics []string) (map[string][]int64, error) {
	if len(topics) == 0 {
		return nil, nil // kadm would list every topic
	}
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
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
		} else {
			err = cmp.Or(err, listed.Error(), error(kerr.UnknownTopicOrPartition))
		}
	}
	if err != nil {
		return offsets, Classify(fmt.Errorf("listing offsets: %w", err))
	}
	return offsets, nil
}

// Topic describes a topic to create.
type Topic struct {
	Name       string
	Partitions int32 // 0 is the broker's default
	Replicas   int16 // 0 or -1 is the broker's default
	Configs    map[string]string
}

// EnsureTopic creates a topic if it is missing, and returns the end offset of each partition. A topic that exists is
// left as it is, and needs no right to create topics. The error is classified.
func (c *Client) EnsureTopic(ctx context.Context, t Topic) ([]int64, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	configs := map[string]*string{}
	for key, value := range t.Configs {
		configs[key] = &value
	}
	_, createErr := c.Admin.CreateTopic(ctx, cmp.Or(t.Partitions, -1), cmp.Or(t.Replicas, -1), configs, t.Name)
	for {
		ends, err := c.EndOffsets(ctx, t.Name)
		if err == nil {
			return ends[t.Name], nil
		}
		if createErr != nil && !errors.Is(createErr, kerr.TopicAlreadyExists) {
			return nil, Classify(fmt.Errorf("the topic %s can be neither found nor created: %w", t.Name, createErr))
		}
		if !backoff.Sleep(ctx, 200*time.Millisecond) { // a new topic takes a moment to reach every broker
			return nil, fmt.Errorf("look up the topic %s: %w", t.Name, err)
		}
	}
}

// TopicConfig returns one setting of a topic, or "" if it cannot be read, as without the right DescribeConfigs.
func (c *Client) TopicConfig(ctx context.Context, topic, key string) string {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	described, _ := c.Admin.DescribeTopicConfigs(ctx, topic)
	for _, resource := range described {
		for _, config := range resource.Configs {
			if config.Key == key {
				return config.MaybeValue()
			}
		}
	}
	return ""
}

package backfill

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/schema"
)

// tailDepth is how many of each partition's last records are read for the name of a topic's table.
const tailDepth = 100

// listTopics returns those that the connectors read, each connector's in the order of their names.
func listTopics(ctx context.Context, connectors []*config.Connector) (topics []topic, _ error) {
	for _, c := range connectors {
		if c.Plugin == config.Source {
			continue
		}
		client, err := c.Kafka().NewClient()
		if err != nil {
			return nil, err
		}
		request, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
		listed, err := client.Admin.ListTopics(request)
		cancel()
		client.Close()
		if err != nil {
			return nil, fmt.Errorf("connector %s: listing topics: %w; check bootstrap.servers and the security settings", c.Name, err)
		}
		for _, name := range listed.Names() {
			if c.Matches(name) {
				topics = append(topics, topic{name: name, connector: c, exists: true})
			}
		}
	}
	return topics, nil
}

// readEvidence reads a topic's end, and the rest too if it may have several tables.
func readEvidence(ctx context.Context, t topic, format schema.Options) (seen evidence, _ error) {
	decoders, err := schema.NewDecoders(format)
	if err != nil {
		return seen, err
	}
	ends, err := endsOf(ctx, t.connector.Kafka(), t.name)
	if err != nil {
		return seen, err
	}
	decoder, tail := decoders.New(), slices.Clone(ends)
	for i := range tail {
		tail[i] = max(0, tail[i]-tailDepth)
	}
	read := func(from, to []int64) error {
		for r, err := range t.connector.Kafka().Read(ctx, kafka.TopicRanges(t.name, from, to), kafka.ReadOptions{}) {
			if err != nil {
				return err
			}
			if r.Attrs.IsControl() {
				continue
			}
			record := schema.Record{Key: r.Key, Value: r.Value, Time: r.Timestamp}
			for _, h := range r.Headers {
				record.Headers = append(record.Headers, schema.Header(h))
			}
			var c schema.Change
			if err := decoder.Decode(ctx, record, &c); errors.Is(err, schema.ErrUnavailable) {
				return fmt.Errorf("topic %s: %w", t.name, err)
			} else if err == nil { // a bad record names no table
				seen.see(t.name, &c)
			}
		}
		return nil
	}
	if err = read(tail, ends); err == nil && seen.routed(t.name) {
		err = read(make([]int64, len(tail)), tail)
	}
	return seen, err
}

func endsOf(ctx context.Context, cluster kafka.Cluster, topic string) ([]int64, error) {
	client, err := cluster.NewClient()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ends, err := client.StableOffsets(ctx, topic)
	if err != nil {
		return nil, fmt.Errorf("topic %s: %w", topic, err)
	}
	return ends[topic], nil
}

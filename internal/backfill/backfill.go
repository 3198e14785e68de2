// Package backfill asks Debezium for a snapshot of one table, through its Kafka signal channel.
package backfill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/kafka"
)

// Request names a table. What it leaves empty follows from Topic, by Debezium's default naming.
type Request struct {
	Topic       string
	Prefix      string
	Table       string
	SignalTopic string
	Blocking    bool
}

func (r Request) withDefaults() (Request, error) {
	if parts := strings.Split(r.Topic, "."); r.Prefix == "" && len(parts) > 2 {
		r.Prefix = strings.Join(parts[:len(parts)-2], ".")
	}
	if table, ok := strings.CutPrefix(r.Topic, r.Prefix+"."); ok && r.Table == "" {
		r.Table = table
	}
	if r.Prefix == "" || r.Table == "" {
		return r, fmt.Errorf("topic %s is not named prefix.schema.table; give --prefix and --source-table", r.Topic)
	}
	r.SignalTopic = cmp.Or(r.SignalTopic, r.Prefix+"-signal")
	return r, nil
}

func (r Request) signal() []byte {
	kind := "INCREMENTAL"
	if r.Blocking {
		kind = "BLOCKING"
	}
	// Debezium reads the name as a pattern, but also splits it at its dots.
	// See https://debezium.io/documentation/reference/stable/configuration/signalling.html.
	pattern := strings.ReplaceAll(regexp.QuoteMeta(r.Table), `\.`, ".")
	data := map[string]any{"type": kind, "data-collections": []string{pattern}}
	signal, _ := json.Marshal(map[string]any{"type": "execute-snapshot", "data": data}) // it has only text
	return signal
}

// Send produces the signal on the brokers of the connector that reads the topic. It returns the request in full.
func Send(ctx context.Context, connectors []*config.Connector, r Request) (Request, error) {
	i := slices.IndexFunc(connectors, func(c *config.Connector) bool { return c.Matches(r.Topic) })
	if i < 0 {
		return r, fmt.Errorf("no connector in the config reads topic %s", r.Topic)
	}
	r, err := r.withDefaults()
	if err != nil {
		return r, err
	}

	// Debezium reads partition 0 alone.
	client, err := connectors[i].Kafka().NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(1))
	if err != nil {
		return r, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	err = client.ProduceSync(ctx, &kgo.Record{Topic: r.SignalTopic, Key: []byte(r.Prefix), Value: r.signal()}).FirstErr()
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return r, fmt.Errorf("there is no topic %s. Create it, add kafka to Debezium's signal.enabled.channels and name it in "+
			"signal.kafka.topic; or give the topic that Debezium already reads with --signal-topic", r.SignalTopic)
	case err != nil:
		return r, fmt.Errorf("writing to %s: %w", r.SignalTopic, err)
	}
	return r, nil
}

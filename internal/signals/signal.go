// Package signals asks Debezium for a snapshot of a table through its Kafka signal channel, and follows the notifications
// in which it says how that goes. See https://debezium.io/documentation/reference/stable/configuration/signalling.html.
package signals

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/kafka"
)

// Request is an execute-snapshot signal for one table.
type Request struct {
	ID       string // Debezium's notifications repeat it
	Table    Table
	Blocking bool
	Filter   string // a condition in the source's SQL, or empty for all rows
}

// signal is the value of a signal's record.
type signal struct {
	ID   string     `json:"id,omitempty"`
	Type string     `json:"type"`
	Data signalData `json:"data"`
}

type signalData struct {
	Type        string      `json:"type"`
	Collections []string    `json:"data-collections"`
	Conditions  []condition `json:"additional-conditions,omitempty"`
	// Only others send these. Either can make a snapshot pass over rows.
	Condition    string `json:"additional-condition,omitempty"`
	SurrogateKey string `json:"surrogate-key,omitempty"`
}

type condition struct {
	Collection string `json:"data-collection"`
	Filter     string `json:"filter"`
}

const executeSnapshot = "execute-snapshot"

func (r Request) value() []byte {
	s := signal{ID: r.ID, Type: executeSnapshot, Data: signalData{Type: "INCREMENTAL", Collections: []string{r.Table.pattern()}}}
	if r.Blocking {
		s.Data.Type = "BLOCKING"
	}
	if r.Filter != "" {
		s.Data.Conditions = []condition{{Collection: ".*", Filter: r.Filter}} // it applies to this signal's table alone
	}
	value, _ := json.Marshal(s) // it has only text
	return value
}

// Send writes requests to a signal topic, in order, and returns once they are durable.
func Send(ctx context.Context, cluster kafka.Cluster, topic string, requests ...Request) error {
	// Debezium reads partition 0 alone.
	client, err := cluster.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.UnknownTopicRetries(1),
		kgo.DisableIdempotentWrite()) // an idempotent write cannot be given up
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	var records []*kgo.Record
	for _, r := range requests {
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(r.Table.Connector), Value: r.value()})
	}
	switch err := client.ProduceSync(ctx, records...).FirstErr(); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return noSignalTopic(topic)
	case err != nil:
		return kafka.Classify(fmt.Errorf("writing to %s: %w", topic, err))
	}
	return nil
}

func noSignalTopic(topic string) error {
	return fmt.Errorf("there is no topic %s. Create it with one partition, add kafka to Debezium's signal.enabled.channels and name it in "+
		"signal.kafka.topic; or set heal.signal.topic to the topic that Debezium already reads", topic)
}

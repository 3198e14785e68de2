package signals

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/schema"
)

// Channel is the topics through which a Debezium connector takes signals and answers them. They may be one.
type Channel struct {
	Cluster       kafka.Cluster
	Signals       string
	Notifications string // empty means Signals
	Format        schema.Options
}

// Position is a place in a Channel. Its JSON is stored data.
type Position struct {
	Signal        int64   `json:"signal"`
	Notifications []int64 `json:"notifications,omitempty"` // by partition
}

// Message is a signal or a notification.
type Message struct {
	connector    string // the signal's key
	signal       *signal
	notification *notification
}

// notification has what is used of one. Its other data holds the values of keys, which must not be shown.
type notification struct {
	ID        string            `json:"id"`
	Aggregate string            `json:"aggregate_type"`
	Type      string            `json:"type"`
	Data      map[string]string `json:"additional_data"`
	Timestamp int64             `json:"timestamp"`
}

// What a notification is about. Debezium reports a blocking snapshot as it does its initial one.
const incrementalAggregate, blockingAggregate = "Incremental Snapshot", "Initial Snapshot"

// Reader reads a Channel. It is for one goroutine.
type Reader struct {
	At Position

	channel Channel
	client  *kafka.Client
	decoder *schema.Decoder
}

// Open returns a Reader at the channel's start, which the caller closes. It sends nothing.
func (c Channel) Open() (*Reader, error) {
	c.Notifications = cmp.Or(c.Notifications, c.Signals)
	decoders, err := schema.NewDecoders(schema.Options{Value: c.Format.Value})
	if err != nil {
		return nil, err
	}
	client, err := c.Cluster.NewClient()
	if err != nil {
		return nil, err
	}
	return &Reader{channel: c, client: client, decoder: decoders.New()}, nil
}

// Close releases the reader's connections.
func (r *Reader) Close() { r.client.Close() }

// End returns where the channel ends now. Debezium may have yet to create its topic of notifications.
func (r *Reader) End(ctx context.Context) (Position, error) {
	c := r.channel
	// Notifications are listed first, so that the signals which they answer are not past the end.
	ends, err := r.client.StableOffsets(ctx, c.Notifications)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return Position{}, fmt.Errorf("%s: %w", c.Notifications, err)
	}
	end := Position{Notifications: ends[c.Notifications]}
	if c.Signals != c.Notifications {
		ends, err = r.client.StableOffsets(ctx, c.Signals)
	}
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return end, noSignalTopic(c.Signals)
	case err != nil:
		return end, fmt.Errorf("%s: %w", c.Signals, err)
	}
	end.Signal = ends[c.Signals][0]
	return end, nil
}

// Read returns the messages from At on, and moves At past them. A signal comes before the notifications that follow from it.
func (r *Reader) Read(ctx context.Context) ([]Message, error) {
	c := r.channel
	end, err := r.End(ctx)
	if err != nil {
		return nil, err
	}
	from := make([]int64, len(end.Notifications))
	copy(from, r.At.Notifications)
	ranges := kafka.TopicRanges(c.Notifications, from, end.Notifications)
	ranges[kafka.Partition{Topic: c.Signals}] = kafka.Range{From: r.At.Signal, To: end.Signal}
	var messages []Message
	for record, err := range c.Cluster.Read(ctx, ranges, kafka.ReadOptions{}) {
		var m Message
		if err == nil {
			m, err = r.decode(ctx, record)
		}
		if err != nil {
			return nil, err
		}
		if m != (Message{}) {
			messages = append(messages, m)
		}
	}
	if len(ranges) > 1 {
		slices.SortStableFunc(messages, func(a, b Message) int { return cmp.Compare(a.time(), b.time()) })
	}
	r.At = end
	return messages, nil
}

// time orders the messages of several partitions.
func (m Message) time() int64 {
	if m.notification == nil {
		return 0
	}
	return m.notification.Timestamp
}

// decode returns the zero Message for a record that is neither kind.
func (r *Reader) decode(ctx context.Context, record *kgo.Record) (Message, error) {
	if record.Attrs.IsControl() || record.Value == nil {
		return Message{}, nil
	}
	var s signal
	if json.Unmarshal(record.Value, &s) == nil && s.Type == executeSnapshot {
		if record.Topic != r.channel.Signals || record.Partition != 0 {
			return Message{}, nil
		}
		return Message{connector: string(record.Key), signal: &s}, nil
	}
	n, err := decodeNotification(ctx, r.decoder, record)
	if err != nil || n.Aggregate != incrementalAggregate && n.Aggregate != blockingAggregate {
		return Message{}, err
	}
	return Message{connector: n.Data["connector_name"], notification: &n}, nil
}

// decodeNotification fails only if a registry does.
func decodeNotification(ctx context.Context, decoder *schema.Decoder, record *kgo.Record) (notification, error) {
	var plain struct {
		notification
		Payload *notification `json:"payload"`
	}
	if json.Unmarshal(record.Value, &plain) == nil {
		return *cmp.Or(plain.Payload, &plain.notification), nil
	}
	framed := schema.Record{Value: record.Value}
	for _, h := range record.Headers {
		framed.Headers = append(framed.Headers, schema.Header(h))
	}
	var c schema.Change
	err := decoder.Decode(ctx, framed, &c)
	if errors.Is(err, schema.ErrUnavailable) {
		return notification{}, kafka.Classify(err)
	}
	if err != nil || c.Row == nil {
		return notification{}, ctx.Err()
	}
	var n notification
	for i, cell := range c.Row.Cells(nil) {
		column := c.Shape.Columns[i]
		toText, err := schema.Converter(column, schema.Type{Kind: schema.String})
		if err != nil || cell.State != schema.Present {
			continue
		}
		text, _ := toText(nil, cell.Value) // every value has a text
		switch column.Name {
		case "id":
			n.ID = string(text)
		case "aggregate_type":
			n.Aggregate = string(text)
		case "type":
			n.Type = string(text)
		case "additional_data":
			_ = json.Unmarshal(text, &n.Data) // without it, the notification is no connector's
		case "timestamp":
			_ = json.Unmarshal(text, &n.Timestamp)
		}
	}
	return n, nil
}

package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var deadLetterOptions = []kgo.Opt{
	// A dead letter is as large as its record was, so the broker decides what is too large.
	kgo.ProducerBatchMaxBytesFn(func(string) int32 { return 90 << 20 }),
	// An idempotent write cannot be given up. A delivery timeout is no help: it counts from a record's own, old time.
	kgo.DisableIdempotentWrite(),
}

// deadLetter sends bad records on as they came, with Kafka Connect's headers to say where from and why.
func (w *worker) deadLetter(ctx context.Context, events []*event) error {
	p := w.processor
	topic := p.connector.DeadLetterTopic
	ctx, cancel := context.WithTimeout(ctx, 2*requestTimeout)
	defer cancel()
	if !w.hasLetterTopic {
		// Without the right to create topics this fails, and producing will tell whether the topic is there.
		// Letters keep their records' times, so any retention could remove one as soon as it is written.
		_, _ = p.admin.CreateTopic(ctx, 1, p.connector.DeadLetterReplicas, map[string]*string{"retention.ms": new("-1")}, topic)
	}
	// A broker's limit is on a whole batch of records, so they go in handfuls.
	const handfulBytes = 512 << 10
	for len(events) > 0 {
		var letters []*kgo.Record
		for bytes := 0; len(events) > 0 && (bytes == 0 || bytes+events[0].size <= handfulBytes); events = events[1:] {
			letters, bytes = append(letters, w.letter(topic, events[0])), bytes+events[0].size+len(events[0].err.Error())
		}
		if err := p.client.ProduceSync(ctx, letters...).FirstErr(); err != nil {
			w.hasLetterTopic = false
			advice := ""
			if errors.Is(err, kerr.MessageTooLarge) {
				advice = " Raise its max.message.bytes."
			}
			return kafkaFault(fmt.Errorf("writing to the dead-letter topic %s: %w%s", topic, err, advice))
		}
	}
	w.hasLetterTopic = true
	return nil
}

func (w *worker) letter(topic string, e *event) *kgo.Record {
	letter := &kgo.Record{Topic: topic, Key: e.raw.Key, Value: e.raw.Value, Timestamp: e.raw.Timestamp, Headers: slices.Clone(e.raw.Headers)}
	for _, h := range [][2]string{
		{"topic", w.topic},
		{"partition", strconv.Itoa(int(e.Partition))},
		{"offset", strconv.FormatInt(e.Offset, 10)},
		{"connector.name", w.processor.connector.Name},
		{"task.id", "0"},
		{"stage", e.stage},
		{"class.name", "lakesink"},
		{"exception.class.name", "org.apache.kafka.connect.errors.DataException"},
		{"exception.message", e.err.Error()},
		{"exception.stacktrace", e.err.Error()},
	} {
		letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: "__connect.errors." + h[0], Value: []byte(h[1])})
	}
	return letter
}

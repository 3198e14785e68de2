package processor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	letterHeaders = "__connect.errors."
	// withheldHeader marks a letter that has its record's place and not its bytes, which may hold values that a rule hides.
	withheldHeader = "lakesink.withheld"
)

var deadLetterOptions = []kgo.Opt{
	// A dead letter is as large as its record was, so the broker decides what is too large.
	kgo.ProducerBatchMaxBytesFn(func(string) int32 { return 90 << 20 }),
	// An idempotent write cannot be given up. A delivery timeout is no help: it counts from a record's own, old time.
	kgo.DisableIdempotentWrite(),
}

// deadLetter sends bad records on, with Kafka Connect's headers to say where from and why.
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
	letter := &kgo.Record{Topic: topic, Timestamp: time.UnixMicro(e.Timestamp)}
	if e.raw != nil {
		letter.Key, letter.Value, letter.Headers = e.raw.Key, e.raw.Value, slices.Clone(e.raw.Headers)
	} else {
		letter.Key = fmt.Appendf(nil, `{"topic":%q,"partition":%d,"offset":%d}`, w.topic, e.Partition, e.Offset)
		letter.Value, letter.Headers = letter.Key, []kgo.RecordHeader{{Key: withheldHeader, Value: []byte("true")}}
	}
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
		letter.Headers = append(letter.Headers, kgo.RecordHeader{Key: letterHeaders + h[0], Value: []byte(h[1])})
	}
	return letter
}

// DeadLetter says where a record that was set aside came from, and why. It leaves out the record, which no rule has
// hashed or redacted.
type DeadLetter struct {
	Place
	Time   time.Time `json:"time"` // the record's own
	Stage  string    `json:"stage"`
	Reason string    `json:"reason"`
}

// DeadLetters returns the latest of a topic's dead letters, newest first, whether or not they have been replayed.
func (p *Processor) DeadLetters(ctx context.Context, topic string) ([]DeadLetter, error) {
	const lookedAt, shown = 5000, 100
	letters := []DeadLetter{}
	err := p.eachLetter(ctx, topic, lookedAt, func(_ *kgo.Record, d DeadLetter) error {
		letters = append(letters, d)
		return nil
	})
	slices.Reverse(letters)
	return letters[:min(len(letters), shown)], err
}

// eachLetter finds a topic's dead letters among the last records of each partition that they go to, or among all if
// last is 0.
func (p *Processor) eachLetter(ctx context.Context, topic string, last int64, each func(*kgo.Record, DeadLetter) error) error {
	letterTopic := p.connector.DeadLetterTopic
	if letterTopic == "" {
		return nil
	}
	ends, err := p.stableEnds(ctx, letterTopic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return nil
	} else if err != nil {
		return err
	}
	from := make([]int64, len(ends[letterTopic]))
	for i, end := range ends[letterTopic] {
		if last > 0 {
			from[i] = end - last
		}
	}
	return p.scan(ctx, letterTopic, from, ends[letterTopic], func(r *kgo.Record) error {
		about := map[string]string{}
		for _, h := range r.Headers {
			if name, ok := strings.CutPrefix(h.Key, letterHeaders); ok {
				about[name] = string(h.Value)
			}
		}
		partition, partitionErr := strconv.ParseUint(about["partition"], 10, 31)
		offset, offsetErr := strconv.ParseInt(about["offset"], 10, 64)
		if about["topic"] != topic || about["connector.name"] != p.connector.Name || partitionErr != nil || offsetErr != nil {
			return nil
		}
		return each(r, DeadLetter{Place{int32(partition), offset}, r.Timestamp, about["stage"], about["exception.message"]})
	})
}

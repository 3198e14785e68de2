package e2e

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/testenv/recording"
)

func (f *fixture) tolerant() settings {
	return settings{"errors.tolerance": "all", "errors.deadletterqueue.topic.name": f.prefix + "dead"}
}

// deadLetters returns the whole dead-letter topic, which must have n records.
func (f *fixture) deadLetters(n int64) []*kgo.Record {
	f.Helper()
	topic := f.prefix + "dead"
	ends, err := f.admin().ListEndOffsets(f.Context(), topic)
	f.must(err)
	if got := ends[topic][0].Offset; got != n {
		f.Fatalf("%d dead letters, want %d", got, n)
	}
	client := f.kafka(kgo.ConsumeTopics(topic))
	var records []*kgo.Record
	for int64(len(records)) < n {
		fetches := client.PollFetches(f.Context())
		f.must(fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

func headers(r *kgo.Record) (text string) {
	for _, h := range r.Headers {
		text += fmt.Sprintf("%s=%s\n", h.Key, h.Value)
	}
	return text
}

func TestABadRecordStopsItsTopicAloneOrIsSetAside(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, other := f.source("t", 1, "id int32, at int64 io.debezium.time.MicroTimestamp, n int16"), f.source("other", 1, "id int32")
	s.Now = s.Now.Add(-24 * time.Hour) // as in any backlog
	columns := settings{"column.types": "n:TINYINT"}
	for id := range 1000 {
		if id == 600 {
			s.Insert(-1, time.Date(20000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro(), 300)
		}
		if id == 800 {
			s.Records = append(s.Records, recording.Record{Topic: s.Topic, Value: []byte(`{"schema": {"type`), Time: s.Now})
		}
		s.Insert(id, 0, 0)
	}
	sent := s.Records
	other.Insert(1)
	f.send(other)
	f.stops(f.config(columns), s, s.Topic, "partition 0, offset 600", "column ", "column.types", "errors.tolerance")
	f.expect("SELECT count(*), max(id) FROM $t", "600 | 599")
	f.expect("SELECT * FROM $other", "1")
	if at := f.committed(s.Topic); at != 600 {
		t.Errorf("offset %d is committed", at)
	}

	config := f.config(merged(f.tolerant(), columns))
	f.marks(config, s, "dead letters", "lakesink replay")
	f.expect("SELECT count(*), min(id) FROM $t", "1000 | 0")
	letters := f.deadLetters(2)
	f.mentions(headers(letters[0]), "__debezium.context.runId=run-0", "__connect.errors.topic="+s.Topic, "__connect.errors.partition=0",
		"__connect.errors.offset=600", "__connect.errors.connector.name="+f.name, "__connect.errors.stage=TASK_PUT", "exception.message=column")
	f.mentions(headers(letters[1]), "__connect.errors.offset=801", "__connect.errors.stage=VALUE_CONVERTER")
	if !bytes.Equal(letters[0].Key, sent[600].Key) || !bytes.Equal(letters[0].Value, sent[600].Value) {
		t.Errorf("the dead letter is not the record as it came: %s", letters[0].Value)
	}
	p := f.start("run", "-c", config)
	f.eventually(func() error { return mentions(fmt.Sprintf("%+v", p.status(s.Topic)), "DeadLetters:2") })
}

func TestRowsThatTheWarehouseRejectsAreFound(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, n int32")
	f.sql("CREATE TABLE $t (id INT, n INT) USING DELTA", "ALTER TABLE $t ADD CONSTRAINT positive CHECK (n > 0)")
	s.Insert(1, 1)
	s.Insert(2, 2)
	s.Update(1, -1)
	s.Insert(3, 3)
	f.stops(f.config(nil), s, "partition 0, offset 2", "DELTA_VIOLATE_CONSTRAINT")
	f.expect("SELECT * FROM $t", "1 | 1", "2 | 2")

	s.Insert(4, -4)
	f.marks(f.config(f.tolerant()), s, "dead letters")
	f.expect("SELECT * FROM $t", "1 | 1", "2 | 2", "3 | 3")
	letters := f.deadLetters(2)
	f.mentions(headers(letters[0])+headers(letters[1]), "offset=2\n", "offset=4\n", "positive")
}

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/processor"
)

// These tests run on both brokers, since they depend on how one behaves.

func (f *fixture) expire(s *debezium.Table, before int64) {
	f.Helper()
	f.send(s)
	var offsets kadm.Offsets
	offsets.AddOffset(s.Topic, 0, before, -1)
	deleted, err := f.admin().DeleteRecords(f.Context(), offsets)
	f.must(err)
	f.must(deleted.Error())
}

func insertRange(s *debezium.Table, first, end int) {
	for id := first; id < end; id++ {
		s.Insert(id)
	}
}

var goOn = settings{"offsets.lost": "continue"}

func TestOffsetsLostToRetention(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	insertRange(s, 0, 5)
	f.sync(f.config(nil), s)
	insertRange(s, 5, 12)
	f.expire(s, 10)
	f.stops(f.config(nil), s, "next offset is 5", "starts at 10", "offsets.lost=continue")
	f.marks(f.config(goOn), s, "changes were lost")
	f.expect("SELECT * FROM $t", "0", "1", "2", "3", "4", "10", "11")
}

func TestATopicThatIsCreatedAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	appends := settings{"table.mode": "append"}
	insertRange(s, 0, 100)
	f.sync(f.config(appends), s)
	_, err := f.admin().DeleteTopic(f.Context(), s.Topic)
	f.must(err)
	f.eventually(func() error {
		_, err := f.admin().CreateTopic(f.Context(), 1, 1, nil, s.Topic)
		return err
	})
	f.createTopics(map[string]int32{s.Topic: 1}) // to wait until it is served
	insertRange(s, 100, 103)
	f.stops(f.config(appends), s, "deleted and created again", "offsets.lost=continue")
	f.marks(f.config(merged(settings{}, appends, goOn)), s, "lost")
	f.marks(f.config(appends), s, "lost")
	f.expect("SELECT count(*), count(DISTINCT _topic_id) FROM $t", "103 | 2")
}

func TestALogThatEndsBeforeTheCommittedOffset(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	insertRange(s, 0, 3)
	f.send(s)
	f.setOffsets("connect-"+f.name, s.Topic, 7)
	f.stops(f.config(nil), s, "up to offset 7", "cut back to 3", "offsets.lost=continue")
	f.marks(f.config(goOn), s, "changes were lost")
	s.Insert(3)
	f.marks(f.config(nil), s, "changes were lost")
	f.expect("SELECT * FROM $t", "3")
}

func TestAbortedRecordsAreNotApplied(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	client := f.kafka(kgo.TransactionalID(f.name))
	for id, commit := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort} {
		s.Insert(id)
		r := s.Take()[0]
		f.must(client.BeginTransaction())
		f.must(client.ProduceSync(f.Context(), &kgo.Record{Topic: r.Topic, Key: r.Key, Value: r.Value}).FirstErr())
		f.must(client.EndTransaction(f.Context(), commit))
	}
	f.eventually(func() error {
		f.runOnce(f.config(nil))
		return mentions(fmt.Sprint(f.committed(s.Topic)), "4") // past both markers
	})
	f.expect("SELECT * FROM $t", "0")
}

func TestWhereATopicStarts(t *testing.T) {
	for name, from := range map[string]func(*fixture, *debezium.Table) string{
		"a time": func(_ *fixture, s *debezium.Table) string { return s.Records[3].Time.Format(time.RFC3339Nano) },
		"another group": func(f *fixture, s *debezium.Table) string {
			f.setOffsets(f.name+"-old", s.Topic, 3)
			return "group:" + f.name + "-old"
		},
		"a Spark checkpoint": func(f *fixture, s *debezium.Table) string {
			path := filepath.Join(f.TempDir(), "41")
			f.must(os.WriteFile(path, fmt.Appendf(nil, "v1\n%s\n{\"other\":{\"0\":1},%q:{\"0\":3}}",
				`{"batchWatermarkMs":0,"batchTimestampMs":1,"conf":{"spark.sql.shuffle.partitions":"2"}}`, s.Topic), 0o600))
			return "spark:" + path
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "id int32")
			insertRange(s, 0, 5)
			f.sync(f.config(settings{"start.from": from(f, s)}), s)
			f.expect("SELECT * FROM $t", "3", "4")
		})
	}
}

func TestATopicWhoseStartHasExpiredIsIncompleteUntilASnapshot(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	insertRange(s, 0, 4)
	f.expire(s, 2)
	config := f.config(nil)
	f.marks(config, s, "had expired")

	p := f.start("run", "-c", config)
	p.awaitIncomplete(s.Topic, "expired")
	f.mentions(f.start("status", "--url", p.url()).expectExit(1), "running, incomplete", "incomplete: "+s.Topic, "expired")
	s.Restart()
	s.Snapshot(row{0}, row{1}, row{2}, row{3})
	f.send(s)
	f.eventually(func() error {
		if status := p.status(s.Topic); status.Incomplete != "" || status.Events != 4 {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	p.stop()
}

func TestAPauseKeepsEachOffsetWithItsPartition(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s, group := f.source("t", 3, "id int32"), "connect-"+f.name
	insertRange(s, 0, 40)
	f.sync(f.config(nil), s)

	// The partition in the middle loses its offset and its first record, so the topic stops before it gets another.
	_, err := f.admin().DeleteOffsets(f.Context(), group, kadm.TopicsSet{s.Topic: {1: {}}})
	f.must(err)
	_, err = f.admin().DeleteRecords(f.Context(), kadm.OffsetsList{{Topic: s.Topic, Partition: 1, At: 1}}.Offsets())
	f.must(err)
	offsets := func() map[int32]int64 {
		stored, err := f.admin().FetchOffsets(f.Context(), group)
		f.must(err)
		at := map[int32]int64{}
		stored.Each(func(o kadm.OffsetResponse) { at[o.Partition] = o.At })
		return at
	}
	before := offsets()
	p := f.start("run", "-c", f.config(nil))
	f.eventually(func() error { return mentions(p.output(), "msg=stopped") })
	f.start("pause", f.name, s.Topic, "--url", p.url()).expectExit(0)
	p.awaitState(s.Topic, processor.Paused)
	if after := offsets(); len(before) != 2 || !maps.Equal(after, before) {
		t.Errorf("the offsets were %v, and are %v", before, after)
	}
}

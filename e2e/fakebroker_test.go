//go:build !real

package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/recording"
)

// These tests watch or steer the broker, which only the fake one allows.

// onFetch shows the test each request to fetch, whoever sends it, so the test must not be parallel.
func (f *fixture) onFetch(see func(*kmsg.FetchRequest)) {
	env.FakeKafka.ControlKey(int16(kmsg.Fetch), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if f.Context().Err() != nil {
			env.FakeKafka.DropControl()
		}
		see(r.(*kmsg.FetchRequest))
		return nil, nil, false
	})
}

func TestFetchingPausesWhileNothingCanBeWritten(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32, v string")
	const records = 4000
	for id := range records {
		if s.Insert(id, strings.Repeat("x", 2000)); id%50 == 49 {
			f.send(s)
		}
	}
	var furthest atomic.Int64
	f.onFetch(func(r *kmsg.FetchRequest) {
		for _, topic := range r.Topics {
			for _, p := range topic.Partitions {
				furthest.Store(max(furthest.Load(), p.FetchOffset))
			}
		}
	})
	var mended atomic.Bool
	p := f.start("run", "-c", f.config(f.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !mended.Load() && r.Method == http.MethodPut {
			http.Error(w, "busy", http.StatusTooManyRequests)
			return
		}
		next.ServeHTTP(w, r)
	}, settings{"flush.rows": 400}), settings{"buffer.bytes": "1MiB"}))
	p.awaitState(s.Topic, processor.Retrying, "429")
	time.Sleep(time.Second) // the longer, the further it would read
	if at := furthest.Load(); at == 0 || at > records/2 {
		t.Errorf("it fetched up to offset %d of %d", at, records)
	}
	mended.Store(true)
	f.await("SELECT count(*) FROM $t", "4000")
}

func TestFetchesAreSizedByWhatTheyDecompressTo(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 16, "id int32, v string")
	for id := range 3000 {
		if s.Insert(id, strings.Repeat("x", 20_000)); id%100 == 99 {
			f.must(recording.Produce(f.Context(), env.Brokers, s.Take(), kgo.ProducerBatchCompression(kgo.ZstdCompression())))
		}
	}
	var largest atomic.Int32
	f.onFetch(func(r *kmsg.FetchRequest) { largest.Store(max(largest.Load(), r.MaxBytes)) })
	f.runOnce(f.config(nil, settings{"buffer.bytes": "32MiB"}))
	f.expect("SELECT count(*) FROM $t", "3000")
	// These records shrink more than fiftyfold, and a fetch may take a sixteenth of the buffer.
	if asked := largest.Load(); asked == 0 || asked > 32<<20/16/50 {
		t.Errorf("a fetch asked for %d bytes", asked)
	}
}

func TestALogThatWasCutBackAndWrittenOver(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Key = nil // the broker only says that it has other records; with keys they would be known for the same changes
	appends := settings{"table.mode": "append"}
	insertRange(s, 0, 5)
	f.sync(f.config(appends), s)

	// A new leader says that the epoch of the committed offset ended at 3.
	env.FakeKafka.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(r kmsg.Request) (kmsg.Response, error, bool) {
		req := r.(*kmsg.OffsetForLeaderEpochRequest)
		if req.Topics[0].Topic != s.Topic {
			return nil, nil, false
		}
		env.FakeKafka.KeepControl()
		resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		resp.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: s.Topic, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 3}}}}
		return resp, nil, true
	})
	s.Insert(5)
	f.stops(f.config(appends), s, "up to offset 5", "cut back to 3")
	f.marks(f.config(merged(settings{}, appends, goOn)), s, "changes were lost")
	// Offsets 3 and 4 now name other events, so they count again.
	f.expect("SELECT id FROM $t", "0", "1", "2", "3", "4", "3", "4", "5")
}

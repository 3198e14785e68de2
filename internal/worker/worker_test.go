package worker

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/processor"
)

var discard = slog.New(slog.DiscardHandler)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestAnUpdateIsRedoneOnTopOfAnotherWorkersRecord(t *testing.T) {
	const key = stateKey + "shop"
	theirs, _ := encodeRecord(key, &record{Paused: []string{"theirs"}}, nil)
	for _, refusal := range []error{nil, errors.New("it no longer applies")} {
		s := newStore(func() {})
		err := s.update(t.Context(), key, func(old *record) (*record, error) {
			if old == nil {
				s.apply(&kgo.Record{Key: []byte(key), Value: theirs, Offset: 7})
				return &record{Paused: []string{"ours"}}, nil
			}
			return &record{Paused: append(old.Paused, "ours")}, refusal
		})
		want := []string{"theirs", "ours"}
		if refusal != nil {
			want = want[:1]
		}
		equal(t, "error and topics", []any{err, s.get(key).Paused}, []any{refusal, want})
	}
}

func TestARecordOfALaterFormatIsNeitherUsedNorOverwritten(t *testing.T) {
	const key = stateKey + "shop"
	s := newStore(func() {})
	s.apply(&kgo.Record{Key: []byte(key), Value: []byte(`{"lakesink":1,"state":"PAUSED"}`)})
	s.apply(&kgo.Record{Key: []byte(key), Value: []byte(`{"lakesink":99,"state":"RUNNING"}`)})
	err := s.update(t.Context(), key, func(*record) (*record, error) { return nil, nil })
	equal(t, "refusal, state, fault", []any{KindOf(err), s.get(key).State, s.fault() != nil}, []any{Conflict, Paused, true})
}

func TestAHoldHasOneHolderAndExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h holds
		orders, until := heldTopic{"shop", "orders"}, time.Now().Add(time.Minute)
		equal(t, "the first holder", h.set(orders, "a", until), nil)
		equal(t, "a second holder", KindOf(h.set(orders, "b", until)), Conflict)
		equal(t, "paused", h.of("shop"), []string{"orders"})
		equal(t, "paused in another connector", len(h.of("other")), 0)

		time.Sleep(time.Minute)
		equal(t, "paused after the lease", len(h.of("shop")), 0)
		equal(t, "the second holder then", h.set(orders, "b", until), nil)
	})
}

func TestStoppingCancelsJobs(t *testing.T) {
	jobs := newJobs()
	before, done := jobs.Start(t.Context())
	jobs.stop()
	<-before.Done()
	after, _ := jobs.Start(t.Context())
	equal(t, "causes", []error{context.Cause(before), context.Cause(after)}, []error{errStopping, errStopping})
	done()
	jobs.running.Wait()
}

func TestTheLastValidFileStaysInUse(t *testing.T) {
	const valid = "name: shop\ntopics: t\nbootstrap.servers: kafka.invalid:9092\n" +
		"databricks: {host: ws.invalid, token: t, warehouse.id: w}\n"
	path := filepath.Join(t.TempDir(), "lakesink.yaml")
	write := func(more string) { equal(t, "writing", os.WriteFile(path, []byte(valid+more), 0o600), nil) }
	write("")
	initial, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	level := new(slog.LevelVar)
	w, err := New(t.Context(), "a", initial, discard, level)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()

	for more, want := range map[string]string{"nonsense: 1": "unknown setting", "listeners: http://127.0.0.1:1": "only with a restart"} {
		write(more)
		w.reload()
		if errs := w.Monitor.Errors(); w.File() != initial || len(errs) != 1 || !strings.Contains(errs[0], want) {
			t.Errorf("%s: the errors are %q, want %q and the first file in use", more, errs, want)
		}
	}
	write("log.level: debug")
	w.reload()
	equal(t, "level and errors", []any{level.Level(), len(w.Monitor.Errors())}, []any{slog.LevelDebug, 0})
}

func TestStatusTakesATopicFromItsLatestOwner(t *testing.T) {
	reportOf := func(age time.Duration, state State, topic processor.State) report {
		status := processor.Status{Name: "shop", Topics: []processor.TopicStatus{{Topic: "orders", State: topic}}}
		return report{received: time.Now().Add(-age), Tasks: []TaskReport{{Status: status, State: state}}}
	}
	c := connector{name: "shop", state: Running}
	s := c.status(map[string]report{
		"a": reportOf(time.Second, Running, processor.Stopped),
		"b": reportOf(5*time.Second, Running, processor.Running),
		"c": reportOf(0, Running, processor.Unassigned),
	})
	equal(t, "connector, tasks, owner", []any{s.State, s.Tasks[0].State, s.Tasks[1].State, s.Topics[0].Worker}, []any{Running, Failed, Running, "a"})
	equal(t, "with only a failed task", c.status(map[string]report{"a": reportOf(0, Failed, processor.Unassigned)}).State, Failed)
	equal(t, "with no task", c.status(nil).State, Unassigned)
}

func TestPeersAreForgottenWhenTheyLeaveOrFallSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPeers("self", "", nil, discard)
		for _, m := range []message{
			{Format: messageFormat, From: "self", Report: &report{}},
			{Format: messageFormat + 1, From: "later", Report: &report{}},
			{Format: messageFormat, From: "silent", Report: &report{}},
			{Format: messageFormat, From: "leaving", Report: &report{}},
			{Format: messageFormat, From: "leaving", Leaving: true},
			// It would call the nil perform, if it were served.
			{Format: messageFormat, From: "silent", To: "self", Request: &request{Deadline: time.Now().Add(-time.Second)}},
		} {
			value, _ := json.Marshal(m)
			p.receive(&kgo.Record{Key: []byte(m.From), Value: value})
		}
		equal(t, "peers", p.others(), map[string]report{"silent": {received: time.Now()}})
		time.Sleep(peerTimeout + time.Second)
		equal(t, "peers later", len(p.others()), 0)
	})
}

func TestAFailedDiffKeepsTheCountsButNotTheVerdict(t *testing.T) {
	differing := Diff{Counts: diff.Counts{Missing: 2}, Verdict: diff.Different}
	got := byTopic([]string{"orders"}, map[string]Diff{"orders": differing}, nil, errors.New("down"))
	equal(t, "after a failure", got["orders"], Diff{Counts: differing.Counts, Error: "down", Verdict: diff.NotCompared})
	equal(t, "a paused topic that differed", differing.unproven("").Verdict, diff.Different)
	equal(t, "one that did not", Diff{}.unproven("").Verdict, diff.Unproven)
}

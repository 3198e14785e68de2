package processor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/lakesink/lakesink/processor/stream"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/storetest"
)

// steps records the protocol, and fails at one step of it.
type steps struct {
	seen      []string
	failAt    string
	committed stream.Checkpoint
}

var errStep = errors.New("the step failed")

func (s *steps) step(name string) error {
	if name == s.failAt {
		return errStep
	}
	s.seen = append(s.seen, name)
	return nil
}

func (s *steps) Commit(_ context.Context, c stream.Checkpoint) error {
	name := fmt.Sprint("commit ", c.Offsets()[0])
	if c.HasIntent() {
		name = "intend"
	}
	err := s.step(name)
	if err == nil {
		s.committed = c
	}
	return err
}

func (s *steps) Send(context.Context, []*stream.Event) error { return s.step("dead letters") }

func TestNoStepOfTheProtocolFollowsOneThatFailed(t *testing.T) {
	protocol := []string{"intend", "Apply", "dead letters", "commit 2"}
	for i, failAt := range append(protocol, "none") {
		store, s := storetest.NewMemory(), &steps{failAt: failAt, committed: stream.Checkpoint{TopicID: "id", Partitions: make([]stream.Partition, 1)}}
		store.Before = func(call string) error {
			if call != "Apply" {
				return nil
			}
			return s.step(call)
		}
		topic := storetest.NewTopic(t, store, "errors.tolerance: all, errors.deadletterqueue.topic.name: dead")
		topic.Insert(1, "a", nil)
		topic.Insert(2, "bad", nil)
		events := topic.Events()
		write := func() error {
			c := NewCommitter(CommitterOptions{
				Sink: topic.Sink, Writer: sink.WriterOptions{Topic: topic.Settings}, Offsets: s, DeadLetters: s, Log: slog.New(slog.DiscardHandler),
				SilentChanges: func(context.Context, []string) []sink.SilentChange { return nil },
			})
			builder, planner, err := c.Begin(t.Context(), s.committed, nil, []int64{2})
			topic.Must(err)
			bad := &stream.Event{Event: *events[1]}
			bad.Fail("VALUE_CONVERTER", errors.New("not JSON"))
			builder.Offer([]*stream.Event{{Event: *events[0]}, bad})
			for outcome := stream.NeedsLookup; outcome == stream.NeedsLookup; {
				outcome, err = builder.Fill(time.Now())
				topic.Must(errors.Join(err, c.Writer().Describe(t.Context(), planner)))
			}
			return c.Write(t.Context(), c.Flush(builder.Seal(time.Now())))
		}
		if err := write(); errors.Is(err, errStep) == (failAt == "none") || !slices.Equal(s.seen, protocol[:i]) {
			t.Fatalf("failing at %s gives %v after %q", failAt, err, s.seen)
		}
		if failAt != "none" { // the next owner finishes it
			s.failAt, s.seen = "", nil
			topic.Must(write())
		}
		if topic.Expect("id, name", "1 a"); !slices.Equal(s.seen, protocol) {
			t.Errorf("after failing at %s, the steps are %q", failAt, s.seen)
		}
	}
}

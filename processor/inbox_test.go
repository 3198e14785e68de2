package processor

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/schema"
)

type pausedPartitions map[int32]bool

func (p pausedPartitions) PauseFetchPartitions(topics map[string][]int32) map[string][]int32 {
	for _, partition := range topics["t"] {
		p[partition] = true
	}
	return nil
}

func (p pausedPartitions) ResumeFetchPartitions(topics map[string][]int32) {
	for _, partition := range topics["t"] {
		delete(p, partition)
	}
}

func newTestInbox(t *testing.T) (*inbox, pausedPartitions) {
	decoders, err := schema.NewDecoders(schema.Options{})
	if err != nil {
		t.Fatal(err)
	}
	paused := pausedPartitions{}
	return newInbox("t", paused, &budget{}, []*Pipeline{NewPipeline(decoders, true), NewPipeline(decoders, true)}), paused
}

func TestAPartitionOverItsBudgetIsPausedUntilHalfIsFree(t *testing.T) {
	in, paused := newTestInbox(t)
	in.receive(t.Context(), kgo.FetchPartition{Partition: 1, Records: []*kgo.Record{{Partition: 1, Value: make([]byte, minPartitionBytes)}}})
	events := in.take().events
	if len(events) != 1 || events[0][0].Err == nil || len(paused) != 1 || !paused[1] {
		t.Fatalf("it has %v, and has paused %v", events, paused)
	}
	if in.release(1, minPartitionBytes/4, false); !paused[1] {
		t.Error("it was resumed with little room")
	}
	if in.release(1, minPartitionBytes/2, false); paused[1] {
		t.Errorf("it is still paused with %d bytes", in.heldBytes())
	}
}

func TestNothingComesAfterAFailedFetch(t *testing.T) {
	in, paused := newTestInbox(t)
	in.receive(t.Context(), kgo.FetchPartition{Err: kerr.OffsetOutOfRange})
	in.take()
	in.receive(t.Context(), kgo.FetchPartition{Records: []*kgo.Record{{Offset: 9}}})
	in.release(0, 0, true)
	if mail := in.take(); len(mail.events) > 0 || !errors.Is(mail.err, kerr.OffsetOutOfRange) || !IsTransient(mail.err) || len(paused) != 2 {
		t.Errorf("it has %+v, and has paused %v", mail, paused)
	}
}

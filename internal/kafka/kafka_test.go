package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestClassify(t *testing.T) {
	for cause, want := range map[error]bool{
		io.EOF: true, context.DeadlineExceeded: true, kerr.NotLeaderForPartition: true, kerr.RebalanceInProgress: true,
		kerr.ProducerFenced: true, kerr.SaslAuthenticationFailed: true, kerr.UnknownServerError: true,
		kerr.MessageTooLarge: false, kerr.RecordListTooLarge: false, kerr.InvalidRecord: false, kerr.InvalidTopicException: false,
		kerr.PolicyViolation: false, kerr.InvalidReplicationFactor: false, kerr.InvalidPartitions: false,
		kerr.TopicAuthorizationFailed: false, kerr.GroupAuthorizationFailed: false, kerr.ClusterAuthorizationFailed: false,
		kerr.TransactionalIDAuthorizationFailed: false, kerr.OffsetOutOfRange: false,
	} {
		wrapped := fmt.Errorf("writing: %w", cause)
		err := Classify(wrapped)
		if errors.Is(err, ErrTransient) != want || !errors.Is(err, cause) || err.Error() != wrapped.Error() {
			t.Errorf("%v: got %v, want transient = %t and the same cause", cause, err, want)
		}
	}
	if err := Classify(nil); err != nil {
		t.Errorf("nil became %v", err)
	}
}

func TestListOffsetsLeavesOutTopicsWithGaps(t *testing.T) {
	list := func(context.Context, ...string) (kadm.ListedOffsets, error) {
		return kadm.ListedOffsets{
			"whole":  {1: {Offset: 7}, 0: {Offset: 3}},
			"broken": {0: {Offset: 1}, 1: {Err: kerr.LeaderNotAvailable}},
		}, nil
	}
	offsets, err := listOffsets(t.Context(), list, []string{"broken", "whole"})
	if want := map[string][]int64{"whole": {3, 7}}; !reflect.DeepEqual(offsets, want) {
		t.Errorf("got %v, want %v", offsets, want)
	}
	if !errors.Is(err, kerr.LeaderNotAvailable) || !errors.Is(err, ErrTransient) {
		t.Errorf("got %v, want the partition's error, as transient", err)
	}
	if offsets, err := listOffsets(t.Context(), list, nil); offsets != nil || err != nil {
		t.Errorf("no topics gave %v, %v", offsets, err)
	}
}

func TestEmptyRangesNeedNoBroker(t *testing.T) {
	ranges := TopicRanges("t", []int64{4, 9, 0}, []int64{4, 2})
	if want := (Ranges{{"t", 0}: {4, 4}, {"t", 1}: {9, 2}}); !reflect.DeepEqual(ranges, want) {
		t.Fatalf("got %v, want %v", ranges, want)
	}
	for record, err := range unreachable.Read(t.Context(), ranges, ReadOptions{}) {
		t.Errorf("got %v, %v", record, err)
	}
}

var unreachable = Cluster{kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("no network") })}

package processor

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/lakesink/lakesink/sink"
)

// passing marks a fault of Kafka's or of the registry's that is retried for as long as it lasts.
type passing struct{ error }

func (p passing) Unwrap() []error { return []error{p.error, sink.ErrPassing} }

// kafkaFault classifies an error from a broker. Only its considered refusals are final.
func kafkaFault(err error) error {
	var code *kerr.Error
	switch {
	case err == nil:
		return nil
	case !errors.As(err, &code), code.Retriable, code == kerr.IllegalGeneration, code == kerr.UnknownMemberID, code == kerr.RebalanceInProgress:
		return passing{err}
	default:
		return err
	}
}

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 30 * time.Second
)

// backoff spaces out the attempts at something that keeps failing.
type backoff struct{ pause time.Duration }

// wait returns false if ctx ended first.
func (b *backoff) wait(ctx context.Context) bool {
	b.pause = min(max(2*b.pause, firstPause), longestPause)
	return sleep(ctx, b.pause/2+rand.N(b.pause/2))
}

func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

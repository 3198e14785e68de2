// Package backoff spaces out the attempts at something that keeps failing.
package backoff

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"
)

// Backoff gives delays that double from Min to Max. Each is cut by up to half at random, so that what failed together
// does not retry together. The zero value goes from 100 ms to 30 s. It is for one goroutine.
type Backoff struct {
	Min, Max time.Duration

	step time.Duration
}

// Next returns the delay before the next attempt.
func (b *Backoff) Next() time.Duration {
	b.step = min(max(2*b.step, cmp.Or(b.Min, 100*time.Millisecond)), cmp.Or(b.Max, 30*time.Second))
	return b.step - rand.N(b.step/2+1)
}

// Wait sleeps for the next delay. It returns false if ctx ended first.
func (b *Backoff) Wait(ctx context.Context) bool { return Sleep(ctx, b.Next()) }

// Reset starts again from Min.
func (b *Backoff) Reset() { b.step = 0 }

// Sleep waits for d. It returns false if ctx ended first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

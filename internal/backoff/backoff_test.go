package backoff

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestDelaysDoubleUpToMax(t *testing.T) {
	b := Backoff{Min: time.Second, Max: 5 * time.Second}
	for range 100 {
		for _, step := range []time.Duration{time.Second, 2 * time.Second, 4 * time.Second, 5 * time.Second, 5 * time.Second} {
			if d := b.Next(); d < step/2 || d > step {
				t.Fatalf("the delay is %s, want %s to %s", d, step/2, step)
			}
		}
		b.Reset()
	}
}

func TestZeroValueHasJitter(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 20 {
		d := new(Backoff).Next()
		if d < 50*time.Millisecond || d > 100*time.Millisecond {
			t.Fatalf("the first delay is %s", d)
		}
		seen[d] = true
	}
	if len(seen) < 2 {
		t.Error("every first delay is the same")
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if !new(Backoff).Wait(ctx) {
			t.Error("a short wait was cut off")
		}
		long := Backoff{Min: time.Hour, Max: time.Hour}
		if long.Wait(ctx) {
			t.Error("a wait outlasted its context")
		}
	})
}

package processor

import (
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/sink"
)

func TestABatchIsDueAtTheNextRoundUnlessItIsPartOfABacklog(t *testing.T) {
	const interval = 30 * time.Second
	round := time.Date(2026, 1, 1, 0, 0, 30, 0, time.UTC)
	began := round.Add(-time.Second)
	for name, c := range map[string]struct {
		age    time.Duration // of its first record
		unread int64
		want   time.Time
	}{
		"a quiet topic":            {time.Second, 0, round},
		"a busy topic":             {time.Second, 100, round},
		"a backlog":                {time.Hour, 100, began.Add(interval)},
		"a backlog that is all in": {time.Hour, 0, round},
	} {
		b := builder{
			merge:  merge{lanes: []lane{{limit: noLimit, end: c.unread}}},
			mirror: &mirror{settings: &config.Topic{FlushInterval: interval}},
			job:    &job{batch: &sink.Batch{}, began: began, first: began.Add(-c.age)},
		}
		if at, timed := b.due(); !timed || !at.Equal(c.want) {
			t.Errorf("%s is due at %v (%t), not at %v", name, at, timed, c.want)
		}
	}
}

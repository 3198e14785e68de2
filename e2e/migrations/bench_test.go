//go:build real

package migrations

import (
	"slices"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/worker"
)

// BenchmarkHeal times a heal in which every row is written anew, from the DDL until the mark is gone. Run it with -benchtime 1x.
func BenchmarkHeal(b *testing.B) {
	const rows = 1_000_000
	for _, way := range []string{bySource, bySignal} {
		b.Run(way, func(b *testing.B) {
			s := newStack(b, 1)
			t := s.addTable(s.databases[0], way, "mirror", rows)
			s.start("2s")
			await := func(holds func(worker.TopicStatus) bool) {
				for !slices.ContainsFunc(s.topics(), holds) {
					time.Sleep(200 * time.Millisecond)
				}
			}
			await(func(status worker.TopicStatus) bool { return status.Events >= rows })
			for heals := int64(1); b.Loop(); heals++ {
				s.must(t.migrate(b.Context(), kind{postgres: "ALTER TABLE {t} ADD {new} uuid DEFAULT gen_random_uuid()"}))
				await(func(status worker.TopicStatus) bool { return status.Heals >= heals && status.Incomplete == "" })
			}
			s.awaitEqual()
			b.Log(s.summary())
		})
	}
}

package processor

import (
	"testing"
	"time"
)

func TestTopicConfig(t *testing.T) {
	for name, c := range map[string]struct {
		config          topicConfig
		retention, life time.Duration // life is 0 unless it is compacted
	}{
		"deleted":      {topicConfig{"cleanup.policy": "delete", "retention.ms": "60000", "delete.retention.ms": "1000"}, time.Minute, 0},
		"compacted":    {topicConfig{"cleanup.policy": "compact", "retention.ms": "60000", "delete.retention.ms": "1000"}, 0, time.Second},
		"for good":     {topicConfig{"cleanup.policy": "compact,delete", "retention.ms": "9223372036854775807", "delete.retention.ms": "9223372036854775807"}, 0, 0},
		"not readable": {nil, 0, 24 * time.Hour},
	} {
		compacted, life := c.config.compaction()
		if c.config.retention() != c.retention || compacted != (c.life > 0) || compacted && life != c.life {
			t.Errorf("%s: retention %v, compacted %t for %v", name, c.config.retention(), compacted, life)
		}
	}
}

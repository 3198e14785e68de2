//go:build real

package e2e

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/processor"
)

func TestABrokerThatIsDownIsWaitedFor(t *testing.T) {
	f := newFixture(t)
	s := f.source("t", 2, "id int32")
	s.Insert(1)
	f.send(s)
	p := f.start("run", "-c", f.config(quickSession(nil)))
	f.eventually(func() error { return mentions(p.output(), "flushed") })

	env.RealKafka.Close()
	f.eventually(func() error { return mentions(p.status(s.Topic).Error, env.Brokers[0]) })
	f.must(env.RealKafka.Start(f.Context()))
	s.Insert(4)
	f.send(s)
	f.await("SELECT * FROM $t", "1", "4")
	p.awaitState(s.Topic, processor.Running)
	f.eventually(func() error {
		if status := p.status(s.Topic); status.Error != "" {
			return fmt.Errorf("%+v", status)
		}
		return nil
	})
	p.stop()
}

func TestAPartitionWhoseLastRecordsAreCompactedAway(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Topic += "_compacted"
	configs := map[string]*string{}
	for key, value := range map[string]string{"cleanup.policy": "compact", "max.compaction.lag.ms": "100", "delete.retention.ms": "0"} {
		configs[key] = &value
	}
	_, err := f.admin().CreateTopic(f.Context(), 1, 1, configs, s.Topic)
	f.must(err)
	s.Insert(1)
	s.Insert(2)
	s.Delete(2)
	f.send(s)

	f.eventually(func() error {
		client := f.kafka(kgo.ConsumeTopics(s.Topic))
		defer client.Close()
		return mentions(fmt.Sprint(client.PollFetches(f.Context()).NumRecords(), " left"), "1 left")
	})
	f.runOnce(f.config(nil))
	f.expect("SELECT * FROM $t_compacted", "1")
}

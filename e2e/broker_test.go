//go:build real

package e2e

import (
	"fmt"
	"testing"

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

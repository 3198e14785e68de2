package e2e

import (
	"fmt"
	"testing"

	"github.com/lakesink/lakesink/testenv/recording"
)

func TestRecordingsEqualTheirOracles(t *testing.T) {
	for _, name := range recording.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			r := f.replay(name)
			f.runOnce(f.config(f.recordingSettings(name)))
			f.must(f.compare(r, ""))
		})
	}
}

// recordingSettings are what a user would have to set for a recording.
func (f *fixture) recordingSettings(name string) settings {
	switch name {
	case "pg-avro":
		return settings{"value.converter.schema.registry.url": env.RegistryURL}
	case "pg-schemaless":
		return settings{"column.types": "born:DATE, amount:DECIMAL(12,2), paid_at:TIMESTAMP, booked_at:TIMESTAMP_NTZ, cutoff:TIME"}
	}
	return nil
}

func TestALiveRunFollowsItsTopicsAndStopsCleanly(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	r := f.load("pg-key-moves")
	f.createTopics(r.Partitions)
	half := len(r.Records) / 2
	f.produce(r.Records[:half]...)
	p := f.start("run", "-c", f.config(nil))
	f.eventually(func() error {
		rows, err := env.Workspace.Query(f.Context(), "SELECT 1 FROM "+f.table("documents")+" LIMIT 1")
		if err == nil && len(rows) == 0 {
			err = fmt.Errorf("%s has no rows", f.table("documents"))
		}
		return err
	})
	f.produce(r.Records[half:]...)
	f.eventually(func() error { return f.compare(r, "") })
	p.stop()
}

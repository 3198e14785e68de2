package e2e

import (
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// plainConnection is a record of format 1 with a secret, as a worker without a key wrote it.
func plainConnection(token string) *kgo.Record {
	return &kgo.Record{Key: []byte("connection/lake"), Value: fmt.Appendf(nil, `{"lakesink":1,"settings":{"databricks.token":%q}}`, token)}
}

// topicText returns the values that a topic of one partition holds now, a line for each, and the last of each key.
func (f *fixture) topicText(topic string) (all string, last map[string]string) {
	f.Helper()
	ends, err := f.admin().ListEndOffsets(f.Context(), topic)
	f.must(err)
	client := f.kafka(kgo.ConsumeTopics(topic))
	defer client.Close()
	var text strings.Builder
	last = map[string]string{}
	for next := int64(0); next < ends[topic][0].Offset; {
		fetches := client.PollFetches(f.Context())
		f.must(fetches.Err())
		for r := range fetches.RecordsAll() {
			fmt.Fprintf(&text, "%s\n", r.Value)
			next, last[string(r.Key)] = r.Offset+1, string(r.Value)
		}
	}
	return text.String(), last
}

func (f *fixture) writeConfigTopic(cleanup string, records ...*kgo.Record) {
	f.Helper()
	topic := f.name + ".config"
	_, err := f.admin().CreateTopic(f.Context(), 1, 1, map[string]*string{"cleanup.policy": &cleanup}, topic)
	f.must(err)
	f.must(f.kafka(kgo.DefaultProduceTopic(topic)).ProduceSync(f.Context(), records...).FirstErr())
}

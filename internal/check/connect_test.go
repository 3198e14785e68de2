package check

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/internal/policy"
)

func properties(text string) map[string]string {
	config := map[string]string{}
	for _, line := range strings.Fields(text) {
		key, value, _ := strings.Cut(line, "=")
		config[key] = value
	}
	return config
}

func TestDebeziumsSettings(t *testing.T) {
	sound := properties(`connector.class=io.debezium.connector.postgresql.PostgresConnector topic.prefix=p skipped.operations=none
		value.converter=org.apache.kafka.connect.json.JsonConverter value.converter.replace.null.with.default=false
		interval.handling.mode=string include.unknown.datatypes=true event.converting.failure.handling.mode=fail
		include.schema.changes=false publish.via.partition.root=true heartbeat.interval.ms=1000 signal.enabled.channels=source,kafka signal.data.collection=d.signals
		signal.kafka.bootstrap.servers=${env:BROKERS} notification.enabled.channels=log,sink notification.sink.topic.name=p-signal`)
	// Each want is a level, and the end of its text.
	for changes, want := range map[string][]string{
		"":                            {"ok lose data"},
		"skipped.operations=":         {"warn skipped.operations=none"},
		"skipped.operations=${env:X}": {"unsure none is safe"},
		"skipped.operations= include.schema.changes= connector.class=SqlServerConnector": {"ok lose data"},
		"connector.class=io.debezium.connector.mariadb.MariaDbConnector slot.drop.on.stop=true include.schema.changes=": {
			"warn bigint.unsigned.handling.mode=precise", "note enable.time.adjuster=false", "note allow.schema.changes=true",
		},
		"snapshot.mode=NO_DATA binary.handling.mode=base64": {"warn snapshot.mode=initial", "warn binary.handling.mode=bytes"},
		"value.converter=": {"unsure value.converter.replace.null.with.default=false"},
		"key.converter=io.confluent.connect.avro.AvroConverter":   {"warn key.converter.ignore.default.for.nullables=true"},
		"column.mask.hash.SHA-256.with.salt.hidden=public.t.card": {"warn the cause is column.mask.*"},
		"unavailable.value.placeholder=hidden":                    {"warn =__debezium_unavailable_value"},
		"transforms=a,b transforms.b.type=io.debezium.transforms.ExtractNewRecordState transforms.b.delete.tombstone.handling.mode=drop": {
			"warn transforms.b.replace.null.with.default=false", "warn transforms.b.delete.tombstone.handling.mode=rewrite",
		},
		"signal.enabled.channels= signal.kafka.topic=hidden":                   {"FAIL channels=source,kafka", "FAIL signal.kafka.topic=p-signal"},
		"notification.enabled.channels=log":                                    {"FAIL notification.enabled.channels=sink"},
		"signal.data.collection=":                                              {"FAIL signal.data.collection=<schema.table>"},
		"signal.data.collection=s.t":                                           {"warn leave it out of the topics"},
		"signal.data.collection= signal.enabled.channels=kafka read.only=true": {"note heartbeat.action.query=<an UPDATE of a captured table>"},
	} {
		d := &debezium{config: maps.Clone(sound)}
		maps.Copy(d.config, properties(changes))
		settings := &policy.Topic{Heal: policy.Heal{SignalTopic: "p-signal"}}
		findings := d.check([]*topic{{name: "p.s.t", settings: settings}, {name: "p.s.u", settings: settings}}).findings
		if !slices.EqualFunc(findings, want, func(f *Finding, want string) bool {
			l, end, _ := strings.Cut(want, " ")
			return f.Level == level(l) && strings.HasSuffix(f.Text, end) && !strings.Contains(f.Text, "hidden")
		}) {
			t.Errorf("%s: want %q", changes, want)
			for _, f := range findings {
				t.Log(f.Level, f.Text)
			}
		}
	}
}

func TestSignalTopics(t *testing.T) {
	const read, write = 1 << kmsg.ACLOperationRead, 1 << kmsg.ACLOperationWrite
	for i, c := range []struct {
		notifications string
		code          int16
		allowed       int32
		partitions    int
		want          level
	}{
		{"signals", 0, read | write, 1, passed},
		{"signals", 0, read | write, 3, warned},
		{"signals", 0, read, 1, failed},
		{"signals", 0, write, 1, failed},
		{"other", 0, write, 1, passed},
		{"other", kerr.UnknownTopicOrPartition.Code, 0, 0, failed},
	} {
		m := kmsg.MetadataResponseTopic{
			Topic: new("signals"), ErrorCode: c.code, AuthorizedOperations: c.allowed,
			Partitions: make([]kmsg.MetadataResponseTopicPartition, c.partitions),
		}
		if got, text := judgeSignalTopic(m, "signals", c.notifications); got != c.want {
			t.Errorf("case %d: %s%s, want %s", i, got, text, c.want)
		}
	}
}

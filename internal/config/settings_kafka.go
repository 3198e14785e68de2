package config

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/kafka"
)

// kafkaDraft is the settings that reach the brokers.
type kafkaDraft struct {
	brokers  []string
	clientID string
	protocol string
	codec    string
	tls      tlsDraft
	sasl     saslDraft
}

// readKafka returns a connector that has only the Kafka settings.
func readKafka(p *parser, name string, start entry) *Connector {
	k, c := &kafkaDraft{}, &Connector{Name: name}
	p.apply(k.section(c))
	k.finish(p, c, start, nil)
	return c
}

func (k *kafkaDraft) section(c *Connector) section {
	const intro = "These may also have Connect's prefixes `consumer.` and `consumer.override.`. " +
		"One set serves reading, committing and dead letters, so copies under `producer.` and `admin.` are ignored, " +
		"but for `compression.type`."
	return section{"Kafka", kafkaScope, intro, slices.Concat([]setting{
		{"bootstrap.servers", each("list", k.addBroker), "", "Required. Brokers, as `host:port`."},
		{"client.id", text(&k.clientID), "", "The default is `lakesink-<name>`."},
		{"consumer.override.group.id", text(&c.Group), "", "The consumer group, if not `connect-<name>`."},
		{"consumer.override.session.timeout.ms", milliseconds(&c.SessionTimeout), "45000",
			"How long a silent worker keeps its topics before another takes them."},
		{"security.protocol", choice(&k.protocol, "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"), "PLAINTEXT",
			"Whether to use TLS, SASL or both."},
		{"compression.type", choice(&k.codec, "none", "gzip", "snappy", "lz4", "zstd"), "",
			"For all that lakesink produces; it may have the prefix `producer.` or `producer.override.`. " +
				"The default is `none` for Azure Event Hubs, and otherwise `snappy`, or `gzip` in the workers' own topics."},
	}, k.sasl.settings(), k.tls.settings())}
}

func (k *kafkaDraft) addBroker(address string) error {
	// Kafka's own client allows a listener's name in front, and ignores it.
	if _, rest, ok := strings.Cut(address, "://"); ok {
		address = rest
	}
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = parseWhole(port, 1, 65535)
	}
	if err != nil || host == "" || strings.ContainsAny(host, " @") {
		return fmt.Errorf("%q is not of the form host:port", address[strings.LastIndex(address, "@")+1:])
	}
	k.brokers = append(k.brokers, address)
	return nil
}

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

// eventHubs matches a namespace in any of Azure's clouds. Only its dearest tiers take compressed records, and then only in gzip.
// See https://github.com/MicrosoftDocs/azure-docs/pull/123980 and https://github.com/grafana/tempo/issues/7690.
var eventHubs = regexp.MustCompile(`(?i)\.servicebus\.(windows\.net|usgovcloudapi\.net|chinacloudapi\.cn):\d+$`)

func (k *kafkaDraft) finish(p *parser, c *Connector, start entry, others []entry) {
	if len(k.brokers) == 0 && !p.failed["bootstrap.servers"] {
		p.problem(p.at("bootstrap.servers", start), "no Kafka brokers are named: set bootstrap.servers")
	}
	options := []kgo.Opt{kgo.SeedBrokers(k.brokers...), kgo.ClientID(cmp.Or(k.clientID, "lakesink-"+c.Name))}

	if k.codec == "" && slices.ContainsFunc(k.brokers, eventHubs.MatchString) {
		k.codec = "none"
	}
	if codec, ok := codecs[k.codec]; ok {
		options = append(options, kgo.ProducerBatchCompression(codec))
	}
	if strings.HasSuffix(k.protocol, "SSL") {
		options = append(options, kgo.DialTLSConfig(k.tls.build(p, "")))
	} else {
		warnUnused(p, "ssl.", "SSL or SASL_SSL")
	}
	if !strings.HasPrefix(k.protocol, "SASL") {
		warnUnused(p, "sasl.", "SASL_SSL or SASL_PLAINTEXT")
	} else if !p.anyFailed("sasl.") {
		mechanism, err := k.sasl.build()
		p.failure(p.at("sasl.mechanism", p.entries["security.protocol"]), err)
		options = append(options, kgo.SASL(mechanism))
	}
	c.kafka = func() kafka.Cluster { return slices.Clone(options) }

	for _, e := range others {
		if !e.raw.equal(p.entries[e.key].raw) {
			p.warn(e, "is ignored: the consumer's %s serves dead letters too", e.key)
		}
	}
}

func warnUnused(p *parser, prefix, protocols string) {
	if unused := p.under(prefix); len(unused) > 0 && !p.failed["security.protocol"] {
		p.warn(earliest(unused), "has no effect unless security.protocol is %s", protocols)
	}
}

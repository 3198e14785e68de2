package config

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// kafkaDraft is the settings that reach the brokers.
type kafkaDraft struct {
	brokers  []string
	clientID string
	protocol string
	tls      tlsDraft
	sasl     saslDraft
}

func (d *draft) kafkaSettings() section {
	k := &d.kafka
	const intro = "These may also have Connect's prefixes `consumer.` and `consumer.override.`. " +
		"One set serves reading, committing and dead letters, so copies under `producer.` and `admin.` are ignored."
	return section{"Kafka", kafkaScope, intro, slices.Concat([]setting{
		{"bootstrap.servers", each("list", k.addBroker), "", "Required. Brokers, as `host:port`."},
		{"client.id", text(&k.clientID), "", "The default is `lakesink-<name>`."},
		{"consumer.override.group.id", text(&d.connector.Group), "", "The consumer group, if not `connect-<name>`."},
		{"consumer.override.session.timeout.ms", milliseconds(&d.connector.SessionTimeout), "45000",
			"How long a silent worker keeps its topics before another takes them."},
		{"security.protocol", choice(&k.protocol, "PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"), "PLAINTEXT", "Whether to use TLS, SASL or both."},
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

func (d *draft) finishKafka(start entry, others []entry) {
	k := &d.kafka
	if len(k.brokers) == 0 && !d.failed["bootstrap.servers"] {
		d.problem(d.at("bootstrap.servers", start), "no Kafka brokers are named: set bootstrap.servers")
	}
	options := []kgo.Opt{kgo.SeedBrokers(k.brokers...), kgo.ClientID(cmp.Or(k.clientID, "lakesink-"+d.connector.Name))}

	if strings.HasSuffix(k.protocol, "SSL") {
		options = append(options, kgo.DialTLSConfig(k.tls.build(d, "")))
	} else {
		d.warnUnused("ssl.", "SSL or SASL_SSL")
	}
	if !strings.HasPrefix(k.protocol, "SASL") {
		d.warnUnused("sasl.", "SASL_SSL or SASL_PLAINTEXT")
	} else if !d.anyFailed("sasl.") {
		mechanism, err := k.sasl.build()
		d.failure(d.at("sasl.mechanism", d.entries["security.protocol"]), err)
		options = append(options, kgo.SASL(mechanism))
	}
	d.connector.kafka = func() []kgo.Opt { return slices.Clone(options) }

	for _, e := range others {
		if !e.raw.equal(d.entries[e.key].raw) {
			d.warn(e, "is ignored: the consumer's %s serves dead letters too", e.key)
		}
	}
}

func (d *draft) warnUnused(prefix, protocols string) {
	if unused := d.under(prefix); len(unused) > 0 && !d.failed["security.protocol"] {
		d.warn(earliest(unused), "has no effect unless security.protocol is %s", protocols)
	}
}

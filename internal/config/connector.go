package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/internal/staging"
)

// Connector is a set of topics, and the way from them to a workspace. It is safe for concurrent use.
type Connector struct {
	Name   string
	Group  string // the consumer group
	Plugin Plugin

	Workspace     databricks.Config
	Staging       staging.Config
	MaxStatements int // running at once
	LiteralRows   int // rows in a statement, with staging=none

	DeadLetterTopic    string
	DeadLetterReplicas int16 // -1 is the broker's default
	SessionTimeout     time.Duration

	DiffInterval time.Duration // 0 is off
	DiffSource   string        // a name in API.Sources, or empty for the table's own topic

	Export Export // of a source connector

	file     string
	listed   []string
	pattern  *regexp.Regexp
	reserved []string // the workers' own topics
	hiders   []hider

	inputs      inputs // beside those of its file
	needsWrites bool
	fingerprint [sha256.Size]byte
	// The rest holds secrets. Behind functions, they stay out of whatever prints a Connector.
	kafka    func() []kgo.Opt
	entries  func(topic string) map[string]entry
	settings func() map[string]string
}

// KafkaOptions returns the options that reach the brokers: their addresses, the client id, TLS and SASL.
func (c *Connector) KafkaOptions() []kgo.Opt { return c.kafka() }

// Kafka returns the cluster that holds the connector's topics.
func (c *Connector) Kafka() kafka.Cluster { return c.kafka() }

// Listed returns the topics that the setting topics names, or nothing if the connector has a pattern.
func (c *Connector) Listed() []string { return slices.Clone(c.listed) }

// Matches reports whether the connector reads a topic. It never reads its own dead letters, or the workers' topics.
func (c *Connector) Matches(topic string) bool {
	return topic != c.DeadLetterTopic && !slices.Contains(c.reserved, topic) &&
		(slices.Contains(c.listed, topic) || c.pattern != nil && c.pattern.MatchString(topic))
}

// Topic returns a topic's settings, which are the caller's to keep. It fails if the topic's name makes no table
// name, or if the overrides that match it do not go together.
func (c *Connector) Topic(name string) (*Topic, error) {
	r := &report{file: c.file}
	topic := newDraft(c.entries(name), r).buildTopic(name)
	if err := r.err(); err != nil {
		return nil, err
	}
	return topic, nil
}

// Settings returns the connector's settings as they were written, with secrets masked.
func (c *Connector) Settings() map[string]string { return c.settings() }

// Same reports whether both were built from the same settings and secrets.
func (c *Connector) Same(other *Connector) bool { return c.fingerprint == other.fingerprint }

// Stale reports whether a file that a connector from the API refers to has changed since it was built.
func (c *Connector) Stale() bool { return c.inputs.changed() }

func (c *Connector) list(topic string) error {
	if err := checkTopicName(topic); err != nil {
		return fmt.Errorf("%w; a pattern goes in topics.regex", err)
	}
	if !slices.Contains(c.listed, topic) {
		c.listed = append(c.listed, topic)
	}
	return nil
}

// newConnector builds a connector that begins at a line, and reports all that is wrong with it.
func newConnector(l layer, line int, r *report) *Connector {
	plugin := l.plugin()
	for alias, entries := range l.overrides {
		if plugin == Source && !l.sharedGroups[alias] {
			r.problem(earliest(entries), "is for sink connectors only")
		}
	}
	l = l.only(plugin, r)
	d, start := newDraft(l.settings, r), entry{line: line}
	for _, s := range d.sections() {
		if s.scope == connectorScope || s.scope == kafkaScope || s.scope == sourceScope {
			d.apply(s)
		}
	}
	c := &d.connector
	c.file, c.Plugin, c.reserved = r.file, plugin, r.reserved
	c.Group = cmp.Or(c.Group, "connect-"+c.Name)
	if !d.has("name") {
		d.problem(start, "the connector has no name: set name")
	}
	if plugin == Sink {
		d.checkSubscription(start)
	}
	if _, known := r.sources[c.DiffSource]; !known && c.DiffSource != "" {
		d.problem(d.entries["diff.source"], "the worker has no such source: set sources.%s to its URL", c.DiffSource)
	}
	d.finishKafka(start, l.others)
	d.finishWorkspace(start, l.stranger)
	if plugin == Sink {
		d.finishTopics(start, l)
	} else {
		d.finishExport(start)
		c.entries = func(string) map[string]entry { return nil }
	}
	d.checkWrittenTopics()
	w := c.Workspace // a profile may have given its secrets
	c.fingerprint = l.fingerprint(r.inputs, w.Host, w.Warehouse, string(w.Token), w.ClientID, string(w.ClientSecret), string(w.Entra.ClientSecret))
	c.settings = l.masked
	return c
}

func (d *draft) finishTopics(start entry, l layer) {
	c, r := &d.connector, d.report
	// Every topic's settings are checked now, so that no mistake waits for its topic to appear.
	base := newDraft(l.settings, r)
	base.buildTopic("")
	d.finishStaging(start, base.catalog)
	overrides := d.readOverrides(l)
	c.entries = func(topic string) map[string]entry {
		entries := maps.Clone(l.settings)
		for _, o := range overrides {
			if o.topics.MatchString(topic) {
				entries = overlay(entries, o.entries)
			}
		}
		return entries
	}
	for _, topic := range c.listed {
		newDraft(c.entries(topic), r).buildTopic(topic)
	}
}

func (d *draft) checkSubscription(start entry) {
	c := &d.connector
	switch listed, matched := d.has("topics"), d.has("topics.regex"); {
	case listed && matched:
		d.problem(d.entries["topics.regex"], "topics is set too: keep one")
	case !listed && !matched:
		d.problem(start, "the connector has no topics: set topics or topics.regex")
	case listed && len(c.listed) == 0 && !d.failed["topics"]:
		d.problem(d.entries["topics"], "names no topic")
	}
	if slices.Contains(c.listed, c.DeadLetterTopic) {
		d.problem(d.entries["errors.deadletterqueue.topic.name"], "is one of the connector's own topics: name another")
	}
}

// checkWrittenTopics keeps a connector's records out of the workers' topics, where they would be taken for connectors.
func (d *draft) checkWrittenTopics() {
	c := &d.connector
	for _, topic := range slices.DeleteFunc(slices.Clone(c.reserved), func(topic string) bool { return topic == "" }) {
		prefix := c.Export.TopicPrefix
		for setting, collides := range map[string]bool{
			"errors.deadletterqueue.topic.name": topic == c.DeadLetterTopic,
			"offsets.storage.topic":             topic == c.Export.OffsetsTopic,
			"topic.prefix":                      topic == prefix || c.Export.Query == "" && strings.HasPrefix(topic, prefix+".") && strings.Count(topic[len(prefix):], ".") == 2,
		} {
			if collides {
				d.problem(d.at(setting, entry{written: setting}), "would write to %s, which is the workers' own topic: name another", topic)
			}
		}
	}
}

func (d *draft) finishWorkspace(start entry, stranger *entry) {
	w := &d.connector.Workspace
	var err error
	if stranger != nil {
		if *w, err = w.Resolve(); err != nil && !d.anyFailed("databricks.") {
			d.problem(*stranger, "differs from the worker's, so the worker's workspace and credentials are not used: give the connector its own")
			d.failure(entry{}, err)
		}
		return
	}
	_, _ = d.inputs.read(databricks.ProfileFile()) // only to notice when it changes
	if *w, err = w.WithEnvironment(d.profile); err != nil {
		d.failure(d.at("databricks.profile", start), err)
		d.failed["databricks.profile"] = true
	}
	if !d.anyFailed("databricks.") {
		*w, err = w.Resolve()
		d.failure(entry{line: d.at("databricks.host", start).line}, err)
	}
}

func (d *draft) finishStaging(start entry, catalog string) {
	s := &d.connector.Staging
	s.Catalog = catalog
	if s.Kind == "" && d.has("staging.adls.account") {
		s.Kind = staging.ADLS
	}
	s.Kind = cmp.Or(s.Kind, staging.Volume)
	if d.anyFailed("staging") {
		return
	}
	start = d.at("staging", start)
	switch s.Kind {
	case staging.Volume:
		s.Volume = cmp.Or(s.Volume, staging.DefaultVolume(catalog))
		d.failure(start, staging.CheckVolume(s.Volume))
	case staging.ADLS:
		own, shared := &s.Azure.Entra, d.connector.Workspace.Entra
		if own.ClientID == "" && own.ClientSecret == "" {
			own.ClientID, own.ClientSecret = shared.ClientID, shared.ClientSecret
		}
		own.TenantID, own.LoginURL = cmp.Or(own.TenantID, shared.TenantID), shared.LoginURL
		s.Azure.RetryWait = d.connector.Workspace.RetryWait
		d.failure(start, s.Azure.Check())
	case staging.DBFS:
		d.warn(start, "DBFS is legacy, and every user of the workspace can read the rows staged there: prefer a volume")
	case staging.None:
	}
}

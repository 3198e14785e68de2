package config

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/internal/lake"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/internal/staging"
)

// Connector is a set of topics, and the workspace that they are written to. It is safe for concurrent use.
type Connector struct {
	Name   string
	Group  string // the consumer group
	Plugin Plugin

	Workspace     databricks.Config
	Staging       staging.Config
	Lake          lake.Config
	MaxStatements int // running at once
	LiteralRows   int // rows in a statement, with staging=none

	DeadLetterTopic    string
	DeadLetterReplicas int16 // -1 is the broker's default
	SessionTimeout     time.Duration

	StatusTable    catalog.Name  // zero if there is none
	StatusInterval time.Duration // 0 is off

	DiffInterval time.Duration // 0 is off
	DiffSource   string        // a name in API.Sources, or empty for the table's own topic

	Export Export // of a source connector

	file           string
	listed         []string
	isListed       map[string]bool
	pattern        *regexp.Regexp
	reserved       []string // the workers' own topics
	hidingPatterns []hidingPattern
	heals          bool
	signalTopics   []string          // where Debezium is asked for snapshots, and answers
	sources        map[string]Secret // the worker's, without their URLs

	inputs      inputs // beside those of its file
	needsWrites bool
	fingerprint [sha256.Size]byte
	// The rest holds secrets. Behind functions, they stay out of whatever prints a Connector.
	kafka    func() kafka.Cluster
	entries  func(topic string) map[string]entry
	settings func() map[string]string
}

// Kafka returns the cluster that holds the connector's topics: its brokers, the client id, TLS and SASL.
func (c *Connector) Kafka() kafka.Cluster { return c.kafka() }

// Listed returns the topics that the setting topics names, or nothing if the connector has a pattern.
func (c *Connector) Listed() []string { return slices.Clone(c.listed) }

// Matches reports whether the connector reads a topic. It never reads its own dead letters, the workers' topics, or
// those of Debezium's signals.
func (c *Connector) Matches(topic string) bool {
	return topic != c.DeadLetterTopic && !slices.Contains(c.reserved, topic) && !slices.Contains(c.signalTopics, topic) &&
		(c.isListed[topic] || c.pattern != nil && c.pattern.MatchString(topic))
}

// Topic returns a topic's settings, which are the caller's to keep. It fails if the topic's name makes no table
// name, or if the overrides that match it do not go together.
func (c *Connector) Topic(name string) (*policy.Topic, error) {
	r := &report{file: c.file, sources: c.sources}
	d := buildTopic(name, c.entries(name), r)
	if err := r.err(); err != nil {
		return nil, err
	}
	return new(d.topic), nil // a copy, which does not keep the draft alive
}

// Heals reports whether any of the connector's topics has a way to heal.
func (c *Connector) Heals() bool { return c.heals }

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
	if !c.isListed[topic] {
		put(&c.isListed, topic, true)
		c.listed = append(c.listed, topic)
	}
	return nil
}

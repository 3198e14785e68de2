// Package backfill asks Debezium for snapshots of the tables behind some topics, and follows them. It needs Kafka, and no workspace.
package backfill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/signals"
	"github.com/lakesink/lakesink/sink/batch"
)

// Options says what to ask for. The names that it leaves empty come from a topic's events and settings.
type Options struct {
	Topics            []string // each a name or a pattern
	Prefix            string
	Table             string
	SignalTopic       string
	NotificationTopic string
	Blocking          bool
}

// Ask is the request for one source table.
type Ask struct {
	signals.Request
	Topic   string
	Channel signals.Channel
	// Guessed says that only the topic's name stands for the table's.
	Guessed bool

	connector *config.Connector
}

// Plan returns a request for each table behind the topics. It sends none, and fails if any table is not known.
func Plan(ctx context.Context, connectors []*config.Connector, o Options) ([]Ask, error) {
	topics, err := listTopics(ctx, connectors)
	if err == nil {
		topics, err = choose(topics, connectors, o.Topics)
	}
	if err != nil {
		return nil, err
	}
	if o.Table != "" && len(topics) > 1 {
		return nil, fmt.Errorf("--source-table names one table, but there are %d topics", len(topics))
	}
	var asks []Ask
	var failures []error
	for _, t := range topics {
		more, err := o.asksFor(ctx, t)
		failures = append(failures, err)
		for _, a := range more {
			if !slices.ContainsFunc(asks, a.repeats) {
				asks = append(asks, a)
			}
		}
	}
	if err := errors.Join(failures...); err != nil {
		return nil, err
	}
	if len(asks) == 0 {
		return nil, errors.New("those topics are Debezium's own, and have no table")
	}
	return asks, nil
}

func (o Options) asksFor(ctx context.Context, t topic) (asks []Ask, _ error) {
	settings, err := t.connector.Topic(t.name)
	if err != nil {
		return nil, err
	}
	var seen evidence
	if t.exists && (o.Prefix == "" || o.Table == "") {
		if seen, err = readEvidence(ctx, t, settings.Format); err != nil {
			return nil, err
		}
	}
	tables, err := o.tables(t, seen)
	for _, table := range tables {
		asks = append(asks, Ask{
			Request: signals.Request{ID: "backfill-" + batch.NewID(), Table: table, Blocking: o.Blocking},
			Topic:   t.name, Guessed: len(seen.tables) == 0 && o.Table == "", connector: t.connector,
			Channel: signals.Channel{
				Cluster: t.connector.Kafka(), Format: settings.Format,
				Signals:       cmp.Or(o.SignalTopic, settings.Heal.SignalTopic, table.Connector+"-signal"),
				Notifications: cmp.Or(o.NotificationTopic, settings.Heal.NotificationTopic),
			},
		})
	}
	return asks, err
}

func (a Ask) sharesChannel(b Ask) bool {
	return a.connector == b.connector && a.Table.Connector == b.Table.Connector &&
		a.Channel.Signals == b.Channel.Signals && a.Channel.Notifications == b.Channel.Notifications
}

func (a Ask) repeats(b Ask) bool {
	return a.sharesChannel(b) && slices.Equal(a.Table.Parts, b.Table.Parts)
}

// byChannel groups the requests that one Debezium connector is to take.
func byChannel(asks []Ask) (groups [][]Ask) {
	for _, a := range asks {
		if i := slices.IndexFunc(groups, func(group []Ask) bool { return a.sharesChannel(group[0]) }); i >= 0 {
			groups[i] = append(groups[i], a)
		} else {
			groups = append(groups, []Ask{a})
		}
	}
	return groups
}

// Send writes the requests, and calls sent for each that is durable.
func Send(ctx context.Context, asks []Ask, sent func(Ask)) error {
	for _, group := range byChannel(asks) {
		var requests []signals.Request
		for _, a := range group {
			requests = append(requests, a.Request)
		}
		if err := signals.Send(ctx, group[0].Channel.Cluster, group[0].Channel.Signals, requests...); err != nil {
			return err
		}
		for _, a := range group {
			sent(a)
		}
	}
	return nil
}

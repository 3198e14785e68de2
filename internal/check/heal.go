package check

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// sourceTimeout bounds each question to a source database.
const sourceTimeout = 20 * time.Second

// checkSignals looks at each pair of a signal topic and a notification topic once.
func (k *cluster) checkSignals(ctx context.Context, topics []*topic) {
	usable := map[[2]string]bool{}
	for _, t := range topics {
		if t.settings == nil || t.settings.Heal.SignalTopic == "" {
			continue
		}
		pair := [2]string{t.settings.Heal.SignalTopic, notificationTopic(t.settings.Heal)}
		if _, seen := usable[pair]; !seen {
			usable[pair] = k.checkSignalTopics(ctx, pair[0], pair[1])
		}
		t.maySignal = usable[pair]
	}
}

func notificationTopic(h policy.Heal) string { return cmp.Or(h.NotificationTopic, h.SignalTopic) }

func (k *cluster) checkSignalTopics(ctx context.Context, signals, notifications string) (usable bool) {
	metadata, err := k.metadata(ctx, slices.Compact([]string{signals, notifications})...)
	if err != nil {
		k.report.add(failed, "signals", "%s: the brokers did not answer: %v", signals, err)
		return false
	}
	usable = true
	for _, m := range metadata.Topics {
		l, text := judgeSignalTopic(m, signals, notifications)
		k.report.add(l, "signals", "%s%s", *m.Topic, text)
		usable = usable && l != failed
	}
	return usable
}

// judgeSignalTopic returns what to say after the name of one of the two topics, which may be both.
func judgeSignalTopic(m kmsg.MetadataResponseTopic, signals, notifications string) (level, string) {
	written, read := *m.Topic == signals, *m.Topic == notifications
	switch err := kerr.ErrorForCode(m.ErrorCode); {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return failed, " does not exist; create it with one partition, or correct heal.signal.topic or heal.notification.topic"
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return failed, " is closed to this Kafka user; allow it Write on the signal topic, and Read on the notification topic"
	case err != nil:
		return failed, ": " + err.Error()
	case written && forbids(m.AuthorizedOperations, kmsg.ACLOperationWrite):
		return failed, " is closed to this Kafka user; allow it Write on the topic"
	case read && forbids(m.AuthorizedOperations, kmsg.ACLOperationRead):
		return failed, " is closed to this Kafka user; allow it Read on the topic"
	case written && len(m.Partitions) > 1:
		return warned, " has " + count(len(m.Partitions), "partition") + ", and Debezium reads only the first; create it again with one"
	default:
		return passed, ""
	}
}

// healCheck says whether each table of a connector can heal, and how.
type healCheck struct {
	urls      map[string]config.Secret // of the worker's sources; nil if they are not known
	reachable map[string]bool
	report    *section // the connector's
}

func checkHealing(ctx context.Context, urls map[string]config.Secret, topics []*topic, report *section) {
	topics = slices.DeleteFunc(slices.Clone(topics), func(t *topic) bool { return t.settings == nil || t.rowless() })
	if len(topics) > 0 && !slices.ContainsFunc(topics, func(t *topic) bool { return t.settings.Heal.On() }) {
		report.add(noted, "healing", "off, so an incomplete table waits for an operator; set heal.source or heal.signal.topic")
		return
	}
	h := healCheck{urls, map[string]bool{}, report}
	for _, t := range topics {
		h.check(ctx, t)
	}
}

func (h healCheck) check(ctx context.Context, t *topic) {
	const subject = "healing"
	heal := t.settings.Heal
	switch {
	case t.settings.Mode == policy.Append:
		t.report.add(noted, subject, "none: an append table never heals, as no source has its past changes")
		return
	case !heal.On():
		t.report.add(noted, subject, "off for this topic")
		return
	}
	var ways []string
	if heal.Source != "" && h.hasTable(ctx, t) {
		ways = append(ways, "from the source "+heal.Source)
	}
	keyless := slices.ContainsFunc(t.events, func(e *batch.Event) bool { return e.Row != nil && e.Key == nil })
	if t.maySignal && !keyless {
		ways = append(ways, "by signals on "+heal.SignalTopic)
	}
	switch {
	case len(ways) > 0:
		t.report.add(passed, subject, "%s", strings.Join(ways, ", and "))
	case keyless && heal.Source == "":
		t.report.add(warned, subject, "none: Debezium's incremental snapshots need a key; set heal.source")
	default:
		t.report.add(unknown, subject, "no way to heal has passed its check")
	}
}

func (h healCheck) hasTable(ctx context.Context, t *topic) bool {
	source := t.settings.Heal.Source
	if _, seen := h.reachable[source]; !seen {
		h.reachable[source] = h.reach(ctx, source)
	}
	if !h.reachable[source] {
		return false
	}
	for _, table := range sourceTables(t) {
		ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
		_, err := diff.Describe(ctx, diff.Side{URL: string(h.urls[source]), Table: table})
		cancel()
		if err != nil {
			t.report.add(warned, "healing", "the source %s: %v", source, err)
			return false
		}
	}
	return true
}

func (h healCheck) reach(ctx context.Context, source string) bool {
	switch {
	case h.urls == nil:
		h.report.add(unknown, "source", "%s is checked only by lakesink check", source)
		return false
	case h.urls[source] == "":
		h.report.add(failed, "source", "the worker has no source %s; set sources.%[1]s to its URL", source)
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	if _, err := diff.Tables(ctx, diff.Side{URL: string(h.urls[source])}, ""); err != nil {
		h.report.add(failed, "source", "%s cannot be read: %v; check sources.%[1]s", source, err)
		return false
	}
	h.report.add(passed, "source", "%s", source)
	return true
}

// sourceTables names the tables that a topic's sample comes from, or else the one that its name ends with.
func sourceTables(t *topic) (tables []string) {
	name := func(parts ...string) string {
		parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
		for i, part := range parts {
			parts[i] = `"` + strings.ReplaceAll(part, `"`, `""`) + `"`
		}
		return strings.Join(parts, ".")
	}
	for _, e := range t.events {
		if s := e.Source; s.Table != "" && e.Op != schema.Tombstone {
			tables = append(tables, name(cmp.Or(s.Schema, s.Database), s.Table))
		}
	}
	if words := strings.Split(t.name, "."); len(tables) == 0 {
		return []string{name(words[max(0, len(words)-2):]...)}
	}
	return slices.Compact(slices.Sorted(slices.Values(tables)))
}

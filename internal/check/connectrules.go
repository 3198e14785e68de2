package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/policy"
)

// settingRule is a setting of a Debezium connector that can lose data or prevent healing.
type settingRule struct {
	level   level
	subject string
	engines string // those that it applies to; empty means all

	key      string // ending in *, it stands for any setting that begins so
	fallback string // Debezium's default
	bad      func(value string) bool
	set      string // the value to set; empty means that the setting must go
	why      string
}

const (
	postgres = "postgres"
	binlog   = "mysql mariadb"
)

func oneOf(values ...string) func(string) bool {
	return func(value string) bool { return slices.Contains(values, strings.ToLower(value)) }
}

func otherThan(want string) func(string) bool {
	return func(value string) bool { return value != want }
}

func isSet(value string) bool { return value != "" }

func items(list string) []string { return strings.Fields(strings.ReplaceAll(list, ",", " ")) }

func lists(words ...string) func(string) bool {
	return func(list string) bool { return slices.ContainsFunc(items(list), oneOf(words...)) }
}

func lacks(word string) func(string) bool {
	return func(list string) bool { return !lists(word)(list) }
}

var skips = oneOf("warn", "skip", "ignore")

var lossRules = []settingRule{
	{warned, "operations", "", "skipped.operations", "t", lists("c", "u", "d"), "none", "inserts, updates or deletes are not sent"},
	{warned, "truncates", "postgres mysql mariadb oracle", "skipped.operations", "t", lists("t"), "none",
		"truncates are not sent, so the tables keep the rows"},
	{warned, "snapshot", "", "snapshot.mode", "initial", oneOf("no_data", "never", "schema_only", "recovery", "schema_only_recovery"),
		"initial", "rows from before the connector's first start are not sent"},
	{warned, "snapshot", "", "snapshot.mode", "initial", oneOf("initial_only"), "initial", "changes after the snapshot are not sent"},
	{unknown, "snapshot", "", "snapshot.mode", "initial", oneOf("custom", "configuration_based"), "initial",
		"rows from before the connector's first start may not be sent"},
	{noted, "snapshot", "", "snapshot.select.statement.overrides", "", isSet, "", "a snapshot may have only some of a table's rows"},
	{noted, "snapshot", "", "snapshot.include.collection.list", "", isSet, "", "a snapshot may leave tables out"},
	{warned, "slot", postgres, "slot.drop.on.stop", "false", oneOf("true"), "false", "changes are lost while the connector is stopped"},

	{warned, "decimals", "", "decimal.handling.mode", "precise", oneOf("double"), "precise", "decimals keep only about 15 digits"},
	{warned, "unsigned", binlog, "bigint.unsigned.handling.mode", "long", oneOf("long"), "precise",
		"BIGINT UNSIGNED values of 2^63 and above arrive negative"},
	{warned, "times", "", "time.precision.mode", "", oneOf("connect"), "", "times are cut to milliseconds"},
	{noted, "years", binlog, "enable.time.adjuster", "true", oneOf("true"), "false", "the years 0 to 99 arrive as 1970 to 2069"},
	{noted, "intervals", postgres, "interval.handling.mode", "numeric", oneOf("numeric"), "string",
		"an interval's months arrive as an average number of days"},
	{warned, "large values", postgres, "binary.handling.mode", "bytes", oneOf("base64", "base64-url-safe"), "bytes",
		"a large bytea that an update leaves alone arrives as NULL"},
	{noted, "unknown types", postgres, "include.unknown.datatypes", "false", oneOf("false"), "true",
		"a column of a type that Debezium does not know is left out"},
	{warned, "cut values", "", "column.truncate.to.*", "", isSet, "", "text is cut short, and differs from the source's"},
	{warned, "masks", "", "column.mask.*", "", isSet, "",
		"values are masked where lakesink cannot know of it, so a repair from the source writes them unmasked; " +
			"use lakesink's column.hash or column.redact too"},

	{warned, "errors", "", "errors.tolerance", "none", oneOf("all"), "none", "a record that cannot be converted or sent is dropped"},
	{warned, "errors", "", "event.processing.failure.handling.mode", "fail", skips, "fail", "an event that cannot be processed is dropped"},
	{noted, "errors", "", "event.converting.failure.handling.mode", "warn", skips, "fail",
		"a value that cannot be converted, such as a numeric NaN, arrives as NULL"},
	{warned, "errors", binlog, "event.deserialization.failure.handling.mode", "fail", skips, "fail",
		"a binlog event that cannot be read is dropped"},
	{warned, "errors", binlog, "inconsistent.schema.handling.mode", "fail", skips, "fail",
		"the changes of a table whose schema is not known are dropped"},
	{warned, "errors", "", "schema.history.internal.skip.unparseable.ddl", "false", oneOf("true"), "false",
		"after DDL that cannot be parsed, values may arrive in the wrong columns"},

	{warned, "migrations", "mysql mariadb oracle sqlserver", "include.schema.changes", "true", oneOf("false"), "true",
		"lakesink does not hear of renamed columns or dropped tables"},
	{warned, "no runId", "", "extended.headers.enabled", "true", oneOf("false"), "true",
		"changes that are sent again after a restart cannot be told from new ones"},
	{noted, "partitions", postgres, "publish.via.partition.root", "false", oneOf("false"), "true",
		"each partition of a table has its own topic, unless the publication has publish_via_partition_root"},
}

// settingRules returns the rules for a connector that writes a topic. keepsNull says that some record has shown a NULL
// where there is a default.
func settingRules(d *debezium, t *topic, keepsNull bool) []settingRule {
	const standard = "__debezium_unavailable_value"
	ours := cmp.Or(t.settings.Format.Placeholder, standard)
	placeholder := settingRule{warned, "placeholder", "", "unavailable.value.placeholder", standard, otherThan(ours), ours,
		"it is not lakesink's unavailable.value.placeholder, so it would be stored in place of unchanged values"}
	return slices.Concat(converterRules(d, t, keepsNull), flatteningRules(d), lossRules, []settingRule{placeholder}, healingRules(d, t.settings))
}

const nullsReplaced = "a NULL in a column with a default arrives as that default"

// converterRules allow for Connect ignoring a connector's converter settings unless it names the converter too.
func converterRules(d *debezium, t *topic, keepsNull bool) (rules []settingRule) {
	for _, side := range []string{"key.converter", "value.converter"} {
		switch class := d.config[side]; {
		case strings.HasSuffix(class, ".JsonConverter") || class == "JsonConverter" || class == "Json":
			rules = append(rules,
				settingRule{warned, "defaults", "", side + ".replace.null.with.default", "true", oneOf("true"), "false", nullsReplaced})
		case strings.HasPrefix(class, "io.confluent.") || strings.HasSuffix(class, "AvroConverter"):
			rules = append(rules,
				settingRule{warned, "defaults", "", side + ".ignore.default.for.nullables", "false", oneOf("false"), "true", nullsReplaced})
		}
	}
	if d.config["value.converter"] != "" || keepsNull {
		return rules
	}
	key, value := "replace.null.with.default", "false"
	if t.registryUsed {
		key, value = "ignore.default.for.nullables", "true"
	}
	return append(rules, settingRule{unknown, "defaults", "", "value.converter." + key, "", func(string) bool { return true }, value,
		"it uses the Connect worker's converter, whose settings the API does not show; unless they say otherwise, " + nullsReplaced})
}

func flatteningRules(d *debezium) (rules []settingRule) {
	for _, alias := range items(d.config["transforms"]) {
		if its := "transforms." + alias + "."; strings.HasSuffix(d.config[its+"type"], "ExtractNewRecordState") {
			rules = append(rules,
				settingRule{warned, "defaults", "", its + "replace.null.with.default", "true", oneOf("true"), "false", nullsReplaced},
				settingRule{warned, "deletes", "", its + "delete.tombstone.handling.mode", "", oneOf("drop"), "rewrite", "deletes are dropped"},
				settingRule{warned, "deletes", "", its + "delete.handling.mode", "", oneOf("drop"), "rewrite", "deletes may be dropped"})
		}
	}
	return rules
}

func healingRules(d *debezium, t *policy.Topic) (rules []settingRule) {
	if t.Mode == policy.Append || !t.Heal.On() {
		return nil
	}
	rules = append(rules, settingRule{warned, "heartbeats", "", "heartbeat.interval.ms", "0", oneOf("0"), "10000",
		"a quiet source does not show that Debezium has caught up"})
	readOnly := strings.EqualFold(d.config["read.only"], "true")
	if t.Heal.Source != "" || readOnly {
		rules = append(rules, settingRule{noted, "heartbeats", "postgres mysql mariadb", "heartbeat.action.query", "", oneOf(""),
			"<an UPDATE of a captured table>", "healing may wait for the next change to a quiet source"})
	}
	if t.Heal.SignalTopic == "" {
		return rules
	}
	signals, notifications := t.Heal.SignalTopic, notificationTopic(t.Heal)
	const unheard, unanswered = "lakesink's signals are not read", "lakesink does not hear that a snapshot has finished"
	rules = append(rules, []settingRule{
		{failed, "signals", "", "signal.enabled.channels", "source", lacks("kafka"), "source,kafka", unheard},
		{failed, "signals", "", "signal.kafka.topic", d.prefix() + "-signal", otherThan(signals), signals, unheard},
		{failed, "signals", "", "signal.kafka.bootstrap.servers", "", oneOf(""), "<the brokers>", unheard},
		{warned, "signals", "", "signal.kafka.groupId", "", func(string) bool { return d.sharesSignals }, "<a name of its own>",
			"another connector reads the signal topic in the same group, so a signal can be missed after a restart"},
		{failed, "notifications", "", "notification.enabled.channels", "", lacks("sink"), "sink", unanswered},
		{failed, "notifications", "", "notification.sink.topic.name", "", otherThan(notifications), notifications, unanswered},
		{noted, "migrations", binlog, "incremental.snapshot.allow.schema.changes", "false", oneOf("false"), "true",
			"DDL during an incremental snapshot can fail it"},
		// Debezium 3.7 then sends a schema change that has no database, which fails.
		{noted, "migrations", postgres, "include.schema.changes", "true", oneOf("true"), "false",
			"a table that was renamed gets no snapshot before its next change"},
	}...)
	if readOnly {
		return rules
	}
	const noTable = "an incremental snapshot needs a signal table, unless read.only=true"
	return append(rules,
		settingRule{failed, "signal table", "", "signal.data.collection", "", oneOf(""), "<schema.table>", noTable},
		settingRule{failed, "signal table", "", "signal.enabled.channels", "source", lacks("source"), "source,kafka", noTable})
}

// judge returns what to say of a connector's setting, if anything. It never quotes the connector's value.
func (r settingRule) judge(d *debezium) (level, string) {
	value := cmp.Or(strings.TrimSpace(d.config[r.key]), r.fallback)
	if start, isPattern := strings.CutSuffix(r.key, "*"); isPattern {
		for key := range d.config {
			if strings.HasPrefix(key, start) {
				value = cmp.Or(value, d.config[key])
			}
		}
	}
	switch {
	case r.engines != "" && !slices.Contains(strings.Fields(r.engines), d.engine()):
		return "", ""
	case strings.Contains(value, "${") && !strings.HasPrefix(r.set, "<") && r.set != "":
		return unknown, fmt.Sprintf("%s comes from a config provider, and the API does not show it; %s is safe", r.key, r.set)
	case !r.bad(value):
		return "", ""
	case r.set == "":
		return r.level, fmt.Sprintf("%s; the cause is %s", r.why, r.key)
	default:
		return r.level, fmt.Sprintf("%s; set %s=%s", r.why, r.key, r.set)
	}
}

package config

import (
	"path"
	"strings"
)

// ignoredKeys are the keys of Connect and its clients that may stay in a file. A * stands for any text, and a
// client's keys may have any of Connect's prefixes. Those with a warning change what Connect does to the data.
var ignoredKeys = []struct {
	keys    string
	client  bool
	warning string
}{
	{keys: "connector.class connector.plugin.version tasks.max tasks.max.enforce config.action.reload " +
		"header.converter header.converter.* errors.retry.* errors.log.* errors.deadletterqueue.context.headers.enable " +
		"config.providers config.providers.* connector.client.config.override.* plugin.path plugin.discovery " +
		"offset.storage.* status.storage.partitions status.storage.replication.factor offset.flush.* " +
		"rest.advertised.port rest.advertised.listener topic.tracking.* " +
		"*.converter.plugin.version *.converter.auto.register.schemas *.converter.use.latest.version " +
		"*.converter.*.subject.name.strategy *.converter.enhanced.avro.schema.support *.converter.connect.meta.data " +
		"*.converter.schemas.cache.* *.converter.decimal.format *.converter.replace.null.with.default " +
		"*.converter.apicurio.registry.auto-register *.converter.apicurio.registry.find-latest " +
		"*.converter.apicurio.registry.headers.enabled"},
	{client: true, keys: "max.poll.* fetch.* max.partition.fetch.bytes heartbeat.interval.ms request.timeout.ms " +
		"retry.backoff.* reconnect.backoff.* metadata.max.age.ms connections.max.idle.ms client.dns.lookup " +
		"enable.auto.commit acks linger.ms batch.size max.request.size enable.idempotence " +
		"ssl.protocol ssl.enabled.protocols sasl.login.callback.handler.class sasl.client.callback.handler.class"},
	{client: true, keys: "auto.offset.reset", warning: "start.from says where a new topic begins, and offsets.lost what a gap does"},
	{client: true, keys: "isolation.level", warning: "only committed records are read"},
	{client: true, keys: "partition.assignment.strategy group.protocol",
		warning: "each table has one writer, which takes lakesink's own balancer"},
	{keys: "group.id", warning: "a connector's consumer group is connect-<name>, or consumer.override.group.id"},
	{keys: "rest.port rest.host.name", warning: "listeners says where the API is served"},
	{keys: "rest.extension.classes", warning: "rest.auth.password or rest.auth.token guards the API"},
}

// ignored reports whether a key is accepted and does nothing, and what to warn of if that could surprise.
func ignored(key string) (warning string, ok bool) {
	bare := key
	for _, prefix := range []string{"consumer.", "producer.", "admin.", "override."} {
		bare = strings.TrimPrefix(bare, prefix)
	}
	for _, group := range ignoredKeys {
		name := key
		if group.client {
			name = bare
		}
		if matches(group.keys, name) {
			return group.warning, true
		}
	}
	return "", false
}

// matches reports whether a key fits one of some patterns, which have spaces between them.
func matches(patterns, key string) bool {
	for pattern := range strings.FieldsSeq(patterns) {
		if matched, _ := path.Match(pattern, key); matched {
			return true
		}
	}
	return false
}

package config

import (
	"maps"
	"strings"
	"testing"
)

const cluster = worker + "config.storage.topic: lake.config\nsql.after.stream: SELECT '{table}'\n"

func submit(t *testing.T, file string, more map[string]string) (*Connector, error) {
	t.Helper()
	settings := map[string]string{"name": "a", "topics": "t", "overrides": "o", "overrides.o.topics": "t"}
	if more["connector.class"] != "" {
		settings = map[string]string{"name": "a", "export.query": "SELECT 1", "export.mode": "full"}
	}
	maps.Copy(settings, more)
	c, _, err := mustParse(t, "a.yaml", file).Connector(settings)
	return c, err
}

func TestTheAPIGivesNoSQLUnlessWritesAreAllowed(t *testing.T) {
	isolate(t)
	keys := []string{"table.properties.delta.deletedFileRetentionDuration", "table.features.allow"}
	for _, name := range settingNames() {
		if strings.HasPrefix(name, "sql.") {
			keys = append(keys, name)
		}
	}
	for _, key := range keys {
		for _, key := range []string{key, "overrides.o." + key} {
			if _, err := submit(t, cluster, map[string]string{key: "true"}); err == nil || !strings.Contains(err.Error(), key+": can change any table") {
				t.Errorf("%s: got %v", key, err)
			}
			c, err := submit(t, cluster+"rest.allow.writes: true", map[string]string{key: "true"})
			must(t, err)
			equal(t, key, c.NeedsWrites(), true)
		}
	}

	c, err := submit(t, cluster, map[string]string{"table.features.allow": "false", "sql.before.stream": "", "table.change.feed": "true"})
	must(t, err)
	topic, err := c.Topic("t")
	must(t, err)
	equal(t, "the worker's own hook", []any{c.NeedsWrites(), topic.Hooks.AfterStream}, []any{false, "SELECT '{table}'"})
	if _, err := submit(t, cluster, map[string]string{"table.name": "it's"}); err == nil || !strings.Contains(err.Error(), "holds a quote") {
		t.Errorf("a name that ends the string of the worker's hook: got %v", err)
	}
}

func TestNoConnectorWritesToTheWorkersTopics(t *testing.T) {
	isolate(t)
	for _, settings := range []map[string]string{
		{"errors.deadletterqueue.topic.name": "lake.config"},
		{"connector.class": Source.Class, "topic.prefix": "lake.config-status"},
		{"connector.class": Source.Class, "offsets.storage.topic": "lake.config"},
		{"connector.class": Source.Class, "name": "lake.config"},
	} {
		if _, err := submit(t, cluster, settings); err == nil || !strings.Contains(err.Error(), "the workers' own topic") {
			t.Errorf("%v: got %v", settings, err)
		}
	}
}

func TestWrittenSecretsAreToldFromReferences(t *testing.T) {
	// Each value holds a secret where it has a %.
	for key, text := range map[string]string{
		"databricks.token":                                "%",
		"overrides.o.column.hash.key":                     "${env:A}%",
		"consumer.override.sasl.password":                 "%",
		"producer.sasl.jaas.config":                       `M required username="me" tokenauth=true password="%";`,
		"sasl.jaas.config":                                `M required clientId="me" clientSecret='%';`,
		"value.converter.basic.auth.user.info":            "me:%",
		"value.converter.schema.registry.url":             "https://me:%@a, https://b",
		"databricks.proxy.url":                            "http://me:%@proxy:3128",
		"databricks.host":                                 "jdbc:databricks://ws:443;UID=me@example.com;ProxyPWD=%;httpPath=/sql",
		"config.providers.vault.param.token":              "%",
		"overrides.o.key.converter.apicurio.registry.url": "https://me:%@a",
	} {
		written := map[string]string{key: strings.Replace(text, "%", "hush;hush", 1)}
		if strings.HasPrefix(text, "jdbc:") {
			written[key] = strings.Replace(text, "%", "hush", 1)
		}
		equal(t, key, WrittenSecrets(written), []string{key})
		if shown := Masked(written)[key]; strings.Contains(shown, "hush") {
			t.Errorf("%s is shown as %s", key, shown)
		}
		equal(t, key+" by reference", len(WrittenSecrets(map[string]string{key: strings.Replace(text, "%", "${dir:/run/secrets:a}", 1)})), 0)
	}
	equal(t, "no secret", len(WrittenSecrets(map[string]string{
		"databricks.proxy.url": "http://proxy:3128", "sasl.jaas.config": `M required awsRoleArn="arn:aws:iam::1:role/a";`,
		"databricks.token": "", "table.keys": "id", "databricks.oidc.token.file": "/run/token",
	})), 0)
}

func TestAStorageKeyMustBeLong(t *testing.T) {
	isolate(t)
	long := strings.Repeat("k", 32)
	equal(t, "keys", len(mustParse(t, "a.yaml", cluster+"config.storage.key: "+long+", "+long+"2").StorageKeys), 2)
	if _, err := Parse("a.yaml", []byte(cluster+"config.storage.key: "+long+", hush")); err == nil || !strings.Contains(err.Error(), "openssl rand") || strings.Contains(err.Error(), "hush") {
		t.Errorf("got %v", err)
	}
}

//go:build !real

package e2e

import (
	"errors"
	"net/http"
	"os"
	"strings"
	"testing"
)

func TestSecretsAreSealedAndOutlastAWrongKeyAndARotation(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.source("t", 1, "id int32")
	const newKey = "the-new-key-0123456789abcdef0123456789"
	workspace, topic := f.tokenLog(), f.name+".config"
	withKey := func(key any) string {
		return f.config(nil, settings{"config.storage.topic": topic, "config.storage.key": key, "connectors": nil})
	}
	connector := f.connector(settings{"databricks.host": workspace.url, "databricks.warehouse.id": env.Workspace.WarehouseID, "databricks.token": "secret-first"})
	p, api := f.startWorker(withKey(storageKey))
	api.expect("PUT "+f.path("/config"), connector, http.StatusCreated)
	api.expect("PUT /lakesink/v1"+f.path("/credentials"), settings{"databricks.token": "secret-second"}, http.StatusNoContent)
	p.stop()
	before, _ := f.topicText(topic)
	status, _ := f.topicText(topic + "-status")
	if strings.Contains(before+status, "secret-") {
		t.Fatalf("the topics hold:\n%s%s", before, status)
	}

	f.mentions(f.start("run", "-c", withKey(nil), "--once").expectExit(2), "databricks.token", "config.storage.key")
	config := withKey(newKey)
	p, api = f.startWorker(config)
	api.expect("GET "+f.path("/status"), nil, http.StatusOK, "FAILED", "databricks.token: is sealed with a key that this worker lacks")
	api.expect("GET /metrics", nil, http.StatusOK, "\nlakesink_config_invalid 1")
	api.expect("PATCH "+f.path("/config"), settings{"flush.rows": 7}, http.StatusBadRequest, "config.storage.key")
	if after, _ := f.topicText(topic); after != before {
		t.Fatalf("a worker with the wrong key left:\n%s", after)
	}

	f.must(os.Rename(withKey(newKey+","+storageKey), config))
	f.eventually(func() error { return mentions(p.output(), "sealed the secrets") })
	p.stop()
	workspace.forget()
	p, _ = f.startWorker(withKey(newKey))
	f.eventually(func() error { return mentions(workspace.seen(), "secret-second") })
	p.stop()

	// A key that is lost costs only the secrets.
	_, api = f.startWorker(withKey(storageKey))
	api.expect("PUT /lakesink/v1"+f.path("/credentials"), settings{"databricks.token": "secret-third"}, http.StatusNoContent)
	api.await(f.path("/status"), `"id":0,"state":"RUNNING"`)
	api.expect("GET /metrics", nil, http.StatusOK, "\nlakesink_config_invalid 0")
}

func TestWithoutAKeyOnlyReferencesAreTakenAndWithOneOldSecretsAreSealed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	topic := f.name + ".config"
	f.writeConfigTopic("compact", plainConnection(env.Workspace.Token))
	p, api := f.startWorker(f.config(nil, settings{
		"config.storage.topic": topic, "connectors": nil, "config.providers.env.param.allowlist.pattern": "DATABRICKS_TOKEN",
	}))
	const query = "POST /lakesink/v1/workspaces/connection:lake/query"
	api.expect(query, settings{"sql": "SELECT 1"}, http.StatusOK)
	f.eventually(func() error { return mentions(p.output(), "holds secrets as text") })
	written := settings{"databricks.token": "secret-new"}
	api.expect("PUT "+f.path("/config"), f.connector(written), http.StatusBadRequest, "databricks.token", "config.storage.key")
	api.expect("PUT /connector-plugins/DatabricksSink/config/validate", merged(f.connector(written), settings{"name": f.name}), http.StatusOK, `"error_count":1`)
	api.expect("PUT /lakesink/v1/connections/other", written, http.StatusBadRequest, "config.storage.key")
	api.expect("PUT "+f.path("/config"), f.connector(settings{"databricks.token": "${env:DATABRICKS_TOKEN}"}), http.StatusCreated)
	api.expect("PUT /lakesink/v1"+f.path("/credentials"), settings{"databricks.token": env.Workspace.Token}, http.StatusBadRequest, "config.storage.key")
	p.stop()
	if all, _ := f.topicText(topic); strings.Contains(all, "secret-new") || strings.Count(all, env.Workspace.Token) != 1 {
		t.Fatalf("the topic holds:\n%s", all)
	}

	_, api = f.startWorker(f.clusterConfig(nil))
	f.eventually(func() error {
		if _, last := f.topicText(topic); strings.Contains(last["connection/lake"], env.Workspace.Token) {
			return errors.New("the token is not sealed")
		}
		return nil
	})
	api.expect(query, settings{"sql": "SELECT 1"}, http.StatusOK)
}

// The fixture is what a worker wrote with storageKey. It is never rewritten.
func TestAConfigTopicOfFormat2Opens(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.writeConfigTopic("compact", f.configRecords("testdata/config-topic-2.jsonl")...)
	workspace := f.tokenLog()
	_, api := f.startWorker(f.clusterConfig(settings{"databricks.host": workspace.url, "databricks.token": "the-workers", "databricks.warehouse.id": env.Workspace.WarehouseID}))
	api.expect("GET /connectors/format2-shop/config", nil, http.StatusOK, `"column.hash":"email"`, `"column.hash.key":"******"`)
	api.expect("POST /lakesink/v1/workspaces/connection:lake/query", settings{"sql": "SELECT 1"}, http.StatusOK)
	f.mentions(workspace.seen(), "secret-of-format-2")
}

func TestTheAPIRunsNoSQLThatWritesUnlessAllowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Insert(1)
	f.send(s)
	f.sql("CREATE TABLE $other (id INT) USING DELTA", "INSERT INTO $other VALUES (1), (2)")
	config := f.clusterConfig(nil)
	_, api := f.startWorker(config)
	remove := f.expand("DELETE FROM $other WHERE id = 1")
	hooked := f.connector(settings{"sql.before.stream": remove})
	api.expect("PUT "+f.path("/config"), hooked, http.StatusBadRequest, "sql.before.stream", "rest.allow.writes")
	for key, sql := range map[string]string{
		"export.where": "true); " + remove + " AND (true", "export.columns": "1; " + remove + "; SELECT 1", "export.query": "WITH a AS (SELECT 1) " + remove,
	} {
		source := settings{"connector.class": "io.lakesink.DatabricksSourceConnector", "export.mode": "full", key: sql}
		if key != "export.query" {
			source["export.tables"] = f.table("other")
		}
		path := "/connectors/" + f.name + key
		api.expect("PUT "+path+"/config", source, http.StatusCreated)
		api.await(path+"/status", "FAILED", "is read-only")
		api.expect("DELETE "+path, nil, http.StatusNoContent)
	}
	f.expect("SELECT * FROM $other", "1", "2")

	f.must(os.Rename(f.clusterConfig(settings{"rest.allow.writes": true}), config))
	api.await("/lakesink/v1/worker", `"allow_writes":true`)
	api.expect("PUT "+f.path("/config"), hooked, http.StatusCreated)
	f.await("SELECT * FROM $other", "2")
	f.must(os.Rename(f.clusterConfig(nil), config))
	api.await(f.path("/status"), `"connector":{"state":"FAILED"`, "rest.allow.writes")
}

func TestASaveDropsNoRule(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	config := f.clusterConfig(nil)
	_, one := f.startWorker(config)
	_, two := f.startWorker(config)
	one.expect("PUT "+f.path("/config"), `{"topics": "t", "column.redact": "email", "column.redact": "phone"}`, http.StatusBadRequest, "column.redact is set twice")
	one.expect("POST /connectors", `{"name": "a", "config": {"topics": "t", "column.redact": "a"}, "config": {}}`, http.StatusBadRequest, "config is set twice")

	for path, c := range map[string]struct {
		first, added      settings
		created, replaced int
	}{
		f.path("/config"):               {f.connector(settings{"connector.class": nil}), settings{"column.redact": "email"}, http.StatusCreated, http.StatusOK},
		"/lakesink/v1/connections/lake": {settings{}, settings{"databricks.catalog": "email"}, http.StatusNoContent, http.StatusNoContent},
	} {
		put, fresh := "PUT "+path, one.with("If-None-Match", "*")
		one.with("If-Match", `"gone"`).expect(put, c.first, http.StatusPreconditionFailed, "changed or deleted")
		fresh.expect(put, c.first, c.created)
		fresh.expect(put, c.first, http.StatusPreconditionFailed, "exists already")
		read := one.version(path)
		two.with("If-Match", "W/"+read).expect(put, merged(settings{}, c.first, c.added), c.replaced)
		one.with("If-Match", read).expect(put, c.first, http.StatusPreconditionFailed, "load it again")
		one.expect("GET "+path, nil, http.StatusOK, "email")
		one.expect(put, c.first, c.replaced) // as Kafka Connect's clients send it
	}
	one.with("If-Match", `"old"`).expect("PATCH "+f.path("/config"), settings{"flush.rows": 1}, http.StatusPreconditionFailed)
}

// version returns the ETag of a path.
func (r rest) version(path string) string {
	r.f.Helper()
	resp, err := r.client.Get(r.url + path)
	r.f.must(err)
	r.f.must(resp.Body.Close())
	return resp.Header.Get("ETag")
}

func TestCheckFindsAnOverrideThatMissesItsTopic(t *testing.T) {
	f := newFixture(t)
	s := f.source("customers", 1, "id int32, email string")
	s.Insert(1, "a@example.com")
	f.send(s)
	hiding := func(pattern string) string {
		return f.config(settings{"overrides": "pii", "overrides.pii.topics": pattern, "overrides.pii.column.redact": "email"})
	}
	f.mentions(f.check(hiding(".*custmers"), 1), "FAIL settings overrides.pii.column.redact hides email", s.Topic+" has that column in clear")
	f.check(hiding(".*customers"), 0)
}

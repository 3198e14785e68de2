//go:build real

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/realstack"
)

// shapeOf lists each path in a JSON value with its type. The keys of a config differ by plugin, so they count as one.
func shapeOf(value any, path string, shape map[string]bool) {
	switch value := value.(type) {
	case nil: // it could be of any type
	case []any:
		shape[path+" list"] = true
		for _, item := range value {
			shapeOf(item, path+"[]", shape)
		}
	case map[string]any:
		shape[path+" object"] = true
		for key, item := range value {
			if _, isConfig := value["connector.class"]; isConfig {
				key = "*"
			}
			shapeOf(item, path+"."+key, shape)
		}
	default:
		shape[fmt.Sprintf("%s %T", path, value)] = true
	}
}

// transcript sends the same requests to any worker, and returns the status and the shape of each reply.
func (f *fixture) transcript(api rest, class, topic string, config settings) (requests []string, shapes []map[string]bool) {
	config = merged(config, settings{"connector.class": class, "topics": topic, "topics.regex": nil})
	ask := func(request string, body any) {
		status, reply := api.send(strings.NewReplacer("NAME", f.name, "CLASS", class).Replace(request), body)
		shape := map[string]bool{fmt.Sprint("status ", status): true}
		if reply != "" {
			var value any
			f.must(json.Unmarshal([]byte(reply), &value))
			shapeOf(value, "", shape)
		}
		requests, shapes = append(requests, request), append(shapes, shape)
	}
	running := func() { api.await(f.path("/status"), `"connector":{"state":"RUNNING"`, `"id":0,"state":"RUNNING"`) }
	offsets := settings{"offsets": []settings{{"partition": settings{"kafka_topic": topic, "kafka_partition": 0}, "offset": settings{"kafka_offset": 0}}}}

	api.await("/health", `"healthy"`)
	for _, request := range []string{
		"GET /", "GET /health", "GET /connectors", "GET /connectors/", "GET /nowhere", "DELETE /connectors",
		"GET /connector-plugins", "GET /connector-plugins/CLASS/config",
		"GET /admin/loggers/root", "GET /admin/loggers/none",
		"GET /connectors/NAME", "GET /connectors/NAME/config", "GET /connectors/NAME/status", "GET /connectors/NAME/tasks",
		"GET /connectors/NAME/offsets", "PUT /connectors/NAME/pause", "PUT /connectors/NAME/resume", "PUT /connectors/NAME/stop",
		"POST /connectors/NAME/restart", "DELETE /connectors/NAME",
	} {
		ask(request, nil)
	}
	ask("PATCH /connectors/NAME/config", settings{"tasks.max": "1"})
	ask("PUT /admin/loggers/root", settings{"level": "INFO"})
	ask("PUT /admin/loggers/root?scope=cluster", settings{"level": "INFO"})
	ask("PUT /admin/loggers/root", settings{"level": "LOUD"})
	ask("PUT /admin/loggers/root", settings{})
	ask("PUT /connector-plugins/CLASS/config/validate", merged(settings{"name": f.name}, config))
	ask("PUT /connector-plugins/CLASS/config/validate", settings{"connector.class": class, "topics": topic})
	ask("PUT /connector-plugins/CLASS/config/validate", settings{"connector.class": "Other"})
	ask("POST /connectors", settings{"name": f.name, "config": settings{"connector.class": class}})
	ask("POST /connectors", settings{"name": f.name, "config": merged(settings{"name": "other"}, config)})

	ask("POST /connectors", settings{"name": f.name, "config": config})
	running()
	api.await(f.path("/offsets"), `"kafka_offset":1`)
	api.await(f.path("/topics"), topic)
	ask("POST /connectors", settings{"name": f.name, "config": config})
	for _, request := range []string{
		"GET /connectors", "GET /connectors?expand=status&expand=info", "GET /connectors?expand=other",
		"GET /connectors/NAME", "GET /connectors/NAME/config", "GET /connectors/NAME/status", "GET /connectors/NAME/tasks",
		"GET /connectors/NAME/tasks/0/status", "GET /connectors/NAME/tasks/9/status", "POST /connectors/NAME/tasks/9/restart",
		"GET /connectors/NAME/topics", "PUT /connectors/NAME/topics/reset", "GET /connectors/NAME/offsets", "DELETE /connectors/NAME/offsets",
		"POST /connectors/NAME/tasks/0/restart", "POST /connectors/NAME/restart", "POST /connectors/NAME/restart?includeTasks=true",
	} {
		running()
		ask(request, nil)
	}
	running()
	ask("PUT /connectors/NAME/config", config)
	running()
	ask("PATCH /connectors/NAME/config", settings{"tasks.max": "1"})
	running()
	ask("PATCH /connectors/NAME/offsets", offsets)
	ask("PUT /connectors/NAME/pause", nil)
	api.await(f.path("/status"), `"id":0,"state":"PAUSED"`)
	ask("PUT /connectors/NAME/resume", nil)
	running()
	ask("PUT /connectors/NAME/stop", nil)
	api.await(f.path("/status"), `"state":"STOPPED"`, `"tasks":[]`)
	ask("GET /connectors/NAME/status", nil)
	ask("PATCH /connectors/NAME/offsets", settings{"offsets": []any{}})
	ask("PATCH /connectors/NAME/offsets", offsets)
	ask("DELETE /connectors/NAME/offsets", nil)
	ask("DELETE /connectors/NAME", nil)
	return requests, shapes
}

func TestRepliesHaveTheShapesOfKafkaConnects(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	s.Insert(1)
	f.send(s)
	connect, err := realstack.StartConnect(f.Context(), t.TempDir(), env.Brokers, f.name+".connect.")
	f.must(err)
	defer connect.Close()
	requests, theirs := f.transcript(rest{f: f, url: connect.URL, client: http.DefaultClient}, realstack.DiscardSink, s.Topic, settings{})
	_, api := f.startWorker(f.clusterConfig(nil))
	_, ours := f.transcript(api, "io.lakesink.DatabricksSinkConnector", s.Topic, f.connector(nil))

	// Ours may say more: a client passes over what it does not know.
	for i, request := range requests {
		lacking := slices.DeleteFunc(slices.Sorted(maps.Keys(theirs[i])), func(part string) bool { return ours[i][part] })
		if len(lacking) > 0 {
			t.Errorf("request %d, %s: our reply lacks %q, and has %q", i, request, lacking, slices.Sorted(maps.Keys(ours[i])))
		}
	}
}

func TestAClientOfKafkaConnectRunsAConnector(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	_, api := f.startWorker(f.clusterConfig(settings{"rest.auth.password": "secret"}))
	kc := func(args ...string) string {
		cmd, err := realstack.ConnectClient(f.Context(), api.url, append([]string{"--auth", "admin:secret"}, args...)...)
		f.must(err)
		output, err := cmd.CombinedOutput()
		// It prints a failed request, and exits with 0.
		if text := string(output); err != nil || strings.Contains(text, "Error") || strings.Contains(text, "Oops") {
			t.Fatalf("kc %s: %v\n%s", args[0], err, text)
		}
		return string(output)
	}
	asJSON := func(value any) string {
		text, err := json.Marshal(value)
		f.must(err)
		return string(text)
	}
	f.mentions(kc("info"), "kafka_cluster_id")
	f.mentions(kc("list-plugins"), "DatabricksSinkConnector")
	f.mentions(kc("create", "-d", asJSON(settings{"name": f.name, "config": f.connector(nil)})), `"type": "sink"`)
	f.eventually(func() error { return mentions(kc("list", "--expand", "status", "--state", "running"), f.name) })
	f.mentions(kc("update", f.name, "-d", asJSON(f.connector(settings{"table.mode": "append"}))), `"table.mode": "append"`)
	kc("pause", "--all")
	f.eventually(func() error { return mentions(kc("task-status", f.name, "0"), "PAUSED") })
	kc("resume", f.name)
	kc("restart", f.name, "--include-tasks")
	kc("restart-task", f.name, "0")
	s.Insert(1)
	f.send(s)
	f.await("SELECT id, _op FROM $t", "1 | INSERT")
	f.mentions(kc("list-topics", f.name), s.Topic)
	kc("delete", f.name)
	f.mentions(kc("list"), "[]")
}

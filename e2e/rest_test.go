package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/lakesink/lakesink/internal/worker"
)

// rest sends requests to a worker, lakesink's or Kafka Connect's.
type rest struct {
	f      *fixture
	url    string
	header http.Header
	client *http.Client
}

func (p *process) rest() rest { return rest{f: p.f, url: p.url(), client: http.DefaultClient} }

// with adds a header to the requests.
func (r rest) with(name, value string) rest {
	if r.header = r.header.Clone(); r.header == nil {
		r.header = http.Header{}
	}
	r.header.Set(name, value)
	return r
}

// send takes a request such as "PUT /connectors/a/config". A body that is a string goes as it is, and any other as JSON.
func (r rest) send(request string, body any) (status int, reply string) {
	r.f.Helper()
	var content []byte
	if text, ok := body.(string); ok {
		content = []byte(text)
	} else if body != nil {
		var err error
		content, err = json.Marshal(body)
		r.f.must(err)
	}
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(r.f.Context(), method, r.url+path, bytes.NewReader(content))
	r.f.must(err)
	req.Header.Set("Content-Type", "application/json")
	for name, values := range r.header {
		req.Header[name] = values
	}
	req.Host = r.header.Get("Host")
	resp, err := r.client.Do(req)
	r.f.must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	r.f.must(err)
	r.f.conforms(req, resp, text)
	return resp.StatusCode, string(text)
}

// expect sends a request whose reply must have this status and these words.
func (r rest) expect(request string, body any, status int, words ...string) string {
	r.f.Helper()
	got, reply := r.send(request, body)
	if got != status {
		r.f.Fatalf("%s: status %d, want %d: %.1000s", request, got, status, reply)
	}
	r.f.mentions(reply, words...)
	return reply
}

// await waits until the reply to a GET has these words.
func (r rest) await(path string, words ...string) {
	r.f.Helper()
	r.f.eventually(func() error {
		_, reply := r.send("GET "+path, nil)
		return mentions(reply, words...)
	})
}

func (r rest) decode(path string, into any) {
	r.f.Helper()
	r.f.must(json.Unmarshal([]byte(r.expect("GET "+path, nil, http.StatusOK)), into))
}

// awaitOwners waits until n topics are running, on so many workers in all, and returns the owner of each.
func (r rest) awaitOwners(n, workers int) (owners map[string]string) {
	r.f.Helper()
	r.f.eventually(func() error {
		var status worker.Status
		r.decode("/lakesink/v1/status", &status)
		owners = map[string]string{}
		distinct := map[string]bool{}
		for _, c := range status.Connectors {
			for _, t := range c.Topics {
				if t.State == "running" {
					owners[t.Topic], distinct[t.Worker] = t.Worker, true
				}
			}
		}
		if len(owners) != n || len(distinct) != workers || len(status.Workers) != workers {
			return fmt.Errorf("not %d topics on %d workers: %+v", n, workers, status)
		}
		return nil
	})
	return owners
}

// clusterConfig writes the file of a worker that has a config topic, and no connector of its own.
func (f *fixture) clusterConfig(more settings) string {
	return f.config(nil, merged(settings{"config.storage.topic": f.name + ".config", "config.storage.key": storageKey}, more), settings{"connectors": nil})
}

const storageKey = "0123456789abcdef0123456789abcdef-of-the-tests"

// startWorker returns once the worker is ready.
func (f *fixture) startWorker(config string) (*process, rest) {
	f.Helper()
	p := f.start("run", "-c", config)
	p.rest().await("/readyz", "healthy")
	return p, p.rest()
}

// connector returns the settings of the fixture's connector, as the API takes them.
func (f *fixture) connector(more settings) settings {
	return merged(settings{
		"connector.class":         "io.lakesink.DatabricksSinkConnector",
		"topics.regex":            regexp.QuoteMeta(f.prefix) + `db\..*`,
		"databricks.catalog":      "main",
		"table.name":              f.name + ".{table}",
		"table.optimize.interval": "off",
	}, quickSession(more))
}

// path returns that of the fixture's connector, and more.
func (f *fixture) path(more string) string { return "/connectors/" + f.name + more }

func (f *fixture) topicPath(topic, more string) string {
	return "/lakesink/v1" + f.path("/topics/"+topic+more)
}

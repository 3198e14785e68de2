package config

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/databricks"
)

// Access is the way to a workspace and to brokers, for the commands that need nothing else of a config.
type Access struct {
	Workspace databricks.Config // as written: the environment has not filled it in
	Profile   string
	Catalog   string // empty unless databricks.catalog is set

	draft func() *draft
}

// LoadAccess reads the databricks.* settings of a file, which need have no others. They are those of the named
// connector, or else those on which all its connectors agree. With no path, nothing is set.
func LoadAccess(path, connector string) (*Access, error) {
	r := &report{file: path, inputs: inputs{}}
	l := layer{settings: map[string]entry{}}
	if path != "" {
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, fmt.Errorf("read the config: %w", err)
		}
		doc := read(path, data, r)
		if doc == nil {
			return nil, r.err()
		}
		l = doc.accessLayer(connector, r)
	}
	d := newDraft(l.settings, r)
	d.apply(d.workspaceSettings())
	a := &Access{Workspace: d.connector.Workspace, Profile: d.profile, draft: func() *draft { return d }}
	if d.has("databricks.catalog") {
		e := d.entries["databricks.catalog"]
		d.failure(e, parsed("", &a.Catalog, parseCatalog).store(e.value))
	}
	return a, r.err()
}

func (doc *document) accessLayer(connector string, r *report) layer {
	defaults := sortKeys(doc.top, r)
	var layers []layer
	var names []string
	for _, c := range doc.connectors {
		layers = append(layers, sortKeys(c.entries, r).over(defaults))
	}
	if len(layers) == 0 {
		layers = append(layers, defaults)
	}
	for _, l := range layers {
		names = append(names, l.settings["name"].value.text)
	}
	if i := slices.Index(names, connector); connector != "" && i >= 0 {
		return layers[i]
	} else if connector != "" {
		r.problem(entry{}, "has no connector %q", connector)
	}
	for _, l := range layers[1:] {
		for key := range overlay(l.settings, layers[0].settings) {
			if connector == "" && matches("databricks.* bootstrap.servers", key) && !l.settings[key].value.equal(layers[0].settings[key].value) {
				r.problem(entry{}, "its connectors differ in %s: choose one of %s with --connector", key, strings.Join(names, ", "))
				return l
			}
		}
	}
	return layers[0]
}

// KafkaOptions returns the options that reach the file's brokers. Brokers, unless empty, take their place.
func (a *Access) KafkaOptions(brokers, clientID string) ([]kgo.Opt, error) {
	from := a.draft()
	d := newDraft(overlay(from.entries), from.report)
	if brokers != "" {
		d.entries["bootstrap.servers"] = entry{written: "--brokers", key: "bootstrap.servers", value: value{text: brokers}}
	}
	d.connector.Name = clientID
	d.apply(d.kafkaSettings())
	d.finishKafka(entry{}, nil)
	return d.connector.KafkaOptions(), d.err()
}

// NamesBrokers reports whether the file sets bootstrap.servers.
func (a *Access) NamesBrokers() bool { return a.draft().has("bootstrap.servers") }

// Package config reads lakesink's settings: Kafka Connect's flat dotted keys, from YAML, JSON or a properties file.
//
// Each setting is declared once, in a settings_*.go file. Parsing, validation, masking and docs/settings.md all
// derive from that declaration.
package config

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/lakesink/lakesink/internal/kafka"
	"github.com/lakesink/lakesink/internal/secret"
)

// Secret is text that is masked when it is printed, logged or marshalled. Convert it to a string to use it.
type Secret = secret.Text

// File is a whole config file.
type File struct {
	Path       string
	Connectors []*Connector
	Warnings   []string // for the caller to log

	BufferBytes int64      // buffer.bytes
	SpoolDir    string     // spool.dir; empty means the system's temporary directory
	LogLevel    slog.Level // log.level
	LogFormat   string     // log.format: text or json

	API     API
	Cluster Cluster

	StorageKeys []Secret // config.storage.key: the first seals, and each opens

	own      *Connector // has the worker's own Kafka settings
	defaults func() layer
	allowed  allowList
	inputs   inputs
}

// Load reads a config file. If its settings are wrong, the error is an *Error that lists every problem.
func Load(path string) (*File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	file, err := Parse(path, data)
	if err == nil {
		file.inputs.note(path, data)
	}
	return file, err
}

// Parse is Load for a file's content. The name appears in messages, and its ending gives the format:
// .json, .properties, or else YAML.
func Parse(name string, data []byte) (*File, error) {
	r := &report{file: name, inputs: inputs{}}
	doc := read(name, data, r)
	if doc == nil {
		return nil, r.err()
	}

	defaults := newLayer(doc.top, r)
	d := &workerDraft{parser: newParser(defaults.settings, r)}
	d.apply(d.sections()...)
	d.finishAPI()
	d.finishCluster(defaults)
	file := d.file
	r.sources, r.reserved = file.API.Sources, file.Cluster.topics()
	file.Path, file.defaults, file.inputs = name, func() layer { return defaults }, r.inputs

	switch e, named := d.entries["name"]; {
	case doc.connectors == nil && file.Cluster.ConfigTopic == "":
		// A file with no list is one connector, as Connect's own files are.
		file.Connectors = []*Connector{newConnector(defaults, 0, r)}
	case named:
		r.problem(e, "belongs to one connector: move it under connectors")
	case len(doc.connectors) == 0 && file.Cluster.ConfigTopic == "":
		r.problem(entry{written: "connectors"}, "expected a list, with each connector beginning \"- name:\"; or set config.storage.topic")
	}
	for _, c := range doc.connectors {
		own := newLayer(c.entries, r)
		own.refuseWorkerSettings(r)
		connector := newConnector(own.over(defaults), c.line, r)
		for _, other := range file.Connectors {
			if connector.Name != "" && (other.Name == connector.Name || other.Group == connector.Group) {
				r.problem(entry{line: c.line},
					"the connectors %q and %q have the same name or consumer group: give each its own", other.Name, connector.Name)
			}
		}
		file.Connectors = append(file.Connectors, connector)
	}

	checkSharedOverrides(&file, defaults, r)
	if err := r.err(); err != nil {
		return nil, err
	}
	if file.own == nil {
		file.own = file.Connectors[0]
	}
	file.Warnings = r.warningTexts()
	return &file, nil
}

// Kafka returns the worker's own cluster.
func (f *File) Kafka() kafka.Cluster { return f.own.Kafka() }

// SameKafka reports whether both files reach the worker's own brokers in the same way.
func (f *File) SameKafka(other *File) bool { return f.own.Same(other.own) }

// Stale reports whether the file, or any file that it refers to, has changed since it was read.
func (f *File) Stale() bool { return f.inputs.changed() }

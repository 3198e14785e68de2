// Package config reads lakesink's settings: Kafka Connect's flat dotted keys, from YAML, JSON or a properties file.
//
// Each setting is declared once, in a settings_*.go file. Parsing, validation, masking and docs/settings.md all
// derive from that declaration.
package config

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/lakesink/lakesink/internal/databricks"
)

// Secret is text that is masked when it is printed, logged or marshalled. Convert it to a string to use it.
type Secret = databricks.Secret

// File is a whole config file.
type File struct {
	Connectors []*Connector
	Warnings   []string // for the caller to log

	BufferBytes int64      // buffer.bytes
	SpoolDir    string     // spool.dir; empty means the system's temporary directory
	LogLevel    slog.Level // log.level
	LogFormat   string     // log.format: text or json
	Listeners   []string   // listeners
}

// Load reads a config file. If its settings are wrong, the error is an *Error that lists every problem.
func Load(path string) (*File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("read the config: %w", err)
	}
	return Parse(path, data)
}

// Parse is Load for a file's content. The name appears in messages, and its ending gives the format:
// .json, .properties, or else YAML.
func Parse(name string, data []byte) (*File, error) {
	r := &report{file: name}
	doc := read(name, data, r)
	if doc == nil {
		return nil, r.err()
	}

	defaults := sortKeys(doc.top, r)
	d := newDraft(defaults.settings, r)
	d.apply(d.workerSettings())
	file := d.file

	if doc.connectors == nil {
		// A file with no list is one connector, as Connect's own files are.
		file.Connectors = []*Connector{newConnector(defaults, 0, r)}
	} else if e, ok := d.entries["name"]; ok {
		r.problem(e, "belongs to one connector: move it under connectors")
	}
	for _, c := range doc.connectors {
		own := sortKeys(c.entries, r)
		own.refuseWorkerSettings(r)
		connector := newConnector(own.over(defaults), c.line, r)
		for _, other := range file.Connectors {
			if connector.Name != "" && (other.Name == connector.Name || other.Group == connector.Group) {
				r.problem(entry{line: c.line}, "the connectors %q and %q have the same name or consumer group: give each its own", other.Name, connector.Name)
			}
		}
		file.Connectors = append(file.Connectors, connector)
	}

	if err := r.err(); err != nil {
		return nil, err
	}
	file.Warnings = r.warningTexts()
	return &file, nil
}

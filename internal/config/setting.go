package config

import (
	"strings"
	"sync"
)

// setting is the one declaration of a key. A name may end in a part in angle brackets, which stands for any text.
type setting struct {
	name     string
	syntax   syntax
	fallback string // the default, as it would be written
	doc      string
}

// scope says where a setting may be written.
type scope int

const (
	workerScope    scope = iota + 1 // at the top level only
	connectorScope                  // there, or in a connector
	kafkaScope                      // likewise, and under Connect's prefixes for clients
	sourceScope                     // there, or in a source connector
	topicScope                      // there, in a connector, or in an override
)

// section is a group of settings, and a part of the reference page.
type section struct {
	title    string
	scope    scope
	intro    string
	settings []setting
}

// draft is a config being built. Its methods declare the settings, each bound to the field that it fills.
type draft struct {
	*report
	entries map[string]entry
	failed  map[string]bool // settings that have been reported, so that nothing is inferred from their absence

	file      File
	connector Connector
	aliases   []string
	profile   string
	kafka     kafkaDraft
	serverTLS tlsDraft

	topic      Topic
	catalog    string
	tableName  []string
	changeFeed *bool
	transforms []string
	key, value formatDraft

	exclude, hash, redact []HidingRule
}

func newDraft(entries map[string]entry, r *report) *draft {
	return &draft{report: r, entries: entries, failed: map[string]bool{}}
}

func (d *draft) sections() []section {
	return []section{
		d.workerSettings(), d.clusterSettings(), d.apiSettings(),
		d.connectorSettings(), d.workspaceSettings(), d.stagingSettings(), d.kafkaSettings(), d.diffSettings(), d.exportSettings(),
		d.tableSettings(), d.columnSettings(), d.flowSettings(), d.formatSettings(), d.transformSettings(),
	}
}

// apply stores the value of each of a section's settings, or else its default.
func (d *draft) apply(s section) {
	for _, s := range s.settings {
		e, given := d.entries[s.name]
		switch {
		case s.syntax.rules != nil:
			var ok bool
			if *s.syntax.rules, ok = e.rules(d.report); !ok {
				d.failed[s.name] = true
			}
			continue
		case s.syntax.store == nil:
			continue
		case e.broken:
			d.failed[s.name] = true
		case given && (!e.value.empty() || s.syntax.keepEmpty):
			err := s.syntax.store(e.value)
			if err == nil {
				continue
			}
			d.failure(e, err)
			d.failed[s.name] = true
		}
		if s.fallback != "" {
			d.failure(entry{written: s.name}, s.syntax.store(value{text: s.fallback}))
		}
	}
}

// has reports whether a setting was given a value, right or wrong.
func (d *draft) has(name string) bool {
	e := d.entries[name]
	return e.broken || !e.value.empty()
}

// at returns the entry to blame for a setting: its own if it was written, or else the other.
func (d *draft) at(name string, other entry) entry {
	if e, ok := d.entries[name]; ok {
		return e
	}
	return other
}

// anyFailed reports whether a setting whose name has the prefix has been reported.
func (d *draft) anyFailed(prefix string) bool {
	for name := range d.failed {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// under returns the entries whose names have the prefix, by the rest of their names.
func (d *draft) under(prefix string) map[string]entry {
	found := map[string]entry{}
	for name, e := range d.entries {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			found[rest] = e
		}
	}
	return found
}

// declared is a setting as it is looked up. It is bound to no config, so nothing may be stored through it.
type declared struct {
	setting
	scope scope
}

var declarations = sync.OnceValue(func() []declared {
	var all []declared
	for _, section := range new(draft).sections() {
		for _, s := range section.settings {
			all = append(all, declared{s, section.scope})
		}
	}
	return all
})

func lookUp(key string) (declared, bool) {
	for _, s := range declarations() {
		prefix, _, open := strings.Cut(s.name, "<")
		if key == s.name || open && len(key) > len(prefix) && strings.HasPrefix(key, prefix) {
			return s, true
		}
	}
	return declared{}, false
}

func settingNames() []string {
	var names []string
	for _, s := range declarations() {
		names = append(names, s.name)
	}
	return names
}

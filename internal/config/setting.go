package config

import (
	"slices"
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

// parser stores the entries of one scope through the settings that declare them. Each draft, which is a worker, a
// connector or a topic being built, has one, and declares its settings bound to the fields that they fill.
type parser struct {
	*report
	entries map[string]entry
	failed  map[string]bool // settings that have been reported, so that nothing is inferred from their absence
}

func newParser(entries map[string]entry, r *report) *parser {
	return &parser{report: r, entries: entries, failed: map[string]bool{}}
}

// allSections returns every setting, in the order of the reference page.
func allSections() []section {
	return slices.Concat(new(workerDraft).sections(), new(connectorDraft).sections(), new(topicDraft).sections())
}

// apply stores the value of each setting, or else its default.
func (p *parser) apply(sections ...section) {
	for _, section := range sections {
		for _, s := range section.settings {
			p.store(s)
		}
	}
}

func (p *parser) store(s setting) {
	e, given := p.entries[s.name]
	switch {
	case s.syntax.rules != nil:
		rules, ok := e.rules(p.report)
		*s.syntax.rules = rules
		if !ok {
			p.failed[s.name] = true
		}
		return
	case s.syntax.store == nil:
		return
	case e.broken:
		p.failed[s.name] = true
	case given && (!e.value.empty() || s.syntax.keepEmpty):
		err := s.syntax.store(e.value)
		if err == nil {
			return
		}
		p.failure(e, err)
		p.failed[s.name] = true
	}
	if s.fallback != "" {
		p.failure(entry{written: s.name}, s.syntax.store(value{text: s.fallback}))
	}
}

// has reports whether a setting was given a value, right or wrong.
func (p *parser) has(name string) bool {
	e := p.entries[name]
	return e.broken || !e.value.empty()
}

// at returns the entry to blame for a setting: its own if it was written, or else the other.
func (p *parser) at(name string, other entry) entry {
	if e, ok := p.entries[name]; ok {
		return e
	}
	return other
}

// anyFailed reports whether a setting whose name has the prefix has been reported.
func (p *parser) anyFailed(prefix string) bool {
	for name := range p.failed {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// under returns the entries whose names have the prefix, by the rest of their names.
func (p *parser) under(prefix string) map[string]entry {
	found := map[string]entry{}
	for name, e := range p.entries {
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
	for _, section := range allSections() {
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

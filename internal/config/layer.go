package config

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// layer is the entries of the top level or of one connector, sorted by what they are for.
type layer struct {
	settings  map[string]entry            // by the setting's own name
	overrides map[string]map[string]entry // by alias, then likewise
	others    []entry                     // for Connect's producer and admin clients

	topLevel     map[string]map[string]entry // the overrides of the defaults, whether or not they are inherited
	sharedGroups map[string]bool             // those whose topics the connector has not set

	class *entry   // connector.class, if it is written
	own   []string // the settings that are the connector's own, and not defaults

	// otherWorkspace is the setting by which a connector from the API names another workspace than the worker's, if it does.
	otherWorkspace *entry
}

// newLayer gives each entry its setting's own name, resolves its references and reports the keys that name nothing.
func newLayer(entries []entry, r *report) layer {
	l := layer{settings: map[string]entry{}, overrides: map[string]map[string]entry{}}
	if len(entries) > maxSettings {
		r.problem(entry{line: entries[maxSettings].line}, "there are %d settings here, and a connector takes at most %d settings",
			len(entries), maxSettings)
		entries = entries[:maxSettings]
	}
	seen := map[string]entry{}
	// In Connect, consumer.override.x beats consumer.x, which beats x, wherever they are written. So too for the producer.
	slices.SortStableFunc(entries, func(a, b entry) int { return precedence(a.written) - precedence(b.written) })
	for _, e := range entries {
		if r.full() {
			break
		}
		if len(e.written) > maxKeyBytes {
			r.problem(e, "no setting's name is longer than %d bytes", maxKeyBytes)
			continue
		}
		if key, _, mixed := strings.Cut(e.written, "="); mixed {
			r.problem(entry{written: key, line: e.line}, "YAML has a colon and a space between a key and its value, not =")
			continue
		}
		if first, ok := seen[e.written]; ok && !first.raw.equal(e.raw) {
			r.problem(e, "is also set on line %d: keep one, with commas between the items of a list", first.line)
		}
		seen[e.written] = e

		into, key := l.settings, e.written
		if rest, ok := strings.CutPrefix(key, "overrides."); ok {
			var alias string
			alias, key, _ = strings.Cut(rest, ".")
			if key != "topics" && !isTopicSetting(key) {
				r.problem(e, "%s", notOverridable(key))
				continue
			}
			if l.overrides[alias] == nil {
				l.overrides[alias] = map[string]entry{}
			}
			into = l.overrides[alias]
		}

		own := ownName(key)
		e.key = cmp.Or(own, otherClientSetting(key))
		switch {
		case key == "connector.class":
			l.class = &e
		case own != "":
			into[own], l.own = e.resolved(r), append(l.own, own)
		case e.key != "":
			l.others = append(l.others, e)
		default:
			reportUnused(e, key, r)
		}
	}
	return l
}

// all returns the entries of the settings and of the overrides, in a fixed order.
func (l layer) all() []entry {
	all := slices.Collect(maps.Values(l.settings))
	for _, entries := range l.overrides {
		all = slices.AppendSeq(all, maps.Values(entries))
	}
	slices.SortFunc(all, func(a, b entry) int { return strings.Compare(a.written, b.written) })
	return all
}

// over returns the layer with what it does not set taken from defaults.
func (l layer) over(defaults layer) layer {
	merged := layer{
		settings:  overlay(defaults.settings, l.settings),
		overrides: maps.Clone(defaults.overrides),
		others:    slices.Concat(defaults.others, l.others),
		class:     cmp.Or(l.class, defaults.class),
		own:       l.own,

		topLevel:     defaults.overrides,
		sharedGroups: map[string]bool{},
	}
	for alias := range defaults.overrides {
		_, moved := l.overrides[alias]["topics"]
		merged.sharedGroups[alias] = !moved
		// A connector with a list of its own inherits only the groups that it lists.
		if own, ok := l.settings["overrides"]; ok && !slices.Contains(own.value.list(), alias) {
			delete(merged.overrides, alias)
		}
	}
	for alias, entries := range l.overrides {
		merged.overrides[alias] = overlay(defaults.overrides[alias], entries)
	}
	return merged
}

func overlay(layers ...map[string]entry) map[string]entry {
	merged := map[string]entry{}
	for _, entries := range layers {
		for key, e := range entries {
			if inherited, ok := merged[key]; ok {
				e = e.over(inherited)
			}
			merged[key] = e
		}
	}
	return merged
}

func (l layer) refuseWorkerSettings(r *report) {
	for key, e := range l.settings {
		if s, _ := lookUp(key); s.scope == workerScope {
			r.problem(e, "is for the whole process: move it to the top level of the file")
		}
	}
}

// plugin returns the kind of the connector. The class of another vendor's sink may stay in a file.
func (l layer) plugin() Plugin {
	if l.class == nil {
		return Sink
	}
	p, _ := FindPlugin(l.class.raw.text)
	return cmp.Or(p, Sink)
}

// only drops the defaults that are for the other kind of connector, and refuses such settings of the connector's own.
func (l layer) only(p Plugin, r *report) layer {
	l.settings = maps.Clone(l.settings)
	for key, e := range l.settings {
		s, _ := lookUp(key)
		if p.takes(s) || s.scope == workerScope {
			continue
		}
		delete(l.settings, key)
		switch {
		case !slices.Contains(l.own, key) || e.value.empty():
		case p == Sink:
			r.problem(e, "is for source connectors: set connector.class to %s", Source.Class)
		case matches("*.converter *.converter.* staging staging.* databricks.*", key): // a worker's defaults, or a saved connection's
			r.warn(e, "is ignored by a source connector")
		default:
			r.problem(e, "is for sink connectors only")
		}
	}
	if p == Source {
		l.overrides = nil
	}
	return l
}

func (l layer) sets(patterns string) bool {
	return slices.ContainsFunc(l.all(), func(e entry) bool { return !e.raw.empty() && matches(patterns, e.key) })
}

func (l layer) without(patterns string) layer {
	drop := func(entries map[string]entry) map[string]entry {
		entries = maps.Clone(entries)
		maps.DeleteFunc(entries, func(key string, _ entry) bool { return matches(patterns, key) })
		return entries
	}
	rest := layer{settings: drop(l.settings), overrides: map[string]map[string]entry{}}
	for alias, entries := range l.overrides {
		rest.overrides[alias] = drop(entries)
	}
	return rest
}

// masked returns a connector's settings as they were written, without their secrets.
func (l layer) masked() map[string]string {
	written := map[string]string{}
	for _, e := range l.all() {
		if s, _ := lookUp(e.key); s.scope != workerScope {
			texts := []string{e.raw.String()}
			for _, inherited := range slices.Backward(e.inherited) {
				if first, _, _ := strings.Cut(texts[0], ","); !strings.EqualFold(strings.TrimSpace(first), resetWord) {
					texts = slices.Insert(texts, 0, inherited.raw.String())
				}
			}
			written[e.written] = strings.Join(texts, ",")
		}
	}
	return Masked(written)
}

// fingerprint changes with anything that a connector is built from.
func (l layer) fingerprint(in inputs, more ...any) (sum [sha256.Size]byte) {
	h := sha256.New()
	fmt.Fprintf(h, "%q", more)
	groups := map[string]map[string]entry{"": l.settings}
	maps.Copy(groups, l.overrides)
	for _, alias := range slices.Sorted(maps.Keys(groups)) {
		for _, key := range slices.Sorted(maps.Keys(groups[alias])) {
			if s, _ := lookUp(key); s.scope != workerScope {
				e := groups[alias][key]
				path, _ := e.namedFile()
				fmt.Fprintf(h, "%q %q %q %q %x\n", alias, key, e.value.text, e.value.items, in[path])
				for _, inherited := range e.inherited {
					fmt.Fprintf(h, "%q %q\n", inherited.value.text, inherited.value.items)
				}
			}
		}
	}
	h.Sum(sum[:0])
	return sum
}

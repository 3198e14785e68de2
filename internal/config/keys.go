package config

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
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

	// stranger is the setting by which a connector from the API leaves the worker's workspace, if it does.
	stranger *entry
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

// sortKeys gives each entry its setting's own name, resolves its references and reports the keys that name nothing.
func sortKeys(entries []entry, r *report) layer {
	l := layer{settings: map[string]entry{}, overrides: map[string]map[string]entry{}}
	seen := map[string]entry{}
	// In Connect, consumer.override.x beats consumer.x, which beats x, wherever they are written.
	slices.SortStableFunc(entries, func(a, b entry) int { return precedence(a.written) - precedence(b.written) })
	for _, e := range entries {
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

		if key == "connector.class" {
			l.class = &e
		} else if e.key = ownName(key); e.key != "" {
			into[e.key], l.own = e.resolved(r), append(l.own, e.key)
		} else if e.key = otherClientSetting(key); e.key != "" {
			l.others = append(l.others, e)
		} else if warning, ok := ignored(key); !ok {
			r.problem(e, "%s", unknown(key))
		} else if warning != "" {
			r.warn(e, "is ignored: %s", warning)
		}
	}
	return l
}

func (e entry) resolved(r *report) entry {
	// In a RegexRouter's replacement, ${name} is a group.
	if strings.HasPrefix(e.key, "transforms.") && !strings.Contains(e.raw.text, ":") {
		e.value = e.raw
		return e
	}
	var err error
	e.value, err = e.raw.resolve(r)
	if path, once := e.namedFile(); path != "" && err == nil {
		if err = r.allowed.checkPath(path); err == nil && once {
			_, _ = r.inputs.read(path) // whoever uses it says what is wrong with it
		}
	}
	// An empty value means the default, which for these is to protect nothing.
	guards := hidingKey.MatchString(e.key) || matches("column.include rest.auth.password rest.auth.token", e.key)
	if guards && err == nil && e.value.String() == "" && e.raw.String() != "" {
		err = errors.New("its reference gives nothing, which would turn the setting off: give that a value, or take the setting out")
	}
	if r.allowed != nil && !e.value.equal(e.raw) {
		e.provided = append(e.value.list(), e.value.text)
	}
	e.broken = err != nil
	r.failure(e, err)
	return e
}

func (e entry) inOverride() bool { return strings.HasPrefix(e.written, "overrides.") }

func precedence(key string) int {
	switch {
	case strings.HasPrefix(key, "consumer.override."):
		return 2
	case strings.HasPrefix(key, "consumer."):
		return 1
	}
	return 0
}

// ownName returns the name that a key is declared under, or nothing if it is not a setting.
func ownName(key string) string {
	if _, ok := lookUp(key); ok {
		return key
	}
	if rest, ok := strings.CutPrefix(key, "consumer."); ok {
		rest = strings.TrimPrefix(rest, "override.")
		for _, name := range []string{rest, "consumer.override." + rest} {
			if s, _ := lookUp(name); s.scope == kafkaScope {
				return name
			}
		}
	}
	return ""
}

// otherClientSetting returns the Kafka setting that a key repeats for Connect's producer or admin client, if any.
func otherClientSetting(key string) string {
	client, rest, _ := strings.Cut(key, ".")
	rest = strings.TrimPrefix(rest, "override.")
	if s, _ := lookUp(rest); s.scope == kafkaScope && (client == "producer" || client == "admin") {
		return rest
	}
	return ""
}

func (l layer) refuseWorkerSettings(r *report) {
	for key, e := range l.settings {
		if s, _ := lookUp(key); s.scope == workerScope {
			r.problem(e, "is for the whole process: move it to the top level of the file")
		}
	}
}

func isTopicSetting(key string) bool {
	s, _ := lookUp(key)
	return s.scope == topicScope
}

// withoutOverride returns the setting that a key under overrides.<alias>. sets, or else the key itself.
func withoutOverride(key string) string {
	if rest, ok := strings.CutPrefix(key, "overrides."); ok {
		_, key, _ = strings.Cut(rest, ".")
	}
	return key
}

func takesPairs(key string) bool {
	s, _ := lookUp(withoutOverride(key))
	return s.syntax.pairs
}

func listsAliases(key string) bool { return key == "overrides" || withoutOverride(key) == "transforms" }

func notOverridable(key string) string {
	switch {
	case key == "":
		return "expected a key of the form overrides.<alias>.<setting>"
	case key == "topics.regex":
		return "an override's patterns go in overrides.<alias>.topics"
	case ownName(key) != "":
		return "cannot differ between the topics of a connector: set it on the connector, or make a second one"
	}
	return unknown(key)
}

func unknown(key string) string {
	if key == "predicates" || strings.HasPrefix(key, "predicates.") {
		return "predicates are not supported: " + insteadOfPredicates
	}
	if name := nearest(key, append(settingNames(), "connectors")); name != "" {
		return "unknown setting; did you mean " + name + "?"
	}
	return "unknown setting; docs/settings.md lists them all"
}

// nearest returns the name that word is most likely a slip for, or nothing if none is close.
func nearest(word string, names []string) string {
	word = strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(word[:min(len(word), 100)]))
	best, least := "", len(word)/3+2
	for _, name := range names {
		distance := levenshtein.ComputeDistance(word, name)
		// A name with a part left off or added is as near as one with two letters wrong.
		if strings.HasSuffix(name, "."+word) || strings.HasPrefix(name, word+".") || strings.HasPrefix(word, name+".") {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = name, distance
		}
	}
	return best
}

package config

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

func precedence(key string) int {
	switch {
	case strings.HasPrefix(key, "consumer.override."), strings.HasPrefix(key, "producer.override."):
		return 2
	case strings.HasPrefix(key, "consumer."), strings.HasPrefix(key, "producer."):
		return 1
	}
	return 0
}

// ownName returns the name that a key is declared under, or nothing if it is not a setting.
func ownName(key string) string {
	if _, ok := lookUp(key); ok {
		return key
	}
	if key == "producer.compression.type" || key == "producer.override.compression.type" {
		return "compression.type"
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

// reportUnused reports a key that names no setting, unless it is one of Connect's that is ignored silently.
func reportUnused(e entry, key string, r *report) {
	if warning, ok := ignored(key); !ok {
		r.problem(e, "%s", unknown(key))
	} else if warning != "" {
		r.warn(e, "is ignored: %s", warning)
	}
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

// nearest returns the name that word is most likely a typo for, or nothing if none is close.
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

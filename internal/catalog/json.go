package catalog

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"strings"
)

// redacted matches what has Spark, or Databricks, show a property's whole value as *********(redacted).
// See spark.redaction.regex, and https://github.com/delta-io/delta/issues/1540 for user.
var redacted = regexp.MustCompile(`(?i)secret|password|token|access.?key|credential|user|url`)

// PropertyJSON returns plain values as JSON that can be read back from a table property, whatever names it holds.
func PropertyJSON(v any) string {
	text, _ := json.Marshal(v) // only a channel, a function or a NaN fails
	return redacted.ReplaceAllStringFunc(string(text), func(word string) string {
		return fmt.Sprintf(`%s\u%04x`, word[:len(word)-1], word[len(word)-1])
	})
}

// EscapedSuffix ends the name of a second copy of one of lakesink's properties, as JSON. It is kept where the first may be redacted.
const EscapedSuffix = ".escaped"

// IsRedacted reports whether a property's value is shown in place of the real one.
func IsRedacted(value string) bool { return value == "*********(redacted)" }

// WithEscapes returns the properties to store, so that Unescape can give these back.
func WithEscapes(properties map[string]string) map[string]string {
	all := map[string]string{}
	maps.Copy(all, properties)
	for key, value := range properties {
		if strings.HasPrefix(key, "lakesink.") && redacted.MatchString(value) {
			all[key+EscapedSuffix] = PropertyJSON(value)
		}
	}
	return all
}

// Unescape restores those of lakesink's properties that were read redacted. A name that has no copy is not known, which is
// not the same as another's, so it counts as unset and is stored again.
func Unescape(t *Table) {
	for key, value := range t.Properties {
		if !strings.HasPrefix(key, "lakesink.") || !IsRedacted(value) {
			continue
		}
		if copied, ok := Decode[string](t, key+EscapedSuffix); ok {
			t.Properties[key] = copied
		} else if key == PropTopic || key == PropSource {
			delete(t.Properties, key)
		}
	}
}

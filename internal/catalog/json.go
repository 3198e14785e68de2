package catalog

import (
	"encoding/json"
	"fmt"
	"regexp"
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

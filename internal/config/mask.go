package config

import (
	"maps"
	"regexp"
	"slices"

	"github.com/lakesink/lakesink/internal/databricks"
)

// A password can be part of a setting that is otherwise worth showing.
var (
	urlPassword  = regexp.MustCompile(`(://[^/:@;]*:)[^/;]*@`)
	jdbcPassword = regexp.MustCompile(`(?i)(;\s*(?:pwd|password|auth_accesstoken|oauth2secret)\s*=)[^;]*`)
)

// masked returns a connector's settings as they were written, without their secrets. A lone reference is no secret.
func (l layer) masked() map[string]string {
	shown := map[string]string{}
	for _, entries := range append(slices.Collect(maps.Values(l.overrides)), l.settings) {
		for _, e := range entries {
			s, _ := lookUp(e.key)
			switch text := e.raw.String(); {
			case s.scope == workerScope:
			case s.syntax.secret && referencePattern.FindString(text) != text:
				shown[e.written] = databricks.Mask
			default:
				text = urlPassword.ReplaceAllString(text, "${1}"+databricks.Mask+"@")
				shown[e.written] = jdbcPassword.ReplaceAllString(text, "${1}"+databricks.Mask)
			}
		}
	}
	return shown
}

package server

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/lakesink/lakesink/internal/worker"
)

// entityTag names a version of some settings, the same on every worker. It hashes the masked settings, so it
// reveals no secret. A stale copy cannot undo a new secret anyway, as its mask keeps whichever is stored.
func entityTag(shown map[string]string) string {
	shown = maps.Clone(shown)
	delete(shown, "connector.class") // which replies have whether or not it is stored
	text, _ := json.Marshal(shown)   // it has only text
	return fmt.Sprintf(`"%.16x"`, sha256.Sum256(text))
}

// precondition checks a change against the request's If-Match and If-None-Match, if it has them.
func precondition(r *http.Request, what string) worker.Precondition {
	return func(shown map[string]string) error {
		matches := func(header string) bool {
			for tag := range strings.SplitSeq(strings.Join(r.Header.Values(header), ","), ",") {
				// A proxy that compresses a reply marks its tag as weak.
				tag = strings.TrimPrefix(strings.TrimSpace(tag), "W/")
				if shown != nil && (tag == "*" || tag == entityTag(shown)) {
					return true
				}
			}
			return false
		}
		switch name := r.PathValue("name"); {
		case matches("If-None-Match"):
			return fail(http.StatusPreconditionFailed, "the %s %s exists already: open that one, or choose another name", what, name)
		case len(r.Header.Values("If-Match")) > 0 && !matches("If-Match"):
			return fail(http.StatusPreconditionFailed, "the %s %s has been changed or deleted since this copy of it was read, "+
				"and saving would undo that: load it again, and repeat your change", what, name)
		}
		return nil
	}
}

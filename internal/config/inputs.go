package config

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// inputs is a digest of each file that a config was built from. One that cannot be read counts as empty.
// Content is compared, not times, as Kubernetes swaps a mounted secret by a link.
type inputs map[string][sha256.Size]byte

func (in inputs) read(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	in.saw(path, data)
	return data, err
}

// saw keeps the first sight of a file, so that a change in mid-read shows as a change.
func (in inputs) saw(path string, data []byte) {
	if _, known := in[path]; !known {
		in[path] = sha256.Sum256(data)
	}
}

func (in inputs) changed() bool {
	for path, digest := range in {
		if data, _ := os.ReadFile(path); sha256.Sum256(data) != digest {
			return true
		}
	}
	return false
}

// namedFile returns the file that a setting has lakesink read, if any. once is false if it is read anew for each use.
func (e entry) namedFile() (path string, once bool) {
	text := e.value.text
	switch {
	case strings.HasSuffix(e.key, "store.location"), e.key == "databricks.ca.file":
		return text, true
	case e.key == "databricks.oidc.token.file":
		return text, false
	case e.key == "sasl.oauthbearer.token.endpoint.url" && strings.HasPrefix(text, "file:"):
		return strings.TrimPrefix(text[len("file:"):], "//"), false
	case e.key == "start.from" && strings.HasPrefix(text, "spark:"):
		return strings.TrimSpace(text[len("spark:"):]), false
	}
	return "", false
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

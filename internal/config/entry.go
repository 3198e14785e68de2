package config

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

// entry is one key and its value, wherever and however it was written.
type entry struct {
	key      string // the setting's own name, once newLayer has taken off any prefix
	written  string // the key as it is in the file
	line     int
	raw      value    // as it is in the file
	value    value    // with references resolved
	broken   bool     // a reference did not resolve, and that has been reported
	provided []string // what must not be quoted in a message

	inherited []entry // the lists of columns to hide that this one adds to, outermost first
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
		err = r.allowed.checkPath(path)
		if err == nil && once {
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

// earliest returns the entry that comes first in the file.
func earliest(entries map[string]entry) entry {
	return slices.MinFunc(slices.Collect(maps.Values(entries)), func(a, b entry) int {
		return cmp.Or(a.line-b.line, strings.Compare(a.written, b.written))
	})
}

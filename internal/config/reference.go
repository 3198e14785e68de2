package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var referencePattern = regexp.MustCompile(`\$\{([^{}]*)\}`)

// resolve replaces the references in a value. Unlike Connect, it does not pass one that fails on as text.
func (v value) resolve(r *report) (value, error) {
	var problems []error
	expand := func(text string) string {
		return strings.TrimSpace(referencePattern.ReplaceAllStringFunc(text, func(reference string) string {
			resolved, err := r.provide(reference[2 : len(reference)-1])
			problems = append(problems, err)
			return resolved
		}))
	}
	resolved := value{text: expand(v.text)}
	if v.items != nil {
		resolved.items = make([]string, len(v.items))
	}
	for i, item := range v.items {
		resolved.items[i] = expand(item)
	}
	return resolved, errors.Join(problems...)
}

// provide reads env:VAR, file:path:key or dir:path:name.
func (r *report) provide(reference string) (string, error) {
	if "${"+reference+"}" == Sealed {
		return "", errors.New("is sealed with a key that this worker lacks: add that key to config.storage.key, or send the secret again")
	}
	provider, rest, _ := strings.Cut(reference, ":")
	if provider == "env" {
		if err := r.allowed.checkVariable(rest); err != nil {
			return "", err
		}
		text, ok := os.LookupEnv(rest)
		if !ok {
			return "", fmt.Errorf("the environment variable %q is not set", rest)
		}
		return text, nil
	}

	cut := strings.LastIndex(rest, ":")
	if cut < 0 || provider != "file" && provider != "dir" {
		// The text is not quoted, in case it is a password that only looks like a reference.
		return "", errors.New("a reference is one of ${env:VARIABLE}, ${file:/path/app.properties:key} and ${dir:/path:name}")
	}
	path, key := rest[:cut], rest[cut+1:]
	if provider == "dir" {
		path = filepath.Join(path, key)
	}
	if err := r.allowed.checkPath(path); err != nil {
		return "", err
	}
	data, err := r.inputs.read(path)
	if err != nil || provider == "dir" {
		return strings.TrimRight(string(data), "\r\n"), err
	}
	all, err := propertiesWith(data, func(name string) bool { return name == key })
	if err != nil {
		return "", fmt.Errorf("%s %w", path, err)
	}
	found, ok := all[key]
	if !ok {
		return "", fmt.Errorf("%s has no key %q", path, key)
	}
	return found, nil
}

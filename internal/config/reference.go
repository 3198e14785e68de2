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
func (v value) resolve() (value, error) {
	var problems []error
	expand := func(text string) string {
		return strings.TrimSpace(referencePattern.ReplaceAllStringFunc(text, func(reference string) string {
			resolved, err := provide(reference[2 : len(reference)-1])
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
func provide(reference string) (string, error) {
	provider, rest, _ := strings.Cut(reference, ":")
	if provider == "env" {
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
		data, err := os.ReadFile(filepath.Join(path, key))
		return strings.TrimRight(string(data), "\r\n"), err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, err := decode(data)
	if err != nil {
		return "", fmt.Errorf("%s is not UTF-8 text", path)
	}
	all, err := parseProperties(text)
	if err != nil {
		return "", fmt.Errorf("%s is not a properties file", path)
	}
	found, ok := all.Get(key)
	if !ok {
		return "", fmt.Errorf("%s has no key %q", path, key)
	}
	return found, nil
}

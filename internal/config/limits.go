package config

import (
	"fmt"
	resyntax "regexp/syntax"
	"strings"
)

// The limits of a config, which keep reading one quick and its errors short. docs/running.md states them.
const (
	maxSettings    = 5000 // of a connector, or at the top of a file
	maxKeyBytes    = 1000
	maxItems       = 5000    // of a list
	maxPatternSize = 100_000 // characters, with repeats written out
	maxProblems    = 50
	maxMessage     = 2000
)

func checkItems(items []string) error {
	if len(items) > maxItems {
		return fmt.Errorf("has %d items, and a list takes at most %d items; for many topics, use topics.regex", len(items), maxItems)
	}
	return nil
}

// checkPatternSize refuses a pattern before it is compiled, which is when its repeats are written out.
func checkPatternSize(pattern string) error {
	size := len(pattern)
	if size <= maxPatternSize {
		if tree, err := resyntax.Parse(pattern, resyntax.Perl); err == nil { // compiling reports the error
			size = expandedSize(tree)
		}
	}
	if size > maxPatternSize {
		return fmt.Errorf("the pattern has more than %d characters once its repeats are written out: shorten it", maxPatternSize)
	}
	return nil
}

func expandedSize(re *resyntax.Regexp) (size int) {
	if re.Op == resyntax.OpLiteral {
		return len(re.Rune)
	}
	for _, sub := range re.Sub {
		size += expandedSize(sub)
	}
	return max(size, 1) * max(re.Min, re.Max, 1)
}

// shorten keeps both ends of a long text, as a message ends with what to do.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit/2]+"…"+text[len(text)-limit/2:], "")
}

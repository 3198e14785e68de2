package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/lakesink/lakesink/internal/policy"
)

// value is a setting's value: text, or the items of a YAML or JSON list.
type value struct {
	text  string
	items []string
}

func (v value) empty() bool { return v.text == "" && len(v.items) == 0 }

func (v value) equal(other value) bool {
	return v.text == other.text && slices.Equal(v.items, other.items)
}

func (v value) String() string { return v.text + strings.Join(v.items, ",") }

// list returns the items, or the parts of the text between commas.
func (v value) list() []string {
	return v.split(func(s string) []string { return strings.Split(s, ",") })
}

// nestedList is list for items that have commas of their own inside brackets, as DECIMAL(10,2) and a{1,3} do.
func (v value) nestedList() []string {
	return v.split(func(s string) (parts []string) {
		depth, start := 0, 0
		for i := 0; i < len(s); i++ {
			switch s[i] {
			case '\\':
				i++
			case '(', '[', '{', '<':
				depth++
			case ')', ']', '}', '>':
				depth--
			case ',':
				if depth <= 0 {
					parts, start = append(parts, s[start:i]), i+1
				}
			}
		}
		return append(parts, s[start:])
	})
}

func (v value) split(atCommas func(string) []string) []string {
	parts := v.items
	if parts == nil {
		parts = atCommas(v.text)
	}
	var list []string
	for _, part := range parts {
		part = strings.TrimSpace(part)
		if part != "" {
			list = append(list, part)
		}
	}
	return list
}

// syntax parses a setting's value and stores it. The error of a secret one must not quote the value.
type syntax struct {
	name      string // for the reference page
	store     func(value) error
	secret    bool
	pairs     bool // takes name:value items, so YAML may give a mapping
	keepEmpty bool // an empty value is a value; for any other setting it means the default

	rules *[]policy.HidingRule // in place of store, for a list of columns to hide
}

// single is the syntax of a setting that takes one value.
func single(name string, store func(string) error) syntax {
	return syntax{name: name, store: func(v value) error {
		if v.items != nil {
			return errors.New("expected one value, not a list")
		}
		return store(v.text)
	}}
}

// parsed stores what parse returns, unless it fails.
func parsed[T any](name string, into *T, parse func(string) (T, error)) syntax {
	return single(name, func(s string) error {
		v, err := parse(s)
		if err == nil {
			*into = v
		}
		return err
	})
}

func text[T ~string](into *T) syntax {
	return parsed("text", into, func(s string) (T, error) { return T(s), nil })
}

// checked is text that check accepts.
func checked[T ~string](name string, into *T, check func(string) error) syntax {
	return parsed(name, into, func(s string) (T, error) { return T(s), check(s) })
}

func secretText[T ~string](into *T) syntax { return masked(text(into)) }

func masked(s syntax) syntax {
	s.name, s.secret = "secret", true
	return s
}

// optional leaves the pointer nil unless the setting is given.
func optional[T any](into **T, of func(*T) syntax) syntax {
	var v T
	s := of(&v)
	store := s.store
	s.store = func(given value) error {
		*into = &v
		return store(given)
	}
	return s
}

func evenEmpty(s syntax) syntax {
	s.keepEmpty = true
	return s
}

func list(into *[]string) syntax {
	return syntax{name: "list", store: func(v value) error {
		if err := checkItems(v.list()); err != nil {
			return err
		}
		*into = v.list()
		return nil
	}}
}

// each is a list whose items are given to add.
func each(name string, add func(item string) error) syntax {
	return syntax{name: name, store: func(v value) error {
		if err := checkItems(v.list()); err != nil {
			return err
		}
		var problems []error
		for _, item := range v.list() {
			problems = append(problems, add(item))
		}
		return errors.Join(problems...)
	}}
}

// pairs is a list of items of the given form, such as old:new.
func pairs(form string, add func(left, right string) error) syntax {
	return syntax{name: "list of `" + form + "`", pairs: true, store: func(v value) error {
		if err := checkItems(v.nestedList()); err != nil {
			return err
		}
		var problems []error
		for _, item := range v.nestedList() {
			left, right, _ := strings.Cut(item, ":")
			left, right = strings.TrimSpace(left), strings.TrimSpace(right)
			if left == "" || right == "" {
				problems = append(problems, fmt.Errorf("%q is not of the form %s", item, form))
			} else {
				problems = append(problems, add(left, right))
			}
		}
		return errors.Join(problems...)
	}}
}

// pick returns the option that s is, without regard to case.
func pick[T ~string](s string, options ...T) (T, error) {
	names := make([]string, len(options))
	for i, option := range options {
		if strings.EqualFold(s, string(option)) {
			return option, nil
		}
		names[i] = string(option)
	}
	return "", fmt.Errorf("%q is not one of %s", s, strings.Join(names, ", "))
}

func choice[T ~string](into *T, options ...T) syntax {
	names := make([]string, len(options))
	for i, option := range options {
		names[i] = "`" + string(option) + "`"
	}
	return parsed(strings.Join(names, ", "), into, func(s string) (T, error) { return pick(s, options...) })
}

// either is a choice of two words, the second of which means true.
func either(into *bool, no, yes string) syntax {
	return parsed("`"+no+"`, `"+yes+"`", into, func(s string) (bool, error) {
		word, err := pick(s, no, yes)
		return word == yes, err
	})
}

func boolean(into *bool) syntax {
	return parsed("boolean", into, func(s string) (bool, error) {
		switch strings.ToLower(s) {
		case "true", "yes", "on":
			return true, nil
		case "false", "no", "off":
			return false, nil
		}
		return false, fmt.Errorf("%q is neither true nor false", s)
	})
}

func parseWhole(s string, least, most int) (int, error) {
	n, err := strconv.Atoi(strings.ReplaceAll(s, "_", ""))
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, least, most)
	}
	return n, nil
}

func count(into *int) syntax {
	return parsed("number", into, func(s string) (int, error) { return parseWhole(s, 1, math.MaxInt32) })
}

func milliseconds(into *time.Duration) syntax {
	return parsed("milliseconds", into, func(s string) (time.Duration, error) {
		n, err := parseWhole(s, 1, math.MaxInt32)
		return time.Duration(n) * time.Millisecond, err
	})
}

// duration refuses a bare number, which could be seconds or milliseconds.
func duration(into *time.Duration) syntax {
	return parsed("duration", into, func(s string) (time.Duration, error) {
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(s, " ", "")))
		if err != nil || d <= 0 {
			return 0, fmt.Errorf("%q is not a length of time with its unit, such as 500ms, 30s, 5m or 1h", s)
		}
		return d, nil
	})
}

// durationOrOff stores off as 0.
func durationOrOff(into *time.Duration) syntax {
	return single("duration, or `off`", func(s string) error {
		// YAML 1.1 tools write off as false.
		if strings.EqualFold(s, "off") || strings.EqualFold(s, "false") {
			*into = 0
			return nil
		}
		return duration(into).store(value{text: s})
	})
}

func size(into *int64) syntax {
	return parsed("size", into, func(s string) (int64, error) {
		n, err := humanize.ParseBytes(s)
		// The parser drops commas, so 1,5GiB would be ten times too much.
		if err != nil || n == 0 || n > math.MaxInt64 || strings.Contains(s, ",") {
			return 0, fmt.Errorf("%q is not a size such as 256MiB or 1.5GiB", s)
		}
		return int64(n), nil
	})
}

func share(into *float64) syntax {
	return parsed("share", into, func(s string) (float64, error) {
		number, percent := strings.CutSuffix(s, "%")
		f, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if percent {
			f /= 100
		}
		if err != nil || f < 0 || f > 1 || math.IsNaN(f) {
			return 0, fmt.Errorf("%q is not a share such as 10%% or 0.1", s)
		}
		return f, nil
	})
}

// wholeName compiles a pattern that must match all of a name, as Connect's do.
func wholeName(pattern string) (*regexp.Regexp, error) {
	if err := checkPatternSize(pattern); err != nil {
		return nil, err
	}
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, fmt.Errorf("%w; patterns are RE2, in which .* is any text and there is no lookaround", err)
	}
	return regexp.Compile("^(?:" + pattern + ")$")
}

// patterns takes several, since no topic has a comma in its name.
func patterns(into **regexp.Regexp) syntax {
	return syntax{name: "pattern", store: func(v value) (err error) {
		*into, err = wholeName(strings.Join(v.nestedList(), "|"))
		return err
	}}
}

package config

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/magiconair/properties"
)

// property is one key of a properties file, with the lines that continue it.
type property struct {
	key, text string
	line      int
	continued []string
}

var lineEnd = regexp.MustCompile(`\r\n?|\n`)

// parseProperties gives the parser one key at a time, as it keeps no lines, and only the last of a repeated key.
// An error comes with the properties before it, and then the one at fault.
func parseProperties(text []byte) ([]property, error) {
	var all []property
	lines := lineEnd.Split(string(text), -1)
	for i := 0; i < len(lines); i++ {
		if line := strings.TrimLeft(lines[i], " \t\f"); line == "" || line[0] == '#' || line[0] == '!' {
			continue
		}
		first := i
		for i+1 < len(lines) && (len(lines[i])-len(strings.TrimRight(lines[i], `\`)))%2 == 1 {
			i++
		}
		p := property{line: first + 1, continued: lines[first+1 : i+1]}
		one, err := (&properties.Loader{Encoding: properties.UTF8,
			DisableExpansion: true}).LoadBytes([]byte(strings.Join(lines[first:i+1], "\n")))
		if err != nil {
			return append(all, p), err
		}
		for p.key, p.text = range one.Map() {
			all = append(all, p)
		}
	}
	return all, nil
}

var (
	dottedKey = regexp.MustCompile(`^\s*(\w+\.[^\s=:]+)\s*[=:]`)
	quoted    = regexp.MustCompile(`^(".*"|'.*')$`)
)

func readProperties(text []byte, r *report) *document {
	all, err := parseProperties(text)
	if err != nil {
		r.problem(entry{line: all[len(all)-1].line},
			`expected key=value, in which \u is followed by four hex digits; write a plain backslash twice`)
		return nil
	}
	doc := &document{}
	for _, p := range all {
		e := entry{written: p.key, line: p.line, raw: value{text: strings.TrimSpace(p.text)}}
		// Left in, they would make column.exclude="email" exclude nothing.
		if quoted.MatchString(e.raw.text) {
			r.problem(e, "a properties file keeps quotes as part of the value: take them out")
			e.raw.text = e.raw.text[1 : len(e.raw.text)-1]
		}
		for _, line := range p.continued {
			if m := dottedKey.FindStringSubmatch(line); m != nil && ownName(withoutOverride(m[1])) != "" {
				r.problem(e, "has a line that ends in a backslash, which makes %s a part of this value: "+
					"take the backslash out, or write it twice", m[1])
			}
		}
		doc.top = append(doc.top, e)
	}
	return doc
}

// ParseProperties reads key=value lines that may hold secrets. Its error follows their name, and quotes none of them.
func ParseProperties(data []byte) (map[string]string, error) {
	return propertiesWith(data, func(string) bool { return true })
}

// propertiesWith is ParseProperties for the keys that are wanted. Others may be repeated, as the file may be another program's too.
func propertiesWith(data []byte, wanted func(key string) bool) (map[string]string, error) {
	text, err := decode(data)
	if err != nil {
		return nil, errors.New("is not UTF-8 text")
	}
	all, err := parseProperties(text)
	if err != nil {
		return nil, errors.New("is not a properties file")
	}
	found, lines := map[string]string{}, map[string]int{}
	for _, p := range all {
		if before, repeated := found[p.key]; repeated && before != p.text {
			return nil, fmt.Errorf("sets one key on both line %d and line %d: keep one", lines[p.key], p.line)
		}
		if wanted(p.key) {
			found[p.key], lines[p.key] = p.text, p.line
		}
	}
	return found, nil
}

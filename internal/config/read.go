package config

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	textual "golang.org/x/text/transform"

	"github.com/lakesink/lakesink/internal/bom"
)

// document is a file's entries, flattened.
type document struct {
	top        []entry
	connectors []block // nil if the file has no list of them
}

type block struct {
	line    int
	entries []entry
}

// read returns nil if the file cannot be read at all.
func read(name string, data []byte, r *report) *document {
	text, err := decode(data)
	if err != nil {
		r.problem(entry{line: 1 + bytes.Count(text, []byte("\n"))}, "this is not UTF-8 text: save the file as UTF-8")
		return nil
	}
	switch strings.ToLower(filepath.Ext(name)) {
	case ".properties":
		return readProperties(text, r)
	case ".json":
		return readJSON(text, r)
	}
	return readYAML(text, r)
}

// decode returns as much text as there is before any error.
func decode(data []byte) ([]byte, error) {
	text, _, err := textual.Bytes(encoding.UTF8Validator, bom.Decode(data))
	return text, err
}

var yamlError = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

func readYAML(text []byte, r *report) *document {
	var roots []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			reportYAML(err, r)
			return nil
		}
		if root := node.Content[0]; root.Tag != "!!null" {
			roots = append(roots, root)
		}
	}
	switch {
	case len(roots) == 0:
		r.problem(entry{}, "the file holds no settings")
	case len(roots) > 1:
		r.problem(entry{line: roots[1].Line}, "a second YAML document begins here: list the connectors under connectors instead")
	case roots[0].Kind != yaml.MappingNode:
		r.problem(entry{line: roots[0].Line},
			"expected lines of key: value; a file of key=value lines needs a name that ends in .properties")
	default:
		return (&flattener{report: r}).document(roots[0])
	}
	return nil
}

func reportYAML(err error, r *report) {
	at, message := entry{}, err.Error()
	if m := yamlError.FindStringSubmatch(message); m != nil {
		at.line, _ = strconv.Atoi(m[1])
		message = m[2]
	}
	if at.line == 0 && strings.HasPrefix(message, "found ") { // the parser does not name the first line
		at.line = 1
	}
	if strings.HasPrefix(message, "unknown anchor") { // what it quotes may be a password that begins with *
		message = "a value that begins with * names no anchor"
	}
	r.problem(at, "not valid YAML at or just after this point: %s. Indent with spaces, "+
		"and put single quotes around a value that holds a backslash or a colon, or begins with { or *", message)
}

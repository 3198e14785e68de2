package config

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v3"
)

// jsonReader builds from JSON the tree that YAML gives. The YAML parser would do, but it lacks some of JSON's escapes.
type jsonReader struct {
	*jsontext.Decoder
	text []byte

	line, counted int // the line that the offset counted is on
}

func readJSON(text []byte, r *report) *document {
	j := &jsonReader{Decoder: jsontext.NewDecoder(bytes.NewReader(text), jsontext.AllowDuplicateNames(true)), text: text, line: 1}
	root, err := j.node()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		r.problem(entry{line: j.lineAt(syntax.ByteOffset)}, "not valid JSON: %v", syntax.Err)
		return nil
	}
	if err != nil || root.Kind != yaml.MappingNode {
		r.problem(entry{}, "expected a JSON object of settings")
		return nil
	}
	if _, err := j.ReadToken(); !errors.Is(err, io.EOF) {
		r.problem(entry{line: j.lineAt(j.InputOffset())}, "more follows the JSON object: list several connectors under \"connectors\"")
		return nil
	}
	return (&flattener{report: r}).document(root)
}

func (j *jsonReader) node() (*yaml.Node, error) {
	token, err := j.ReadToken()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Value: token.String(), Line: j.lineAt(j.InputOffset())}
	switch token.Kind() {
	case '{':
		n.Kind = yaml.MappingNode
	case '[':
		n.Kind = yaml.SequenceNode
	case 'n':
		n.Tag = "!!null"
		return n, nil
	default:
		return n, nil
	}
	for j.PeekKind() != '}' && j.PeekKind() != ']' {
		child, err := j.node()
		if err != nil {
			return nil, err
		}
		n.Content = append(n.Content, child)
	}
	_, err = j.ReadToken()
	return n, err
}

// lineAt takes offsets in rising order.
func (j *jsonReader) lineAt(offset int64) int {
	end := min(max(int(offset), j.counted), len(j.text))
	j.line += bytes.Count(j.text[j.counted:end], []byte("\n"))
	j.counted = end
	return j.line
}

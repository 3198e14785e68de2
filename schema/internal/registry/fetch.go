package registry

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/twmb/franz-go/pkg/sr"
)

const maxReferences = 1000

// Schema is a schema, with all those that it refers to.
type Schema struct {
	Text []byte
	// Type is AVRO, JSON or PROTOBUF. Apicurio does not always say, so it can be empty.
	Type string
	// References has the text of each schema that is used, directly or not, by the name that it is used under.
	References map[string][]byte
}

// A document is one schema, and how to fetch each of those that it names.
type document struct {
	text       []byte
	kind       string
	references map[string]func() (document, error)
}

// Fetch returns a schema. An error is ErrUnavailable, ErrNotFound, that of ctx, or else a fault of the schema or id.
func (c *Client) Fetch(ctx context.Context, id ID) (Schema, error) {
	root, err := c.document(ctx, id)
	if err != nil {
		return Schema{}, err
	}
	s := Schema{Text: root.text, Type: root.kind, References: map[string][]byte{}}
	for queue := []document{root}; len(queue) > 0; queue = queue[1:] {
		for name, fetch := range queue[0].references {
			if _, done := s.References[name]; done {
				continue
			}
			if len(s.References) == maxReferences {
				return Schema{}, fmt.Errorf("it has more than the limit of %d references", maxReferences)
			}
			next, err := fetch()
			if err != nil {
				return Schema{}, fmt.Errorf("reference %q: %w", name, err)
			}
			s.References[name], queue = next.text, append(queue, next)
		}
	}
	return s, nil
}

func (c *Client) document(ctx context.Context, id ID) (document, error) {
	apicurio := c.config.ApicurioURL != ""
	switch {
	case apicurio && id.Space == ContentID:
		return c.apicurioDocument(ctx, "/ids/contentIds/"+id.String(), "")
	case apicurio && id.Space == GlobalID:
		return c.apicurioDocument(ctx, "/ids/globalIds/"+id.String(), "")
	case apicurio:
		return document{}, errors.New("the id is Confluent's; set schema.registry.url in place of apicurio.registry.url")
	case id.Space == GUID:
		return c.confluentDocument(ctx, "/schemas/guids/"+id.String())
	case id.Space == ContentID:
		return c.confluentDocument(ctx, "/schemas/ids/"+id.String())
	default:
		return document{}, errors.New("the id is Apicurio's globalId; set apicurio.registry.url in place of schema.registry.url")
	}
}

func (c *Client) confluentDocument(ctx context.Context, path string) (document, error) {
	answer := struct {
		Schema     string               `json:"schema"`
		Type       string               `json:"schemaType"`
		References []sr.SchemaReference `json:"references"`
	}{Type: "AVRO"}
	if err := c.getJSON(ctx, path, &answer); err != nil {
		return document{}, err
	}
	if answer.Schema == "" {
		return document{}, errNotRegistry
	}
	d := document{[]byte(answer.Schema), answer.Type, map[string]func() (document, error){}}
	for _, ref := range answer.References {
		path := fmt.Sprintf("/subjects/%s/versions/%d", url.PathEscape(ref.Subject), ref.Version)
		d.references[ref.Name] = func() (document, error) {
			// A version that was soft-deleted still describes the records that were written with it.
			return c.confluentDocument(sr.WithParams(ctx, sr.ShowDeleted), path)
		}
	}
	return d, nil
}

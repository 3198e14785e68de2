package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
)

// configureApicurio applies the defaults of the serializers that go with each version of the API.
func (c *Client) configureApicurio(path string) error {
	c.isV2 = strings.HasSuffix(path, "/v2")
	if !c.isV2 && !strings.HasSuffix(path, "/v3") {
		return errors.New("apicurio.registry.url must end in /apis/registry/v2 or /apis/registry/v3")
	}
	c.idBytes = c.config.ApicurioIDBytes
	if c.idBytes != 0 && c.idBytes != 4 && c.idBytes != 8 {
		return fmt.Errorf("an Apicurio id has 4 or 8 bytes, not %d", c.idBytes)
	}
	if c.isV2 {
		c.space, c.idBytes = GlobalID, cmp.Or(c.idBytes, 8)
	}
	switch strings.ToLower(c.config.ApicurioID) {
	case "":
	case "globalid":
		c.space = GlobalID
	case "contentid":
		c.space = ContentID
	default:
		return fmt.Errorf("apicurio.registry.use-id is %q, not globalId or contentId", c.config.ApicurioID)
	}
	return nil
}

// apicurioDocument fetches the schema at path+content, and the list at path/references.
func (c *Client) apicurioDocument(ctx context.Context, path, content string) (document, error) {
	text, err := c.get(ctx, path+content)
	if err != nil {
		return document{}, err
	}
	var references []struct {
		Group    string `json:"groupId"`
		Artifact string `json:"artifactId"`
		Version  string `json:"version"`
		Name     string `json:"name"`
	}
	if err := c.getJSON(ctx, path+"/references", &references); err != nil {
		return document{}, err
	}
	content = "/content"
	if c.isV2 {
		content = ""
	}
	d := document{text: text, references: map[string]func() (document, error){}}
	for _, ref := range references {
		path := fmt.Sprintf("/groups/%s/artifacts/%s/versions/%s",
			url.PathEscape(cmp.Or(ref.Group, "default")), url.PathEscape(ref.Artifact), url.PathEscape(ref.Version))
		d.references[ref.Name] = func() (document, error) { return c.apicurioDocument(ctx, path, content) }
	}
	return d, nil
}

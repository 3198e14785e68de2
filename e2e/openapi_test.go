package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/getkin/kin-openapi/openapi3"
)

type description struct {
	routes     *http.ServeMux // only to find a request's pattern
	operations map[string]*openapi3.Operation
}

var loadDescription = sync.OnceValues(func() (description, error) {
	d := description{http.NewServeMux(), map[string]*openapi3.Operation{}}
	doc, err := openapi3.NewLoader().LoadFromFile("../internal/server/openapi.yaml")
	if err == nil {
		err = doc.Validate(context.Background())
	}
	if err != nil {
		return d, err
	}
	for _, s := range doc.Components.Schemas {
		if s.Value.Properties != nil {
			s.Value.WithoutAdditionalProperties() // so that a field cannot go undescribed
		}
	}
	for path, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			pattern := method + " " + doc.Servers[0].URL + path
			d.routes.Handle(pattern, http.NotFoundHandler())
			d.operations[pattern] = operation
		}
	}
	return d, nil
})

// conforms requires that a reply from one of our own routes is as its OpenAPI description says.
func (f *fixture) conforms(req *http.Request, resp *http.Response, body []byte) {
	f.Helper()
	d, err := loadDescription()
	f.must(err)
	_, pattern := d.routes.Handler(req)
	if pattern == "" {
		return
	}
	responses := d.operations[pattern].Responses
	described := responses.Status(resp.StatusCode)
	if resp.StatusCode >= 400 {
		described = responses.Default()
	}
	if described == nil {
		f.Fatalf("%s: status %d is not described", pattern, resp.StatusCode)
	}
	content := described.Value.Content.Get(resp.Header.Get("Content-Type"))
	for values := json.NewDecoder(bytes.NewReader(body)); values.More(); {
		var value any
		if content == nil || values.Decode(&value) != nil {
			f.Fatalf("%s: the reply is not of a type that is described: %.300s", pattern, body)
		}
		if err := content.Schema.Value.VisitJSON(value); err != nil {
			f.Fatalf("%s: %v", pattern, err)
		}
	}
}

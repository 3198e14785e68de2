package registry_test

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/registry"
)

func TestAPI(t *testing.T) {
	r := registry.New()
	for _, step := range []struct {
		method, path, body string
		status             int
		want               string
	}{
		{"GET", "/subjects", "", 200, `[]`},
		{"POST", "/subjects/a/versions", `{"schema":"\"int\"","id":7}`, 200, `{"id":7}`},
		{"POST", "/subjects/a/versions", `{"schema":"\"long\"","id":7}`, 422, `"error_code":42205`},
		{"POST", "/subjects/a/versions", `{"schema":"{}","schemaType":"JSON"}`, 200, `{"id":8}`},
		{"POST", "/subjects/b/versions", `{"schema":"\"int\"","schemaType":"AVRO"}`, 200, `{"id":7}`},
		{"POST", "/subjects/b/versions", `{}`, 422, `"error_code":42201`},
		{"POST", "/subjects/b", `{"schema":"\"int\""}`, 200, `"version":1,"id":7`},
		{"GET", "/subjects", "", 200, `["a","b"]`},
		{"GET", "/subjects/a/versions", "", 200, `[1,2]`},
		{"GET", "/subjects/a/versions/latest", "", 200, `{"subject":"a","version":2,"id":8,"schema":"{}","schemaType":"JSON"}`},
		{"GET", "/subjects/a/versions/3", "", 404, `"error_code":40402`},
		{"GET", "/subjects/c/versions/1", "", 404, `"error_code":40401`},
		{"GET", "/schemas/ids/7", "", 200, `{"schema":"\"int\""}`},
		{"GET", "/schemas/ids/9", "", 404, `"error_code":40403`},
	} {
		w := httptest.NewRecorder()
		r.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), step.method, step.path, strings.NewReader(step.body)))
		if w.Code != step.status || !strings.Contains(w.Body.String(), step.want) {
			t.Errorf("%s %s: got %d %s, want %d %s", step.method, step.path, w.Code, w.Body, step.status, step.want)
		}
	}
}

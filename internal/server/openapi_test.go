package server

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/lakesink/lakesink/internal/worker"
)

// The end-to-end tests validate the description, and check each reply against it.
func TestOpenAPIDescribesEachOfOurRoutes(t *testing.T) {
	var doc struct{ Paths map[string]map[string]any }
	if err := yaml.Unmarshal(openAPI, &doc); err != nil {
		t.Fatal(err)
	}
	var described []string
	for path, item := range doc.Paths {
		for method := range item {
			if method != "parameters" {
				described = append(described, strings.ToUpper(method)+" "+path)
			}
		}
	}
	slices.Sort(described)
	if served := slices.Sorted(maps.Keys(v1Routes(&worker.Worker{}, aboutAPI{}, nil))); !slices.Equal(described, served) {
		t.Errorf("described: %q\nserved: %q", described, served)
	}
}

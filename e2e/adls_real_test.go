//go:build real

package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/e2e/azurite"
	"github.com/lakesink/lakesink/internal/staging"
	"github.com/lakesink/lakesink/testenv/workspace"
)

// It is not parallel: it swaps the shared workspace for one that has an external location.
func TestValuesAreEqualThroughADLS(t *testing.T) {
	f, storage := newFixture(t), azurite.Start(t)
	ws, err := workspace.Start(workspace.Options{Dir: t.TempDir(), ExternalLocations: storage.ExternalLocation(t, staging.DefaultContainer)})
	f.must(err)
	shared := env.Workspace
	env.Workspace = ws
	defer func() {
		env.Workspace = shared
		f.must(ws.Close())
	}()

	f.mirrorTypes(settings{"staging": "adls", "staging.adls": settings{"account": storage.Account, "key": storage.Key, "endpoint": storage.Endpoint}})
	if !slices.ContainsFunc(ws.Statements(), func(sql string) bool { return strings.Contains(sql, "parquet.`abfss://") }) {
		t.Error("no statement read from ADLS")
	}
}

//go:build !real

package warehouse

import (
	"testing"

	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestTheWarehousePassesTheSuite(t *testing.T) {
	runSuite(t, workspace.DuckDB, true, "volume", "none")
}

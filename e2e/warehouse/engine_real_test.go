//go:build real

package warehouse

import (
	"testing"

	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestTheWarehousePassesASampleOfTheSuiteOnSpark(t *testing.T) {
	runSuite(t, workspace.Spark, false, "volume")
}

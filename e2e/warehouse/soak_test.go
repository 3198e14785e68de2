//go:build real && soak

package warehouse

import (
	"testing"

	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestSoakTheWholeSuiteOnSpark(t *testing.T) { runSuite(t, workspace.Spark, true, "volume") }

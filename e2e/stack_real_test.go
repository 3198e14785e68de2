//go:build real

package e2e

import (
	"github.com/lakesink/lakesink/testenv"
	"github.com/lakesink/lakesink/testenv/workspace"
)

var stack = testenv.Options{Engine: workspace.Spark, Kafka: testenv.RealKafka}

// statementTimeout is short, yet enough for a small MERGE on a busy machine.
const statementTimeout = "20s"

// The other recordings take Spark too long to run every time; the soak has them.
var modeRecordings = []string{"pg-restart"}

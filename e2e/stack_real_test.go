//go:build real

package e2e

import (
	"github.com/lakesink/lakesink/testenv"
	"github.com/lakesink/lakesink/testenv/workspace"
)

var stack = testenv.Options{Engine: workspace.Spark, Kafka: testenv.RealKafka}

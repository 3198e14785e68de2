//go:build real

package warehouse

import "github.com/lakesink/lakesink/testenv/workspace"

const engine = workspace.Spark

var stagings = []string{"volume"}

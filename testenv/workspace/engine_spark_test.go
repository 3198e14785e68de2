//go:build real

package workspace_test

import "github.com/lakesink/lakesink/testenv/workspace"

const engine = workspace.Spark

//go:build !real

package warehouse

import "github.com/lakesink/lakesink/testenv/workspace"

const engine = workspace.DuckDB

var stagings = []string{"volume", "none"}

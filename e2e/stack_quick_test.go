//go:build !real

package e2e

import "github.com/lakesink/lakesink/testenv"

var stack = testenv.Options{}

// statementTimeout is short, yet enough for a small MERGE on a busy machine.
const statementTimeout = "3s"

var modeRecordings = []string{"pg-shop", "pg-types", "mysql-shop", "pg-key-moves", "pg-truncate", "pg-evolve", "pg-restart"}

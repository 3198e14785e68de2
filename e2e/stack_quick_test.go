//go:build !real

package e2e

import "github.com/lakesink/lakesink/testenv"

var stack = testenv.Options{}

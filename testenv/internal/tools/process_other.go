//go:build !linux

package tools

import "os/exec"

// dieWithParent does nothing: only Linux ties a process to its parent.
func dieWithParent(*exec.Cmd) {}

package tools

import (
	"os/exec"
	"syscall"
)

// dieWithParent keeps a test that is killed from leaving its servers behind. As that is seen to, the server
// gets a process group of its own, so that after Ctrl-C its parent can stop several in order.
func dieWithParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig, cmd.SysProcAttr.Setpgid = syscall.SIGKILL, true
}

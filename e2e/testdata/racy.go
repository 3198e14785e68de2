// This program has a data race, and is then killed, as many a worker in the tests is.
package main

import (
	"os"
	"syscall"
	"time"
)

var n int

func main() {
	done := make(chan struct{})
	go func() {
		n++
		close(done)
	}()
	time.Sleep(50 * time.Millisecond) // which orders nothing for the detector
	n++
	<-done
	_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	time.Sleep(time.Minute)
}

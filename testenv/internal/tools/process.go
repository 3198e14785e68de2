package tools

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

// Process is a server that runs until it is stopped.
type Process struct {
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// Java prepares a JVM that is tuned to start quickly on a small machine.
func Java(jars string, args ...string) *exec.Cmd {
	return exec.Command("java", append([]string{"-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(jars, "*")}, args...)...)
}

// Start starts cmd. Output that cmd does not send elsewhere goes to the log file.
func Start(cmd *exec.Cmd, log string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if cmd.Stderr = file; cmd.Stdout == nil {
		cmd.Stdout = file
	}
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{cmd: cmd, log: log, exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Failure reports the state
		close(p.exited)
	}()
	return p, nil
}

// Await asks ready until it returns nil. If the process ends, or is not ready
// in three minutes, it is stopped and the error holds the end of its log.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
			continue
		case <-p.exited:
		case <-ctx.Done():
			p.Stop(os.Kill)
		}
		return p.Failure(err)
	}
}

// Wait returns nil when ctx ends, or an error if the process ends first.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-p.exited:
		return p.Failure(fmt.Errorf("%s has ended: %s", filepath.Base(p.cmd.Path), p.cmd.ProcessState))
	}
}

// Failure adds the end of the process's log to err.
func (p *Process) Failure(err error) error {
	output, _ := os.ReadFile(p.log)
	return fmt.Errorf("%w; %s ends with:\n%s", err, p.log, tail(output))
}

// Stop sends a signal and waits for the process to end.
func (p *Process) Stop(signal os.Signal) {
	_ = p.cmd.Process.Signal(signal) // fails if it has ended already
	select {
	case <-p.exited:
	case <-time.After(30 * time.Second):
		p.Stop(os.Kill)
	}
}

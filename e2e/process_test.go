package e2e

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// process is a run of the lakesink binary. It is killed when its test ends,
// and shows its output if the test has failed.
type process struct {
	f      *fixture
	cmd    *exec.Cmd
	log    string
	exited chan struct{}
}

// start runs lakesink with these arguments, and the environment's variables alone.
func (f *fixture) start(args ...string) *process {
	f.Helper()
	return f.startWith(nil, args...)
}

func (f *fixture) startWith(input io.Reader, args ...string) *process {
	f.Helper()
	dir := f.TempDir()
	p := &process{f: f, cmd: exec.Command(binary, args...), log: filepath.Join(dir, "output"), exited: make(chan struct{})}
	output, err := os.Create(p.log)
	f.must(err)
	defer output.Close()
	p.cmd.Stdout, p.cmd.Stderr, p.cmd.Env = output, output, append(env.Environ(), "HOME="+dir, "TMPDIR="+dir, "TZ=America/Chicago", watchRaces(f))
	p.cmd.Stdin, p.cmd.Env = input, append(p.cmd.Env, f.environ...)
	f.must(p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reads the exit code
		close(p.exited)
	}()
	f.Cleanup(func() {
		if p.kill(); f.Failed() {
			text := p.output()
			f.Logf("lakesink %s:\n%s", strings.Join(args, " "), text[max(0, len(text)-6000):])
		}
	})
	return p
}

// runOnce applies what the topics hold, expects that to succeed, and returns the output.
func (f *fixture) runOnce(config string) string {
	f.Helper()
	return f.start("run", "-c", config, "--once").expectExit(0)
}

// output returns what the process has written so far, to either stream.
func (p *process) output() string {
	text, err := os.ReadFile(p.log)
	p.f.must(err)
	return string(text)
}

func (p *process) signal(signal os.Signal) {
	if err := p.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		p.f.must(err)
	}
}

// wait returns the exit code, which is -1 if a signal ended the process. It
// waits for as long as batches are being flushed, which on Spark can be long.
func (p *process) wait() int {
	p.f.Helper()
	for flushes := 0; ; {
		select {
		case <-p.exited:
			return p.cmd.ProcessState.ExitCode()
		case <-time.After(patience):
		}
		before := flushes
		if flushes = strings.Count(p.output(), "flushed"); flushes == before {
			p.signal(syscall.SIGQUIT) // for its goroutines' stacks
			<-p.exited
			p.f.Fatalf("lakesink neither flushed nor ended in %s", patience)
		}
	}
}

// expectExit waits for the process to end with this code, and returns its output.
func (p *process) expectExit(code int) string {
	p.f.Helper()
	if got := p.wait(); got != code {
		p.f.Fatalf("lakesink exited with %d, want %d", got, code)
	}
	return p.output()
}

// stop asks for a clean end, and expects one.
func (p *process) stop() {
	p.f.Helper()
	p.signal(syscall.SIGTERM)
	p.expectExit(0)
}

func (p *process) kill() {
	p.signal(syscall.SIGKILL)
	<-p.exited
}

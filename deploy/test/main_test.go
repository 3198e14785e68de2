// Package test checks what is shipped beside the binary, with the tools that its users have. It is a module of its
// own to keep Kubernetes' types out of lakesink's, and so knows lakesink only as a program.
package test

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const repository = "../.."

// bin holds lakesink and testenv.
var bin string

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) (err error) {
	if bin, err = os.MkdirTemp("", "deploy"); err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	for program, cgo := range map[string]string{"lakesink": "0", "testenv": "1"} {
		build := exec.Command("go", "install", "-C", repository, "./cmd/"+program)
		build.Env = append(os.Environ(), "CGO_ENABLED="+cgo, "GOBIN="+bin)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", program, err, output)
		}
	}
	m.Run()
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// command prepares a program that sees these variables, and none of the caller's settings.
func command(t *testing.T, environ []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Env = append([]string{"HOME=" + t.TempDir(), "PATH=" + os.Getenv("PATH")}, environ...)
	return cmd
}

// run expects a program to succeed, and returns its standard output.
func run(t *testing.T, environ []string, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := command(t, environ, program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, &stderr)
	}
	return string(output)
}

// serve starts one of our programs, which must end cleanly when the test does. It returns the file of its output.
func serve(t *testing.T, environ []string, program string, args ...string) string {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	defer output.Close()
	cmd := exec.Command(filepath.Join(bin, program), args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = t.TempDir(), output, output
	cmd.Env = append([]string{"HOME=" + cmd.Dir}, environ...)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // Wait tells if it had ended
		if err := cmd.Wait(); err != nil || t.Failed() {
			t.Errorf("%s ended with %v:\n%s", program, err, read(t, output.Name()))
		}
	})
	return output.Name()
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for start := time.Now(); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// variables reads KEY=value lines once a program has written the last of them.
func variables(t *testing.T, output, last string) map[string]string {
	t.Helper()
	found := map[string]string{}
	eventually(t, last+" is printed", func() bool {
		for line := range strings.Lines(read(t, output)) {
			key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
			found[key] = value
		}
		return found[last] != ""
	})
	return found
}

// startTestenv starts Kafka and the stand-in, gives them a recording, and returns the variables that lead to them.
func startTestenv(t *testing.T) map[string]string {
	t.Helper()
	env := variables(t, serve(t, nil, "testenv", "up"), "TESTENV_FEDERATED_TOKEN")
	run(t, environ(env), filepath.Join(bin, "testenv"), "replay", "pg-evolve")
	return env
}

func environ(variables map[string]string) (lines []string) {
	for key, value := range variables {
		lines = append(lines, key+"="+value)
	}
	return lines
}

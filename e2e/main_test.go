package e2e

import (
	"cmp"
	"context"
	"debug/buildinfo"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv"
)

// All tests share one binary and one environment. A test that sets a hook on
// the workspace must remove it, and must not be parallel.
var (
	binary string
	env    *testenv.Env
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) error {
	dir, err := os.MkdirTemp("", "e2e")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	binary = filepath.Join(dir, "lakesink")
	if err := build(binary, "../cmd/lakesink"); err != nil {
		return err
	}
	if env, err = testenv.Up(context.Background(), stack); err != nil {
		return err
	}
	m.Run()
	return env.Close()
}

// build makes a program as it is shipped or, if the tests have the race detector, with that. Its packages are then
// those that the tests have just compiled.
func build(output, source string) error {
	cmd := exec.Command("go", "build", "-ldflags=-w", "-o", output, source)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if detectsRaces() {
		cmd.Args, cmd.Env = slices.Insert(cmd.Args, 2, "-race"), append(os.Environ(), "CGO_ENABLED=1")
	}
	if text, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", source, err, text)
	}
	return nil
}

func detectsRaces() bool {
	info, _ := debug.ReadBuildInfo()
	return hasRaceDetector(info)
}

func hasRaceDetector(info *debug.BuildInfo) bool {
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// watchRaces returns the variable by which a process's races fail the test, even if the process is killed.
func watchRaces(t testing.TB) string {
	dir := t.TempDir()
	t.Cleanup(func() {
		reports, _ := filepath.Glob(filepath.Join(dir, "race.*")) // the pattern is well formed
		for _, path := range reports {
			text, err := os.ReadFile(path)
			t.Errorf("lakesink has a data race:\n%s", cmp.Or(string(text), fmt.Sprint(err)))
		}
	})
	// The detector would otherwise sleep for a second at each exit.
	return fmt.Sprintf("GORACE=atexit_sleep_ms=0 log_path=%q", filepath.Join(dir, "race"))
}

// complaints is a test that keeps its errors.
type complaints struct {
	*testing.T
	texts []string
}

func (c *complaints) Errorf(format string, args ...any) {
	c.texts = append(c.texts, fmt.Sprintf(format, args...))
}

func TestTheBinaryHasTheRaceDetectorIfTheTestsDo(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	info, err := buildinfo.ReadFile(binary)
	if f.must(err); hasRaceDetector(info) != detectsRaces() {
		t.Errorf("the binary was built with %v", info.Settings)
	}

	racy, seen := filepath.Join(t.TempDir(), "racy"), &complaints{}
	f.must(build(racy, "testdata/racy.go"))
	t.Run("a program that races and is killed", func(t *testing.T) {
		seen.T = t
		cmd := exec.Command(racy)
		cmd.Env = []string{watchRaces(seen)}
		if err := cmd.Run(); err == nil || cmd.ProcessState.Exited() {
			t.Errorf("it ended with %v", err)
		}
	})
	if reported := strings.Contains(strings.Join(seen.texts, ""), "DATA RACE"); reported != detectsRaces() {
		t.Errorf("its race was reported as %q", seen.texts)
	}
}

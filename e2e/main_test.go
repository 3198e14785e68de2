package e2e

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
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
	build := exec.Command("go", "build", "-o", binary, "../cmd/lakesink")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build lakesink: %w\n%s", err, output)
	}
	if env, err = testenv.Up(context.Background(), stack); err != nil {
		return err
	}
	m.Run()
	return env.Close()
}

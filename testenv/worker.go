package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/lakesink/lakesink/testenv/internal/tools"
)

// Worker is a `lakesink run` that serves plain HTTP.
type Worker struct {
	URL string
	Log string // the path of its output

	process *tools.Process
}

var listening = regexp.MustCompile(`listening.*(http://[^\s"]+)`)

// StartWorker runs a lakesink binary with these variables alone, and returns once it is ready. Its home, and its
// log, are in dir.
func StartWorker(ctx context.Context, binary, config, dir string, environ []string) (_ *Worker, err error) {
	w := &Worker{Log: filepath.Join(dir, "lakesink.log")}
	cmd := exec.Command(binary, "run", "-c", config)
	cmd.Env = append([]string{"HOME=" + dir, "TMPDIR=" + dir}, environ...)
	// Ctrl-C must not reach it too: with Stop's, that would be the second signal, which ends it in mid-write.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if w.process, err = tools.Start(cmd, w.Log); err != nil {
		return nil, fmt.Errorf("start lakesink: %w; make build builds it", err)
	}
	return w, w.process.Await(ctx, func(ctx context.Context) error {
		output, _ := os.ReadFile(w.Log)
		match := listening.FindSubmatch(output)
		if match == nil {
			return errors.New("lakesink is not listening")
		}
		w.URL = string(match[1])
		return tools.Request(ctx, http.MethodGet, w.URL+"/readyz", nil)
	})
}

// Configure creates or replaces a connector through the API.
func (w *Worker) Configure(ctx context.Context, name string, config map[string]string) error {
	return tools.Request(ctx, http.MethodPut, w.URL+"/connectors/"+name+"/config", config)
}

// Wait returns nil when ctx ends, or an error if the worker ends first.
func (w *Worker) Wait(ctx context.Context) error { return w.process.Wait(ctx) }

// Stop lets the worker finish its writes.
func (w *Worker) Stop() { w.process.Stop(syscall.SIGTERM) }

// Kill ends the worker at once.
func (w *Worker) Kill() { w.process.Stop(os.Kill) }

// Package tools fetches and runs the real programs that tests depend on.
package tools

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Find returns the path of a program, or says what to install.
func Find(program, install string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("%s is not on the PATH: install %s", program, install)
	}
	return path, nil
}

// Run runs a program to its end, and returns its output with any failure.
func Run(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, tail(output))
	}
	return nil
}

// cached returns a folder in the user's cache that fill has filled, now or
// earlier. The folder appears whole or not at all.
func cached(name string, contents []string, fill func(dir string) error) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.Sum256([]byte(strings.Join(contents, " ")))
	dir := filepath.Join(root, "lakesink", fmt.Sprintf("%s-%x", name, sum[:4]))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	slog.Info("fetching, on first use", "what", name, "into", dir)
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return "", err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := fill(partial); err != nil {
		return "", fmt.Errorf("fetch %s: %w", name, err)
	}
	_ = os.Rename(partial, dir) // fails if another process was quicker
	_, err = os.Stat(dir)
	return dir, err
}

// Jars returns a folder with these group:artifact:version and all that they need.
func Jars(ctx context.Context, name string, artifacts ...string) (string, error) {
	if _, err := Find("java", "a JDK, version 17 or later"); err != nil {
		return "", err
	}
	return cached(name, artifacts, func(dir string) error {
		mvn, err := Find("mvn", "Maven")
		if err != nil {
			return err
		}
		var dependencies strings.Builder
		for _, artifact := range artifacts {
			p := strings.Split(artifact, ":")
			fmt.Fprintf(&dependencies, "<dependency><groupId>%s</groupId><artifactId>%s</artifactId><version>%s</version></dependency>", p[0], p[1], p[2])
		}
		pom := filepath.Join(dir, "pom.xml")
		project := "<project><modelVersion>4.0.0</modelVersion><groupId>lakesink</groupId><artifactId>testenv</artifactId>" +
			"<version>0</version><dependencies>" + dependencies.String() + "</dependencies></project>"
		if err := os.WriteFile(pom, []byte(project), 0o600); err != nil {
			return err
		}
		return Run(exec.CommandContext(ctx, mvn, "--quiet", "--batch-mode", "--file", pom,
			"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory="+dir))
	})
}

// PythonPath returns a folder for PYTHONPATH that holds these pip requirements.
func PythonPath(ctx context.Context, name string, requirements ...string) (string, error) {
	python, err := Find("python3", "Python 3 with pip")
	if err != nil {
		return "", err
	}
	return cached(name, requirements, func(dir string) error {
		return Run(exec.CommandContext(ctx, python, append([]string{"-m", "pip", "install", "--quiet", "--target", dir}, requirements...)...))
	})
}

func tail(output []byte) []byte { return output[max(0, len(output)-4000):] }

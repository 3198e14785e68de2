//go:build real

package probe

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/testenv/internal/tools"
	"github.com/lakesink/lakesink/testenv/workspace"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "probe")
	if err != nil {
		log.Fatal(err)
	}
	binary = filepath.Join(dir, "lakesink")
	build := exec.Command("go", "build", "-o", binary, "../../cmd/lakesink")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if err = tools.Run(build); err == nil {
		m.Run()
	}
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		log.Fatal(err)
	}
}

func standIn(t *testing.T, engine string) *workspace.Server {
	t.Helper()
	s, err := workspace.Start(workspace.Options{Engine: engine})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// examine probes a stand-in as a service principal, expects it to be left as it was, and returns the report.
func examine(ctx context.Context, t *testing.T, s *workspace.Server, only string, want error) string {
	t.Helper()
	var report strings.Builder
	err := Run(ctx, Options{
		Workspace: databricks.Config{Host: s.URL, Warehouse: s.WarehouseID, ClientID: s.ClientID, ClientSecret: databricks.Secret(s.ClientSecret)},
		Catalog:   "main", Lakesink: binary, Only: regexp.MustCompile(only),
	}, &report)
	if t.Logf("\n%s", &report); !errors.Is(err, want) {
		t.Errorf("it ended with %v, not %v", err, want)
	}
	if strings.Contains(report.String(), s.URL) || strings.Contains(report.String(), s.ClientSecret) {
		t.Error("the report has the host or the secret")
	}
	schemas, err := s.Query(t.Context(), "SHOW SCHEMAS IN main")
	for _, row := range schemas {
		if strings.HasPrefix(*row[0], "lakesink") {
			t.Errorf("the schema %s is left", *row[0])
		}
	}
	if err != nil {
		t.Error(err)
	}
	return report.String()
}

// Spark, which is slow, gets only the checks of what DuckDB lacks: conflicts, and the change feed.
func TestTheStandInPassesEveryCheck(t *testing.T) {
	t.Parallel()
	names := map[string][]string{workspace.Spark: {"fence/merge", "fence/insert", "fact/changes"}}
	for _, c := range slices.Concat(facts, fences, replays()) {
		if !slices.Contains(names[workspace.Spark], c.name) {
			names[workspace.DuckDB] = append(names[workspace.DuckDB], c.name)
		}
	}
	for engine, names := range names {
		t.Run(engine, func(t *testing.T) {
			t.Parallel()
			report := examine(t.Context(), t, standIn(t, engine), "^("+strings.Join(names, "|")+")$", nil)
			if want := fmt.Sprintf("%d of %[1]d checks passed", len(names)); !strings.Contains(report, want) {
				t.Errorf("the report lacks %q", want)
			}
		})
	}
}

func TestAWorkspaceThatBehavesOtherwiseFails(t *testing.T) {
	t.Parallel()
	s := standIn(t, workspace.DuckDB)
	s.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/files/f") {
			w.WriteHeader(http.StatusNoContent) // and the file stays, as in a cache
			return
		}
		next.ServeHTTP(w, r)
	})
	s.OnCommit(func(table string) {
		if strings.HasSuffix(table, "_orders") {
			_, _ = s.Query(t.Context(), "UPDATE "+table+" SET status = 'wrong'") // the report tells if this failed
		}
	})
	report := examine(t.Context(), t, s, "fact/counts|fence/file|replay/pg-shop", ErrFailed)
	for _, want := range []string{"ok     fact/counts", "FAILED fence/file", "it succeeded", "FAILED replay/pg-shop", "differences", "1 of 3 checks passed"} {
		if !strings.Contains(report, want) {
			t.Errorf("the report lacks %q", want)
		}
	}
}

func TestAnInterruptedProbeCleansUp(t *testing.T) {
	t.Parallel()
	s := standIn(t, workspace.DuckDB)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	s.OnCommit(func(string) { interrupt() })
	examine(ctx, t, s, "replay/pg-shop", context.Canceled)
}

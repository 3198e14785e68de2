//go:build real

package stack

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/testenv"
	"github.com/lakesink/lakesink/testenv/internal/tools"
)

const deploy = "../../deploy"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(time.Second) {
		if err := check(); err == nil || time.Since(start) > 2*time.Minute {
			must(t, err)
			return
		}
	}
}

func TestThePipelineOfComposeRuns(t *testing.T) {
	ctx, binary := t.Context(), filepath.Join(t.TempDir(), "lakesink")
	build := exec.Command("go", "build", "-o", binary, "../../cmd/lakesink")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	must(t, tools.Run(build))
	env, err := testenv.Up(ctx, testenv.Options{Kafka: testenv.RealKafka})
	must(t, err)
	defer env.Close()
	s, err := Start(ctx, env, Options{Deploy: deploy, Lakesink: binary, Environ: env.Environ()})
	must(t, err)
	defer s.Close()
	defer func() {
		if log, _ := os.ReadFile(s.Worker.Log); t.Failed() {
			t.Logf("the worker's log:\n%s", log)
		}
	}()

	t.Run("every metric of the dashboard and the alerts exists", func(t *testing.T) {
		dashboard, alerts := monitoring(t, "dashboard.json"), monitoring(t, "alerts.yml")
		names := regexp.MustCompile(`\b(lakesink|process|go)_\w+`).FindAllString(dashboard+alerts, -1)
		slices.Sort(names)
		eventually(t, func() (missing error) {
			for _, name := range slices.Compact(slices.Clone(names)) {
				missing = errors.Join(missing, s.expectSeries(name, true))
			}
			return errors.Join(missing, s.Trade(ctx))
		})
	})

	t.Run("every panel has data, but that of faults", func(t *testing.T) {
		var dashboard struct {
			Panels []struct {
				Title   string
				Targets []struct{ Expr string }
			}
		}
		must(t, json.Unmarshal([]byte(monitoring(t, "dashboard.json")), &dashboard))
		chosen := strings.NewReplacer("$job", "lakesink", "$connector", "shop", "$topic", ".+", "$__rate_interval", "5m")
		eventually(t, func() (wrong error) {
			for _, panel := range dashboard.Panels {
				for _, target := range panel.Targets {
					wrong = errors.Join(wrong, s.expectSeries(chosen.Replace(target.Expr), panel.Title != "Needs attention"))
				}
			}
			return errors.Join(wrong, s.Trade(ctx))
		})
	})

	t.Run("the rules are evaluated, and raise nothing", func(t *testing.T) {
		var reply struct {
			Groups []struct {
				Rules []struct{ Name, Health, State string }
			}
		}
		eventually(t, func() error {
			err := s.ask("rules", &reply)
			if len(reply.Groups) == 0 {
				return errors.Join(err, errors.New("no rules are loaded"))
			}
			for _, rule := range reply.Groups[0].Rules {
				if rule.Health != "ok" || rule.State != "inactive" {
					err = errors.Join(err, fmt.Errorf("%+v", rule))
				}
			}
			return err
		})
	})

	t.Run("the tables equal PostgreSQL's", func(t *testing.T) {
		oracle, err := s.Postgres.Oracle(ctx, "customers", "products", "orders")
		must(t, err)
		target := env.Target()
		target.Schema = "lakesink_shop"
		eventually(t, func() error {
			differences, err := oracle.Compare(ctx, target)
			if len(differences) > 0 {
				return fmt.Errorf("%d differences, the first of them %s", len(differences), differences[0])
			}
			return err
		})
	})

	t.Run("check finds that the tables can heal, and that Debezium loses nothing", func(t *testing.T) {
		check := exec.Command(binary, "check", "-c", deploy+"/compose/lakesink/lakesink.yaml", "--connect-url", s.ConnectURL)
		check.Env = s.environ
		output, err := check.CombinedOutput()
		t.Log(string(output))
		must(t, err)
		_, settings, found := strings.Cut(string(output), "Debezium connector shop\n")
		settings, _, _ = strings.Cut(settings, "\n\n")
		if !found || regexp.MustCompile(`(?m)^  (warn|unsure) `).MatchString(settings) {
			t.Error("Debezium's settings are not all sound")
		}
		if !regexp.MustCompile(`ok +signals +shop-signal`).Match(output) || strings.Count(string(output), "\nTopic ") != 3 ||
			strings.Count(string(output), "from the source shop, and by signals on shop-signal") != 3 {
			t.Error("the shop's three tables, and no others, do not heal in both ways")
		}
	})
}

func monitoring(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(deploy, "helm", "monitoring", name))
	must(t, err)
	return string(text)
}

func (s *Stack) expectSeries(query string, some bool) error {
	var reply struct{ Result []any }
	if err := s.ask("query?query="+url.QueryEscape(query), &reply); err != nil || some != (len(reply.Result) > 0) {
		return errors.Join(fmt.Errorf("%s gives %d series", query, len(reply.Result)), err)
	}
	return nil
}

// ask decodes the data of one of Prometheus's replies.
func (s *Stack) ask(path string, data any) error {
	resp, err := http.Get(s.PrometheusURL + "/api/v1/" + path)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply := struct {
		Error string
		Data  any
	}{Data: data}
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil || reply.Error == "" {
		return err
	}
	return errors.New(reply.Error)
}

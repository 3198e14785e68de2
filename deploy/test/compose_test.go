package test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type service struct {
	Command     []string
	Environment map[string]*string
	Volumes     []struct{ Source, Target string }
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
	Build *struct{ Context, Dockerfile, Target string }
}

// compose returns the services as Compose reads them with these variables. It needs no engine, and is shown none.
func compose(t *testing.T, environ ...string) map[string]service {
	t.Helper()
	var project struct{ Services map[string]service }
	must(t, json.Unmarshal([]byte(run(t, append(environ, "DOCKER_HOST=unix://"+filepath.Join(t.TempDir(), "none")), "docker-compose",
		"--file", repository+"/docker-compose.yml", "--env-file", os.DevNull, "config", "--format", "json")), &project))
	return project.Services
}

func TestComposeHasAllThatItsFilesNeed(t *testing.T) {
	for name, s := range compose(t) {
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s can be reached from other machines", name)
			}
		}
		if b := s.Build; b != nil && !strings.Contains(read(t, filepath.Join(b.Context, b.Dockerfile)), " AS "+b.Target) {
			t.Errorf("%s has no stage %s", b.Dockerfile, b.Target)
		}
		for _, v := range s.Volumes {
			must(t, filepath.WalkDir(v.Source, func(path string, entry os.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				for _, reference := range regexp.MustCompile(`\$\{env:(\w+)}`).FindAllStringSubmatch(read(t, path), -1) {
					if s.Environment[reference[1]] == nil {
						t.Errorf("%s needs %s, which %s lacks", path, reference[1], name)
					}
				}
				return nil
			}))
		}
	}
}

func TestComposeRunsTheVersionsThatAreTested(t *testing.T) {
	images := read(t, "../compose/Dockerfile") + read(t, repository+"/docker-compose.yml")
	for file, artifact := range map[string]string{"kafka.go": "apache/kafka:", "debezium.go": "debezium-connector-postgres:"} {
		version := regexp.MustCompile(`Version = "(.*)"`).FindStringSubmatch(read(t, repository+"/testenv/realstack/"+file))[1]
		if n := strings.Count(images, artifact); n == 0 || n != strings.Count(images, artifact+version) {
			t.Errorf("%s is not always at %s", artifact, version)
		}
	}
}

// The two services run as processes, with loopback addresses in place of the network's.
func TestComposeWritesToTheStandInUnlessGivenAWorkspace(t *testing.T) {
	t.Parallel()
	other := startTestenv(t)
	args := compose(t)["workspace"].Command
	public := args[slices.Index(args, "--url")+1]
	standIn := variables(t, serve(t, nil, "testenv", append(args, "--listen", "127.0.0.1:0", "--url", "")...), "DATABRICKS_WAREHOUSE_ID")

	for host, given := range map[string][]string{
		standIn["DATABRICKS_HOST"]: nil,
		other["DATABRICKS_HOST"]: {
			"DATABRICKS_HOST=" + other["DATABRICKS_HOST"], "DATABRICKS_WAREHOUSE_ID=" + other["DATABRICKS_WAREHOUSE_ID"],
			"DATABRICKS_CLIENT_ID=" + other["TESTENV_CLIENT_ID"], "DATABRICKS_CLIENT_SECRET=" + other["TESTENV_CLIENT_SECRET"],
		},
	} {
		s, dir := compose(t, given...)["lakesink"], t.TempDir()
		local := strings.NewReplacer(s.Volumes[0].Target, dir, public, standIn["DATABRICKS_HOST"], "kafka:9092", other["KAFKA_BOOTSTRAP_SERVERS"],
			`shop\.public`, `.*\.public`, "heal.", "# heal.").Replace // there is no PostgreSQL or Debezium here
		for _, file := range []string{"lakesink.yaml", "stand-in.databrickscfg"} {
			write(t, filepath.Join(dir, file), local(read(t, filepath.Join(s.Volumes[0].Source, file))))
		}
		var env []string
		for key, value := range s.Environment {
			if value != nil {
				env = append(env, key+"="+local(*value))
			}
		}
		if report := run(t, env, filepath.Join(bin, "lakesink"), "check", "-c", filepath.Join(dir, "lakesink.yaml")); !strings.Contains(report, host) {
			t.Errorf("lakesink did not reach %s:\n%s", host, report)
		}
	}
}

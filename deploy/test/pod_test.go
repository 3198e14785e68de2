package test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	core "k8s.io/api/core/v1"
)

// secrets is the data of each Secret in the namespace.
type secrets map[string]map[string]string

// pod is the built binary, run as the release's container would be. Its volumes are folders, and it listens on loopback.
type pod struct {
	t       *testing.T
	root    string // of its file system
	address string
	client  *http.Client
}

func startPod(t *testing.T, r *release, secrets secrets, accountToken string, trust *tls.Config) *pod {
	t.Helper()
	root, c := t.TempDir(), r.container()
	volumes := map[string]map[string]string{}
	for _, v := range r.pod().Volumes {
		switch {
		case v.Secret != nil && v.Secret.SecretName == r.storageKey.Name:
			volumes[v.Name] = map[string]string{"key": string(r.storageKey.Data["key"])}
		case v.Secret != nil:
			volumes[v.Name] = secrets[v.Secret.SecretName]
		case v.ConfigMap != nil && v.ConfigMap.Name == r.config.Name:
			volumes[v.Name] = r.config.Data
		case v.Projected != nil:
			volumes[v.Name] = map[string]string{v.Projected.Sources[0].ServiceAccountToken.Path: accountToken}
		case v.EmptyDir != nil:
			volumes[v.Name] = map[string]string{}
		}
	}
	rooted := strings.NewReplacer("/etc/lakesink", root+"/etc/lakesink", "/var/spool", root+"/var/spool").Replace
	for _, mount := range c.VolumeMounts {
		if volumes[mount.Name] == nil {
			t.Fatalf("the volume %s cannot be mounted", mount.Name)
		}
		must(t, os.MkdirAll(root+mount.MountPath, 0o700))
		for name, text := range volumes[mount.Name] {
			write(t, filepath.Join(root, mount.MountPath, name), rooted(text))
		}
	}
	var env []string
	for _, from := range c.EnvFrom {
		env = append(env, environ(secrets[from.SecretRef.Name])...)
	}
	for _, v := range c.Env {
		if v.ValueFrom != nil {
			v.Value = secrets[v.ValueFrom.SecretKeyRef.Name][v.ValueFrom.SecretKeyRef.Key]
		}
		env = append(env, v.Name+"="+rooted(v.Value))
	}

	// The listener is checked as it was rendered, by a command that does not open it.
	args := strings.Fields(rooted(strings.Join(c.Args, " ")))
	config := args[len(args)-1]
	run(t, env, filepath.Join(bin, "lakesink"), "check", "-c", config)
	write(t, config, strings.Replace(read(t, config), fmt.Sprint("0.0.0.0:", c.Ports[0].ContainerPort), "127.0.0.1:0", 1))

	p := &pod{t: t, root: root, client: &http.Client{Transport: &http.Transport{TLSClientConfig: trust}}}
	output := serve(t, env, "lakesink", args...)
	eventually(t, "the worker listens", func() bool {
		p.address = strings.Join(regexp.MustCompile(`listening.*?://(127[\d.:]+)|$`).FindStringSubmatch(read(t, output))[1:], "")
		return p.address != ""
	})
	for _, probe := range []*core.Probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		url := strings.ToLower(string(probe.HTTPGet.Scheme)) + "://" + p.address + probe.HTTPGet.Path
		eventually(t, url+" answers", func() bool { status, _ := p.send("GET", url, "", ""); return status == http.StatusOK })
	}
	return p
}

// send takes a request to the pod whichever host its URL names, as a Service or an Ingress would.
func (p *pod) send(method, url, token, body string) (int, string) {
	p.t.Helper()
	req, err := http.NewRequestWithContext(p.t.Context(), method, url, strings.NewReader(body))
	must(p.t, err)
	if req.URL.Host = p.address; token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := p.client.Do(req)
	must(p.t, err)
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	must(p.t, err)
	return resp.StatusCode, string(reply)
}

func (p *pod) expect(status int, method, url, token, body string) {
	p.t.Helper()
	if got, reply := p.send(method, url, token, body); got != status {
		p.t.Errorf("%s %s: want %d, got %d: %s", method, url, status, got, reply)
	}
}

func (p *pod) awaitWrites(metrics, token, connector string) {
	p.t.Helper()
	written := regexp.MustCompile(`lakesink_events_total\{connector="` + connector + `".* [1-9]`)
	eventually(p.t, connector+" has written rows", func() bool { _, reply := p.send("GET", metrics, token, ""); return written.MatchString(reply) })
}

func TestAMinimalReleaseRunsAConnectorFromTheAPI(t *testing.T) {
	t.Parallel()
	p := startPod(t, render(t, "testdata/minimal.yaml"), secrets{"environment": startTestenv(t)}, "", nil)
	p.expect(http.StatusCreated, "PUT", "http://cdc-lakesink:8083/connectors/sent/config", "",
		`{"topics.regex": ".*", "flush.interval": "1s", "column.hash.key": "a secret, which takes the chart's key"}`)
	p.awaitWrites("http://cdc-lakesink.data.svc.cluster.local:8083/metrics", "", "sent")
}

func TestAFullReleaseSignsInAndGuardsItsAPI(t *testing.T) {
	t.Parallel()
	r, env := render(t, "testdata/full.yaml"), startTestenv(t)
	scrape := r.monitor.Spec.Endpoints[0]
	certificate, trust := selfSigned(t, "cdc-lakesink.data.svc")
	trust.ServerName = *scrape.TLSConfig.ServerName
	secrets := secrets{
		"environment": env, "certificate": certificate, "api": {"bearer": "s3cret\n"},
		"principal.v2": {"id": env["TESTENV_CLIENT_ID"]}, "team": {"token": env["DATABRICKS_TOKEN"]},
	}
	p := startPod(t, r, secrets, env["TESTENV_FEDERATED_TOKEN"], trust)

	token := strings.TrimSpace(secrets[scrape.Authorization.Credentials.Name][scrape.Authorization.Credentials.Key])
	metrics, api := fmt.Sprint(scrape.Scheme, "://", p.address, scrape.Path), "https://"+r.ingress.Spec.Rules[0].Host
	p.awaitWrites(metrics, token, "shop")
	p.expect(http.StatusUnauthorized, "GET", api+"/connectors", "", "")
	p.expect(http.StatusOK, "GET", "https://lakesink.internal/connectors", token, "")
	p.expect(http.StatusForbidden, "GET", "https://other.example.com/connectors", token, "")

	connector := func(name, more string) string {
		return fmt.Sprintf(`{"topics.regex": ".*", "table.name": "%s.{table}", "flush.interval": "1s"%s}`, name, more)
	}
	p.expect(http.StatusCreated, "PUT", api+"/connectors/federated/config", token, connector("federated", ""))
	p.expect(http.StatusCreated, "PUT", api+"/connectors/team/config", token,
		connector("team", `, "databricks.token": "${dir:`+p.root+`/etc/lakesink/connector-secrets/team:token}"`))
	p.expect(http.StatusBadRequest, "PUT", api+"/connectors/other/config", token,
		connector("other", `, "databricks.token": "${dir:`+p.root+`/etc/lakesink/secrets/environment:DATABRICKS_TOKEN}"`))
	p.awaitWrites(metrics, token, "federated")
	p.awaitWrites(metrics, token, "team")
}

// selfSigned returns the data of a kubernetes.io/tls Secret, and a config that trusts it.
func selfSigned(t *testing.T, name string) (map[string]string, *tls.Config) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certificate, roots := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	return map[string]string{"tls.crt": string(certificate), "tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))},
		&tls.Config{RootCAs: roots}
}

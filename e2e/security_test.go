//go:build !real

package e2e

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/lakesink/lakesink/processor"
)

func (f *fixture) writeFile(dir, name, text string) string {
	f.Helper()
	path := filepath.Join(dir, name)
	f.must(os.WriteFile(path+".new", []byte(text), 0o600))
	f.must(os.Rename(path+".new", path))
	return path
}

func TestAnOpenAddressNeedsCredentials(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	output := f.start("run", "-c", f.config(nil, settings{"listeners": "http://0.0.0.0:0"})).expectExit(2)
	f.mentions(output, "rest.auth.password", "rest.auth.disabled")
}

func TestOnlySignedInRequestsFromThisSiteAreServed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	secrets := t.TempDir()
	f.writeFile(secrets, "token", "first-token\n")
	p, nobody := f.startWorker(f.clusterConfig(settings{
		"rest.auth.password": "pass word", "rest.auth.token": "${dir:" + secrets + ":token}",
		"rest.host.names": "*.example.com", "rest.max.body.bytes": "1KiB",
	}))
	basic := func(pair string) rest {
		return nobody.with("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(pair)))
	}
	for _, path := range []string{"/", "/connectors", "/metrics", "/console/", "/lakesink/v1/status", "/nowhere"} {
		nobody.expect("GET "+path, nil, http.StatusUnauthorized)
	}
	for _, wrong := range []rest{basic("admin:wrong"), basic("other:pass word"), basic("admin:"), nobody.with("Authorization", "Bearer pass word")} {
		wrong.expect("GET /connectors", nil, http.StatusUnauthorized)
	}
	f.mentions(f.start("status", "--url", nobody.url).expectExit(2), "LAKESINK_TOKEN")
	f.start("status", "--url", strings.Replace(nobody.url, "//", "//admin:first-token@", 1)).expectExit(0)

	admin := basic("admin:pass word")
	admin.with("Host", "lakesink.example.com").expect("GET /connectors", nil, http.StatusOK)
	admin.with("Host", "example.org").expect("GET /connectors", nil, http.StatusForbidden, "rest.host.names")
	admin.with("Origin", admin.url).expect("GET /connectors", nil, http.StatusOK)
	for _, request := range []string{"GET /connectors", "PUT /connectors/a/pause"} {
		admin.with("Origin", "https://example.org").expect(request, nil, http.StatusForbidden, "another site")
		admin.with("Sec-Fetch-Site", "same-site").expect(request, nil, http.StatusForbidden, "another site")
	}
	admin.expect("PUT /connectors/a/config", settings{"topics": strings.Repeat("a", 2000)}, http.StatusRequestEntityTooLarge, "rest.max.body.bytes")

	nobody.with("Authorization", "Bearer first-token").expect("GET /connectors", nil, http.StatusOK)
	f.writeFile(secrets, "token", "second-token\n")
	nobody.with("Authorization", "Bearer second-token").await("/connectors", "[]")
	nobody.with("Authorization", "Bearer first-token").expect("GET /connectors", nil, http.StatusUnauthorized)
	if log := p.output(); strings.Contains(log, "-token") || strings.Contains(log, "pass word") {
		t.Errorf("a secret is in the log:\n%s", log)
	}
}

func TestTheAPIIsServedOverTLS(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	lender := httptest.NewTLSServer(nil) // of a certificate for 127.0.0.1
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	f.must(err)
	chain := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))
	p := f.start("run", "-c", f.clusterConfig(settings{
		"listeners": "https://127.0.0.1:0", "listeners.https.ssl.keystore.certificate.chain": chain,
		"listeners.https.ssl.keystore.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}))
	f.mentions(f.start("status", "--url", p.url()).expectExit(2), "certificate")
	f.mentions(f.start("status", "--url", p.url(), "--ca-file", f.writeFile(t.TempDir(), "ca.pem", chain)).expectExit(0), "CONNECTOR")
}

func TestAConnectorFromTheAPIReadsOnlyWhatIsAllowed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	allowed, private := t.TempDir(), t.TempDir()
	f.writeFile(allowed, "catalog", "main")
	secret := f.writeFile(private, "secret", "key=private-text")
	f.must(os.Symlink(secret, filepath.Join(allowed, "link")))
	_, api := f.startWorker(f.clusterConfig(settings{
		"config.providers.file.param.allowed.paths": allowed, "config.providers.env.param.allowlist.pattern": "DATABRICKS_WAREHOUSE_.*",
	}))
	const paths, names = "allowed.paths", "allowlist.pattern"
	for _, c := range [][3]string{
		{"databricks.catalog", "${env:DATABRICKS_TOKEN}", names},
		{"databricks.catalog", "${file:" + secret + ":key}", paths},
		{"databricks.catalog", "${dir:" + private + ":secret}", paths},
		{"databricks.catalog", "${dir:" + allowed + ":link}", paths},
		{"databricks.catalog", "${file:" + allowed + "/../" + filepath.Base(private) + "/secret:key}", paths},
		{"databricks.ca.file", secret, paths},
		{"databricks.oidc.token.file", secret, paths},
		{"ssl.truststore.location", secret, paths},
		{"start.from", "spark:" + secret, paths},
		{"databricks.profile", "DEFAULT", "worker's own"},
		{"spool.dir", private, "spool.dir"},
	} {
		reply := api.expect("PUT "+f.path("/config"), f.connector(settings{c[0]: c[1]}), http.StatusBadRequest, c[2])
		if strings.Contains(reply, "private-text") || strings.Contains(reply, env.Workspace.Token) {
			t.Errorf("%s=%s shows a secret: %s", c[0], c[1], reply)
		}
	}
	api.expect("PUT "+f.path("/config"), f.connector(settings{
		"databricks.catalog": "${dir:" + allowed + ":catalog}", "databricks.warehouse.id": "${env:DATABRICKS_WAREHOUSE_ID}",
	}), http.StatusCreated, "${env:DATABRICKS_WAREHOUSE_ID}")
}

// tokenLog is a workspace of the test's own, in front of the shared one. It takes any token, and remembers the last.
type tokenLog struct {
	url  string
	mu   sync.Mutex
	last string
}

func (f *fixture) tokenLog() *tokenLog {
	l := &tokenLog{}
	l.url = f.proxy(env.Workspace.URL, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		l.mu.Lock()
		l.last = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		if l.last != "secret-refused" {
			r.Header.Set("Authorization", "Bearer "+env.Workspace.Token)
		}
		l.mu.Unlock()
		next.ServeHTTP(w, r)
	})
	return l
}

func (l *tokenLog) seen() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.last
}

func (l *tokenLog) forget() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last = ""
}

func TestSecretsStayWithTheirOwnWorkspace(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	theirs, third := f.tokenLog(), f.tokenLog()
	p, api := f.startWorker(f.clusterConfig(nil))
	api.expect("PUT /admin/loggers/root", settings{"level": "DEBUG"}, http.StatusOK)
	connector := f.connector(settings{"databricks.host": theirs.url, "databricks.warehouse.id": env.Workspace.WarehouseID})
	replies := api.expect("PUT "+f.path("/config"), connector, http.StatusBadRequest, "databricks.host")

	connector["databricks.token"] = "secret-first"
	replies += api.expect("PUT /connector-plugins/DatabricksSink/config/validate", merged(settings{"name": f.name}, connector), http.StatusOK, `"error_count":0`)
	replies += api.expect("PUT "+f.path("/config"), connector, http.StatusCreated)
	for _, path := range []string{"/connectors?expand=info&expand=status", f.path(""), f.path("/tasks"), f.path("/tasks-config"), "/lakesink/v1/status"} {
		replies += api.expect("GET "+path, nil, http.StatusOK)
	}
	var shown settings
	f.must(json.Unmarshal([]byte(api.expect("GET "+f.path("/config"), nil, http.StatusOK, `"databricks.token":"******"`)), &shown))
	api.expect("PUT "+f.path("/config"), merged(shown, settings{"flush.rows": 7}), http.StatusOK)
	writesWith := func(token string, id int, rows ...string) {
		f.Helper()
		p.awaitState(s.Topic, processor.Running)
		s.Insert(id)
		f.send(s)
		f.await("SELECT * FROM $t", rows...)
		f.eventually(func() error { return mentions(theirs.seen(), token) })
	}
	writesWith("secret-first", 1, "1")
	api.expect("PUT "+f.path("/config"), merged(shown, settings{"databricks.host": third.url}), http.StatusBadRequest, "must be sent again")
	api.expect("PATCH "+f.path("/config"), settings{"databricks.host": third.url}, http.StatusBadRequest, "must be sent again")

	credentials := "PUT /lakesink/v1" + f.path("/credentials")
	replies += api.expect(credentials, settings{"databricks.token": "secret-refused"}, http.StatusBadRequest, "the old credentials stay")
	api.expect(credentials, settings{"databricks.host": third.url}, http.StatusBadRequest, "is not a credential")
	f.startWith(strings.NewReader("databricks.token=secret-second\r\n"), "credentials", f.name, "--url", api.url).expectExit(0)
	writesWith("secret-second", 2, "1", "2")
	if all := replies + p.output(); strings.Contains(all, "secret-") || third.seen() != "" {
		t.Errorf("a secret is shown, or %q went elsewhere:\n%s", third.seen(), all)
	}
}

func TestARotatedSecretFileIsPickedUp(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.source("t", 1, "id int32")
	workspace, secrets := f.tokenLog(), t.TempDir()
	file := f.writeFile(secrets, "databricks.properties", "token=secret-first")
	_, api := f.startWorker(f.clusterConfig(settings{"config.providers.file.param.allowed.paths": secrets}))
	api.expect("PUT "+f.path("/config"), f.connector(settings{
		"databricks.host": workspace.url, "databricks.warehouse.id": env.Workspace.WarehouseID, "databricks.token": "${file:" + file + ":token}",
	}), http.StatusCreated)
	f.eventually(func() error { return mentions(workspace.seen(), "secret-first") })
	f.writeFile(secrets, "databricks.properties", "token=secret-second")
	f.eventually(func() error { return mentions(workspace.seen(), "secret-second") })
}

package test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	core "k8s.io/api/core/v1"
)

// cluster is an API server and its etcd, on loopback. It has no node and no controller, so no pod runs.
type cluster struct {
	*testing.T
	url, token, kubeconfig string
	client                 *http.Client
}

func freeAddress(t *testing.T) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// daemon runs a program until the test ends, and shows the end of its output if that fails.
func daemon(t *testing.T, program string, args ...string) {
	t.Helper()
	var output bytes.Buffer
	cmd := command(t, nil, program, args...)
	cmd.Stdout, cmd.Stderr = &output, &output
	must(t, cmd.Start())
	t.Cleanup(func() {
		if _ = cmd.Wait(); t.Failed() { // the test's context has killed it
			t.Logf("%s: %s", program, output.Bytes()[max(0, output.Len()-2000):])
		}
	})
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	dir, etcd, peer, api := t.TempDir(), "http://"+freeAddress(t), "http://"+freeAddress(t), freeAddress(t)
	daemon(t, "etcd", "--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer)

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	der, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	keyFile := write(t, filepath.Join(dir, "accounts.key"), string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	c := &cluster{T: t, url: "https://" + api, token: rand.Text()}
	_, port, _ := strings.Cut(api, ":")
	daemon(t, "kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1",
		"--secure-port", port, "--cert-dir", dir, "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.0.0.0/24",
		"--service-account-issuer", c.url, "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile,
		"--authorization-mode", "RBAC", "--token-auth-file", write(t, filepath.Join(dir, "tokens"), c.token+",admin,1,system:masters\n"))

	certificate := filepath.Join(dir, "apiserver.crt")
	eventually(t, "the API server is ready", func() bool {
		text, _ := os.ReadFile(certificate) // it is made at the start
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(text)
		c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
		status, _ := c.send(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	})
	c.kubeconfig = write(t, filepath.Join(dir, "kubeconfig"), fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}]}`, c.url, certificate, c.token))
	return c
}

// send returns the answer's status and text, or 0 and the error.
func (c *cluster) send(method, path, body string) (int, string) {
	req, err := http.NewRequestWithContext(c.Context(), method, c.url+path, strings.NewReader(body))
	must(c.T, err)
	req.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/json"}}
	resp, err := c.client.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	must(c.T, err)
	return resp.StatusCode, string(text)
}

func (c *cluster) expect(status int, method, path, body string) string {
	c.Helper()
	got, text := c.send(method, path, body)
	if got != status {
		c.Fatalf("%s %s: got %d, want %d: %s", method, path, got, status, text)
	}
	return text
}

func (c *cluster) get(path string, into any) {
	c.Helper()
	must(c.T, json.Unmarshal([]byte(c.expect(http.StatusOK, http.MethodGet, path, "")), into))
}

// helm fails on a warning too, which is all that a Deployment gets for a pod that would be refused.
func (c *cluster) helm(namespace string, args ...string) {
	c.Helper()
	output, err := command(c.T, nil, "helm", append(args, "--kubeconfig", c.kubeconfig, "--namespace", namespace)...).CombinedOutput()
	if err != nil || bytes.Contains(output, []byte("PodSecurity")) {
		c.Fatalf("helm %q: %v\n%s", args, err, output)
	}
}

// admit asks for a pod as the Deployment's controller would.
func (c *cluster) admit(status int, namespace string, template core.PodTemplateSpec) string {
	c.Helper()
	template.Name = "worker"
	pod, err := json.Marshal(core.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec})
	must(c.T, err)
	return c.expect(status, http.MethodPost, "/api/v1/namespaces/"+namespace+"/pods?dryRun=All&fieldValidation=Strict", string(pod))
}

func TestTheChartIsInstalledUpgradedAndRemovedUnderTheRestrictedStandard(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.expect(http.StatusCreated, http.MethodPost, "/apis/scheduling.k8s.io/v1/priorityclasses",
		`{"metadata": {"name": "high"}, "value": 1}`)
	// These stand in for the Prometheus Operator's, and take any fields. render checks those.
	for _, kind := range []string{"ServiceMonitor", "PrometheusRule"} {
		plural := strings.ToLower(kind) + "s"
		c.expect(http.StatusCreated, http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", fmt.Sprintf(`{
			"metadata": {"name": "%s.monitoring.coreos.com"},
			"spec": {"group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": %q, "plural": %[1]q},
				"versions": [{"name": "v1", "served": true, "storage": true,
					"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`, plural, kind))
		eventually(t, kind+" is served", func() bool {
			_, text := c.send(http.MethodGet, "/apis/monitoring.coreos.com/v1", "")
			return strings.Contains(text, plural)
		})
	}

	for _, name := range []string{"minimal", "full"} {
		c.expect(http.StatusCreated, http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata": {"name": %q, "labels": {
			"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/warn": "restricted"}}}`, name))
		values, path := "testdata/"+name+".yaml", "/apis/apps/v1/namespaces/"+name+"/deployments/cdc-lakesink"
		state := func() (deployment apps.Deployment, key string) {
			var secret core.Secret
			c.get(path, &deployment)
			c.get("/api/v1/namespaces/"+name+"/secrets/cdc-lakesink-storage-key", &secret)
			c.admit(http.StatusCreated, name, deployment.Spec.Template)
			return deployment, string(secret.Data["key"])
		}
		c.helm(name, "install", "cdc", chart, "-f", values)
		installed, key := state()

		c.helm(name, "upgrade", "cdc", chart, "-f", values, "--set", `config.log\.level=debug`, "--set", "replicaCount=3")
		upgraded, upgradedKey := state()
		if before, after := installed.Spec.Template.Annotations, upgraded.Spec.Template.Annotations; *upgraded.Spec.Replicas != 3 ||
			before["checksum/config"] == after["checksum/config"] {
			t.Errorf("%s: the upgrade would replace no pod: %v", name, after)
		}
		upgraded.Spec.Template.Spec.Containers[0].SecurityContext = nil
		if text := c.admit(http.StatusForbidden, name, upgraded.Spec.Template); !strings.Contains(text, "restricted") {
			t.Errorf("%s: a pod with no security context got %s", name, text)
		}

		c.helm(name, "uninstall", "cdc")
		for _, objects := range []string{
			"api/v1 configmaps services serviceaccounts", "apis/apps/v1 deployments", "apis/policy/v1 poddisruptionbudgets",
			"apis/networking.k8s.io/v1 ingresses", "apis/monitoring.coreos.com/v1 servicemonitors prometheusrules",
		} {
			group := strings.Fields(objects)
			for _, kind := range group[1:] {
				left := c.expect(http.StatusOK, http.MethodGet, "/"+group[0]+"/namespaces/"+name+"/"+kind, "")
				if strings.Contains(left, "cdc-") {
					t.Errorf("%s: %s are left: %s", name, kind, left)
				}
			}
		}
		c.helm(name, "install", "cdc", chart, "-f", values)
		if _, laterKey := state(); len(key) < 32 || upgradedKey != key || laterKey != key {
			t.Errorf("%s: the key of the config topic has not outlasted an upgrade and an uninstall", name)
		}
	}
}

//go:build real

// Package azurite runs Microsoft's emulator of Azure Storage for tests. It fetches it with npm on first use.
package azurite

import (
	"bufio"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
)

const version = "3.35.0" // the last that runs on Node.js 20

// Server is one storage account's Blob service. It stops when its test ends.
type Server struct {
	Account, Key string
	Endpoint     string
	CAFile       string // set by StartWithOAuth
}

// Start serves an account over HTTP.
func Start(t *testing.T) *Server {
	t.Helper()
	return start(t)
}

// StartWithOAuth serves an account that also takes Entra ID tokens, for which Azurite wants HTTPS.
func StartWithOAuth(t *testing.T) *Server {
	t.Helper()
	lender := httptest.NewTLSServer(nil) // has a certificate for 127.0.0.1
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	must(t, err)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))

	s := start(t, "--oauth", "basic", "--cert", certFile, "--key", keyFile)
	s.CAFile = certFile
	return s
}

// ExternalLocation returns what lets the workspace's stand-in read a container.
func (s *Server) ExternalLocation(t *testing.T, container string) map[string]string {
	t.Helper()
	key, err := azblob.NewSharedKeyCredential(s.Account, s.Key)
	must(t, err)
	signature, err := sas.BlobSignatureValues{ContainerName: container, Permissions: "r", ExpiryTime: time.Now().Add(time.Hour)}.SignWithSharedKey(key)
	must(t, err)
	return map[string]string{
		fmt.Sprintf("abfss://%s@%s.dfs.core.windows.net", container, s.Account): s.Endpoint + "/" + container + "?" + signature.Encode(),
	}
}

func start(t *testing.T, flags ...string) *Server {
	t.Helper()
	s := &Server{Account: "acme", Key: base64.StdEncoding.EncodeToString([]byte(rand.Text()))}
	cmd := exec.CommandContext(t.Context(), "node", append([]string{
		filepath.Join(fetch(t), "node_modules/azurite/dist/src/blob/main.js"),
		"--blobHost", "127.0.0.1", "--blobPort", "0", "--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry", "--silent",
	}, flags...)...)
	cmd.Dir, cmd.Stderr = t.TempDir(), t.Output()
	cmd.Env = append(os.Environ(), "AZURITE_ACCOUNTS="+s.Account+":"+s.Key)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // killed by the test's context

	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, address, ok := strings.Cut(lines.Text(), "successfully listens on "); ok {
			s.Endpoint = address + "/" + s.Account
			return s
		}
	}
	t.Fatal("Azurite ended before it listened")
	return nil
}

// fetch returns a folder of the user's cache with Azurite in it. The folder appears whole or not at all.
func fetch(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	must(t, err)
	dir := filepath.Join(cache, "lakesink", "azurite-"+version)
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	must(t, os.MkdirAll(filepath.Dir(dir), 0o750))
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial")
	must(t, err)
	defer os.RemoveAll(partial)
	install := exec.CommandContext(t.Context(), "npm", "install", "--prefix", partial, "--ignore-scripts", "--no-audit", "--no-fund", "azurite@"+version)
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("fetch Azurite, which needs Node.js and npm: %v\n%s", err, output)
	}
	_ = os.Rename(partial, dir) // fails if another process was quicker
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

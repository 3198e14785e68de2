package databricks_test

import (
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakesink/lakesink/testenv/workspace"

	. "github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/secret"
)

func startWorkspace(t *testing.T) *workspace.Server {
	t.Helper()
	ws, err := workspace.Start(workspace.Options{Dir: t.TempDir(), ChunkRows: 10})
	must(t, err)
	t.Cleanup(func() { must(t, ws.Close()) })
	return ws
}

// connect returns a client that has the workspace's token, unless a change says otherwise.
func connect(t *testing.T, ws *workspace.Server, changes ...func(*Config)) *Client {
	t.Helper()
	cfg := Config{Host: ws.URL, Warehouse: ws.WarehouseID, Token: Secret(ws.Token), RetryWait: time.Millisecond}
	for _, change := range changes {
		change(&cfg)
	}
	c, err := New(cfg, nil)
	must(t, err)
	t.Cleanup(c.Close)
	return c
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func wantError(t *testing.T, err error, kind Kind, text string) {
	t.Helper()
	if err == nil || KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (%v), want a %v error with %q", err, KindOf(err), kind, text)
	}
}

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

// requests counts those whose method and path contain text.
func requests(ws *workspace.Server, text string) (n int) {
	for _, request := range ws.Requests() {
		if strings.Contains(request, text) {
			n++
		}
	}
	return n
}

type fault func(http.ResponseWriter, *http.Request, http.Handler)

// inject applies a fault to the first n requests whose method and path contain text.
func inject(ws *workspace.Server, text string, n int32, f fault) {
	var seen atomic.Int32
	ws.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.Method+" "+r.URL.Path, text) && seen.Add(1) <= n {
			f(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func answer(status int, body string) fault {
	return func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func loseAnswer(_ http.ResponseWriter, r *http.Request, next http.Handler) {
	next.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

func cutAnswerShort(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.Header().Set("Content-Length", "100")
	_, _ = io.WriteString(w, `{"state":`)
}

func TestVerify(t *testing.T) {
	ws := startWorkspace(t)
	ws.StopWarehouse(time.Hour)
	c := connect(t, ws, func(c *Config) { c.Warehouse = "/sql/1.0/warehouses/" + ws.WarehouseID })
	must(t, c.Verify(t.Context()))
	w, err := c.Warehouse(t.Context())
	must(t, err)
	equal(t, "the warehouse's state", w.State, "STOPPED")

	wantError(t, connect(t, ws, func(c *Config) { c.Token = "wrong" }).Verify(t.Context()), Refused, "check that databricks.token")
	wantError(t, connect(t, ws, func(c *Config) { c.Warehouse = "other" }).Verify(t.Context()), Refused, "set databricks.warehouse.id")
	wantError(t, connect(t, ws, func(c *Config) { c.Host = "https" + ws.URL[4:] }).Verify(t.Context()), Refused, "http://")
	for text, f := range map[string]fault{
		"has been deleted":       answer(200, `{"state":"DELETED"}`),
		"describes no warehouse": answer(200, `{}`),
		"CAN USE":                answer(403, `{"error_code":"PERMISSION_DENIED","message":"no"}`),
		"check databricks.host":  answer(404, `<html>`),
		"302 Found to /login;": func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(w, r, "/login?state=hush", http.StatusFound)
		},
	} {
		inject(ws, "warehouses", 1, f)
		wantError(t, c.Verify(t.Context()), Refused, text)
	}
}

func TestReadsAreRetried(t *testing.T) {
	ws := startWorkspace(t)
	c := connect(t, ws)
	for name, f := range map[string]fault{
		"429": answer(429, ""), "502": answer(502, "<html>"), "503": answer(503, ""), "504": answer(504, ""),
		"limit": answer(500, `{"error_code":"REQUEST_LIMIT_EXCEEDED"}`), "cut short": cutAnswerShort,
	} {
		ws.Reset()
		inject(ws, "warehouses", 5, f)
		must(t, c.Verify(t.Context()))
		inject(ws, "warehouses", 6, f)
		wantError(t, c.Verify(t.Context()), Transient, "look up warehouse")
		equal(t, name+": requests", requests(ws, "warehouses"), 12)
	}
	inject(ws, "warehouses", 3, loseAnswer)
	must(t, c.Verify(t.Context()))
}

func TestSignIn(t *testing.T) {
	ws := startWorkspace(t)
	for name, c := range map[string]struct {
		secret  string
		set     func(*Config, string)
		refusal Kind
		hint    string
	}{
		"oauth": {ws.ClientSecret, func(c *Config, s string) { c.ClientID, c.ClientSecret = ws.ClientID, Secret(s) }, Refused, "databricks.client.secret"},
		"entra": {ws.ClientSecret, func(c *Config, s string) {
			c.Entra = Entra{TenantID: ws.TenantID, ClientID: ws.ClientID, ClientSecret: Secret(s), LoginURL: ws.URL}
		}, Refused, "Entra ID"},
		"federation": {ws.FederatedToken, func(c *Config, s string) {
			c.ClientID, c.TokenFile = ws.ClientID, writeFile(t, []byte(s+"\n"))
		}, Transient, "federation policy"},
	} {
		t.Run(name, func(t *testing.T) {
			with := func(secret string) *Client {
				return connect(t, ws, func(cfg *Config) { cfg.Token = ""; c.set(cfg, secret) })
			}
			client := with(c.secret)
			ws.Reset()
			inject(ws, "/token", 1, answer(503, ""))
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() { equal(t, "error", client.Verify(t.Context()), nil) })
			}
			callers.Wait()
			equal(t, "token requests, one of them failed", requests(ws, "/token"), 2)

			ws.ExpireTokens()
			_, err := client.Exec(t.Context(), "SELECT 1")
			must(t, err)
			equal(t, "token requests and statements after expiry", []int{requests(ws, "/token"), len(ws.Statements())}, []int{3, 1})

			inject(ws, "warehouses", 100, answer(403, `{"error_code":403,"message":"Invalid access token."}`))
			wantError(t, client.Verify(t.Context()), Transient, "a new token was refused too")
			equal(t, "token requests after a lasting refusal", requests(ws, "/token"), 4)

			_, err = with("wrong").Exec(t.Context(), "SELECT 1")
			wantError(t, err, c.refusal, c.hint)
			equal(t, "settled", Settled(err), true)
		})
	}
}

func TestFederationReadsTheRotatedFile(t *testing.T) {
	ws := startWorkspace(t)
	path := writeFile(t, []byte("stale"))
	c := connect(t, ws, func(c *Config) { c.Token, c.TokenFile = "", path })
	wantError(t, c.Verify(t.Context()), Transient, "invalid_grant")
	must(t, os.WriteFile(path, []byte(ws.FederatedToken), 0o600))
	must(t, c.Verify(t.Context()))
}

func TestEchoedSecretsAreMasked(t *testing.T) {
	ws := startWorkspace(t)
	var log bytes.Buffer
	cfg := Config{Host: ws.URL, Warehouse: "w", Token: "hush-token", ClientID: "id", ClientSecret: "hush-secret"}
	for auth, body := range map[AuthType]string{
		AuthToken: `{"message":"bad header Bearer hush-token, see https://store.example.com/a?sig=hush"}`,
		AuthOAuth: `{"error":"invalid_client","error_description":"hush-secret is wrong"}`,
	} {
		inject(ws, "", 1, answer(400, body))
		cfg.Auth = auth
		c, err := New(cfg, nil)
		must(t, err)
		err = c.Verify(t.Context())
		wantError(t, err, Refused, secret.Mask)
		slog.New(slog.NewJSONHandler(&log, nil)).Info(fmt.Sprintf("%+v %#v %x", cfg, cfg, cfg.Token), "error", err, "config", cfg)
	}
	if strings.Contains(log.String(), "hush") {
		t.Errorf("a secret shows in %s", &log)
	}
}

func TestPrivateCAThroughAProxy(t *testing.T) {
	ws := startWorkspace(t)
	target, err := url.Parse(ws.URL)
	must(t, err)
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(target))
	front.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	front.StartTLS()
	defer front.Close()

	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("me:hush")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		tunnels.Add(1)
		tunnel(w, front.Listener.Addr().String())
	}))
	defer proxy.Close()

	through := func(user, ca string) *Client {
		return connect(t, ws, func(c *Config) {
			c.Host, c.CAFile, c.Proxy = front.URL, ca, Secret(strings.Replace(proxy.URL, "://", "://"+user+"@", 1))
			c.Token, c.ClientID, c.ClientSecret = "", ws.ClientID, Secret(ws.ClientSecret)
		})
	}
	ca := writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}))
	must(t, through("me:hush", ca).Verify(t.Context()))
	equal(t, "went through the proxy", tunnels.Load() > 0, true)
	wantError(t, through("me:hush", "").Verify(t.Context()), Refused, "databricks.ca.file")
	wantError(t, through("me:wrong", ca).Verify(t.Context()), Transient, "Proxy Authentication Required")
}

func tunnel(w http.ResponseWriter, address string) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() { _, _ = io.Copy(client, server) }()
	_, _ = io.Copy(server, client)
}

func TestSignInOnAHostThatWorkspacesShare(t *testing.T) {
	ws := startWorkspace(t)
	const root = "/oidc/accounts/a1"
	tokenHost := ws.URL
	ws.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.URL.Path {
		case "/.well-known/databricks-config":
			answer(200, `{"oidc_endpoint":"`+ws.URL+`/oidc/accounts/{account_id}","account_id":"a1"}`)(w, r, next)
		case root + "/.well-known/oauth-authorization-server":
			answer(200, `{"token_endpoint":"`+tokenHost+root+`/v1/token"}`)(w, r, next)
		case "/oidc/v1/token":
			http.NotFound(w, r)
		default:
			r.URL.Path = strings.Replace(r.URL.Path, root, "/oidc", 1)
			next.ServeHTTP(w, r)
		}
	})
	verify := func(query string) error {
		return connect(t, ws, func(c *Config) {
			c.Host, c.Token, c.ClientID, c.ClientSecret = ws.URL+query, "", ws.ClientID, Secret(ws.ClientSecret)
		}).Verify(t.Context())
	}
	for _, query := range []string{"?w=7", "?o=7", "?workspace_id=7"} {
		must(t, verify(query))
	}

	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the secret left its host") }))
	defer other.Close()
	tokenHost = other.URL
	wantError(t, verify("?w=7"), Refused, "/oidc/v1/token")

	inject(ws, "/.well-known/", 100, answer(404, ""))
	must(t, verify("?w=7"))
}

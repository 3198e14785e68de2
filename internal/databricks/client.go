// Package databricks is the client of a workspace's REST API: signing in, statements, files and Unity Catalog.
// It also spells names and strings for Databricks SQL.
package databricks

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"runtime/debug"
	"strings"
	"time"
)

// Client talks to one workspace and one of its SQL warehouses. It is safe for concurrent use.
type Client struct {
	cfg       Config
	log       *slog.Logger
	transport *http.Transport
	tokens    *Tokens
	userAgent string
}

// New checks cfg and returns a client. It sends nothing. log may be nil.
func New(cfg Config, log *slog.Logger) (*Client, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	transport, err := newTransport(cfg)
	if err != nil {
		return nil, err
	}
	c := &Client{
		cfg:       cfg,
		log:       cmp.Or(log, slog.New(slog.DiscardHandler)),
		transport: transport,
		userAgent: "lakesink_lakesink/" + version(),
	}
	c.tokens = c.workspaceTokens()
	return c, nil
}

// Host returns the workspace's origin.
func (c *Client) Host() string { return c.cfg.Host }

// Transport returns the way out to the network, with the proxy and the certificates of the config and no credentials.
func (c *Client) Transport() http.RoundTripper { return c.transport }

// Close closes the connections that are idle.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Verify checks the host, the credentials and the warehouse, without starting it.
func (c *Client) Verify(ctx context.Context) error {
	warehouse, err := c.Warehouse(ctx)
	if err != nil {
		return err
	}
	if strings.HasPrefix(warehouse.State, "DELET") {
		return &Error{Kind: Refused, Op: c.warehouseOp(), Message: "it has been deleted", Hint: "name another in databricks.warehouse.id"}
	}
	return nil
}

// Warehouse is a SQL warehouse.
type Warehouse struct {
	ID              string `json:"id"`
	Name            string `json:"name"`
	State           string `json:"state"` // STARTING, RUNNING, STOPPING, STOPPED, DELETING or DELETED
	Size            string `json:"cluster_size"`
	AutoStopMinutes int    `json:"auto_stop_mins"`
	Serverless      bool   `json:"enable_serverless_compute"`
}

// Warehouse describes the client's warehouse, without starting it.
func (c *Client) Warehouse(ctx context.Context) (*Warehouse, error) {
	var w Warehouse
	err := c.call(ctx, get(c.warehouseOp(), "/api/2.0/sql/warehouses/"+c.cfg.Warehouse), &w)
	switch e := errorIn(err); {
	case e.Status == http.StatusForbidden:
		return nil, withHint(err, "give this principal CAN USE on the warehouse")
	case e.Status == http.StatusNotFound && e.Code == "":
		return nil, withHint(err, "check databricks.host and databricks.warehouse.id")
	case err != nil:
		return nil, withHint(err, "set databricks.warehouse.id to the id or the HTTP path of a SQL warehouse in this workspace")
	case w.State == "":
		return nil, &Error{Kind: Refused, Op: c.warehouseOp(), Message: "the reply describes no warehouse", Hint: hintHost}
	}
	return &w, nil
}

func (c *Client) warehouseOp() string {
	return fmt.Sprintf("look up warehouse %s at %s", c.cfg.Warehouse, c.cfg.Host)
}

// User is a user or a service principal.
type User struct {
	ID          string `json:"id"`
	Name        string `json:"userName"` // what a GRANT names: an address, or an application id
	DisplayName string `json:"displayName"`
}

// Me returns who the client is signed in as.
func (c *Client) Me(ctx context.Context) (*User, error) {
	var user User
	if err := c.call(ctx, get("ask who is signed in", "/api/2.0/preview/scim/v2/Me"), &user); err != nil {
		return nil, err
	}
	return &user, nil
}

func newTransport(cfg Config) (*http.Transport, error) {
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: 10 * time.Second,
		// A write sent on a connection that the server is just closing has an unknown outcome, so close first.
		IdleConnTimeout:       20 * time.Second,
		MaxIdleConnsPerHost:   32,
		ResponseHeaderTimeout: callTimeout,
	}
	if cfg.Proxy != "" {
		proxy, err := ParseProxy(cfg.Proxy)
		if err != nil {
			return nil, fmt.Errorf("databricks.proxy.url: %w", err)
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	if cfg.CAFile != "" {
		pem, err := os.ReadFile(cfg.CAFile)
		if err != nil {
			return nil, fmt.Errorf("databricks.ca.file: %w", err)
		}
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("read the system's certificates: %w", err)
		}
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("databricks.ca.file: %s holds no PEM certificate", cfg.CAFile)
		}
		transport.TLSClientConfig.RootCAs = roots
	}
	return transport, nil
}

// ParseProxy parses the URL of a proxy. Its error does not quote the URL, which may hold a password.
func ParseProxy(s Secret) (*url.URL, error) {
	u, err := url.Parse(string(s))
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "socks5" {
		return nil, errors.New("expected a URL such as http://user:password@proxy.example.com:3128")
	}
	return u, nil
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version[1:]
	}
	return "0.0.0"
}

// Package registry fetches schemas from a Confluent-compatible or Apicurio schema registry.
package registry

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	requestTimeout = 10 * time.Second
	maxAnswerBytes = 16 << 20
	// restTime is how long a failure is repeated without asking again, so that partitions do not queue up behind
	// one timeout after another.
	restTime = time.Second
)

var (
	// ErrUnavailable marks a failure that is not the fault of any record.
	ErrUnavailable = errors.New("schema registry unavailable")
	// ErrNotFound marks a schema that the registry says it does not have.
	ErrNotFound = errors.New("the registry has no such schema")
)

// Config has the fields of schema.Registry, which documents them.
type Config struct {
	URL                                     string
	ApicurioURL                             string
	ApicurioID                              string
	ApicurioIDBytes                         int
	Username, Password                      string
	Token                                   string
	TokenURL, ClientID, ClientSecret, Scope string
	LogicalCluster, IdentityPool            string
	TLS                                     *tls.Config
}

// Client reads a registry. Its ids may be read concurrently, but callers must take turns at Fetch.
type Client struct {
	config  Config
	urls    []*url.URL
	http    *http.Client
	space   Space
	idBytes int // 0 if the record must show it

	token    *oauth2.Token
	failure  error
	failedAt time.Time
}

// New checks the configuration. It sends nothing.
func New(config Config) (*Client, error) {
	if config.URL != "" && config.ApicurioURL != "" {
		return nil, errors.New("set schema.registry.url or apicurio.registry.url, not both")
	}
	c := &Client{config: config, space: ContentID, idBytes: 4, http: &http.Client{
		Timeout:   requestTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, IdleConnTimeout: time.Minute},
	}}
	for text := range strings.SplitSeq(config.URL+config.ApicurioURL, ",") {
		u, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			// The URL may hold a password, so it is not quoted.
			return nil, errors.New("the registry's URL must be of the form https://host:port")
		}
		c.urls = append(c.urls, u)
	}
	if config.ApicurioURL != "" {
		return c, c.configureApicurio()
	}
	return c, nil
}

// get fetches path from the first URL that gives an answer.
func (c *Client) get(ctx context.Context, path string) ([]byte, error) {
	if time.Since(c.failedAt) < restTime {
		return nil, c.failure
	}
	var failure error
	for _, base := range c.urls {
		body, err := c.getFrom(ctx, base, path)
		if err == nil || errors.Is(err, ErrNotFound) {
			return body, err
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		failure = fmt.Errorf("%w: %s: %w", ErrUnavailable, base.Host, err)
	}
	c.failure, c.failedAt = failure, time.Now()
	return nil, failure
}

func (c *Client) getFrom(ctx context.Context, base *url.URL, path string) ([]byte, error) {
	public := *base
	public.User = nil
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, public.String()+path, nil)
	if err != nil {
		return nil, err
	}
	if err = c.authorize(req, base.User); err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxAnswerBytes))
	switch {
	case err != nil:
		return nil, err
	case resp.StatusCode == http.StatusOK && !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html"):
		return body, nil
	case resp.StatusCode == http.StatusNotFound && saysNoSchema(body):
		return nil, ErrNotFound
	case resp.StatusCode == http.StatusUnauthorized || resp.StatusCode == http.StatusForbidden:
		c.token = nil
		return nil, fmt.Errorf("it answered %s; check the converter's credentials, and that they may read schemas", resp.Status)
	case resp.StatusCode == http.StatusOK || resp.StatusCode == http.StatusNotFound:
		return nil, fmt.Errorf("it answered %s, but not as a registry does; check the URL and its path", resp.Status)
	default:
		return nil, fmt.Errorf("it answered %s", resp.Status)
	}
}

// saysNoSchema tells a registry's own "no such schema" from the 404 of a wrong URL, which must not be blamed on
// every record in turn.
func saysNoSchema(body []byte) bool {
	var refusal struct {
		Code int    `json:"error_code"`
		Name string `json:"name"`
	}
	return json.Unmarshal(body, &refusal) == nil && (refusal.Code/100 == http.StatusNotFound ||
		strings.HasSuffix(refusal.Name, "NotFoundException") && refusal.Name != "NotFoundException")
}

func (c *Client) authorize(req *http.Request, user *url.Userinfo) error {
	switch config := &c.config; {
	case config.TokenURL != "":
		if err := c.refreshToken(req.Context()); err != nil {
			return err
		}
		c.token.SetAuthHeader(req)
	case config.Token != "":
		req.Header.Set("Authorization", "Bearer "+config.Token)
	case config.Username != "":
		req.SetBasicAuth(config.Username, config.Password)
	case user != nil:
		password, _ := user.Password()
		req.SetBasicAuth(user.Username(), password)
	}
	if c.config.LogicalCluster != "" {
		req.Header.Set("Target-Sr-Cluster", c.config.LogicalCluster)
	}
	if c.config.IdentityPool != "" {
		req.Header.Set("Confluent-Identity-Pool-Id", c.config.IdentityPool)
	}
	return nil
}

func (c *Client) refreshToken(ctx context.Context) (err error) {
	if c.token.Valid() {
		return nil
	}
	credentials := clientcredentials.Config{
		TokenURL: c.config.TokenURL, ClientID: c.config.ClientID, ClientSecret: c.config.ClientSecret,
		Scopes: strings.Fields(c.config.Scope),
	}
	c.token, err = credentials.Token(context.WithValue(ctx, oauth2.HTTPClient, c.http))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its text has the body, which may echo a secret
		return fmt.Errorf("the token endpoint answered %s; check the client id and secret", refusal.Response.Status)
	}
	return err
}

func (c *Client) getJSON(ctx context.Context, path string, answer any) error {
	body, err := c.get(ctx, path)
	if err != nil {
		return err
	}
	if json.Unmarshal(body, answer) != nil {
		return errNotRegistry
	}
	return nil
}

var errNotRegistry = fmt.Errorf("%w: the answer is not a registry's; check the URL and its path", ErrUnavailable)

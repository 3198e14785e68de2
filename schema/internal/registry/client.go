// Package registry fetches schemas from a Confluent-compatible or Apicurio schema registry.
package registry

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

const (
	requestTimeout = 10 * time.Second
	maxAnswerBytes = 16 << 20
	// failureTTL is how long a failure is returned without asking again, so that partitions do not queue up behind
	// one timeout after another.
	failureTTL = time.Second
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
	servers []server
	isV2    bool // of Apicurio's API
	space   Space
	idBytes int // 0 if the record must show it

	http     *http.Client // for tokens
	token    *oauth2.Token
	failure  error
	failedAt time.Time
}

// A server is one of a registry's URLs. Each has a client of its own, as sr tries the next only if it cannot connect.
type server struct {
	host   string
	client *sr.Client
}

// New checks the configuration. It sends nothing.
func New(config Config) (*Client, error) {
	if config.URL != "" && config.ApicurioURL != "" {
		return nil, errors.New("set schema.registry.url or apicurio.registry.url, not both")
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS, IdleConnTimeout: time.Minute}
	c := &Client{config: config, space: ContentID, idBytes: 4, http: &http.Client{Timeout: requestTimeout, Transport: transport}}
	var paths []string
	for text := range strings.SplitSeq(config.URL+config.ApicurioURL, ",") {
		u, err := url.Parse(strings.TrimRight(strings.TrimSpace(text), "/"))
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			// The URL may hold a password, so it is not quoted.
			return nil, errors.New("the registry's URL must be of the form https://host:port")
		}
		signIn := c.signIn(u.User)
		u.User = nil
		client, err := sr.NewClient(sr.URLs(u.String()), sr.UserAgent("lakesink"), signIn, sr.PreReq(c.addHeaders),
			sr.HTTPClient(&http.Client{Timeout: requestTimeout, Transport: checkedTransport{transport}}))
		if err != nil {
			return nil, err
		}
		c.servers, paths = append(c.servers, server{u.Host, client}), append(paths, u.Path)
	}
	if config.ApicurioURL != "" {
		return c, c.configureApicurio(paths[0])
	}
	return c, nil
}

// signIn picks the fixed credentials. A token from TokenURL replaces them.
func (c *Client) signIn(user *url.Userinfo) sr.ClientOpt {
	switch password, _ := user.Password(); {
	case c.config.Token == "" && c.config.Username != "":
		return sr.BasicAuth(c.config.Username, c.config.Password)
	case c.config.Token == "" && user != nil:
		return sr.BasicAuth(user.Username(), password)
	default:
		return sr.BearerToken(c.config.Token)
	}
}

func (c *Client) addHeaders(req *http.Request) error {
	if c.config.ApicurioURL != "" { // its own API does not have Confluent's media type
		req.Header.Del("Accept")
		req.Header.Del("Content-Type")
	}
	if c.config.LogicalCluster != "" {
		req.Header.Set("Target-Sr-Cluster", c.config.LogicalCluster)
	}
	if c.config.IdentityPool != "" {
		req.Header.Set("Confluent-Identity-Pool-Id", c.config.IdentityPool)
	}
	if c.token != nil {
		c.token.SetAuthHeader(req)
	}
	return nil
}

func (c *Client) refreshToken(ctx context.Context) (err error) {
	if c.config.TokenURL == "" || c.token.Valid() {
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

// checkedTransport bounds an answer, which sr reads whole, and refuses a web page, such as a proxy's form to sign in.
type checkedTransport struct{ http.RoundTripper }

func (t checkedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := t.RoundTripper.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	resp.Body = http.MaxBytesReader(nil, resp.Body, maxAnswerBytes)
	if resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		resp.Body.Close()
		return nil, &sr.ResponseError{StatusCode: resp.StatusCode}
	}
	return resp, nil
}

// get fetches path from the first URL that gives an answer.
func (c *Client) get(ctx context.Context, path string) ([]byte, error) {
	if time.Since(c.failedAt) < failureTTL {
		return nil, c.failure
	}
	var failure error
	for _, s := range c.servers {
		body, err := c.getFrom(ctx, s, path)
		if err == nil || errors.Is(err, ErrNotFound) {
			return body, err
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		failure = fmt.Errorf("%w: %s: %w", ErrUnavailable, s.host, err)
	}
	c.failure, c.failedAt = failure, time.Now()
	return nil, failure
}

// getFrom never quotes the body of a refusal, which may echo a secret.
func (c *Client) getFrom(ctx context.Context, s server, path string) (body []byte, err error) {
	if err = c.refreshToken(ctx); err != nil {
		return nil, err
	}
	err = s.client.Do(ctx, http.MethodGet, path, nil, &body)
	refusal, ok := errors.AsType[*sr.ResponseError](err)
	if !ok {
		return body, err
	}
	answered := fmt.Sprintf("it answered %d %s", refusal.StatusCode, http.StatusText(refusal.StatusCode))
	switch code := refusal.StatusCode; {
	case code == http.StatusNotFound && saysNoSchema(refusal.Raw):
		return nil, ErrNotFound
	case code == http.StatusUnauthorized || code == http.StatusForbidden:
		c.token = nil
		return nil, errors.New(answered + "; check the converter's credentials, and that they may read schemas")
	case code == http.StatusOK || code == http.StatusNotFound:
		return nil, errors.New(answered + ", but not as a registry does; check the URL and its path")
	default:
		return nil, errors.New(answered)
	}
}

func (c *Client) getJSON(ctx context.Context, path string, answer any) error {
	body, err := c.get(ctx, path)
	if err == nil && json.Unmarshal(body, answer) != nil {
		return errNotRegistry
	}
	return err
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

var errNotRegistry = fmt.Errorf("%w: the answer is not a registry's; check the URL and its path", ErrUnavailable)

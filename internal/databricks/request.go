package databricks

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/lakesink/lakesink/internal/secret"
)

const (
	maxRetries    = 5
	maxRetryWait  = 2 * time.Minute // whatever Retry-After says
	maxReply      = 256 << 20
	callTimeout   = 2 * time.Minute
	uploadTimeout = time.Hour

	hintHost    = "check that databricks.host is the workspace's own URL"
	hintStorage = "check that the workspace's result storage can be reached from here"
)

// rest sends requests to one workspace: it signs them in, retries them and classifies their failures.
type rest struct {
	cfg       Config
	log       *slog.Logger
	transport *http.Transport
	tokens    *Tokens
	userAgent string
}

// request is one call of the API, with its retries.
type request struct {
	op     string // for errors
	method string
	url    string // a path and query, or the whole URL by the time it reaches send
	header http.Header
	body   any  // nil, an *io.SectionReader, or a value to send as JSON
	once   bool // must not take effect twice, so it is sent again only when it surely did not arrive
}

func get(op, path string) request {
	return request{op: op, method: http.MethodGet, url: path}
}

func post(op, path string, body any) request {
	return request{op: op, method: http.MethodPost, url: path, body: body}
}

// call sends r to the workspace, signed in, and decodes the reply into out unless that is nil.
func (c *rest) call(ctx context.Context, r request, out any) error {
	r.url = c.cfg.Host + r.url
	body, err := c.sendSigned(ctx, r)
	if err != nil || out == nil {
		return err
	}
	if err := json.Unmarshal(body, out); err != nil {
		return &Error{Kind: Transient, Op: r.op, Message: "the reply is not the JSON that a workspace sends", Hint: hintHost, Err: err}
	}
	return nil
}

// sendSigned replaces a refused token once. An expired token can be a 403 like any other, so every 403 counts.
func (c *rest) sendSigned(ctx context.Context, r request) ([]byte, error) {
	renewable := c.cfg.Auth != AuthToken
	for mayRenew := renewable; ; mayRenew = false {
		token, err := c.tokens.Get(ctx)
		if err != nil {
			return nil, err
		}
		r.header = http.Header{"Authorization": {"Bearer " + token.AccessToken}}
		if c.cfg.WorkspaceID != "" {
			r.header.Set("X-Databricks-Workspace-Id", c.cfg.WorkspaceID)
		}
		body, failure := c.send(ctx, r)
		if failure == nil {
			return body, nil
		}
		if mayRenew && (failure.Status == http.StatusUnauthorized || failure.Status == http.StatusForbidden) {
			c.tokens.discard(token)
			continue
		}
		failure.Message = hide(failure.Message, token.AccessToken)
		switch {
		case failure.tokenRefused() && renewable:
			failure.Kind = Transient
			failure.Hint = "a new token was refused too: " +
				"check that the service principal is in this workspace and that its scopes allow the call"
		case failure.tokenRefused():
			failure.Hint = "check that databricks.token belongs to this workspace and has not expired"
		}
		return nil, failure
	}
}

// send sends r until it succeeds, fails for good or runs out of retries, and returns the reply's body.
func (c *rest) send(ctx context.Context, r request) ([]byte, *Error) {
	// inDoubt is true from the moment that an attempt has a connection until the server turns it away.
	var inDoubt atomic.Bool
	trace := &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { inDoubt.Store(true) }}
	req, timeout, err := r.build(httptrace.WithClientTrace(ctx, trace))
	if err != nil {
		return nil, &Error{Kind: Refused, Op: r.op, Message: sanitize(err.Error()), Settled: true}
	}
	req.Header.Set("User-Agent", c.userAgent)

	var body []byte
	var failure *Error
	client := c.retrying(timeout)
	client.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		body, failure = readReply(resp, err)
		if failure == nil {
			return false, nil
		}
		if failure.Status != 0 && hadNoEffect(failure) {
			inDoubt.Store(false)
		}
		retry := failure.Kind == Transient && ctx.Err() == nil && (!r.once || !inDoubt.Load())
		if retry {
			c.log.DebugContext(ctx, "request failed", "op", r.op, "status", failure.Status)
		}
		return retry, nil
	}
	resp, err := client.Do(req)
	if err == nil {
		_ = resp.Body.Close() // already read
	} else if failure == nil || ctx.Err() != nil {
		failure = networkError(err)
	}
	if failure != nil {
		failure.Op, failure.Settled = r.op, !inDoubt.Load()
		return nil, failure
	}
	return body, nil
}

func (r request) build(ctx context.Context) (req *retryablehttp.Request, timeout time.Duration, err error) {
	req, err = retryablehttp.NewRequestWithContext(ctx, r.method, r.url, nil)
	if err != nil {
		return nil, 0, err
	}
	for key, values := range r.header {
		req.Header[key] = values
	}
	switch body := r.body.(type) {
	case nil:
		return req, callTimeout, nil
	case *io.SectionReader:
		// A reader for each attempt, since the transport can still be reading the last one's.
		err = req.SetBody(func() (io.Reader, error) { return io.NewSectionReader(body, 0, body.Size()), nil })
		req.ContentLength = body.Size()
		req.Header.Set("Content-Type", "application/octet-stream")
		return req, uploadTimeout, err
	default:
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(body); err != nil {
			return nil, 0, err
		}
		req.Header.Set("Content-Type", "application/json")
		return req, callTimeout, req.SetBody(text.Bytes())
	}
}

// retrying returns a client that gives each attempt the timeout.
func (c *rest) retrying(timeout time.Duration) *retryablehttp.Client {
	return &retryablehttp.Client{
		HTTPClient: &http.Client{
			Transport: c.transport,
			Timeout:   timeout,
			// The API redirects only to login pages, and credentials should go nowhere but where they were sent.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		RetryMax:     maxRetries,
		RetryWaitMin: c.cfg.RetryWait,
		RetryWaitMax: maxRetryWait,
		CheckRetry:   retryablehttp.DefaultRetryPolicy,
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
		Backoff: func(least, most time.Duration, attempt int, resp *http.Response) time.Duration {
			wait := min(retryablehttp.DefaultBackoff(least, most, attempt, resp), most)
			return wait + rand.N(wait/4+1)
		},
	}
}

func readReply(resp *http.Response, err error) ([]byte, *Error) {
	if err != nil {
		return nil, networkError(err)
	}
	body, err := io.ReadAll(http.MaxBytesReader(nil, resp.Body, maxReply))
	switch {
	case resp.StatusCode >= 400:
		return nil, responseError(resp.StatusCode, body)
	case resp.StatusCode >= 300:
		e := responseError(resp.StatusCode, nil)
		e.Message += " to " + sanitize(strings.SplitN(resp.Header.Get("Location"), "?", 2)[0])
		e.Hint = hintHost + ", and that a private endpoint is reached from inside its network"
		return nil, e
	case err != nil:
		return nil, networkError(err)
	}
	return body, nil
}

// hadNoEffect reports whether a reply proves that the request had no effect. A 503 does not: a gateway sends one
// when it loses the server, which may have read the request by then.
func hadNoEffect(e *Error) bool {
	return e.Status < 500 && e.Status != http.StatusRequestTimeout || e.Code == "REQUEST_LIMIT_EXCEEDED"
}

// NetworkError classifies a request that got no reply.
func NetworkError(op string, err error) *Error {
	e := networkError(err)
	e.Op = op
	return e
}

func networkError(err error) *Error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // the wrapper quotes the URL, which may be signed
	}
	e := &Error{Kind: Transient, Message: sanitize(err.Error()), Err: err}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		e.Kind, e.Hint = Refused, "if a private CA signed the certificate, name its PEM file in databricks.ca.file"
	} else if errors.Is(err, http.ErrSchemeMismatch) {
		e.Kind, e.Hint = Refused, "write the address with http://"
	} else if !errors.Is(err, context.Canceled) {
		e.Hint = "check the address, and the network or proxy on the way to it"
	}
	return e
}

// pages calls visit with each page of a listing. Only a missing token ends one: a page may be empty.
func pages[P interface{ next() string }](ctx context.Context, c *rest, op, path string, query url.Values, visit func(P)) error {
	for {
		var page P
		if err := c.call(ctx, get(op, path+"?"+query.Encode()), &page); err != nil {
			return err
		}
		visit(page)
		switch page.next() {
		case "":
			return nil
		case query.Get("page_token"):
			return &Error{Kind: Transient, Op: op, Message: "the listing repeats a page"}
		}
		query.Set("page_token", page.next())
	}
}

// paged is embedded in a page of a listing.
type paged struct {
	NextPageToken string `json:"next_page_token"`
}

func (p paged) next() string { return p.NextPageToken }

// hide masks secrets that a server has echoed.
func hide(message string, secrets ...string) string {
	for _, text := range secrets {
		if len(text) >= 4 { // anything shorter would match by chance
			message = strings.ReplaceAll(message, text, secret.Mask)
		}
	}
	return message
}

package databricks

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/oauth2"
)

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

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}

func TestBackoffFollowsRetryAfter(t *testing.T) {
	backoff := new(rest).retrying(0).Backoff
	for header, want := range map[string]time.Duration{"7": 7 * time.Second, "": 4 * time.Second, "86400": maxRetryWait} {
		wait := backoff(time.Second, maxRetryWait, 2, &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {header}}})
		if wait < want || wait > want+want/4 {
			t.Errorf("Retry-After %q: waits %s, want %s and some jitter", header, wait, want)
		}
	}
}

func TestTokensAreRenewedBeforeTheyExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fetches := 0
		tokens := newTokens(func(context.Context) (*oauth2.Token, error) {
			fetches++
			return &oauth2.Token{Expiry: time.Now().Add(time.Hour)}, nil
		})
		for _, step := range []struct {
			after   time.Duration
			fetches int
		}{{0, 1}, {time.Hour - renewEarly - time.Second, 1}, {time.Second, 2}} {
			time.Sleep(step.after)
			_, err := tokens.Get(t.Context())
			must(t, err)
			equal(t, "fetches", fetches, step.fetches)
		}
	})
}

func wantError(t *testing.T, err error, kind Kind, text string) {
	t.Helper()
	if err == nil || KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (%v), want a %v error with %q", err, KindOf(err), kind, text)
	}
}

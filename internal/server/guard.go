package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
)

// The console has no inline script or style, and loads nothing from elsewhere.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

var probePaths = []string{"/health", "/readyz", "/livez"}

// guard lets a request through only if it is for this host, from no other site's page, and signed in.
func guard(settings func() config.API, next http.Handler) http.Handler {
	machine, _ := os.Hostname()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		api := settings()
		for name, value := range map[string]string{
			"Content-Security-Policy": contentPolicy, "X-Content-Type-Options": "nosniff",
			"Referrer-Policy": "same-origin", "Cache-Control": "no-store",
		} {
			w.Header().Set(name, value)
		}
		host := strings.ToLower(strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), "."))
		switch {
		case slices.Contains(probePaths, r.URL.Path): // they reveal little, and a kubelet has no credentials
		case !knownHost(api, machine, host):
			// A page of another site can reach this port through a name of its own.
			writeError(w, http.StatusForbidden, fmt.Sprintf("%.100q is not a name of this worker; add it to rest.host.names", host))
			return
		case crossOrigin(r):
			writeError(w, http.StatusForbidden, "a page of another site may not use this API")
			return
		case r.URL.Path == "/metrics" && api.PublicMetrics:
		case !signedIn(api, r):
			w.Header().Set("WWW-Authenticate", `Basic realm="lakesink", charset="UTF-8"`)
			writeError(w, http.StatusUnauthorized,
				"sign in with the worker's rest.auth.username and rest.auth.password, or its rest.auth.token")
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, api.MaxBodyBytes)
		next.ServeHTTP(w, r)
	})
}

func knownHost(api config.API, machine, host string) bool {
	if _, err := netip.ParseAddr(host); err == nil {
		return true
	}
	names := append([]string{"localhost", machine, api.Advertised}, api.HostNames...)
	for _, address := range api.Listeners {
		if u, err := url.Parse(address); err == nil {
			names = append(names, u.Hostname())
		}
	}
	return slices.ContainsFunc(names, func(name string) bool {
		matched, _ := path.Match(strings.ToLower(name), host)
		return matched && name != ""
	})
}

var origins = http.NewCrossOriginProtection()

// crossOrigin applies the standard library's rule for writes to reads too, as a read can wake a warehouse. A link to the
// console may still be followed from anywhere.
func crossOrigin(r *http.Request) bool {
	if r.Method == http.MethodGet && (r.URL.Path == "/" || r.URL.Path == "/console/") && r.Header.Get("Origin") == "" {
		return false
	}
	write := *r
	write.Method = http.MethodPost
	return origins.Check(&write) != nil
}

func signedIn(api config.API, r *http.Request) bool {
	if !api.HasCredentials() {
		return true // the config has made sure that this is meant
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return isSecret(token, api.Token)
	}
	user, password, _ := r.BasicAuth()
	return isSecret(password, api.Token) || isSecret(password, api.Password) && user == api.Username
}

// isSecret takes the same time whatever the guess.
func isSecret(guess string, secret config.Secret) bool {
	a, b := sha256.Sum256([]byte(guess)), sha256.Sum256([]byte(string(secret)))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1 && secret != ""
}

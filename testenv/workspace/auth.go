package workspace

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	entraResource = "2ff814a6-3304-4ab8-85cb-cd0e6f879c1d" // Azure Databricks
	userName      = "tester@example.com"
	userID        = 1001
)

func (s *Server) routeAuth() {
	s.handleOpen("GET /oidc/.well-known/oauth-authorization-server", func(http.ResponseWriter, *http.Request) (any, error) {
		return object{"issuer": s.URL + "/oidc", "authorization_endpoint": s.URL + "/oidc/v1/authorize", "token_endpoint": s.URL + "/oidc/v1/token"}, nil
	})
	s.handleOpen("GET /.well-known/databricks-config", func(http.ResponseWriter, *http.Request) (any, error) {
		return object{"oidc_endpoint": s.URL + "/oidc", "workspace_id": "1234567890", "host_type": "workspace"}, nil
	})
	s.handleOpen("POST /oidc/v1/token", s.workspaceToken)
	s.handleOpen("POST /"+s.TenantID+"/oauth2/token", s.entraToken)
	s.handleOpen("POST /"+s.TenantID+"/oauth2/v2.0/token", s.entraToken)
	s.routes.HandleFunc("GET /aad/auth", func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, s.URL+"/"+s.TenantID+"/oauth2/authorize", http.StatusFound)
	})
	s.handle("GET /api/2.0/preview/scim/v2/Me", func(_ http.ResponseWriter, r *http.Request) (any, error) {
		name := s.principal(r)
		return object{"id": strconv.Itoa(userID), "userName": name, "displayName": name, "active": true, "groups": []object{{"display": "users"}}}, nil
	})
}

func (s *Server) principal(r *http.Request) string {
	if r.Header.Get("Authorization") == "Bearer "+s.Token {
		return userName
	}
	return s.ClientID
}

func (s *Server) authenticate(r *http.Request) error {
	token, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	s.mu.Lock()
	expiry, issued := s.tokens[token]
	s.mu.Unlock()
	switch {
	case !ok:
		return refuse(http.StatusUnauthorized, 401, "Credential was not sent or was of an unsupported type for this API.")
	case token == s.Token:
		return nil
	case !issued:
		return refuse(http.StatusForbidden, 403, "Invalid access token.")
	case time.Now().After(expiry):
		return refuse(http.StatusForbidden, 403, "JWT has expired")
	}
	return nil
}

func oauthError(status int, code, description string) error {
	return &refusal{status, object{"error": code, "error_description": description}}
}

func (s *Server) checkClient(r *http.Request) error {
	if r.PostFormValue("grant_type") != "client_credentials" {
		return oauthError(http.StatusBadRequest, "unsupported_grant_type", "The grant type is not supported")
	}
	id, secret, basic := r.BasicAuth()
	if !basic {
		id, secret = r.PostFormValue("client_id"), r.PostFormValue("client_secret")
	}
	if id != s.ClientID || secret != s.ClientSecret {
		return oauthError(http.StatusUnauthorized, "invalid_client", "Client authentication failed")
	}
	return nil
}

func (s *Server) checkExchange(r *http.Request) error {
	if r.PostFormValue("subject_token_type") != "urn:ietf:params:oauth:token-type:jwt" ||
		r.PostFormValue("subject_token") != s.FederatedToken || cmp.Or(r.PostFormValue("client_id"), s.ClientID) != s.ClientID {
		return oauthError(http.StatusBadRequest, "invalid_grant", "No federation policy matches the token")
	}
	return nil
}

func (s *Server) workspaceToken(_ http.ResponseWriter, r *http.Request) (any, error) {
	check := s.checkClient
	if r.PostFormValue("grant_type") == "urn:ietf:params:oauth:grant-type:token-exchange" {
		check = s.checkExchange
	}
	if err := check(r); err != nil {
		return nil, err
	}
	if r.PostFormValue("scope") == "" {
		return nil, oauthError(http.StatusBadRequest, "invalid_scope", "A scope is required")
	}
	token, seconds := s.issueToken()
	return object{"access_token": token, "token_type": "Bearer", "expires_in": seconds, "scope": r.PostFormValue("scope")}, nil
}

func (s *Server) entraToken(_ http.ResponseWriter, r *http.Request) (any, error) {
	if err := s.checkClient(r); err != nil {
		return nil, err
	}
	token, seconds := s.issueToken()
	body := object{"access_token": token, "token_type": "Bearer", "expires_in": seconds}
	resource := strings.TrimSuffix(r.PostFormValue("scope"), "/.default")
	if !strings.Contains(r.URL.Path, "v2.0") {
		resource, body["expires_in"] = r.PostFormValue("resource"), strconv.Itoa(seconds)
	}
	if resource != entraResource { // good elsewhere, but not at the workspace
		s.locked(func() { delete(s.tokens, token) })
	}
	return body, nil
}

func (s *Server) issueToken() (token string, seconds int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	token, lifetime := rand.Text(), cmp.Or(s.faults.tokenLifetime, time.Hour)
	s.tokens[token] = time.Now().Add(lifetime)
	return token, int(lifetime.Seconds())
}

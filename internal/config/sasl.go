package config

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

type saslDraft struct {
	mechanism          string
	jaas               map[string]string // the login module's options
	username, password string
	tokenURL           string
	clientID, secret   string
	scope              string
}

func (s *saslDraft) settings() []setting {
	return []setting{
		{"sasl.mechanism", choice(&s.mechanism, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"), "",
			"Required with SASL."},
		{"sasl.jaas.config", masked(parsed("", &s.jaas, parseJAAS)), "", "A login module and its options, as Connect takes them."},
		{"sasl.username", text(&s.username), "", "For `PLAIN` and SCRAM, in place of the module's `username`."},
		{"sasl.password", secretText(&s.password), "", "Likewise, in place of its `password`."},
		{"sasl.oauthbearer.token.endpoint.url", checked("URL", &s.tokenURL, checkTokenURL), "",
			"Where `OAUTHBEARER` gets tokens by client credentials, or `file:` and the path of a file that holds one."},
		{"sasl.oauthbearer.client.credentials.client.id", text(&s.clientID), "", "In place of the module's `clientId`."},
		{"sasl.oauthbearer.client.credentials.client.secret", secretText(&s.secret), "", "In place of its `clientSecret`."},
		{"sasl.oauthbearer.scope", text(&s.scope), "", "In place of its `scope`."},
	}
}

func checkTokenURL(s string) error {
	if strings.HasPrefix(s, "file:") {
		return nil
	}
	return checkURL(s)
}

const jaasOption = `([\w.-]+)\s*=\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^\s"';]+)`

var (
	jaasModule  = regexp.MustCompile(`^[\w.$]+\s+(?i:required|requisite|sufficient|optional)((?:\s+` + jaasOption + `)*)\s*;?$`)
	jaasOptions = regexp.MustCompile(jaasOption)
	jaasEscape  = regexp.MustCompile(`\\(.)`)
)

// parseJAAS returns the options of a login module. Which module it is follows from sasl.mechanism.
func parseJAAS(s string) (map[string]string, error) {
	module := jaasModule.FindStringSubmatch(s)
	if module == nil {
		return nil, errors.New(`expected one login module, as in: ` +
			`org.apache.kafka.common.security.plain.PlainLoginModule required username="..." password="...";`)
	}
	options := map[string]string{}
	for _, option := range jaasOptions.FindAllStringSubmatch(module[1], -1) {
		text := option[2]
		if text[0] == '"' || text[0] == '\'' {
			text = jaasEscape.ReplaceAllString(text[1:len(text)-1], "$1")
		}
		options[option[1]] = text
	}
	return options, nil
}

func (s *saslDraft) build() (sasl.Mechanism, error) {
	user, password := cmp.Or(s.username, s.jaas["username"]), cmp.Or(s.password, s.jaas["password"])
	login := scram.Auth{User: user, Pass: password, IsToken: s.jaas["tokenauth"] == "true"}
	switch {
	case s.mechanism == "":
		return nil, errors.New("SASL needs sasl.mechanism; Connect's default, GSSAPI, is not supported")
	case s.mechanism == "OAUTHBEARER":
		return s.bearer()
	case s.mechanism == "AWS_MSK_IAM":
		return mskIAM(s.jaas), nil
	case user == "" || password == "":
		return nil, fmt.Errorf("%s needs a username and a password, in sasl.jaas.config or in sasl.username and sasl.password", s.mechanism)
	case s.mechanism == "PLAIN":
		return plain.Auth{User: user, Pass: password}.AsMechanism(), nil
	case s.mechanism == "SCRAM-SHA-256":
		return login.AsSha256Mechanism(), nil
	default:
		return login.AsSha512Mechanism(), nil
	}
}

func (s *saslDraft) bearer() (sasl.Mechanism, error) {
	token, err := s.tokens()
	if err != nil {
		return nil, err
	}
	extensions := map[string]string{}
	for option, text := range s.jaas {
		if name, ok := strings.CutPrefix(option, "extension_"); ok {
			extensions[name] = text
		}
	}
	return oauth.Oauth(func(context.Context) (oauth.Auth, error) {
		text, err := token()
		return oauth.Auth{Token: text, Extensions: extensions}, err
	}), nil
}

// tokens returns a function that gives a token for each new connection.
func (s *saslDraft) tokens() (func() (string, error), error) {
	if path, ok := strings.CutPrefix(s.tokenURL, "file:"); ok {
		return func() (string, error) {
			data, err := os.ReadFile(strings.TrimPrefix(path, "//"))
			return strings.TrimSpace(string(data)), err
		}, nil
	}
	grant := clientcredentials.Config{
		TokenURL:     s.tokenURL,
		ClientID:     cmp.Or(s.clientID, s.jaas["clientId"]),
		ClientSecret: cmp.Or(s.secret, s.jaas["clientSecret"]),
		Scopes:       strings.Fields(cmp.Or(s.scope, s.jaas["scope"])),
	}
	if grant.TokenURL == "" || grant.ClientID == "" || grant.ClientSecret == "" {
		return nil, errors.New("OAUTHBEARER needs sasl.oauthbearer.token.endpoint.url, " +
			"and clientId and clientSecret in sasl.jaas.config; " +
			"for Amazon MSK, use AWS_MSK_IAM")
	}
	source := grant.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 30 * time.Second}))
	return func() (string, error) {
		token, err := source.Token()
		if reply, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // its own text can be the whole reply
			return "", fmt.Errorf("sasl.oauthbearer.token.endpoint.url answered HTTP %d %s: check the client's id, secret and scope",
				reply.Response.StatusCode, cmp.Or(reply.ErrorCode, http.StatusText(reply.Response.StatusCode)))
		}
		if err != nil {
			return "", fmt.Errorf("get a token for Kafka: %w", err)
		}
		return token.AccessToken, nil
	}, nil
}

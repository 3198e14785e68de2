package config_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	. "github.com/lakesink/lakesink/internal/config"
)

// kafkaClient returns a client made from the minimal config, a broker's address and some more lines.
func kafkaClient(t *testing.T, address, lines string) *kgo.Client {
	t.Helper()
	isolate(t)
	c := mustParse(t, "test.yaml", strings.Replace(minimal, "localhost:9092", address, 1)+lines).Connectors[0]
	client, err := kgo.NewClient(append(c.Kafka(), kgo.RequestRetries(0))...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

func wantPing(t *testing.T, what, address, lines string, ok bool) {
	t.Helper()
	if err := kafkaClient(t, address, lines).Ping(t.Context()); (err == nil) != ok {
		t.Errorf("%s: got the error %v; should it connect: %t", what, err, ok)
	}
}

func startBroker(t *testing.T, opts ...kfake.Opt) string {
	t.Helper()
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster.ListenAddrs()[0]
}

func stores(t *testing.T, ending string, truststore, keystore []byte) string {
	t.Helper()
	return fmt.Sprintf("ssl.truststore: {location: %s, password: %s}\nssl.keystore: {location: %s, password: %[2]s}\n",
		writeFile(t, "trust"+ending, truststore), storePassword, writeFile(t, "key"+ending, keystore))
}

func TestMutualTLSWithEveryKindOfStore(t *testing.T) {
	ca := newIdentity(t, nil, "ca")
	me, clientCAs := newIdentity(t, ca, "me"), x509.NewCertPool()
	clientCAs.AddCert(ca.cert)
	address := startBroker(t, kfake.TLS(&tls.Config{
		Certificates: newIdentity(t, ca, "127.0.0.1").tls(),
		ClientAuth:   tls.RequireAndVerifyClientCert,
		ClientCAs:    clientCAs,
	}))
	oneLine := strings.NewReplacer("\n", " ").Replace
	for name, lines := range map[string]string{
		"PEM":               stores(t, ".pem", []byte(ca.certPEM()), []byte(me.keyPEM("")+me.certPEM())),
		"JKS":               stores(t, ".jks", ca.jks(), me.jks()),
		"PKCS12":            stores(t, ".p12", ca.pkcs12(), me.pkcs12()),
		"PKCS12 called JKS": stores(t, ".jks", ca.pkcs12(), me.pkcs12()) + "ssl.keystore.type: JKS",
		"inline and encrypted": fmt.Sprintf("consumer.ssl: {truststore.certificates: %q, keystore.certificate.chain: %q, keystore.key: %q, key.password: hush}",
			oneLine(ca.certPEM()), me.certPEM(), oneLine(me.keyPEM("hush"))),
	} {
		wantPing(t, name, address, "security.protocol: SSL\n"+lines, true)
	}
	wantPing(t, "no client certificate", address, fmt.Sprintf("security.protocol: SSL\nssl.truststore.certificates: %q", ca.certPEM()), false)
}

func TestTurningOffTheNameCheckStillChecksTheChain(t *testing.T) {
	ca := newIdentity(t, nil, "ca")
	address := startBroker(t, kfake.TLS(&tls.Config{Certificates: newIdentity(t, ca, "elsewhere").tls()}))
	trusting := func(ca *identity) string {
		return fmt.Sprintf("security.protocol: ssl\nssl.truststore.certificates: %q\n", ca.certPEM())
	}
	const off = "ssl.endpoint.identification.algorithm:"
	wantPing(t, "the wrong name", address, trusting(ca), false)
	wantPing(t, "any name", address, trusting(ca)+off, true)
	wantPing(t, "any name, from the wrong CA", address, trusting(newIdentity(t, nil, "ca"))+off, false)
}

func TestWrongStoresAreReportedAtStart(t *testing.T) {
	isolate(t)
	ca := newIdentity(t, nil, "ca")
	me := newIdentity(t, ca, "me")
	pair := func(key string) string {
		return fmt.Sprintf("ssl.keystore.key: %q\nssl.keystore.certificate.chain: %q", key, me.certPEM())
	}
	for want, lines := range map[string]string{
		"no such file":                "ssl.truststore.location: missing.pem",
		"holds no certificate":        "ssl.truststore.certificates: nonsense",
		"cannot be read as JKS":       "ssl.truststore.location: " + writeFile(t, "a.jks", ca.jks()),
		"cannot be read as PKCS12":    "ssl.keystore.location: " + writeFile(t, "a.p12", me.pkcs12()),
		"holds no private key":        "ssl.keystore.location: " + writeFile(t, "a.crt", []byte(me.certPEM())),
		"ssl.key.password is not set": pair(me.keyPEM("hush")),
		"does not match":              pair(ca.keyPEM("")),
	} {
		_, err := Parse("test.yaml", []byte(minimal+lines+"\nsecurity.protocol: SSL"))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "line 7: ssl.") {
			t.Errorf("got %v, want line 7 and %s", err, want)
		}
	}
}

func TestPasswords(t *testing.T) {
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		address := startBroker(t, kfake.EnableSASL(), kfake.Superuser(mechanism, "me", `p"a s;s\`))
		lines := "security.protocol: SASL_PLAINTEXT\nsasl.mechanism: " + mechanism + "\n"
		wantPing(t, mechanism, address, lines+`sasl.jaas.config: some.LoginModule required username="me" password="p\"a s;s\\";`, true)
		wantPing(t, mechanism+" without JAAS", address, lines+`sasl: {username: me, password: 'p"a s;s\'}`, true)
		wantPing(t, mechanism+" with the wrong password", address, lines+"sasl: {username: me, password: wrong}", false)
	}
}

// firstMessage returns what a mechanism opens with, for those that kfake does not speak.
func firstMessage(t *testing.T, broker, lines string) (string, error) {
	t.Helper()
	client := kafkaClient(t, "localhost:9092", "security.protocol: SASL_SSL\n"+lines)
	_, message, err := client.OptValue(kgo.SASL).([]sasl.Mechanism)[0].Authenticate(t.Context(), broker)
	return string(message), err
}

// startIssuer gives the token to the client "id" with the secret "hush", for the scope "kafka".
func startIssuer(t *testing.T, token string) string {
	t.Helper()
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "id" || secret != "hush" || r.PostFormValue("scope") != "kafka" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error":"invalid_client"}`)
			return
		}
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, token)
	}))
	t.Cleanup(issuer.Close)
	return issuer.URL
}

func TestOAuthBearer(t *testing.T) {
	const bearer = "sasl.mechanism: OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url: "
	lines := bearer + startIssuer(t, "issued") + "\nsasl.jaas.config: M required clientId='id' scope=kafka extension_pool='p1' clientSecret="
	message, err := firstMessage(t, "broker:9092", lines+"hush;")
	equal(t, "from an issuer", []any{message, err}, []any{"n,,\x01auth=Bearer issued\x01pool=p1\x01\x01", nil})

	message, err = firstMessage(t, "broker:9092", bearer+"file://"+writeFile(t, "token", []byte("saved\n")))
	equal(t, "from a file", []any{message, err}, []any{"n,,\x01auth=Bearer saved\x01\x01", nil})

	if _, err = firstMessage(t, "broker:9092", lines+"wrong;"); err == nil || !strings.Contains(err.Error(), "HTTP 401 invalid_client") {
		t.Errorf("with the wrong secret: got %v", err)
	}
}

func TestMSKSignsWithTheRightCredentials(t *testing.T) {
	sts := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
			<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleResult></AssumeRoleResponse>`,
			filepath.Base(r.PostFormValue("RoleArn"))+r.PostFormValue("ExternalId"))
	}))
	defer sts.Close()
	for name, text := range map[string]string{
		"AWS_ACCESS_KEY_ID": "VARIABLE", "AWS_SECRET_ACCESS_KEY": "s", "AWS_PROFILE": "", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_ENDPOINT_URL_STS":        sts.URL,
		"AWS_CONFIG_FILE":             writeFile(t, "config", nil),
		"AWS_SHARED_CREDENTIALS_FILE": writeFile(t, "credentials", []byte("[msk]\naws_access_key_id=PROFILE\naws_secret_access_key=s\n")),
	} {
		t.Setenv(name, text)
	}
	for options, want := range map[string]string{
		"":                     "VARIABLE",
		`awsProfileName="msk"`: "PROFILE",
		`awsRoleArn="arn:aws:iam::123456789012:role/ROLE" awsRoleExternalId="42"`: "ROLE42",
	} {
		message, err := firstMessage(t, "b-1.shop.c2.kafka.eu-west-1.amazonaws.com:9098",
			"sasl.mechanism: AWS_MSK_IAM\nsasl.jaas.config: software.amazon.msk.auth.iam.IAMLoginModule required "+options+";")
		must(t, err)
		var signed map[string]string
		must(t, json.Unmarshal([]byte(message), &signed))
		key, scope, _ := strings.Cut(signed["x-amz-credential"], "/")
		equal(t, options, []any{key, strings.HasSuffix(scope, "/eu-west-1/kafka-cluster/aws4_request")}, []any{want, true})
	}
}

// minimal is six lines long, so what a test adds begins on line 7.
const minimal = `name: shop
bootstrap.servers: localhost:9092
databricks.host: https://ws.example.com
databricks.token: dapi-hush
databricks.warehouse.id: abc123
topics.regex: .*
`

// isolate hides the developer's own workspace from a test.
func isolate(t testing.TB) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "DATABRICKS_") || strings.HasPrefix(name, "ARM_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("DATABRICKS_CONFIG_FILE", filepath.Join(t.TempDir(), "none"))
}

func mustParse(t *testing.T, name, text string) *File {
	t.Helper()
	file, err := Parse(name, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func writeFile(t *testing.T, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

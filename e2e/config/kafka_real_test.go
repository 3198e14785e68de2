//go:build real

package config_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/testenv/realstack"
)

func TestRealBrokerOverTLSAndSASL(t *testing.T) {
	const security = "org.apache.kafka.common.security."
	ca := newIdentity(t, nil, "ca")
	broker, me := newIdentity(t, ca, "127.0.0.1"), newIdentity(t, ca, "me")
	mutual, err := realstack.FreeAddress()
	must(t, err)
	signIn, err := realstack.FreeAddress()
	must(t, err)
	kafka, err := realstack.StartKafka(t.Context(), t.TempDir(), map[string]string{
		"listeners":                         "SSL://" + mutual + ",SASL_SSL://" + signIn,
		"advertised.listeners":              "SSL://" + mutual + ",SASL_SSL://" + signIn,
		"listener.security.protocol.map":    "SSL:SSL,SASL_SSL:SASL_SSL",
		"ssl.keystore.type":                 "PEM",
		"ssl.keystore.key":                  broker.keyPEM(""),
		"ssl.keystore.certificate.chain":    broker.certPEM(),
		"ssl.truststore.type":               "PEM",
		"ssl.truststore.certificates":       ca.certPEM(),
		"listener.name.ssl.ssl.client.auth": "required",

		"sasl.enabled.mechanisms":                               "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.sasl_ssl.plain.sasl.jaas.config":         security + `plain.PlainLoginModule required user_me="hush";`,
		"listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": security + "scram.ScramLoginModule required;",
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": security + "scram.ScramLoginModule required;",
		"listener.name.sasl_ssl.oauthbearer.sasl.jaas.config":   security + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
	})
	must(t, err)
	defer kafka.Close()

	admin := kadm.NewClient(kafkaClient(t, kafka.Address, ""))
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "me", Mechanism: mechanism, Iterations: 4096, Password: "hush"}})
		must(t, err)
		must(t, altered.Error())
	}
	// The broker applies changes in order, so once it takes a record for this topic it knows the users too.
	_, err = admin.CreateTopic(t.Context(), 1, 1, nil, "t")
	must(t, err)
	produce := func(what, address, lines string) {
		t.Helper()
		wantPing(t, what, address, lines, true)
		if !t.Failed() {
			must(t, kafkaClient(t, address, lines).ProduceSync(t.Context(), &kgo.Record{Topic: "t"}).FirstErr())
		}
	}
	produce("plaintext", kafka.Address, "")

	trust := fmt.Sprintf("ssl.truststore.certificates: %q\n", ca.certPEM())
	wantPing(t, "no client certificate", mutual, "security.protocol: SSL\n"+trust, false)
	for _, format := range []string{"JKS", "PKCS12"} {
		truststore := keytool(t, "-importcert", "-file", writeFile(t, "ca.pem", []byte(ca.certPEM())), "-storetype", format, "-storepass", storePassword, "-keystore")
		keystore := keytool(t, "-importkeystore", "-srckeystore", writeFile(t, "me.p12", me.pkcs12()), "-srcstorepass", storePassword,
			"-deststoretype", format, "-deststorepass", storePassword, "-destkeystore")
		produce("keytool's "+format, mutual, "security.protocol: SSL\n"+stores(t, ".jks", truststore, keystore))
	}

	sasl := trust + "security.protocol: SASL_SSL\nsasl.mechanism: "
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		lines := sasl + mechanism + "\nsasl.jaas.config: " + security + `scram.ScramLoginModule required username="me" password=`
		produce(mechanism, signIn, lines+`"hush";`)
		wantPing(t, mechanism+" with the wrong password", signIn, lines+`"wrong";`, false)
	}

	// With no validator configured, the broker takes unsigned tokens and checks their claims.
	bearer := func(life time.Duration) string {
		encode := base64.RawURLEncoding.EncodeToString
		token := encode([]byte(`{"alg":"none"}`)) + "." + encode(fmt.Appendf(nil, `{"sub":"me","exp":%d}`, time.Now().Add(life).Unix())) + "."
		return sasl + "OAUTHBEARER\nsasl.oauthbearer.token.endpoint.url: " + startIssuer(t, token) +
			"\nsasl.jaas.config: " + security + `oauthbearer.OAuthBearerLoginModule required clientId="id" clientSecret="hush" scope="kafka";`
	}
	produce("OAUTHBEARER", signIn, bearer(time.Hour))
	wantPing(t, "OAUTHBEARER with an expired token", signIn, bearer(-time.Hour), false)
}

// keytool returns the store that Java's own tool writes. The last argument is the flag that names it.
func keytool(t *testing.T, args ...string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "store")
	if output, err := exec.CommandContext(t.Context(), "keytool", append(args, path, "-noprompt")...).CombinedOutput(); err != nil {
		t.Fatalf("keytool: %v\n%s", err, output)
	}
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

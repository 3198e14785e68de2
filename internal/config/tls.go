package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"
)

// tlsDraft is Kafka's ssl settings, which a schema registry's client has too.
type tlsDraft struct {
	trust, identity store
	key             string // PEM, when it is inline
	keyPassword     string
	checkHost       bool
}

func (t *tlsDraft) settings() []setting {
	return []setting{
		{"ssl.truststore.location", text(&t.trust.location), "", "A file of the certificates to trust. The default is the system's."},
		{"ssl.truststore.type", choice(&t.trust.format, "PEM", "JKS", "PKCS12"), "",
			"The default is `PEM` for a `.pem`, `.crt` or `.cer` file, and otherwise `JKS`."},
		{"ssl.truststore.password", secretText(&t.trust.password), "", "The password of a JKS or PKCS12 truststore."},
		{"ssl.truststore.certificates", text(&t.trust.inline), "", "The certificates to trust, as PEM text."},
		{"ssl.keystore.location", text(&t.identity.location), "", "A file with the client's key and certificates, for mutual TLS."},
		{"ssl.keystore.type", choice(&t.identity.format, "PEM", "JKS", "PKCS12"), "", "As for the truststore."},
		{"ssl.keystore.password", secretText(&t.identity.password), "", "The password of a JKS or PKCS12 keystore."},
		{"ssl.keystore.certificate.chain", text(&t.identity.inline), "", "The client's certificates, as PEM text."},
		{"ssl.keystore.key", secretText(&t.key), "", "The client's key, as PEM text."},
		{"ssl.key.password", secretText(&t.keyPassword), "", "The password of an encrypted PKCS #8 key, or of the key in a JKS keystore."},
		{"ssl.endpoint.identification.algorithm", evenEmpty(parsed("`https`, or empty", &t.checkHost, parseHostCheck)), "https",
			"Empty turns off the check of the server's name. Its certificate must still be trusted."},
	}
}

func parseHostCheck(s string) (bool, error) {
	if s == "" || strings.EqualFold(s, "none") {
		return false, nil
	}
	_, err := pick(s, "https", "none")
	return true, err
}

// build reads the stores of the settings whose names have the prefix.
func (t *tlsDraft) build(p *parser, prefix string) *tls.Config {
	cfg := &tls.Config{MinVersion: tls.VersionTLS12}
	prefix += "ssl."
	if p.anyFailed(prefix) {
		return cfg
	}
	var err error
	if t.trust.given() {
		cfg.RootCAs, err = t.trust.roots()
		p.failure(p.at(prefix+"truststore.location", p.entries[prefix+"truststore.certificates"]), err)
	}
	if t.key != "" {
		t.identity.inline += "\n" + t.key
	}
	if t.identity.given() {
		certificate, err := t.identity.certificate(t.keyPassword)
		p.failure(p.at(prefix+"keystore.location", p.at(prefix+"keystore.key", p.entries[prefix+"keystore.certificate.chain"])), err)
		cfg.Certificates = []tls.Certificate{certificate}
	}
	if !t.checkHost {
		// Go's check of the chain cannot be had without its check of the name, so it is done here instead.
		cfg.InsecureSkipVerify = true
		cfg.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, cfg.RootCAs) }
	}
	return cfg
}

func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	if len(chain) == 0 {
		return errors.New("the server sent no certificate")
	}
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: pool(chain[1:])})
	return err
}

func pool(certificates []*x509.Certificate) *x509.CertPool {
	p := x509.NewCertPool()
	for _, c := range certificates {
		p.AddCert(c)
	}
	return p
}

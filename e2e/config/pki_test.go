package config_test

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

const storePassword = "changeit"

// identity is a key and its certificate, in each form that a store can take.
type identity struct {
	t    *testing.T
	key  *ecdsa.PrivateKey
	cert *x509.Certificate
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newIdentity is a CA if it has no issuer.
func newIdentity(t *testing.T, issuer *identity, name string) *identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	id := &identity{t, key, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		BasicConstraintsValid: true,
	}}
	if ip := net.ParseIP(name); ip != nil {
		id.cert.IPAddresses = []net.IP{ip}
	}
	if issuer == nil {
		issuer, id.cert.IsCA, id.cert.KeyUsage = id, true, x509.KeyUsageCertSign
	}
	der, err := x509.CreateCertificate(rand.Reader, id.cert, issuer.cert, key.Public(), issuer.key)
	must(t, err)
	id.cert, err = x509.ParseCertificate(der)
	must(t, err)
	return id
}

func (id *identity) tls() []tls.Certificate {
	return []tls.Certificate{{Certificate: [][]byte{id.cert.Raw}, PrivateKey: id.key}}
}

func (id *identity) certPEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.cert.Raw}))
}

func (id *identity) keyPEM(password string) string {
	der, err := pkcs8.MarshalPrivateKey(id.key, []byte(password), nil)
	must(id.t, err)
	block := &pem.Block{Type: "PRIVATE KEY", Bytes: der}
	if password != "" {
		block.Type = "ENCRYPTED PRIVATE KEY"
	}
	return string(pem.EncodeToMemory(block))
}

// pkcs12 is a truststore for a CA, and a keystore for anyone else.
func (id *identity) pkcs12() []byte {
	data, err := pkcs12.Modern.Encode(id.key, id.cert, nil, storePassword)
	if id.cert.IsCA {
		data, err = pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{id.cert}, storePassword)
	}
	must(id.t, err)
	return data
}

// jks is likewise.
func (id *identity) jks() []byte {
	jks, cert := keystore.New(), keystore.Certificate{Type: "X509", Content: id.cert.Raw}
	if id.cert.IsCA {
		must(id.t, jks.SetTrustedCertificateEntry("ca", keystore.TrustedCertificateEntry{Certificate: cert}))
	} else {
		key, err := x509.MarshalPKCS8PrivateKey(id.key)
		must(id.t, err)
		must(id.t, jks.SetPrivateKeyEntry("me", keystore.PrivateKeyEntry{PrivateKey: key, CertificateChain: []keystore.Certificate{cert}}, []byte(storePassword)))
	}
	var data bytes.Buffer
	must(id.t, jks.Store(&data, []byte(storePassword)))
	return data.Bytes()
}

package config

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"
)

// store is a truststore or a keystore, in a file or inline.
type store struct {
	location, format, password string
	inline                     string // PEM
}

func (s store) given() bool { return s.location != "" || s.inline != "" }

var jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}

// read returns the store's bytes and its real format. To Java, JKS means either of its binary formats, and keytool
// writes PKCS12 whatever the file is called.
func (s store) read() (data []byte, format string, err error) {
	if s.inline != "" {
		if s.location != "" {
			return nil, "", errors.New("the store is given both as a file and as PEM text: keep one")
		}
		return []byte(s.inline), "PEM", nil
	}
	data, err = os.ReadFile(s.location)
	switch {
	case s.format == "PEM", s.format == "" && slices.Contains([]string{".pem", ".crt", ".cer"}, strings.ToLower(filepath.Ext(s.location))):
		return data, "PEM", err
	case bytes.HasPrefix(data, jksMagic):
		return data, "JKS", err
	}
	return data, "PKCS12", err
}

func unreadable(format string, err error) error {
	return fmt.Errorf("cannot be read as %s: %w; check the store's type and password", format, err)
}

func (s store) roots() (*x509.CertPool, error) {
	data, format, err := s.read()
	if err != nil {
		return nil, err
	}
	var certificates []*x509.Certificate
	switch format {
	case "PEM":
		certificates, err = x509.ParseCertificates(bytes.Join(pemBlocks(data, "CERTIFICATE"), nil))
	case "JKS":
		certificates, err = jksRoots(data, s.password)
	default:
		certificates, err = pkcs12.DecodeTrustStore(data, s.password)
	}
	if err == nil && len(certificates) == 0 {
		err = errors.New("it holds no certificate")
	}
	if err != nil {
		return nil, unreadable(format, err)
	}
	return pool(certificates), nil
}

func (s store) certificate(keyPassword string) (tls.Certificate, error) {
	data, format, err := s.read()
	if err != nil {
		return tls.Certificate{}, err
	}
	var key []byte // DER
	var chain [][]byte
	switch format {
	case "PEM":
		chain = pemBlocks(data, "CERTIFICATE")
		key, err = pemKey(data, keyPassword)
	case "JKS":
		key, chain, err = jksIdentity(data, s.password, cmp.Or(keyPassword, s.password))
	default:
		key, chain, err = pkcs12Identity(data, s.password)
	}
	if err == nil && len(chain) == 0 {
		err = errors.New("it holds no certificate")
	}
	if err != nil {
		return tls.Certificate{}, unreadable(format, err)
	}
	// X509KeyPair takes only PEM, but it knows every kind of key and checks that this one is the certificate's.
	text := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	for _, der := range chain {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})...)
	}
	return tls.X509KeyPair(text, text)
}

var pemBoundary = regexp.MustCompile(`\s*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)\s*`)

// pemBlocks returns the content of each block whose type ends in suffix. As in Kafka, a block may be all on one
// line, which is what a properties file makes of it.
func pemBlocks(data []byte, suffix string) [][]byte {
	var blocks [][]byte
	for rest := pemBoundary.ReplaceAll(data, []byte("\n$1\n")); ; {
		block, after := pem.Decode(rest)
		if block == nil {
			return blocks
		}
		rest = after
		if strings.HasSuffix(block.Type, suffix) {
			blocks = append(blocks, block.Bytes)
		}
	}
}

func pemKey(data []byte, password string) ([]byte, error) {
	if encrypted := pemBlocks(data, "ENCRYPTED PRIVATE KEY"); len(encrypted) > 0 {
		if password == "" {
			return nil, errors.New("the key is encrypted, and ssl.key.password is not set")
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(encrypted[0], []byte(password))
		if err != nil {
			return nil, err
		}
		return x509.MarshalPKCS8PrivateKey(key)
	}
	if keys := pemBlocks(data, "PRIVATE KEY"); len(keys) > 0 {
		return keys[0], nil
	}
	return nil, errNoKey
}

var errNoKey = errors.New("it holds no private key")

func pkcs12Identity(data []byte, password string) (key []byte, chain [][]byte, err error) {
	private, leaf, issuers, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range append([]*x509.Certificate{leaf}, issuers...) {
		chain = append(chain, c.Raw)
	}
	key, err = x509.MarshalPKCS8PrivateKey(private)
	return key, chain, err
}

func openJKS(data []byte, password string) (keystore.KeyStore, error) {
	jks := keystore.New(keystore.WithOrderedAliases())
	return jks, jks.Load(bytes.NewReader(data), []byte(password))
}

func jksRoots(data []byte, password string) ([]*x509.Certificate, error) {
	jks, err := openJKS(data, password)
	if err != nil {
		return nil, err
	}
	var der []byte
	for _, alias := range jks.Aliases() {
		if trusted, err := jks.GetTrustedCertificateEntry(alias); err == nil { // the others are keys
			der = append(der, trusted.Certificate.Content...)
		}
	}
	return x509.ParseCertificates(der)
}

func jksIdentity(data []byte, password, keyPassword string) (key []byte, chain [][]byte, err error) {
	jks, err := openJKS(data, password)
	if err != nil {
		return nil, nil, err
	}
	first := slices.IndexFunc(jks.Aliases(), jks.IsPrivateKeyEntry)
	if first < 0 {
		return nil, nil, errNoKey
	}
	identity, err := jks.GetPrivateKeyEntry(jks.Aliases()[first], []byte(keyPassword))
	for _, c := range identity.CertificateChain {
		chain = append(chain, c.Content)
	}
	return identity.PrivateKey, chain, err
}

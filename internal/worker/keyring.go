package worker

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"

	"github.com/lakesink/lakesink/internal/config"
)

// keyring is config.storage.key: the first of its keys seals, and each opens.
type keyring []cipher.AEAD

func newKeyring(keys []config.Secret) keyring {
	var k keyring
	for _, key := range keys {
		// These fail only for a size other than the constant one.
		derived, _ := hkdf.Key(sha256.New, []byte(string(key)), nil, "lakesink config.storage.key", 32)
		block, _ := aes.NewCipher(derived)
		aead, _ := cipher.NewGCMWithRandomNonce(block)
		k = append(k, aead)
	}
	return k
}

// seal needs a key. What it returns opens only with the same context.
func (k keyring) seal(text, context []byte) []byte { return k[0].Seal(nil, nil, text, context) }

// open also returns the index of the key that fits, or -1.
func (k keyring) open(sealed, context []byte) (text []byte, key int) {
	for i, aead := range k {
		if text, err := aead.Open(nil, nil, sealed, context); err == nil {
			return text, i
		}
	}
	return nil, -1
}

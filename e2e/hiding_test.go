package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"
)

const pepper = "pepper"

func hashed(text string) string {
	mac := hmac.New(sha256.New, []byte(pepper))
	mac.Write([]byte(text))
	return fmt.Sprintf("%x", mac.Sum(nil))
}

func hashing(columns string, more ...settings) settings {
	return merged(settings{"column.hash": columns, "column.hash.key": pepper}, more...)
}

func TestARuleThatIsAddedLaterHidesTheOldRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "email string, token string?, card string?, notes string?, pin int32?, name string?")
	token := strings.Repeat("ab", 32) // in clear, although it looks like a hash
	s.Insert("é@a", token, "4111", "private", 1234, "Ann")
	s.Insert("b@b", nil, nil, nil, nil, "Bob")
	f.sync(f.config(nil), s)

	config := f.config(hashing("email, token", settings{
		"column.redact": "card", "column.exclude": "notes",
		"transforms": "mask", "transforms.mask.type": "org.apache.kafka.connect.transforms.MaskField$Value", "transforms.mask.fields": "pin",
	}))
	ann := hashed("é@a") + " | " + hashed(token) + " | NULL | NULL | 0 | Ann"
	f.mentions(f.runOnce(config), "earlier versions", "VACUUM") // with no event to write
	f.expect("SELECT * FROM $t", ann, hashed("b@b")+" | NULL | NULL | NULL | NULL | Bob")

	s.Update("b@b", "t", "4222", "private", 1, "Bo")
	f.mentions(f.sync(config, s), "VACUUM")
	f.expect("SELECT * FROM $t", ann, hashed("b@b")+" | "+hashed("t")+" | NULL | NULL | 0 | Bo")
	if all := strings.Join(f.statements(""), ""); strings.Contains(all, pepper) || strings.Contains(all, "b@b") && !strings.Contains(all, "t.`email` >= 'b@b'") {
		t.Errorf("a statement has the key or a value:\n%s", all)
	}
}

package databricks

import (
	"fmt"
	"io"
)

// Mask stands for a secret wherever one would be shown.
const Mask = "******"

// Secret is text that is masked when it is printed, logged or marshalled. Convert it to a string to use it.
type Secret string

// String returns Mask, or nothing for an empty secret.
func (s Secret) String() string {
	if s == "" {
		return ""
	}
	return Mask
}

// Format masks the secret under every verb, %#v and %x included.
func (s Secret) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, s.String())
}

// MarshalText masks the secret in JSON and in structured logs.
func (s Secret) MarshalText() ([]byte, error) {
	return []byte(s.String()), nil
}

// Package secret keeps secrets out of logs and messages.
package secret

import (
	"fmt"
	"io"
)

// Mask stands for a secret wherever one would be shown.
const Mask = "******"

// Text is text that is masked when it is printed, logged or marshalled. Convert it to a string to use it.
type Text string

// String returns Mask, or nothing for an empty secret.
func (s Text) String() string {
	if s == "" {
		return ""
	}
	return Mask
}

// Format masks the secret under every verb, %#v and %x included.
func (s Text) Format(f fmt.State, _ rune) {
	_, _ = io.WriteString(f, s.String())
}

// MarshalText masks the secret in JSON and in structured logs.
func (s Text) MarshalText() ([]byte, error) {
	return []byte(s.String()), nil
}

package batch

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math/big"
	"strings"

	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/internal/secret"
	"github.com/lakesink/lakesink/schema"
)

// This file is what a column rule makes of a value.

// Hasher returns column.hash: a function that appends the HMAC-SHA256 of a value's text, in hex. Hashing the text keeps
// a hash the same when the source widens the column. The function is not safe for concurrent use.
func Hasher(key secret.Text) func(dst, text []byte) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	var sum []byte
	return func(dst, text []byte) []byte {
		mac.Reset()
		mac.Write(text)
		sum = mac.Sum(sum[:0])
		return hex.AppendEncode(dst, sum)
	}
}

// maskOf returns what a masked column holds: the replacement, or else the zero of the type.
func maskOf(r policy.Redaction, to schema.Type) ([]byte, error) {
	if r.Replacement == "" {
		return zeroOf(to.Kind), nil
	}
	fromText, err := schema.Converter(text, to)
	if err != nil {
		return nil, err
	}
	mask, err := fromText(nil, []byte(r.Replacement))
	if err != nil {
		return nil, fmt.Errorf("the mask's replacement: %w", err)
	}
	return mask, nil
}

// MaskText returns what a masked column of the type holds, as text.
func MaskText(r policy.Redaction, to schema.Type) []byte {
	if r.Replacement != "" {
		return []byte(r.Replacement)
	}
	mask := zeroOf(to.Kind)
	if toText := textConverter(to); toText != nil {
		mask, _ = toText(nil, mask) // a zero has its text
	}
	return mask
}

func zeroOf(kind schema.Kind) []byte {
	switch kind {
	case 0, schema.String, schema.Binary:
		return nil
	case schema.Boolean:
		return []byte{0}
	case schema.Decimal:
		return make([]byte, 16)
	case schema.Array:
		return []byte("[]")
	case schema.Map, schema.Struct:
		return []byte("{}")
	case schema.Variant:
		return []byte("null")
	default:
		return make([]byte, 8)
	}
}

// textConverter returns a function that appends a column's value as text, or nil for the nested kinds, which are JSON already.
func textConverter(t schema.Type) func(dst, value []byte) ([]byte, error) {
	if t.Kind == schema.Decimal {
		return func(dst, value []byte) ([]byte, error) { return append(dst, DecimalText(value, t.Scale)...), nil }
	}
	convert, _ := schema.Converter(schema.Column{Type: t, Optional: true}, text.Type)
	return convert
}

// DecimalText formats a DECIMAL's value, which is its unscaled number in two's complement.
func DecimalText(value []byte, scale int) string {
	n, sign := new(big.Int).SetBytes(value), ""
	if value[0] >= 0x80 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))), n)
		sign = "-"
	}
	digits := n.String()
	if scale == 0 {
		return sign + digits
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}

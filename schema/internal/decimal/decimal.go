// Package decimal reads and writes exact decimal numbers. Its errors never quote a number.
package decimal

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"strconv"
)

// maxDigits bounds digits and exponents. PostgreSQL's numeric, the widest source, has up to 147,455 digits.
const maxDigits = 150_000

var (
	errSyntax   = errors.New("the value is not a number")
	errTooLong  = fmt.Errorf("the number is longer than the limit of %d digits", maxDigits)
	errFraction = errors.New("the number has a fraction")
	errRange    = errors.New("the number is outside the range of a 64-bit integer")
)

// Number is the digits of head and then tail, times 10 to the power of exp. The digits neither start nor end with
// a zero. They are in two parts so that a Number can point into text on both sides of a decimal point.
type Number struct {
	negative   bool
	head, tail []byte
	exp        int
}

// Parse reads plain or scientific notation. The Number points into text.
func Parse(text []byte) (_ Number, err error) {
	negative := len(text) > 0 && text[0] == '-'
	if negative || len(text) > 0 && text[0] == '+' {
		text = text[1:]
	}
	var head, tail []byte
	head, text = cutDigits(text)
	if len(text) > 0 && text[0] == '.' {
		tail, text = cutDigits(text[1:])
	}
	digits, exp := len(head)+len(tail), 0
	if len(text) > 0 {
		exp, err = strconv.Atoi(string(text[1:]))
	}
	switch {
	case digits == 0 || err != nil || len(text) > 0 && text[0]|0x20 != 'e':
		return Number{}, errSyntax
	case digits > maxDigits || exp > maxDigits || exp < -maxDigits:
		return Number{}, errTooLong
	default:
		return newNumber(negative, head, tail, exp-len(tail)), nil
	}
}

func cutDigits(text []byte) (digits, rest []byte) {
	i := 0
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	return text[:i], text[i:]
}

// newNumber trims the zeros from both ends of the digits.
func newNumber(negative bool, head, tail []byte, exp int) Number {
	exp += len(head) + len(tail)
	tail = bytes.TrimRight(tail, "0")
	if len(tail) == 0 {
		head = bytes.TrimRight(head, "0")
	}
	exp -= len(head) + len(tail)
	head = bytes.TrimLeft(head, "0")
	if len(head) == 0 {
		tail = bytes.TrimLeft(tail, "0")
	}
	if len(head)+len(tail) == 0 {
		return Number{}
	}
	return Number{negative, head, tail, exp}
}

// Digits counts the significant digits.
func (n *Number) Digits() int { return len(n.head) + len(n.tail) }

// Precision counts the digits of the smallest SQL DECIMAL that holds n.
func (n *Number) Precision() int { return max(n.Digits()+n.exp, 0) + max(-n.exp, 0) }

// Scale counts the digits after the point.
func (n *Number) Scale() int { return max(-n.exp, 0) }

// Round returns n with at most scale digits after the point. A half goes away from zero.
func (n *Number) Round(scale int) Number {
	if n.Scale() <= scale {
		return *n
	}
	kept := n.Digits() + n.exp + scale
	digits := []byte{'0'} // room for a carry
	for i := range kept {
		digits = append(digits, n.digit(i))
	}
	if n.digit(kept) >= '5' {
		i := len(digits) - 1
		for ; digits[i] == '9'; i-- {
			digits[i] = '0'
		}
		digits[i]++
	}
	return newNumber(n.negative, digits, nil, -scale)
}

// digit returns the ith significant digit. All others are zeros.
func (n *Number) digit(i int) byte {
	switch {
	case i < 0 || i >= n.Digits():
		return '0'
	case i < len(n.head):
		return n.head[i]
	default:
		return n.tail[i-len(n.head)]
	}
}

// Append appends the shortest plain notation, so that equal numbers have equal text.
func (n *Number) Append(dst []byte) []byte {
	if n.negative {
		dst = append(dst, '-')
	}
	point := n.Digits() + n.exp
	if point <= 0 {
		dst = append(dst, '0')
	}
	for i := min(point, 0); i < max(point, n.Digits()); i++ {
		if i == point {
			dst = append(dst, '.')
		}
		dst = append(dst, n.digit(i))
	}
	return dst
}

// AppendUnscaled is Append for a big-endian two's complement integer that is to be divided by 10^scale.
func AppendUnscaled(dst, unscaled []byte, scale int64) ([]byte, error) {
	switch {
	case len(unscaled) == 0:
		return dst, errors.New("the decimal has no bytes")
	case len(unscaled) > maxDigits*5/12 || scale > maxDigits || scale < -maxDigits: // a byte holds 2.4 digits
		return dst, errTooLong
	}
	if len(unscaled) <= 8 && 0 <= scale && scale <= smallDigits {
		return appendSmall(dst, unscaled, int(scale)), nil
	}
	v, negative := new(big.Int).SetBytes(unscaled), unscaled[0] >= 0x80
	if negative {
		v.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))), v)
	}
	n := newNumber(negative, v.Append(nil, 10), nil, -int(scale))
	return n.Append(dst), nil
}

// magnitude returns the first digits of n as a 128-bit integer.
func (n *Number) magnitude(digits int) (high, low uint64) {
	for i := range digits {
		over, product := bits.Mul64(low, 10)
		sum, carry := bits.Add64(product, uint64(n.digit(i)-'0'), 0)
		high, low = high*10+over+carry, sum
	}
	return high, low
}

// AppendFixed appends n as a DECIMAL(precision,scale): 16 bytes of big-endian two's complement.
func (n *Number) AppendFixed(dst []byte, precision, scale int) ([]byte, error) {
	whole := n.Digits() + n.exp
	switch {
	case -n.exp > scale:
		return dst, fmt.Errorf("the number has more than %d digits after the point", scale)
	case whole > precision-scale:
		return dst, fmt.Errorf("the number has more than %d digits before the point", precision-scale)
	}
	high, low := n.magnitude(whole + scale)
	if n.negative {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high = -high - borrow
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, high), low), nil
}

// Int returns n if it is a 64-bit integer.
func (n *Number) Int() (int64, error) {
	whole := n.Digits() + n.exp
	if n.exp < 0 {
		return 0, errFraction
	}
	if whole > 19 {
		return 0, errRange
	}
	switch _, low := n.magnitude(whole); {
	case n.negative && low <= 1<<63:
		return int64(-low), nil
	case !n.negative && low <= math.MaxInt64:
		return int64(low), nil
	default:
		return 0, errRange
	}
}

// SurvivesIn reports whether f, the nearest float of that many bits, prints as n again.
func (n *Number) SurvivesIn(f float64, bitSize int) bool {
	if bitSize == 64 && n.Digits() <= 15 && -290 < n.exp && n.exp < 290 {
		return true
	}
	return n.printedFrom(f, -1, bitSize) || n.printedFrom(f, n.Digits()-1, bitSize)
}

func (n *Number) printedFrom(f float64, decimals, bitSize int) bool {
	m, err := Parse(strconv.AppendFloat(make([]byte, 0, 32), f, 'e', decimals, bitSize))
	if err != nil || m.exp != n.exp || m.Digits() != n.Digits() {
		return false
	}
	for i := range n.Digits() {
		if m.digit(i) != n.digit(i) {
			return false
		}
	}
	return true
}

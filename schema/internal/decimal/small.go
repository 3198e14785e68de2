package decimal

import "encoding/binary"

// Nearly all decimals fit in 64 bits. These functions take those the short way.

// smallDigits is how many digits an int64 always holds.
const smallDigits = 18

// appendSmall is AppendUnscaled for at most 8 bytes.
func appendSmall(dst, unscaled []byte, scale int) []byte {
	v := int64(int8(unscaled[0]))
	for _, b := range unscaled[1:] {
		v = v<<8 | int64(b)
	}
	size := uint64(v)
	if v < 0 {
		dst, size = append(dst, '-'), -size
	}
	for scale > 0 && size%10 == 0 {
		size, scale = size/10, scale-1
	}
	var text [smallDigits + 2]byte
	at := len(text)
	for written := 0; size > 0 || written <= scale; written++ {
		if written == scale && scale > 0 {
			at--
			text[at] = '.'
		}
		at--
		text[at], size = '0'+byte(size%10), size/10
	}
	return append(dst, text[at:]...)
}

// AppendSmallFixed is Parse and AppendFixed for plain notation. It returns false for whatever needs those.
func AppendSmallFixed(dst, text []byte, precision, scale int) ([]byte, bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	v, whole := int64(0), len(text)
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			v = v*10 + int64(c-'0')
		case c == '.' && whole == len(text):
			whole = i
		default:
			return dst, false
		}
	}
	decimals := max(len(text)-whole-1, 0)
	if whole == 0 || decimals > scale || whole+scale > min(precision, smallDigits) {
		return dst, false
	}
	for range scale - decimals {
		v *= 10
	}
	if negative {
		v = -v
	}
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(dst, uint64(v>>63)), uint64(v)), true
}

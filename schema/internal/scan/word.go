package scan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// Text and digits are read a word at a time: eight bytes, of which the first is the lowest.

const ones, highs = 0x0101010101010101, 0x8080808080808080

// wordAt has zeros past the end of data.
func wordAt(data []byte, i int) (word uint64) {
	if i+8 <= len(data) {
		return binary.LittleEndian.Uint64(data[i : i+8])
	}
	for last := len(data) - 1; last >= i; last-- {
		word = word<<8 | uint64(data[last])
	}
	return word
}

// leadingPlain counts the bytes before the first quote, backslash or control character.
func leadingPlain(word uint64) int {
	// Subtracting sets the high bit of a byte that is zero after the XOR, or that is below a space.
	stops := (((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones) | (word - ones*' ')) &^ word & highs
	return bits.TrailingZeros64(stops) >> 3
}

func leadingDigits(word uint64) int {
	word ^= ones * '0'
	return bits.TrailingZeros64(((word+ones*(0x80-10))|word)&highs) >> 3
}

// eightDigits joins neighbouring digits into pairs, then fours, then one number.
func eightDigits(word uint64) uint64 {
	word = word & 0x0f0f0f0f0f0f0f0f * (10<<8 + 1) >> 8
	word = word & 0x00ff00ff00ff00ff * (100<<16 + 1) >> 16
	return word & 0x0000ffff0000ffff * (10000<<32 + 1) >> 32
}

var powersOfTen = [8]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7}

// Digits reads the digits from an offset on, and returns where they end. More than 19 can overflow n.
func Digits(data []byte, from int) (n uint64, end int) {
	for end = from; ; end += 8 {
		word := wordAt(data, end)
		if count := uint(leadingDigits(word)); count < 8 {
			return n*powersOfTen[count] + eightDigits(word<<8<<(56-8*count)), end + int(count)
		}
		n = n*1e8 + eightDigits(word)
	}
}

// countDigits returns how many of them data begins with.
func countDigits(data []byte) (end int) {
	for count := 8; count == 8; end += count {
		count = leadingDigits(wordAt(data, end))
	}
	return end
}

// A Label is text that is expected again and again, such as a member's name with its punctuation.
type Label struct {
	Text         []byte
	words, masks [2]uint64 // of its first 16 bytes
}

// Set copies the text.
func (l *Label) Set(text []byte) {
	l.Text = append(l.Text[:0], text...)
	for i := range l.words {
		l.words[i], l.masks[i] = wordAt(text, 8*i), 1<<(8*max(len(text)-8*i, 0))-1
	}
}

// TakeLabel is TakeText, and quicker.
func (s *Scanner) TakeLabel(l *Label) bool {
	rest := s.data[s.pos:]
	if len(rest) < 16 || len(l.Text) > 16 {
		if !bytes.HasPrefix(rest, l.Text) {
			return false
		}
	} else if binary.LittleEndian.Uint64(rest)&l.masks[0] != l.words[0] || binary.LittleEndian.Uint64(rest[8:16])&l.masks[1] != l.words[1] {
		return false
	}
	s.pos += len(l.Text)
	return true
}

package decimal

import (
	"math/big"
	"strings"
	"testing"
)

func signed(b []byte) *big.Int {
	n := new(big.Int).SetBytes(b)
	if b[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(b))))
	}
	return n
}

func power(n int64) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(n), nil) }

func exact(t *testing.T, text string) *big.Rat {
	t.Helper()
	r, ok := new(big.Rat).SetString(text)
	if !ok {
		t.Fatalf("%q is not a number", text)
	}
	return r
}

func FuzzParseAgainstBig(f *testing.F) {
	for _, seed := range []string{
		"0", "-0.00", "+1.50", ".5", "5.", "1200", "0.00120", "12.5e-3", "1E+19", "9223372036854775808", "-9223372036854775808",
		strings.Repeat("9", 36) + ".99", "-18446744073709551616", "1e", "--1", "1_0", "", "-", ".", "1.2.3", "-9999999999999999.99", "10000000000000000",
	} {
		f.Add(seed, uint8(37), uint8(2))
	}
	f.Fuzz(func(t *testing.T, text string, p, s uint8) {
		precision := int64(p%38) + 1
		scale := int64(s) % (precision + 1)
		small, isSmall := AppendSmallFixed(nil, []byte(text), int(precision), int(scale))
		n, err := Parse([]byte(text))
		if err != nil {
			if isSmall {
				t.Fatal("AppendSmallFixed takes it")
			}
			return
		}
		want, plain := exact(t, text), string(n.Append(nil))
		decimals, _ := want.FloatPrec()
		if plain != want.FloatString(decimals) {
			t.Fatalf("written as %s", plain)
		}

		i, err := n.Int()
		if fits := want.IsInt() && want.Num().IsInt64(); fits != (err == nil) || fits && i != want.Num().Int64() {
			t.Fatalf("Int returned %d, %v", i, err)
		}

		want.Mul(want, new(big.Rat).SetInt(power(scale)))
		fixed, err := n.AppendFixed(nil, int(precision), int(scale))
		if fits := want.IsInt() && want.Num().CmpAbs(power(precision)) < 0; fits != (err == nil) || fits && signed(fixed).Cmp(want.Num()) != 0 {
			t.Fatalf("as DECIMAL(%d,%d) it is %x, %v", precision, scale, fixed, err)
		}
		if isSmall && string(small) != string(fixed) {
			t.Fatalf("as DECIMAL(%d,%d) AppendSmallFixed makes %x of it, not %x", precision, scale, small, fixed)
		}
	})
}

func FuzzUnscaledAgainstBig(f *testing.F) {
	f.Add([]byte{0x80}, int8(10))
	f.Add([]byte{0x80, 0, 0, 0, 0, 0, 0, 0}, int8(0))
	f.Add([]byte{0x80, 0, 0, 0, 0, 0, 0, 0}, int8(18))
	f.Add([]byte{0}, int8(2))
	f.Add([]byte{100}, int8(1))
	f.Add([]byte{0xff, 0, 0, 0, 0, 0, 0, 0, 0}, int8(-3))
	f.Fuzz(func(t *testing.T, unscaled []byte, scale int8) {
		text, err := AppendUnscaled(nil, unscaled, int64(scale))
		if err != nil {
			return
		}
		want := exact(t, signed(unscaled).String()+"e"+big.NewInt(-int64(scale)).String())
		if decimals, _ := want.FloatPrec(); string(text) != want.FloatString(decimals) {
			t.Fatalf("got %s, want %s", text, want.FloatString(decimals))
		}
	})
}

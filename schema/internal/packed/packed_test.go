package packed

import (
	"bytes"
	"strconv"
	"testing"
)

// The sizes are on both sides of where a cell's length takes another byte.
func TestACellOfUnknownLengthEqualsOneThatIsAppended(t *testing.T) {
	for _, size := range []int{0, 124, 125, 16380, 16381} {
		value, first := bytes.Repeat([]byte("x"), size), Row{}.AppendState(Unchanged)
		row, start := first.Open()
		row = append(row, value...).Close(start)
		if !bytes.Equal(row, Row{}.AppendState(Unchanged).Append(value)) {
			t.Fatalf("%d bytes: the two rows differ", size)
		}
		cells := row.Cells(nil)
		if len(cells) != 2 || cells[0].State != Unchanged || cells[1].State != Present || !bytes.Equal(cells[1].Value, value) {
			t.Errorf("%d bytes: the cells were not read back", size)
		}
	}
}

func TestParseDigitsAgreesWithStrconv(t *testing.T) {
	for _, text := range []string{
		"", "0", "-1", "1a", "9999999999999999999", "18446744073709551615", "18446744073709551616", "99999999999999999999",
		"000000000000000000000007",
	} {
		want, err := strconv.ParseUint(text, 10, 64)
		if got, ok := ParseDigits([]byte(text)); ok != (err == nil) || ok && got != want {
			t.Errorf("%q: got %d, %t", text, got, ok)
		}
	}
}

package scan

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzAgainstEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		``, ` null `, `nul`, `truefalse`, `{"a":[1,-0.5e+3,{}],"a":"b"}`, `[1,]`, `[,1]`, `{"a" 1}`, `{"a":1,}`, `[1}`, "1\x00",
		`12345678`, `1234567:`, `1234567/`, `1234567890123456`, `123456789012345678901234`, `0`, `-0`, `01`, `-`, `1.`, `1e`, `9223372036854775807`, `9223372036854775808`, `-9223372036854775808`, `-9223372036854775809`,
		`"a long string with a quote \" at no special place"`, `"\/\b\f\n\r\t\u00e9\ud83d\ude00\ufffd"`, `"\ud83d"`, `"\ud83d\u0041"`, `"\x"`,
		`"\ude00\ud83d\ud83d\ude00"`, `"\ud83d\u00"`,
		"\"tab\tinside of it\"", "\"東京 and Zoë\"", "\"half a rune \xe6\x9d\"", `"open`, strings.Repeat("[", 200) + strings.Repeat("]", 200),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var s Scanner
		s.Reset(data)
		value, err := s.Value(), s.End()
		if errors.Is(err, ErrTooDeep) {
			return
		}
		valid := json.Valid(data) && utf8.Valid(data) // encoding/json lets bad UTF-8 through
		if valid != (err == nil) {
			t.Fatalf("valid is %t, but the error is %v", valid, err)
		}
		if !valid {
			return
		}
		if !bytes.Equal(value, bytes.TrimSpace(data)) {
			t.Fatalf("Value returned %q", value)
		}

		s.Reset(data)
		want, err := strconv.ParseInt(string(value), 10, 64)
		if got, ok := s.Int(); ok != (err == nil) || ok && got != want {
			t.Fatalf("Int returned %d, %t", got, ok)
		}
		var text string
		if value[0] == '"' && (json.Unmarshal(data, &text) != nil || string(s.Text()) != text) {
			t.Fatalf("Text does not return %q", text)
		}
		if s.Reset(data); value[0] == '"' && string(s.AppendText([]byte("\xe6"))) != "\xe6"+text {
			t.Fatalf("AppendText does not append %q", text)
		}
	})
}

func TestALabelIsTakenOnlyWhole(t *testing.T) {
	const text = `,"a name of more than two words":`
	var l Label
	for size := len(text); size > 0; size-- {
		l.Set([]byte(text[:size]))
		for _, after := range []string{"", strings.Repeat("1", 20)} {
			for wrong := range size + 1 {
				data, want := []byte(text[:size]+after), size
				if wrong < size {
					data[wrong], want = '#', 0
				}
				var s Scanner
				s.Reset(data)
				if taken := s.TakeLabel(&l); taken != (want > 0) || len(data)-len(s.Rest()) != want {
					t.Fatalf("%q in %q: taken is %t, and %q is left", l.Text, data, taken, s.Rest())
				}
			}
		}
	}
}

package bom

import "testing"

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"": "", "a": "a", "a\xff": "a\xff", "\xef\xbb\xbfa": "a", "\xff\xfea\x00\xe9\x00": "aé", "\xfe\xff\x00a": "a", "\xff\xfea": "\ufffd",
	} {
		if got := string(Decode([]byte(data))); got != want {
			t.Errorf("%q: got %q, want %q", data, got, want)
		}
	}
}

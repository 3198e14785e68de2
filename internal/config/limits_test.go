package config

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

func TestWhatIsTooLargeIsRefusedInFewWordsAndBytes(t *testing.T) {
	isolate(t)
	numbered := func(n int, format string) (each []string) {
		for i := range n {
			each = append(each, fmt.Sprintf(format, i))
		}
		return each
	}
	unknown := func(n int) map[string]string {
		settings := map[string]string{}
		for _, key := range numbered(n, "no.such.key%d") {
			settings[key] = "1"
		}
		return settings
	}
	file := mustParse(t, "test.yaml", minimal)
	for want, settings := range map[string]map[string]string{
		"at most 5000 settings":   unknown(30_000),
		"more problems":           unknown(4000),
		"longer than 1000 bytes":  {strings.Repeat("k", 10<<20): "1"},
		"at most 5000 items":      {"topics": strings.Join(numbered(50_000, "t%d"), ",")},
		"repeats are written out": {"topics.regex": strings.Repeat("a{1000}", 3000)},
		"table.mode":              {"topics": "t", "table.mode": strings.Repeat("m", 500<<10)},
	} {
		settings["name"] = "a"
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _, err := file.Connector(settings)
		runtime.ReadMemStats(&after)
		text, allocated := fmt.Sprint(err), (after.TotalAlloc-before.TotalAlloc)>>20
		t.Logf("%s: an error of %d bytes, and %d MiB allocated", want, len(text), allocated)
		if !strings.Contains(text, want) || len(text) > 10<<10 || allocated > 64 {
			t.Errorf("%s: got %.300s", want, text)
		}
	}
}

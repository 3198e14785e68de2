package config

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/text/encoding/unicode"

	"github.com/lakesink/lakesink/internal/policy"
)

var samples = []string{"flat.yaml", "nested.yaml", "posted.json", "connect.properties"}

func sample(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// meaning returns what a file of one connector comes to.
func meaning(t *testing.T, name, text string) []any {
	t.Helper()
	file := mustParse(t, name, text)
	c := file.Connectors[0]
	client, err := kgo.NewClient(c.Kafka()...)
	must(t, err)
	defer client.Close()
	topic, err := c.Topic("shop.public.payments")
	must(t, err)
	return []any{file.Warnings, c.Group, c.Workspace, c.Staging, client.OptValue(kgo.SeedBrokers), c.Matches("shop.a"), c.Matches("shopping"), *topic}
}

func TestEveryFormMeansTheSame(t *testing.T) {
	isolate(t)
	want := meaning(t, "flat.yaml", sample(t, "flat.yaml"))
	topic := want[len(want)-1].(policy.Topic)
	equal(t, "the plain form", []any{topic.Mode, topic.FlushRows, topic.Columns.Exclude}, []any{policy.Append, 1000, []string{"größe", "notes"}})

	for _, name := range samples {
		text := sample(t, name)
		wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		must(t, err)
		for saved, text := range map[string]string{
			"as it is":        text,
			"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"),
			"UTF-16":          wide,
			"no last newline": strings.TrimSpace(text),
			"trailing spaces": regexp.MustCompile(`([^\\])\n`).ReplaceAllString(text, "$1  \n"),
		} {
			equal(t, name+", "+saved, meaning(t, name, text), want)
		}
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	isolate(t)
	for _, c := range []struct{ name, text, want string }{
		{"a.yaml", "# nothing\n", "a.yaml: the file holds no settings"},
		{"a.conf", "name=shop\ntopics=a\n", "a name that ends in .properties"},
		{"a.json", "{\n\"name\": \"a\"\n\"topics\": \"b\"}", "a.json, line 3: not valid JSON"},
		{"a.json", "{\"name\": \"a\",\n", "not valid JSON: unexpected EOF"},
		{"a.json", "{}\n{}", "line 2: more follows"},
		{"a.json", "{\n\"flush.rows\": 1e3}", `line 2: flush.rows: "1e3"`},
		{"a.yaml", "connectors:\n  shop: {}", "line 1: connectors: expected a list"},
		{"a.yaml", "name: a\ntopics.regex: \"shop\\..*\"", "line 2: not valid YAML"},
		{"a.yaml", "```yaml\nname: a\n```", "line 1: not valid YAML"},
		{"a.properties", `column.exclude="email"`, "line 1: column.exclude: a properties file keeps quotes"},
		{"a.properties", "name=a\n\nflush.rows = lots\n", `line 3: flush.rows: "lots" is not a whole number`},
	} {
		if _, err := Parse(c.name, []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q:\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	isolate(f)
	for _, name := range samples {
		f.Add(sample(f, name), filepath.Ext(name))
	}
	f.Add(minimal+"transforms: {r: {type: RegexRouter, regex: '(.*)', replacement: $1}, m: {type: MaskField, fields: a}}\ntable.name: '{source.db}.x'", ".yaml")
	f.Fuzz(func(t *testing.T, text, ending string) {
		text = strings.ReplaceAll(text, "${", "$(") // a reference would read this machine's files
		file, err := Parse("a"+ending, []byte(text))
		if err != nil {
			if problems, ok := errors.AsType[*Error](err); !ok || len(problems.Problems) == 0 {
				t.Fatalf("the error lists no problem: %v", err)
			}
			return
		}
		for _, c := range file.Connectors {
			topic, err := c.Topic("shop.public.orders")
			if c.Name == "" || err == nil && (checkNameParts(topic.Target[:]) != nil || topic.FlushRows < 1 || topic.FlushInterval <= 0) {
				t.Errorf("accepted %+v with %+v", c, topic)
			}
		}
	})
}

func FuzzJAAS(f *testing.F) {
	f.Add(`a" username="b`)
	f.Add(`\;'`)
	f.Fuzz(func(t *testing.T, password string) {
		_, _ = parseJAAS(password) // must not panic
		escaped := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(password)
		options, err := parseJAAS(`M required password="` + escaped + `";`)
		equal(t, "options", []any{options, err}, []any{map[string]string{"password": password}, nil})
	})
}

func FuzzReplacement(f *testing.F) {
	f.Add(`$1_${b}\$$20`)
	pattern := regexp.MustCompile(`(a)(?<b>b)`)
	f.Fuzz(func(t *testing.T, replacement string) {
		template, err := goTemplate(replacement, pattern)
		if err != nil {
			return
		}
		// Go reads a group that does not exist as empty, so a piece of the replacement would vanish.
		pieces := javaTemplatePiece.ReplaceAllString(replacement, "x")
		if got := pattern.ReplaceAllString("ab", template); len(got) < len(pieces) {
			t.Errorf("%q gives %q", replacement, got)
		}
	})
}

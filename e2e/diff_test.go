package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/diff"
)

// diffReport is the JSON of one run of lakesink diff.
type diffReport struct {
	diff.Report
	f    *fixture
	text string // what the terminal was shown
}

// startDiff takes arguments in which $name stands for the fixture's table of that name.
func (f *fixture) startDiff(args ...string) *process {
	f.Helper()
	all := []string{"diff"}
	for _, arg := range args {
		all = append(all, f.expand(arg))
	}
	return f.start(all...)
}

// diff runs lakesink diff, which must end with this code.
func (f *fixture) diff(code int, args ...string) diffReport {
	f.Helper()
	path := filepath.Join(f.TempDir(), "report.json")
	r := diffReport{f: f, text: f.startDiff(append([]string{"--output", path, "--limit", "1000"}, args...)...).expectExit(code)}
	text, err := os.ReadFile(path)
	f.must(err)
	f.must(json.Unmarshal(text, &r.Report))
	return r
}

// finds expects exactly these differences, each such as "missing 4" or "changed 1,a: name total".
func (r diffReport) finds(want ...string) diffReport {
	r.f.Helper()
	var got []string
	for _, t := range r.Tables {
		for _, row := range t.Rows {
			var key []string
			for _, name := range t.Key {
				if key = append(key, "NULL"); row.Key[name] != nil {
					key[len(key)-1] = *row.Key[name]
				}
			}
			line := fmt.Sprintf("%s %s", row.Kind, strings.Join(key, ","))
			if row.Changed != nil {
				line += ": " + strings.Join(row.Changed, " ")
			}
			got = append(got, line)
		}
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) || r.Differences() != int64(len(want)) {
		r.f.Fatalf("%d differences:\n got: %q\nwant: %q", r.Differences(), got, want)
	}
	return r
}

// counts expects these numbers of rows.
func (r diffReport) counts(source, target int) diffReport {
	r.f.Helper()
	if r.SourceRows != int64(source) || r.TargetRows != int64(target) {
		r.f.Fatalf("%d rows in the source and %d in the target, want %d and %d", r.SourceRows, r.TargetRows, source, target)
	}
	return r
}

func (r diffReport) says(words ...string) diffReport {
	r.f.Helper()
	r.f.mentions(r.text, words...)
	return r
}

// diffReads returns how many statements of any diff have read rows or checksums of one of the fixture's tables.
func (f *fixture) diffReads(table string) (n int) {
	for _, sql := range env.Workspace.Statements() {
		if strings.Contains(sql, "/* lakesink diff */") && strings.Contains(sql, "`"+f.name+"`.`"+table+"`") && !strings.HasSuffix(sql, "LIMIT 0") {
			n++
		}
	}
	return n
}

// noWorker returns the address of a server that is not lakesink.
func (f *fixture) noWorker() string {
	server := httptest.NewServer(http.NotFoundHandler())
	f.Cleanup(server.Close)
	return server.URL
}

package dataworks

import (
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/databricks"
)

func jobWith(reader string) []byte {
	return []byte("\ufeff" + `{"steps": [ // as the editor saves it
		{"stepType": "databricks", "category": "reader", "parameter": {` + reader + `}},
		{"stepType": "stream", "category": "writer", "parameter": {"print": false, "fieldDelimiter": "\\t"}},
	], "setting": {"speed": {"concurrent": "3"}}}`)
}

func TestAJobBecomesAnExport(t *testing.T) {
	text := jobWith(`"table": "t", "Column": ["a", 1], "where": "day = ${bizdate}", "other": 1`)
	job, err := parseJob(text, []databricks.Parameter{{Name: "bizdate", Value: new("20260131")}})
	if err != nil {
		t.Fatal(err)
	}
	if job.Table != "t" || !slices.Equal(job.Spec.Columns, []string{"a", "1"}) || job.Spec.Where != "day = 20260131" ||
		job.Spec.SplitKey != "none" || job.Queries != 3 || !job.Discard || job.Delimiter != "\t" || len(job.Warnings) != 1 {
		t.Errorf("%+v", job)
	}
}

func TestABadReaderIsExplained(t *testing.T) {
	for reader, want := range map[string]string{
		`"column": "*"`: "no table", `"table": "t"`: "no column", `"table": ["t", "u"]`: "takes one",
		`"querySql": "SELECT ${x}"`: "--param x=VALUE", `"readMode": "odbc"`: "jdbc",
	} {
		if _, err := parseJob(jobWith(reader), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", reader, err)
		}
	}
}

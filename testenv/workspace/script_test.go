package workspace_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

var update = flag.Bool("update", false, "rewrite the results in testdata; use it with the real tag, as Spark decides")

// TestScripts holds both engines to the same rows, counts and error classes.
// A script is statements, each with "----" and its result, between blank lines.
func TestScripts(t *testing.T) {
	connect(t, shared).stage("/Volumes/main/default/files/batch.parquet")
	scripts, _ := filepath.Glob("testdata/*.sql")
	if len(scripts) == 0 {
		t.Fatal("no scripts in testdata")
	}
	for _, script := range scripts {
		name := strings.TrimSuffix(filepath.Base(script), ".sql")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := connect(t, shared)
			c.rows("DROP SCHEMA IF EXISTS " + name + " CASCADE")
			c.rows("CREATE SCHEMA " + name)
			text, err := os.ReadFile(script)
			must(t, err)
			cases := strings.Split(strings.TrimSpace(string(text)), "\n\n")
			for i, each := range cases {
				sql, want, _ := strings.Cut(each, "\n----\n")
				got, detail := c.outcome(sql, name)
				if cases[i] = strings.TrimSuffix(sql+"\n----\n"+got, "\n----\n"); got != want && !*update {
					t.Errorf("%s\nwant %s\ngot  %s\n%.600s", sql, want, got, detail)
				}
			}
			if *update {
				must(t, os.WriteFile(script, []byte(strings.Join(cases, "\n\n")+"\n"), 0o600))
			}
		})
	}
}

var errorClass = regexp.MustCompile(`\[([A-Z_]+)`)

// outcome returns a statement's rows or its error class, and any error in full.
func (c client) outcome(sql, schema string) (outcome, detail string) {
	var response struct {
		Status struct {
			State string
			Error struct{ Message string }
		}
		Result struct {
			Rows [][]*string `json:"data_array"`
		}
	}
	must(c.t, json.Unmarshal([]byte(c.expect(http.StatusOK, "", "POST", statements, c.statement(sql, "schema", schema))), &response))
	detail = response.Status.Error.Message
	if class := errorClass.FindStringSubmatch(detail); class != nil {
		return "error " + class[1], detail
	} else if response.Status.State != "SUCCEEDED" {
		return response.Status.State, detail
	}
	return formatRows(response.Result.Rows), ""
}

// stage uploads parquetFile to a path in the volume main.default.files.
func (c client) stage(path string) {
	c.rows("CREATE VOLUME IF NOT EXISTS main.default.files")
	c.expect(http.StatusNoContent, "", "PUT", "/api/2.0/fs/files"+path, parquetFile(c.t))
}

// parquetFile has three rows, and a column of each type that is staged.
func parquetFile(t *testing.T) []byte {
	var fields []arrow.Field
	add := func(name string, of arrow.DataType) {
		fields = append(fields, arrow.Field{Name: name, Type: of, Nullable: true})
	}
	add("id", arrow.PrimitiveTypes.Int64)
	add("days", arrow.PrimitiveTypes.Int32)
	add("micros", arrow.PrimitiveTypes.Int64)
	add("ratio", arrow.PrimitiveTypes.Float64)
	add("gone", arrow.FixedWidthTypes.Boolean)
	add("amount", &arrow.Decimal128Type{Precision: 38, Scale: 10})
	add("text", arrow.BinaryTypes.String)
	add("bytes", arrow.BinaryTypes.Binary)
	add("wall", &arrow.TimestampType{Unit: arrow.Microsecond})
	table, err := array.TableFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), []string{`[
		{"id": 1, "days": -719162, "micros": "-62135596800000000", "ratio": "NaN", "gone": false,
		 "amount": "9999999999999999999999999999.9999999999", "text": "[1, null]", "bytes": "AP8=", "wall": "0001-01-01 00:00:00.000001"},
		{"id": 2, "days": 2932896, "micros": "253402300799999999", "ratio": "-Inf", "gone": true,
		 "amount": "-0.5", "text": "{\"b\": 1.50, \"a\": \"é\"}", "bytes": "", "wall": "9999-12-31 23:59:59.999999"},
		{"id": 3, "gone": false}]`})
	must(t, err)
	var b bytes.Buffer
	must(t, pqarrow.WriteTable(table, &b, 1000, nil, pqarrow.DefaultWriterProps()))
	return b.Bytes()
}

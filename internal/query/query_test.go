package query

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/databricks"
)

func TestParseParameter(t *testing.T) {
	for text, want := range map[string]string{
		"a=b=c": `{"name":"a","value":"b=c"}`, ":a=": `{"name":"a","value":""}`, "a:int": `{"name":"a","type":"INT"}`,
		"a:decimal(9,2)=1": `{"name":"a","value":"1","type":"DECIMAL(9,2)"}`, "a": "", "=1": "",
	} {
		p, err := ParseParameter(text)
		if got, _ := json.Marshal(p); (err != nil) != (want == "") || err == nil && string(got) != want {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func TestOpenSendsNoWriteUnlessAllowed(t *testing.T) {
	if _, err := Open(t.Context(), nil, databricks.Statement{SQL: "DELETE FROM t"}); !errors.Is(err, ErrWrites) {
		t.Errorf("got %v", err)
	}
}

func TestASubqueryMustBeAQuery(t *testing.T) {
	if _, err := Subquery("SHOW TABLES"); !errors.Is(err, ErrWrites) {
		t.Errorf("got %v", err)
	}
}

func TestATableFromAForm(t *testing.T) {
	for columns, want := range map[string]string{
		`{"name": "id", "type": "int", "key": true}`:                   "`id` INT NOT NULL,\n  CONSTRAINT `pk_t_",
		`{"name": "s", "type": "struct<` + "`a b`" + `: int>"}`:        "'delta.columnMapping.mode' = 'name'",
		`{"name": "id", "type": "int", "key": true, "nullable": true}`: "column 1: a key cannot be nullable",
		`{"name": "id", "type": "int) LOCATION 'x'"}`:                  "column 1: ",
		``: "needs a column",
	} {
		var form NewTable
		if err := json.Unmarshal([]byte(`{"catalog": "c", "schema": "s", "name": "t", "columns": [`+columns+`]}`), &form); err != nil {
			t.Fatal(err)
		}
		got, err := form.SQL()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s", columns, got)
		}
	}
}

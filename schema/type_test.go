package schema_test

import (
	"strings"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

var typeTexts = map[string]string{
	"int":                              "INT",
	" Long ":                           "BIGINT",
	"numeric":                          "DECIMAL(10,0)",
	"dec( 12 )":                        "DECIMAL(12,0)",
	"decimal(38, 18)":                  "DECIMAL(38,18)",
	"varchar(10)":                      "STRING",
	"CHAR(4)":                          "STRING",
	"string collate UTF8_LCASE":        "STRING",
	"time":                             "STRING",
	"timestamp_ltz":                    "TIMESTAMP",
	"timestamp_ntz":                    "TIMESTAMP_NTZ",
	"map<string,array<decimal(5,2)>>":  "MAP<STRING, ARRAY<DECIMAL(5,2)>>",
	"struct<>":                         "STRUCT<>",
	"struct<a b:int,c:struct<d:date>>": "STRUCT<`a b`: INT, `c`: STRUCT<`d`: DATE>>",
	"STRUCT<a INT, b STRING>":          "STRUCT<`a`: INT, `b`: STRING>",
	"struct<`a``>b`: int NOT NULL COMMENT 'x\\'>'>": "STRUCT<`a``>b`: INT>",

	"":                    "error: not one of BOOLEAN",
	"text":                `error: "text" is not one of`,
	"time(6)":             "error: unexpected",
	"interval day":        "error: not one of",
	"int; DROP TABLE t":   "error: unexpected",
	"decimal(39,0)":       "error: precision of 1 to 38",
	"decimal(2,3)":        "error: precision of 1 to 38",
	"array<int":           `error: expected ">"`,
	"struct<a:int,A:int>": "error: appears twice",
	"struct<`${x}`:int>":  "error: cannot hold ${",
	"struct<`a:int>":      "error: not closed",

	strings.Repeat("array<", 200): "error: deeper than the limit",
}

func TestParseType(t *testing.T) {
	for text, want := range typeTexts {
		typ, err := schema.ParseType(text)
		if err != nil {
			check(t, "error: "+err.Error(), want)
		} else {
			check(t, typ.String(), want)
		}
	}
}

func FuzzParseType(f *testing.F) {
	for text := range typeTexts {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		typ, err := schema.ParseType(text)
		if err != nil {
			return
		}
		if again := parseType(t, typ.String()); !again.Equal(typ) {
			t.Errorf("%s reads back as %s", typ, again)
		}
	})
}

func TestWidens(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"TINYINT", "SMALLINT"}:           true,
		{"INT", "BIGINT"}:                 true,
		{"BIGINT", "INT"}:                 false,
		{"INT", "INT"}:                    false,
		{"INT", "DOUBLE"}:                 true,
		{"BIGINT", "DOUBLE"}:              false,
		{"FLOAT", "DOUBLE"}:               true,
		{"SMALLINT", "DECIMAL(9,0)"}:      false,
		{"INT", "DECIMAL(12,2)"}:          true,
		{"BIGINT", "DECIMAL(20,1)"}:       false,
		{"BIGINT", "DECIMAL(20,0)"}:       true,
		{"DECIMAL(8,2)", "DECIMAL(10,4)"}: true,
		{"DECIMAL(8,2)", "DECIMAL(9,4)"}:  false,
		{"DECIMAL(8,2)", "DECIMAL(20,1)"}: false,
		{"DATE", "TIMESTAMP_NTZ"}:         true,
		{"TIMESTAMP_NTZ", "TIMESTAMP"}:    false,
		{"INT", "STRING"}:                 false,
	} {
		if got := schema.Widens(parseType(t, pair[0]), parseType(t, pair[1])); got != want {
			t.Errorf("Widens%v = %t", pair, got)
		}
	}
}

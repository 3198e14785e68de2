package duck

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/duckdb/duckdb-go/v2"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

const variantType = "'STRUCT(" + variantField + " VARCHAR)'"

// macros are the Spark functions that DuckDB lacks or defines otherwise. Each
// is created as spark_<name>.
var macros = map[string]string{
	"base64":              "(x) AS to_base64(CAST(x AS BLOB))",
	"binary":              "(x) AS CASE WHEN typeof(x) = 'BLOB' THEN CAST(x AS BLOB) ELSE encode(CAST(x AS VARCHAR)) END",
	"concat":              "(a, b) AS a || b, (a, b, c) AS a || b || c, (a, b, c, d) AS a || b || c || d, (a, b, c, d, e) AS a || b || c || d || e",
	"conv":                "(s, a, b) AS CASE WHEN a = 16 AND b = 10 THEN CAST(CAST('0x' || s AS UBIGINT) AS VARCHAR) ELSE error('conv goes only from 16 to 10 on DuckDB') END",
	"date_from_unix_date": "(days) AS DATE '1970-01-01' + CAST(days AS INT)",
	"hex":                 "(x) AS hex(x)",
	"length":              "(x) AS CAST(CASE WHEN typeof(x) = 'BLOB' THEN octet_length(CAST(x AS BLOB)) ELSE length(CAST(x AS VARCHAR)) END AS INT)",
	"nvl":                 "(a, b) AS coalesce(a, b)",
	"parse_json":          "(s) AS CASE WHEN s IS NOT NULL THEN {'" + variantField + "': normalize_json(s)} END",
	"pmod":                "(a, b) AS (a % b + b) % b",
	"regexp_replace":      "(s, pattern, text) AS regexp_replace(s, pattern, text, 'g')",
	"sha2":                "(x, bits) AS sha256(x)",
	"size":                "(x) AS CAST(len(x) AS INT)",
	"string": `(x) AS CASE typeof(x)
		WHEN 'BLOB' THEN decode(CAST(x AS BLOB))
		WHEN 'FLOAT' THEN java_float(CAST(x AS DOUBLE), 32)
		WHEN 'DOUBLE' THEN java_float(CAST(x AS DOUBLE), 64)
		WHEN 'TIMESTAMP WITH TIME ZONE' THEN CAST(CAST(x AS TIMESTAMP) AS VARCHAR)
		WHEN ` + variantType + ` THEN CAST(to_json(x) ->> '` + variantField + `' AS JSON) ->> '$'
		ELSE CAST(x AS VARCHAR) END`,
	"timestamp_micros": "(n) AS make_timestamptz(CAST(n AS BIGINT))",
	"timestamp_millis": "(n) AS make_timestamptz(CAST(n AS BIGINT) * 1000)",
	"to_json": "(x) AS CASE WHEN x IS NULL THEN NULL WHEN typeof(x) = " + variantType +
		" THEN to_json(x) ->> '" + variantField + "' ELSE CAST(to_json(x) AS VARCHAR) END",
	"try_parse_json": "(s) AS CASE WHEN json_valid(s) THEN {'" + variantField + "': normalize_json(s)} END",
	"unbase64":       "(s) AS from_base64(s)",
	"unix_date":      "(d) AS CAST(d - DATE '1970-01-01' AS INT)",
	"unix_micros":    "(t) AS epoch_us(t)",
	"unix_millis":    "(t) AS epoch_ms(t)",
}

func defineFunctions(ctx context.Context, db *sql.DB) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	err = errors.Join(
		duckdb.RegisterScalarUDF(conn, "normalize_json", &textFunction{
			inputs: []duckdb.Type{duckdb.TYPE_VARCHAR},
			call:   func(args []driver.Value) (any, error) { return normalizeJSON(args[0].(string)) },
		}),
		duckdb.RegisterScalarUDF(conn, "quote_numbers", &textFunction{
			inputs: []duckdb.Type{duckdb.TYPE_VARCHAR},
			call:   func(args []driver.Value) (any, error) { return quoteNumbers(args[0].(string)), nil },
		}),
		duckdb.RegisterScalarUDF(conn, "java_float", &textFunction{
			inputs: []duckdb.Type{duckdb.TYPE_DOUBLE, duckdb.TYPE_INTEGER},
			call: func(args []driver.Value) (any, error) {
				return lakehouse.JavaFloat(args[0].(float64), int(args[1].(int32))), nil
			},
		}))
	for name, definition := range macros {
		if _, failure := conn.ExecContext(ctx, "CREATE MACRO spark_"+name+definition); failure != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, failure))
		}
	}
	return err
}

// textFunction is a SQL function, written in Go, that returns text.
type textFunction struct {
	inputs []duckdb.Type
	call   func([]driver.Value) (any, error)
}

func (f *textFunction) Config() duckdb.ScalarFuncConfig {
	info := func(t duckdb.Type) duckdb.TypeInfo {
		info, _ := duckdb.NewTypeInfo(t) // only nested types fail
		return info
	}
	config := duckdb.ScalarFuncConfig{ResultTypeInfo: info(duckdb.TYPE_VARCHAR)}
	for _, t := range f.inputs {
		config.InputTypeInfos = append(config.InputTypeInfos, info(t))
	}
	return config
}

func (f *textFunction) Executor() duckdb.ScalarFuncExecutor {
	return duckdb.ScalarFuncExecutor{RowExecutor: f.call}
}

// normalizeJSON does to JSON what storing it as a VARIANT does: keys are
// sorted and must be unique, and decimals lose their trailing zeros.
func normalizeJSON(text string) (string, error) {
	if !jsontext.Value(text).IsValid() {
		return "", sqltree.Errorf("MALFORMED_RECORD_IN_PARSING.WITHOUT_SUGGESTION", "Malformed records are detected in record parsing: %s.", text)
	}
	return normalizeValue(jsontext.NewDecoder(strings.NewReader(text)))
}

var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

// quoteNumbers keeps DuckDB from reading the numbers in JSON as doubles.
func quoteNumbers(text string) string {
	return stringOrNumber.ReplaceAllStringFunc(text, func(token string) string {
		if token[0] == '"' {
			return token
		}
		return `"` + token + `"`
	})
}

func normalizeValue(d *jsontext.Decoder) (string, error) {
	token, err := d.ReadToken()
	if err != nil {
		return "", err
	}
	kind, text := token.Kind(), token.String()
	switch {
	case kind == '"':
		quoted, err := jsontext.AppendQuote(nil, text)
		return string(quoted), err
	case kind == '0' && strings.Contains(text, ".") && !strings.ContainsAny(text, "eE"):
		return strings.TrimSuffix(strings.TrimRight(text, "0"), "."), nil
	case kind != '[' && kind != '{':
		return text, nil
	}
	var items []string
	for d.PeekKind() != ']' && d.PeekKind() != '}' {
		item, err := normalizeValue(d)
		if err != nil {
			return "", err
		}
		items = append(items, item)
	}
	_, err = d.ReadToken()
	if kind == '[' {
		return "[" + strings.Join(items, ",") + "]", err
	}
	members := map[string]string{}
	for pair := range slices.Chunk(items, 2) {
		members[strings.TrimSuffix(pair[0], `"`)] = strings.Join(pair, ":")
	}
	items = nil
	for _, key := range slices.Sorted(maps.Keys(members)) {
		items = append(items, members[key])
	}
	return "{" + strings.Join(items, ",") + "}", err
}

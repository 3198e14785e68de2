package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

// cellOf decodes one JSON value of a source type. An empty source is a record without a schema.
func cellOf(t *testing.T, source, value string) (schema.Column, []byte) {
	t.Helper()
	value = `{"v":` + value + `}`
	if source != "" {
		value = withSchema(structOf("v", source), value)
	}
	change := decode(t, newDecoder(t, schema.Options{}), record("", value))
	return change.Shape.Columns[0], change.Row.Cells(nil)[0].Value
}

func convertWith(t *testing.T, from schema.Column, value []byte, to schema.Type, o schema.ConvertOptions) string {
	t.Helper()
	convert, err := schema.ConverterWith(from, to, o)
	if err != nil {
		t.Fatal(err)
	}
	const earlier = "earlier cells"
	out, err := convert([]byte(earlier), value)
	if err != nil {
		return "error: " + err.Error()
	}
	return showValue(out[len(earlier):], to)
}

func unsized(digits string, scale int) string {
	return fmt.Sprintf(`{"scale":%d,"value":%s}`, scale, unscaled(digits))
}

var structuredDay = structOf("year", plain("int32"), "month", plain("int8"), "day", plain("int8")) + `,"name":"io.debezium.time.StructuredDate"`

func TestHolding(t *testing.T) {
	third, zoned := strings.Repeat("3", 20), named("string", "time.ZonedTimestamp")
	money := connect("bytes", "Decimal") + `,"parameters":{"scale":"2"}`
	// A target after "key " is a key's. A want is the type, and then the value in it.
	for _, c := range []conversion{
		{variableDecimal, unsized(third, 20), "DECIMAL(38,18)", "DECIMAL(38,20) 0." + third},
		{variableDecimal, unsized("1", -25), "DECIMAL(38,18)", "DECIMAL(38,12) 10000000000000000000000000.000000000000"},
		{variableDecimal, unsized(third+third, 20), "DECIMAL(38,18)", "STRING " + third + "." + third},
		{variableDecimal, unsized("1", 39), "DECIMAL(38,18)", "STRING 0." + strings.Repeat("0", 38) + "1"},
		{money, unscaled(third + third), "DECIMAL(38,2)", "STRING " + third + third[:18] + ".33"},
		{decimalOf(9, 3), unscaled("1234567"), "DECIMAL(5,2)", "DECIMAL(38,3) 1234.567"},
		{plain("int64"), "70000", "SMALLINT", "INT 70000"},
		{plain("int64"), "2", "BOOLEAN", "STRING 2"},
		{plain("double"), "0.1", "FLOAT", "DOUBLE 0.1"},
		{plain("double"), `"NaN"`, "DECIMAL(5,2)", "STRING NaN"},
		{plain("string"), `"007"`, "BIGINT", "STRING 007"},
		{plain("string"), `"abc"`, "VARCHAR(2)", "STRING abc"},
		{named("string", "data.Json"), `"{\"a\":1,\"a\":2}"`, "VARIANT", `STRING {"a":1,"a":2}`},
		{named("int64", "time.Timestamp"), "1000", "DATE", "TIMESTAMP_NTZ 1970-01-01T00:00:01.000000"},
		{structuredDay, `{"year":0,"month":0,"day":0}`, "DATE", "STRING 0000-00-00"},

		{"", "1.5", "BIGINT", "DECIMAL(38,18) 1.500000000000000000"},
		{"", "1180591620717411303424", "BIGINT", "DECIMAL(38,0) 1180591620717411303424"},
		{"", "1.5", "DECIMAL(38,0)", "DECIMAL(38,1) 1.5"},
		{"", "1e300", "BIGINT", "STRING 1e300"},
		{"", `"seven"`, "BIGINT", "STRING seven"},
		{"", `[1]`, "BIGINT", "STRING [1]"},
		{"", "true", "DOUBLE", "STRING true"},
		{"", "9007199254740993", "DOUBLE", "STRING 9007199254740993"},
		{"", "7", "BOOLEAN", "STRING 7"},

		{variableDecimal, unsized(third, 20), "key DECIMAL(38,18)", "DECIMAL(38,20) 0." + third},
		{"", `"7.0"`, "key BIGINT", "STRING 7.0"},
		{zoned, `"2024-01-02T03:04:05.1234567Z"`, "key TIMESTAMP", "STRING 2024-01-02T03:04:05.123456700Z"},
		{zoned, `"+294276-12-31T00:00:00Z"`, "key TIMESTAMP", "STRING +294276-12-31T00:00:00.000000Z"},
		{named("int32", "time.Date"), "2146033979", "key DATE", "STRING infinity"},

		{plain("int16"), "70000", "SMALLINT", "bad"},
		{decimalOf(5, 2), unscaled("1234567"), "DECIMAL(5,2)", "bad"},
		{zoned, `"yesterday"`, "TIMESTAMP", "bad"},
		{structuredDay, `{"year":2024,"month":13,"day":1}`, "DATE", "bad"},
	} {
		t.Run(c.value+" to "+c.target, func(t *testing.T) {
			column, value := cellOf(t, c.source, c.value)
			target, key := strings.CutPrefix(c.target, "key ")
			to, o := parseType(t, target), schema.ConvertOptions{Key: key}
			check(t, convertWith(t, column, value, to, o), "error: ")
			got := "bad"
			if holding, ok := schema.Holding(column, value, to, key); ok {
				got = holding.String() + " " + convertWith(t, column, value, holding, o)
			}
			check(t, got, c.want)
		})
	}
}

func TestRounding(t *testing.T) {
	for _, c := range []conversion{
		{variableDecimal, unsized("66666666666666666667", 20), "DECIMAL(5,2)", "0.67"},
		{"", "-2.5", "INT", "-3"},
		{"", "2.4999", "INT", "2"},
		{"", "9.995", "DECIMAL(5,2)", "10.00"},
		{"", "0.005", "DECIMAL(5,2)", "0.01"},
		{"", "-0.0009", "DECIMAL(5,2)", "0.00"},
		{"", "999.995", "DECIMAL(5,2)", "error: before the point"},
		{"", "127.5", "TINYINT", "error: outside the range"},
		{"", "0.12345678901234567890123", "DOUBLE", "0.12345678901234568"},
		{"", "1e-400", "DOUBLE", "0"},
		{"", "1e400", "DOUBLE", "error: outside the range"},
		{plain("double"), "0.1", "FLOAT", "0.10000000149011612"},
		{plain("double"), "1.005", "DECIMAL(5,2)", "1.01"},
		{plain("double"), `"NaN"`, "INT", "error: NaN"},
		{plain("string"), `"1.25"`, "DECIMAL(5,1)", "1.3"},
		{plain("string"), `"007.5"`, "INT", "error: fraction"},
		{arrayOf(plain("double")), "[1.25,null]", "ARRAY<DECIMAL(5,1)>", "[1.3,null]"},
	} {
		t.Run(c.value+" to "+c.target, func(t *testing.T) {
			column, value := cellOf(t, c.source, c.value)
			var count int64
			check(t, convertWith(t, column, value, parseType(t, c.target), schema.ConvertOptions{Round: true, Approximated: &count}), c.want)
			check(t, fmt.Sprint(count), "0")
		})
	}
	column, value := cellOf(t, "", "2.5")
	check(t, convertWith(t, column, value, parseType(t, "INT"), schema.ConvertOptions{Round: true, Key: true}), "error: fraction")
}

func TestNearestValuesAreCounted(t *testing.T) {
	date, zoned, micros := named("int32", "time.Date"), named("string", "time.ZonedTimestamp"), named("int64", "time.MicroTimestamp")
	// A want is the value, and then the count.
	for _, c := range []conversion{
		{zoned, `"0000-12-31T22:00:00Z"`, "TIMESTAMP", "0000-12-31T22:00:00.000000Z 0"},
		{zoned, `"-4712-01-01T00:00:00Z"`, "TIMESTAMP", "-4712-01-01T00:00:00.000000Z 0"},
		{zoned, `"9999-12-31T23:59:59.999999Z"`, "TIMESTAMP", "9999-12-31T23:59:59.999999Z 0"},
		{zoned, `"+294276-12-31T23:59:59Z"`, "TIMESTAMP", "294247-01-10T03:46:39.999999Z 1"},
		{zoned, `"+294276-12-31T23:59:59Z"`, "STRING", "+294276-12-31T23:59:59.000000Z 0"},
		{zoned, `"infinity"`, "TIMESTAMP", "9999-12-31T23:59:59.999999Z 1"},
		{zoned, `"-infinity"`, "STRING", "0001-01-01T00:00:00.000000Z 1"},
		{zoned, `"2024-01-02T03:04:05.123456789Z"`, "TIMESTAMP", "2024-01-02T03:04:05.123456Z 0"},
		{micros, "-9223372036854775808", "TIMESTAMP_NTZ", "0001-01-01T00:00:00.000000 1"},
		{date, "2145042905", "DATE", "5874897-12-31 0"},
		{named("string", "time.IsoDate"), `"+5874897-12-31Z"`, "DATE", "5874897-12-31 0"},
		{date, "2146033979", "DATE", "9999-12-31 1"},
		{date, "2146033979", "TIMESTAMP_NTZ", "9999-12-31T00:00:00.000000 1"},
		{arrayOf(date), "[2146033979,null,2932896,-2147472691]", "STRING", `["9999-12-31",null,"9999-12-31","0001-01-01"] 2`},
		{arrayOf(date), "[2146033979]", "ARRAY<DATE>", `["9999-12-31"] 1`},
		{"", `["infinity"]`, "ARRAY<DATE>", `["9999-12-31"] 1`},
		{"", `"infinity"`, "STRING", "infinity 0"},
		{named("string", "data.Json"), `"[\"\\ud83d\"]"`, "VARIANT", "[\"\uFFFD\"] 1"},
		{named("string", "data.Json"), `"[\"\\ud83d\"]"`, "STRING", `["\ud83d"] 0`},
	} {
		t.Run(c.value+" to "+c.target, func(t *testing.T) {
			column, value := cellOf(t, c.source, c.value)
			var count int64
			got := convertWith(t, column, value, parseType(t, c.target), schema.ConvertOptions{Approximated: &count})
			check(t, fmt.Sprint(got, " ", count), c.want)
		})
	}
}

func TestTextThatIsNotUnicode(t *testing.T) {
	row := structOf("a", plain("string"), "b", plain("string"))
	d := newDecoder(t, schema.Options{})
	for _, c := range []struct{ row, want string }{
		{`{"a":"cut \ud83d","b":"\ude00\ud83d\u0041\ud83d\ude00"}`, "(a=cut \uFFFD b=\uFFFD\uFFFDA😀) 2"},
		{`{"b":"\ud83d","a":"x"}`, "(a=x b=\uFFFD) 1"},
		{`{"a":"\ufffd","b":"x"}`, "(a=\uFFFD b=x) 0"},
	} {
		for _, value := range []string{c.row, withSchema(row, c.row), withSchema(row, c.row)} {
			change := decode(t, d, record(`{"id":"\ufffd"}`, value))
			check(t, fmt.Sprint(showRow(t, change.Shape, change.Row), " ", change.Approximated), c.want)
		}
	}
	avro := avroDecoder(t, avroColumn(`"string"`))
	check(t, fmt.Sprint(decode(t, avro, record("", framed(1, "\x04a\xff"))).Approximated), "1")
	check(t, fmt.Sprint(decode(t, avro, record("", framed(1, "\x06\uFFFD"))).Approximated), "0")

	const refused = "error: KEY_CONVERTER: cannot decode the key: it holds half a surrogate pair"
	for _, key := range []string{`{"a":"\ud83d"}`, `"\ud83d"`, withSchema(row, `{"a":"\ud83d","b":""}`)} {
		check(t, outcome(t, d, record(key, "")), refused)
	}
	check(t, outcome(t, avro, record(framed(1, "\x02\xff"), "")), refused)
}

func TestNullFieldThatTheSchemaLacks(t *testing.T) {
	d, row := newDecoder(t, schema.Options{}), structOf("a", plain("int32"), "b", plain("int32"))
	check(t, outcome(t, d, record("", withSchema(row, `{"a":1,"more":null,"b":2,"last":null}`))), "update row(a=1 b=2)")
	check(t, outcome(t, d, record("", withSchema(row, `{"a":1,"b":2,"more":0}`))), `error: field "more" is not in the schema`)
}

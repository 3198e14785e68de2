package schema_test

import (
	"encoding/base64"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/schema"
)

// A conversion takes one JSON value of a source type to a column. An empty source is a record without a schema.
// A target after "=" must also be the default.
type conversion struct{ source, value, target, want string }

func testConversions(t *testing.T, cases []conversion) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.value+" to "+c.target, func(t *testing.T) {
			value := `{"v":` + c.value + `}`
			if c.source != "" {
				value = withSchema(structOf("v", c.source), value)
			}
			change := decode(t, newDecoder(t, schema.Options{}), record("", value))
			column := change.Shape.Columns[0]
			target, isDefault := strings.CutPrefix(c.target, "=")
			if isDefault && column.Type.String() != target {
				t.Errorf("the default type is %s, want %s", column.Type, target)
			}
			got := showCell(t, column, change.Row.Cells(nil)[0], parseType(t, target))
			check(t, got, c.want)
			if secret := strings.Trim(c.value, `"`); strings.HasPrefix(got, "error: ") && len(secret) > 4 && strings.Contains(got, secret) {
				t.Errorf("the error quotes the value: %s", got)
			}
		})
	}
}

// unscaled writes an integer as Connect writes a decimal's bytes.
func unscaled(digits string) string {
	n, _ := new(big.Int).SetString(digits, 10)
	size := n.BitLen()/8 + 1
	n.Mod(n, new(big.Int).Lsh(big.NewInt(1), uint(8*size)))
	return `"` + base64.StdEncoding.EncodeToString(n.FillBytes(make([]byte, size))) + `"`
}

var variableDecimal = structOf("scale", plain("int32"), "value", plain("bytes")) + `,"name":"io.debezium.data.VariableScaleDecimal"`

func TestConvertNumbers(t *testing.T) {
	digits45 := strings.Repeat("123456789", 5)
	variable := func(digits, scale string) string { return `{"scale":` + scale + `,"value":` + unscaled(digits) + `}` }
	testConversions(t, []conversion{
		{plain("int8"), "-128", "=SMALLINT", "-128"},
		{plain("int16"), "-128", "TINYINT", "-128"},
		{plain("int16"), "128", "TINYINT", "error: outside the range of TINYINT"},
		{plain("int32"), "2147483647", "=INT", "2147483647"},
		{plain("int32"), "-32769", "SMALLINT", "error: outside the range"},
		{plain("int32"), "-7", "BIGINT", "-7"},
		{plain("int32"), "-7", "DOUBLE", "-7"},
		{plain("int32"), "-7", "DECIMAL(12,2)", "-7.00"},
		{plain("int32"), "1", "BOOLEAN", "true"},
		{plain("int32"), "2", "BOOLEAN", "error: not true, false"},
		{plain("int32"), "7", "DATE", "error: impossible"},
		{plain("int32"), "16777217", "FLOAT", "error: rounded"},
		{plain("int64"), "9007199254740993", "=BIGINT", "9007199254740993"},
		{plain("int64"), "9007199254740993", "DOUBLE", "error: rounded"},
		{plain("int64"), "9223372036854775807", "DOUBLE", "error: rounded"},
		{plain("int64"), "2147483648", "INT", "error: outside the range"},
		{plain("int64"), "-9223372036854775808", "DECIMAL(19,0)", "-9223372036854775808"},
		{plain("int64"), "100000", "DECIMAL(7,2)", "error: more than 5 digits before the point"},

		{plain("float"), "0.1", "=FLOAT", "0.10000000149011612"},
		{plain("float"), "0.1", "DOUBLE", "0.10000000149011612"},
		{plain("float"), `"NaN"`, "FLOAT", "NaN"},
		{plain("double"), `"-Infinity"`, "=DOUBLE", "-Inf"},
		{plain("double"), "4.9E-324", "DOUBLE", "5e-324"},
		{plain("double"), "-0.0", "DOUBLE", "-0"},
		{plain("double"), "0.5", "FLOAT", "0.5"},
		{plain("double"), "0.1", "FLOAT", "error: rounded"},
		{plain("double"), "19.99", "DECIMAL(6,2)", "19.99"},
		{plain("double"), "4.611686018427388E18", "BIGINT", "4611686018427387904"},
		{plain("double"), `"NaN"`, "DECIMAL(6,2)", "error: NaN or infinite"},

		{decimalOf(12, 2), unscaled("-1250"), "=DECIMAL(12,2)", "-12.50"},
		{decimalOf(12, 2), "12.50", "DECIMAL(12,2)", "12.50"},
		{decimalOf(12, 2), "1E+3", "DECIMAL(12,2)", "1000.00"},
		{decimalOf(12, 2), unscaled("1250"), "DECIMAL(20,4)", "12.5000"},
		{decimalOf(12, 2), unscaled("1250"), "DECIMAL(3,1)", "12.5"},
		{decimalOf(12, 2), unscaled("1251"), "DECIMAL(3,1)", "error: more than 1 digits after the point"},
		{decimalOf(12, 2), unscaled("1250"), "DOUBLE", "12.5"},
		{decimalOf(12, 2), unscaled("1200"), "INT", "12"},
		{decimalOf(12, 2), unscaled("1250"), "INT", "error: has a fraction"},
		{decimalOf(20, 0), unscaled("18446744073709551615"), "=DECIMAL(20,0)", "18446744073709551615"},
		{decimalOf(20, 0), unscaled("9223372036854775808"), "BIGINT", "error: outside the range"},
		{decimalOf(38, 0), unscaled("-" + strings.Repeat("9", 38)), "=DECIMAL(38,0)", "-" + strings.Repeat("9", 38)},
		{decimalOf(45, 5), unscaled(digits45), "=STRING", digits45[:40] + "." + digits45[40:]},
		{decimalOf(3, -2), unscaled("123"), "=DECIMAL(5,0)", "12300"},
		{decimalOf(2, 5), unscaled("12"), "=DECIMAL(5,5)", "0.00012"},
		{connect("bytes", "Decimal") + `,"parameters":{"scale":"2"}`, unscaled("-1"), "=DECIMAL(38,2)", "-0.01"},
		{variableDecimal, variable("156", "2"), "=DECIMAL(38,18)", "1.560000000000000000"},
		{variableDecimal, variable("-1", "3"), "DECIMAL(38,18)", "-0.001000000000000000"},
		{variableDecimal, variable("1", "-6"), "STRING", "1000000"},
		{variableDecimal, variable(digits45, "0"), "DECIMAL(38,18)", "error: before the point"},
		{variableDecimal, variable(digits45, "0"), "STRING", digits45},
		{variableDecimal, variable("1", "19"), "DECIMAL(38,18)", "error: after the point"},

		{plain("string"), `"12.50"`, "DECIMAL(4,2)", "12.50"},
		{plain("string"), `"NAN"`, "DOUBLE", "NaN"},
		{plain("string"), `"POSITIVE_INFINITY"`, "DECIMAL(4,2)", "error: NaN or infinite"},
		{plain("string"), `"0x1p-2"`, "DOUBLE", "error: not a number"},
		{plain("string"), `"1e-400"`, "DOUBLE", "error: outside the range"},
		{named("string", "data.Uuid"), `"1"`, "INT", "error: impossible"},
	})
}

func TestConvertTextAndBytes(t *testing.T) {
	bits := named("bytes", "data.Bits") + `,"parameters":{"length":"20"}`
	testConversions(t, []conversion{
		{plain("boolean"), "true", "=BOOLEAN", "true"},
		{plain("boolean"), "false", "STRING", "false"},
		{plain("boolean"), "true", "INT", "error: impossible"},
		{plain("string"), `"it's \\ \"\u0000\ud83d\ude00"`, "=STRING", "it's \\ \"\x00😀"},
		{plain("string"), `"ünï  "`, "VARCHAR(3)", "ünï  "},
		{plain("string"), `"ünïcode"`, "VARCHAR(3)", "error: longer than the column's 3"},
		{plain("string"), `"2024-01-02"`, "DATE", "error: impossible"},
		{plain("string"), `"00ff"`, "BINARY", "error: impossible"},
		{named("string", "data.Json"), `"{\"b\": 1}"`, "=STRING", `{"b": 1}`},
		{named("string", "time.Interval"), `"P1Y2M3DT4H5M6.78S"`, "=STRING", "P1Y2M3DT4H5M6.78S"},
		{named("int64", "time.MicroDuration"), "-86400000000", "=BIGINT", "-86400000000"},
		{named("int32", "time.Year"), "1901", "=INT", "1901"},
		{named("int32", "not.yet.Invented"), "5", "=INT", "5"},
		{named("string", "time.MicroTimestamp"), `"soon"`, "=STRING", "soon"},
		{plain("bytes"), `"AP8="`, "=BINARY", "00ff"},
		{plain("bytes"), `""`, "BINARY", ""},
		{plain("bytes"), `"AP8="`, "STRING", "AP8="},
		{bits, `"AgE="`, "=BINARY", "000102"},
		{bits, `"AgE="`, "INT", "258"},
		{bits, `""`, "BINARY", "000000"},
	})
}

func TestConvertTimes(t *testing.T) {
	structured := func(name string, fields ...string) string {
		typed := []string{"specialValue", plain("string")}
		for _, f := range fields {
			typed = append(typed, f, plain("int32"))
		}
		return structOf(typed...) + `,"name":"io.debezium.time.Structured` + name + `"`
	}
	var (
		date, micros, zoned = named("int32", "time.Date"), named("int64", "time.MicroTimestamp"), named("string", "time.ZonedTimestamp")
		millis, nanos       = named("int64", "time.Timestamp"), named("int64", "time.NanoTimestamp")
		isoTimestamp, clock = named("string", "time.IsoTimestamp"), named("int64", "time.MicroTime")
		structuredDate      = structured("Date", "year", "month", "day")
	)
	const first, last = "0001-01-01T00:00:00.000000", "9999-12-31T23:59:59.999999"
	testConversions(t, []conversion{
		{date, "-719162", "=DATE", "0001-01-01"},
		{date, "2932896", "DATE", "9999-12-31"},
		{date, "2932897", "DATE", "10000-01-01"},
		{date, "2932897", "STRING", "+10000-01-01"},
		{date, "-1455492", "STRING", "-2016-12-31"},
		{date, "-1", "TIMESTAMP_NTZ", "1969-12-31T00:00:00.000000"},
		{date, "-1", "TIMESTAMP", "error: impossible"},
		{date, "2146033979", "DATE", "9999-12-31"},
		{date, "-2147472692", "DATE", "9999-12-31"},
		{date, "-622191233", "DATE", "9999-12-31"},
		{date, "-2147472691", "DATE", "0001-01-01"},
		{connect("int32", "Date"), "19724", "=DATE", "2024-01-02"},
		{named("string", "time.IsoDate"), `"2017-09-15Z"`, "=DATE", "2017-09-15"},
		{named("string", "time.IsoDate"), `"2023-02-29Z"`, "DATE", "error: not an ISO 8601 date"},
		{structuredDate, `{"year":2024,"month":2,"day":29}`, "=DATE", "2024-02-29"},
		{structuredDate, `{"year":2023,"month":2,"day":29}`, "DATE", "error: not a date"},
		{structuredDate, `{"specialValue":"POSITIVE_INFINITY"}`, "DATE", "9999-12-31"},

		{micros, "-62135596800000000", "=TIMESTAMP_NTZ", first},
		{micros, "253402300799999999", "TIMESTAMP_NTZ", last},
		{micros, "568971820800000000", "TIMESTAMP_NTZ", "20000-01-01T00:00:00.000000"},
		{micros, "1772935200000000", "TIMESTAMP", "2026-03-08T02:00:00.000000Z"},
		{micros, "-1", "STRING", "1969-12-31T23:59:59.999999"},
		{micros, "9223372036854775807", "TIMESTAMP_NTZ", last},
		{micros, "-9223372036832400000", "TIMESTAMP_NTZ", first},
		{millis, "9223372036825200000", "=TIMESTAMP_NTZ", last},
		{millis, "-86400000", "DATE", "1969-12-31"},
		{millis, "-86399999", "DATE", "error: has a time of day"},
		{connect("int64", "Timestamp"), "-1", "=TIMESTAMP_NTZ", "1969-12-31T23:59:59.999000"},
		{nanos, "-100", "=TIMESTAMP_NTZ", "1969-12-31T23:59:59.999999"},
		{nanos, "-100", "STRING", "1969-12-31T23:59:59.999999900"},
		{nanos, "-9223372036854775808", "TIMESTAMP_NTZ", first},
		{isoTimestamp, `"2019-07-09T02:28:57.123456Z"`, "=TIMESTAMP_NTZ", "2019-07-09T02:28:57.123456"},
		{isoTimestamp, `"+294247-01-10T04:00:25.2Z"`, "TIMESTAMP_NTZ", last},
		{isoTimestamp, `"-290308-12-21T19:59:27.6Z"`, "TIMESTAMP_NTZ", first},
		{isoTimestamp, `"+294247-01-01T23:59:59.999999Z"`, "STRING", "+294247-01-01T23:59:59.999999"},

		{zoned, `"2026-06-01T08:15:00.1+02:00"`, "=TIMESTAMP", "2026-06-01T06:15:00.100000Z"},
		{zoned, `"2026-06-01T08:15:00-05:30"`, "STRING", "2026-06-01T13:45:00.000000Z"},
		{zoned, `"infinity"`, "TIMESTAMP", last + "Z"},
		{zoned, `"-infinity"`, "TIMESTAMP", first + "Z"},
		{zoned, `"2026-06-01T08:15:00Z"`, "TIMESTAMP_NTZ", "error: impossible"},
		{
			structured("ZonedTimestamp", "year", "month", "day", "hour", "minute", "second", "nanos", "offsetSeconds"),
			`{"year":2024,"month":1,"day":1,"hour":0,"minute":30,"second":1,"nanos":5000,"offsetSeconds":3600}`,
			"=TIMESTAMP", "2023-12-31T23:30:01.000005Z",
		},

		{clock, "45296000001", "=STRING", "12:34:56.000001"},
		{clock, "86400000000", "STRING", "24:00:00.000000"},
		{clock, "-3020399000000", "STRING", "-838:59:59.000000"},
		{clock, "9223372036854775807", "STRING", "error: not a date or time"},
		{clock, "1", "BIGINT", "error: impossible"},
		{named("int32", "time.Time"), "1500", "=STRING", "00:00:01.500000"},
		{connect("int32", "Time"), "1500", "=STRING", "00:00:01.500000"},
		{named("int64", "time.NanoTime"), "1999", "=STRING", "00:00:00.000001999"},
		{named("string", "time.IsoTime"), `"04:05:11.789Z"`, "=STRING", "04:05:11.789000"},
		{named("string", "time.ZonedTime"), `"24:00:00Z"`, "=STRING", "24:00:00.000000+00:00"},
		{named("string", "time.ZonedTime"), `"10:00:00.5-03:30"`, "STRING", "10:00:00.500000-03:30"},
		{structured("ZonedTime", "hour", "offsetSeconds"), `{"hour":7,"offsetSeconds":19800}`, "=STRING", "07:00:00.000000+05:30"},
	})
}

func TestConvertNested(t *testing.T) {
	var (
		json, ints = named("string", "data.Json"), arrayOf(plain("int32"))
		hstore     = mapOf(plain("string"), plain("string"))
		point      = structOf("x", plain("double"), "wkb", plain("bytes")) + `,"name":"io.debezium.data.geometry.Point"`
	)
	testConversions(t, []conversion{
		{ints, "[null, 1]", "=STRING", "[null,1]"},
		{ints, "[]", "ARRAY<BIGINT>", "[]"},
		{ints, "[1,null]", "ARRAY<STRING>", `["1",null]`},
		{ints, "[1,300]", "ARRAY<TINYINT>", "error: outside the range"},
		{ints, "[1]", "ARRAY<DATE>", "error: impossible"},
		{ints, "[1]", "MAP<STRING, INT>", "error: impossible"},
		{ints, "[1]", "VARIANT", "[1]"},
		{plain("int32"), "1", "ARRAY<INT>", "error: impossible"},
		{arrayOf(plain("float")), `[0.1,"NaN",-0.0]`, "ARRAY<FLOAT>", `[0.1,"NaN",-0.0]`},
		{arrayOf(decimalOf(5, 2)), "[" + unscaled("150") + "]", "ARRAY<DECIMAL(5,2)>", "[1.5]"},
		{arrayOf(named("int32", "time.Date")), "[0]", "ARRAY<DATE>", `["1970-01-01"]`},
		{arrayOf(named("int64", "time.MicroTimestamp")), "[1]", "ARRAY<TIMESTAMP>", `["1970-01-01T00:00:00.000001Z"]`},
		{arrayOf(plain("string")), `["q\"q","` + strings.Repeat("x", 200) + `"]`, "STRING", `["q\"q","` + strings.Repeat("x", 200) + `"]`},
		{hstore, `{"a":"1","b":null}`, "=STRING", `{"a":"1","b":null}`},
		{hstore, `{"a":"1"}`, "MAP<STRING, STRING>", `{"a":"1"}`},
		{hstore, `{"1":"1"}`, "MAP<INT, STRING>", "error: must be STRING"},
		{mapOf(plain("int16"), plain("double")), "[[3,1.5]]", "MAP<STRING, DOUBLE>", `{"3":1.5}`},
		{point, `{"x":1,"wkb":"AP8="}`, "=STRING", `{"x":1.0,"wkb":"AP8="}`},
		{point, `{"x":1,"wkb":"AP8="}`, "STRUCT<WKB: BINARY, X: DOUBLE, more: INT>", `{"WKB":"AP8=","X":1.0}`},
		{point, `{"x":1,"wkb":null}`, "STRUCT<x: DOUBLE>", `error: impossible: the source column has a field "wkb"`},

		{json, `"{\"b\": 1,  \"a\": [true, null]}"`, "VARIANT", `{"b":1,"a":[true,null]}`},
		{json, `"null"`, "VARIANT", "null"},
		{json, `"{\"a\":1,\"a\":2}"`, "VARIANT", "error: one key twice"},
		{json, `"{\"a\":1} x"`, "VARIANT", "error: invalid JSON"},
		{json, `""`, "VARIANT", "error: invalid JSON"},
		{json, `"[1.234567890123456789e3, 1e300]"`, "VARIANT", "[1234.567890123456789,1e+300]"},
		{json, `"` + strings.Repeat("7", 39) + `"`, "VARIANT", "error: would round"},
		{json, `"1e400"`, "VARIANT", "error: would round"},
		{json, `"{\"a\":\"x\"}"`, "STRUCT<a: INT>", `error: field "a"`},
		{json, `"{\"a\":1,\"b\":2}"`, "STRUCT<a: INT>", "error: a field that the STRUCT lacks"},
		{json, `"{\"a\":1,\"A\":2}"`, "STRUCT<a: INT>", "error: one key twice"},
		{json, `"{\"a\":{\"b\": [1]}}"`, "MAP<STRING, STRING>", `{"a":"{\"b\":[1]}"}`},
		{json, `"{\"a\":1}"`, "ARRAY<INT>", "error: holds an object"},
		{json, `"null"`, "ARRAY<INT>", "error: holds a JSON null"},
		{named("int32", "time.Date"), "0", "VARIANT", `"1970-01-01"`},
	})
}

func TestConvertWithoutSchema(t *testing.T) {
	testConversions(t, []conversion{
		{"", "9007199254740993", "=BIGINT", "9007199254740993"},
		{"", "9007199254740993", "DOUBLE", "error: rounded"},
		{"", "18446744073709551615", "=DECIMAL(38,0)", "18446744073709551615"},
		{"", strings.Repeat("9", 39), "=STRING", strings.Repeat("9", 39)},
		{"", "0.36640625", "=DOUBLE", "0.36640625"},
		{"", "4.9E-324", "DOUBLE", "5e-324"},
		{"", "0.30000000000000004", "DOUBLE", "0.30000000000000004"},
		{"", "0.12345678901234567890123", "DOUBLE", "error: rounded"},
		{"", "0.12345678901234567890123", "DECIMAL(38,23)", "0.12345678901234567890123"},
		{"", "0.1", "FLOAT", "0.10000000149011612"},
		{"", "1.5", "BIGINT", "error: has a fraction"},
		{"", "5.0", "STRING", "5"},
		{"", "true", "=BOOLEAN", "true"},
		{"", "true", "INT", "error: is a boolean"},
		{"", "0", "BOOLEAN", "false"},
		{"", `"2024-01-02"`, "=STRING", "2024-01-02"},
		{"", `"2024-01-02Z"`, "DATE", "2024-01-02"},
		{"", "19724", "DATE", "2024-01-02"},
		{"", "1704153600000", "DATE", "error: does not give its unit"},
		{"", "1704153600000", "TIMESTAMP", "error: time.precision.mode=isostring"},
		{"", `"2024-01-02 03:04:05"`, "TIMESTAMP_NTZ", "2024-01-02T03:04:05.000000"},
		{"", `"2024-01-02T03:04:05.5Z"`, "TIMESTAMP_NTZ", "2024-01-02T03:04:05.500000"},
		{"", `"2024-01-02T03:04:05+01:00"`, "TIMESTAMP_NTZ", "error: has an offset"},
		{"", `"2024-01-02T03:04:05+01:00"`, "TIMESTAMP", "2024-01-02T02:04:05.000000Z"},
		{"", `"10:57:19.5Z"`, "TIME", "10:57:19.500000"},
		{"", "39439500", "TIME", "error: does not give its unit"},
		{"", `"2672316291.93"`, "DECIMAL(12,2)", "2672316291.93"},
		{"", `"tSsqZCA="`, "DECIMAL(12,2)", "error: decimal.handling.mode=string"},
		{"", `"100000000000"`, "DECIMAL(12,2)", "error: before the point"},
		{"", `{"scale":2,"value":"AJw="}`, "DECIMAL(5,3)", "1.560"},
		{"", `{"amount":1}`, "DECIMAL(5,3)", "error: is an object"},
		{"", `"AP8="`, "BINARY", "00ff"},
		{"", `"_-8="`, "BINARY", "ffef"},
		{"", `"hello!"`, "BINARY", "error: not base64"},
		{"", `{"a": [1, "x y"]}`, "=STRING", `{"a":[1,"x y"]}`},
		{"", `["2024-01-02Z"]`, "ARRAY<DATE>", `["2024-01-02"]`},
		{"", `"{\"a\": 1}"`, "VARIANT", `{"a":1}`},
	})
}

func TestConvertHandBuiltText(t *testing.T) {
	text := schema.Column{Name: "mask", Type: stringType, Inferred: true}
	for _, c := range []struct{ value, target, want string }{
		{"TRUE", "BOOLEAN", "true"},
		{"-5", "TINYINT", "-5"},
		{"1.5", "FLOAT", "1.5"},
		{"1.5", "DECIMAL(3,2)", "1.50"},
		{"***", "STRING", "***"},
		{"\xff", "STRING", "error: not UTF-8"},
		{"AP8=", "BINARY", "00ff"},
		{"2000-01-01", "DATE", "2000-01-01"},
		{"2000-01-01", "TIMESTAMP", "2000-01-01T00:00:00.000000Z"},
		{"2000-01-01T10:00", "TIMESTAMP_NTZ", "2000-01-01T10:00:00.000000"},
		{"***", "INT", "error: not a number"},
	} {
		check(t, showCell(t, text, schema.Cell{State: schema.Present, Value: []byte(c.value)}, parseType(t, c.target)), c.want)
	}
}

// A hashed column keeps its hashes when the source widens it.
func TestTextSurvivesWidening(t *testing.T) {
	testConversions(t, []conversion{
		{plain("int32"), "1200", "STRING", "1200"},
		{plain("int64"), "1200", "STRING", "1200"},
		{plain("double"), "1200.0", "STRING", "1200"},
		{decimalOf(10, 2), unscaled("120000"), "STRING", "1200"},
		{decimalOf(14, 4), unscaled("12000000"), "STRING", "1200"},
		{plain("float"), "0.1", "STRING", "0.10000000149011612"},
		{plain("double"), "0.10000000149011612", "STRING", "0.10000000149011612"},
	})
}

func TestTextIsANumberOnlyIfWrittenAsOne(t *testing.T) {
	var cases []conversion
	for _, source := range []string{plain("string"), ""} {
		for _, text := range []string{"007", "00", "-0", "-0.0", "+7", "7.", ".5", "-01", "1e3", "12E5", "1E3", "01.50"} {
			for _, target := range []string{"DECIMAL(20,2)", "DOUBLE"} {
				cases = append(cases, conversion{source, `"` + text + `"`, target, "error: "})
			}
		}
		cases = append(cases,
			conversion{source, `"007"`, "INT", "error: leading zeros"},
			conversion{source, `" 7"`, "INT", "error: not a number"},
			conversion{source, `"0"`, "INT", "0"},
			conversion{source, `"-70"`, "INT", "-70"},
			conversion{source, `"1E+3"`, "INT", "1000"},
			conversion{source, `"12.50"`, "DECIMAL(5,2)", "12.50"},
			conversion{source, `"-0.05"`, "DECIMAL(5,2)", "-0.05"},
			conversion{source, `"0E-10"`, "DECIMAL(5,2)", "0.00"},
			conversion{source, `"1.0E10"`, "DOUBLE", "1e+10"},
			conversion{source, `"-Infinity"`, "DOUBLE", "-Inf"})
	}
	testConversions(t, cases)
}

func TestOverflowsAreUndone(t *testing.T) {
	unsigned, nanos := declared(plain("int64"), "BIGINT UNSIGNED", "0"), named("int64", "time.NanoTimestamp")
	// wrapped is what Java's long arithmetic makes of a moment.
	wrapped := func(text string) string {
		at, err := time.Parse("2006-01-02T15:04:05", text)
		if err != nil {
			t.Fatal(err)
		}
		return strconv.FormatInt(at.Unix()*1e9+int64(at.Nanosecond()), 10)
	}
	cases := []conversion{
		{unsigned, "-1", "=DECIMAL(20,0)", "18446744073709551615"},
		{unsigned, "-9223372036854775808", "STRING", "9223372036854775808"},
		{unsigned, "-1", "VARIANT", "18446744073709551615"},
		{unsigned, "-1", "BIGINT", "error: outside the range"},
		{unsigned, "-1", "DOUBLE", "error: would be rounded"},
		{unsigned, "5", "BIGINT", "5"},
		{declared(plain("int64"), "BIGINT UNSIGNED ZEROFILL", "0"), "-2", "=DECIMAL(20,0)", "18446744073709551614"},
		{declared(plain("int64"), "BIGINT", "0"), "-1", "=BIGINT", "-1"},

		{nanos, "-4852116231933722724", "=TIMESTAMP_NTZ", "9999-12-31T23:59:59.999999"},
		{declared(nanos, "DATETIME2", "7"), wrapped("2500-06-07T08:09:10.1234567"), "STRING", "2500-06-07T08:09:10.123456700"},
	}
	for _, text := range []string{
		"9999-12-31T00:00:00.000000", "9999-12-31T23:59:59.997000", "9999-12-31T23:59:59.999999999", "0001-01-01T00:00:00.000000",
		"2999-12-31T00:00:00.000000", "2600-01-01T00:00:00.000000", "1600-06-07T08:09:10.000000",
		// These have not wrapped.
		"1816-03-29T05:56:08.066277300", "1816-03-29T05:56:08.123456789", "2024-01-02T03:04:05.290448384",
	} {
		cases = append(cases, conversion{nanos, wrapped(text), "STRING", text})
	}
	testConversions(t, cases)
}

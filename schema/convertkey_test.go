package schema_test

import (
	"strings"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

// declared adds what column.propagate.source.type says of a column.
func declared(typ, name, scale string) string {
	return typ + `,"parameters":{"__debezium.source.column.type":"` + name + `","__debezium.source.column.scale":"` + scale + `"}`
}

func TestConvertKeys(t *testing.T) {
	nanos, micros, zoned := named("int64", "time.NanoTimestamp"), named("int64", "time.MicroTimestamp"), named("string", "time.ZonedTimestamp")
	const belowMicro, infinite, rounded, spelled = "error: below a microsecond", "error: infinite", "error: would be rounded", "error: not how"
	for _, c := range []conversion{
		{nanos, "1000000100", "=STRING", "1970-01-01T00:00:01.000000100"},
		{nanos, "1000000100", "TIMESTAMP_NTZ", belowMicro},
		{nanos, "1000001000", "TIMESTAMP_NTZ", "1970-01-01T00:00:01.000001"},
		{named("int64", "time.NanoTime"), "100", "=STRING", "00:00:00.000000100"},
		{micros, "1", "=TIMESTAMP_NTZ", "1970-01-01T00:00:00.000001"},
		{zoned, `"2024-01-02T03:04:05.1234567Z"`, "=TIMESTAMP", belowMicro},
		{declared(zoned, "DATETIMEOFFSET", "7"), `"2024-01-02T03:04:05.1234567Z"`, "=STRING", "2024-01-02T03:04:05.123456700Z"},
		{"", `"2024-01-02T03:04:05.1234567Z"`, "TIMESTAMP", belowMicro},
		{"", `"03:04:05.1234567"`, "TIME", "03:04:05.123456700"},

		{micros, "9223372036854775807", "TIMESTAMP_NTZ", infinite},
		{micros, "9223372036854775807", "STRING", "infinity"},
		{micros, "253402300799999999", "TIMESTAMP_NTZ", "9999-12-31T23:59:59.999999"},
		{micros, "253402300799999999", "STRING", "9999-12-31T23:59:59.999999"},
		{micros, "253402300799999999", "DATE", "error: time of day"},
		{zoned, `"-infinity"`, "TIMESTAMP", infinite},
		{zoned, `"-infinity"`, "STRING", "-infinity"},
		{named("int32", "time.Date"), "2146033979", "=DATE", infinite},
		{named("int32", "time.Date"), "2932896", "=DATE", "9999-12-31"},
		{"", "2146033979", "DATE", infinite},
		{"", "19724", "DATE", "2024-01-02"},

		{decimalOf(20, 0), unscaled("9007199254740993"), "DOUBLE", rounded},
		{decimalOf(20, 1), unscaled("1"), "DOUBLE", "0.1"},
		{decimalOf(20, 2), unscaled("1250"), "=DECIMAL(20,2)", "12.50"},
		{plain("string"), `"0.10000000000000001"`, "DOUBLE", rounded},
		{"", "0.10000000000000001", "=DOUBLE", rounded},
		{"", "5.0", "BIGINT", "5"},
		{plain("string"), `"12.50"`, "DECIMAL(5,2)", "12.50"},
		{plain("string"), `"12.5"`, "DECIMAL(5,2)", spelled},
		{declared(plain("string"), "NUMERIC", "1"), `"12.5"`, "DECIMAL(5,2)", "12.50"},
		{plain("string"), `"7"`, "BIGINT", "7"},
		{plain("string"), `"7.0"`, "BIGINT", spelled},
		{"", `"1E+3"`, "BIGINT", spelled},
		{plain("string"), `"1.50"`, "DOUBLE", spelled},

		{plain("string"), `"ab "`, "VARCHAR(2)", "error: spaces at its end"},
		{plain("string"), `"a "`, "VARCHAR(2)", "a "},
		{named("string", "data.Json"), `"{}"`, "VARIANT", "error: every difference"},
	} {
		t.Run(c.value+" to "+c.target, func(t *testing.T) {
			key := `{"v":` + c.value + `}`
			if c.source != "" {
				key = withSchema(structOf("v", c.source), key)
			}
			change := decode(t, newDecoder(t, schema.Options{}), record(key, ""))
			target, isDefault := strings.CutPrefix(c.target, "=")
			if got := schema.KeyType(change.KeyShape.Columns[0]); isDefault && got.String() != target {
				t.Errorf("the default type is %s, want %s", got, target)
			}
			check(t, showKeyCell(change, parseType(t, target)), c.want)
		})
	}
}

// showKeyCell converts the first column of a key.
func showKeyCell(c schema.Change, to schema.Type) string {
	convert, err := schema.KeyConverter(c.KeyShape.Columns[0], to)
	if err != nil {
		return "error: " + err.Error()
	}
	const earlier = "earlier cells"
	out, err := convert([]byte(earlier), c.Key.Cells(nil)[0].Value)
	if err != nil {
		return "error: " + err.Error()
	}
	return showValue(out[len(earlier):], to)
}

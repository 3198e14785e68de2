package schema_test

import (
	"fmt"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

func showDefault(t *testing.T, c schema.Column) string {
	t.Helper()
	if !c.HasDefault {
		return fmt.Sprint("none ", c.DefaultIsZero())
	}
	return fmt.Sprint(showCell(t, c, schema.Cell{State: schema.Present, Value: []byte(c.Default)}, c.Type), " ", c.DefaultIsZero())
}

func TestConnectDefaults(t *testing.T) {
	d := newDecoder(t, schema.Options{})
	seen := map[*schema.Shape]bool{}
	for _, c := range []struct{ typ, value, want string }{
		{plain("int64"), "9007199254740993", "9007199254740993 false"},
		{plain("int64"), "0", "0 true"},
		{plain("int64"), "null", "none false"},
		{plain("int64"), `"soon"`, "none false"},
		{plain("boolean"), "true", "true false"},
		{plain("boolean"), "false", "false true"},
		{plain("double"), "0.0", "0 true"},
		{plain("double"), "0.5", "0.5 false"},
		{plain("string"), `""`, " true"},
		{plain("string"), `"new"`, "new false"},
		{plain("string"), `"0.00"`, "0.00 true"},
		{plain("string"), `"CURRENT_USER"`, "CURRENT_USER true"},
		{plain("string"), `"__debezium_unavailable_value"`, "__debezium_unavailable_value false"},
		{named("string", "data.Json"), `"{}"`, "{} true"},
		{named("string", "data.Json"), `"[1]"`, "[1] false"},
		{named("string", "data.Uuid"), `"00000000-0000-0000-0000-000000000000"`, "00000000-0000-0000-0000-000000000000 true"},
		{named("bytes", "data.Bits"), `"AA=="`, "00 true"},
		{decimalOf(5, 2), unscaled("1250"), "12.50 false"},
		{decimalOf(5, 2), unscaled("0"), "0.00 true"},
		{named("int32", "time.Date"), "0", "1970-01-01 true"},
		{named("int32", "time.Date"), "1", "1970-01-02 false"},
		{named("string", "time.IsoDate"), `"1970-01-01Z"`, "1970-01-01 true"},
		{named("int64", "time.MicroTime"), "0", "00:00:00.000000 true"},
		{named("int64", "time.MicroTime"), "1", "00:00:00.000001 false"},
		{named("string", "time.ZonedTimestamp"), `"1970-01-01T00:00:00.000000Z"`, "1970-01-01T00:00:00.000000Z true"},
		{named("string", "time.ZonedTimestamp"), `"2024-01-01T00:00:00Z"`, "2024-01-01T00:00:00.000000Z false"},
		{named("string", "time.Interval"), `"P0Y0M0DT0H0M0S"`, "P0Y0M0DT0H0M0S true"},
		{arrayOf(plain("int32")), "[0]", "[0] false"},
	} {
		change := decode(t, d, record("", withSchema(structOf("v", c.typ+`,"default":`+c.value), `{"v":null}`)))
		check(t, showDefault(t, change.Shape.Columns[0]), c.want)
		check(t, showRow(t, change.Shape, change.Row), "(v=NULL)")
		if seen[change.Shape] {
			t.Errorf("the default %s has the shape of another", c.value)
		}
		seen[change.Shape] = true
	}
}

func TestRegisteredDefaults(t *testing.T) {
	const entry = `{"type":"record","name":"MapEntry","namespace":"io.confluent.connect.avro",
		"fields":[{"name":"key","type":"int"},{"name":"value","type":"bytes"}]}`
	for _, c := range []struct{ field, body, want string }{
		{`"long","default":9007199254740993`, "\x02", "9007199254740993 false"},
		{`["string","null"],"default":"new"`, "\x02", "new false"},
		{`["null","string"],"default":null`, "\x00", "none false"},
		{`{"type":"bytes","logicalType":"decimal","precision":5,"scale":2},"default":"\u0004\u00e2"`, "\x02\x01", "12.50 false"},
		{`{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"},"default":0`, "\x02", "1970-01-01T00:00:00.000000 true"},
		{`{"type":"map","values":"bytes"},"default":{"a":"\u00ff"}`, "\x00", `{"a":"/w=="} false`},
		{`{"type":"array","items":` + entry + `},"default":[{"key":1,"value":"\u00ff"}]`, "\x00", `{"1":"/w=="} false`},
		{`["int","string"],"default":3`, "\x00\x02", `{"int":3,"string":null} false`},
	} {
		change := decode(t, avroDecoder(t, avroColumn(c.field)), record("", framed(1, c.body)))
		check(t, showDefault(t, change.Shape.Columns[0]), c.want)
	}

	const text = `{"type":"object","properties":{"a":{"type":"integer","default":9007199254740993},
		"b":{"oneOf":[{"type":"null"},{"type":"string","default":""}]},"c":{"type":["boolean","null"],"default":true},"d":{"type":"string"}}}`
	d := newDecoder(t, using(schema.Registry{URL: serve(t, registryOf(t, registered{Type: "JSON", Text: text}))}))
	columns := decode(t, d, record("", framed(1, `{"a":1}`))).Shape.Columns
	for i, want := range []string{"9007199254740993 false", " true", "true false", "none false"} {
		check(t, showDefault(t, columns[i]), want)
	}
}

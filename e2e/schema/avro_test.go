package schema_test

import (
	"fmt"
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/testenv/registry"
)

func avroColumn(typ string) string {
	return `{"type":"record","name":"Value","namespace":"shop","fields":[{"name":"v","type":` + typ + `}]}`
}

func avroDecoder(t *testing.T, text string) *schema.Decoder {
	t.Helper()
	return newDecoder(t, using(schema.Registry{URL: serve(t, registryOf(t, registry.Schema{Text: text}))}))
}

// The values are encoded by goavro.
func TestAvroTypes(t *testing.T) {
	number := func(text string) *big.Rat {
		r, _ := new(big.Rat).SetString(text)
		return r
	}
	decimal := func(precision, scale int) string {
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":%d,"scale":%d}`, precision, scale)
	}
	type fields = map[string]any
	const entry = `{"type":"record","name":"MapEntry","namespace":"io.confluent.connect.avro",
		"fields":[{"name":"key","type":"int"},{"name":"value","type":["null","double"]}]}`
	noon := time.Date(2024, time.January, 2, 12, 0, 0, 5000, time.UTC)

	for _, c := range []struct {
		typ   string
		value any
		want  string
	}{
		{`"boolean"`, true, "BOOLEAN true"},
		{`{"type":"int","connect.type":"int8"}`, -128, "SMALLINT -128"},
		{`"int"`, math.MinInt32, "INT -2147483648"},
		{`"long"`, math.MinInt64, "BIGINT -9223372036854775808"},
		{`"float"`, float32(-1.5), "FLOAT -1.5"},
		{`"double"`, math.Inf(1), "DOUBLE +Inf"},
		{`"string"`, "東京", "STRING 東京"},
		{`"string"`, "__debezium_unavailable_value", "STRING UNCHANGED"},
		{`"bytes"`, []byte{0, 255}, "BINARY 00ff"},
		{`"null"`, nil, "STRING NULL"},
		{`["null","int"]`, nil, "INT NULL"},
		{`["int","null"]`, nil, "INT NULL"},
		{`["int","null"]`, goavro.Union("int", 4), "INT 4"},
		{`["null","int","string"]`, goavro.Union("string", "x"), `STRING {"int":null,"string":"x"}`},
		{`{"type":"enum","name":"Mood","symbols":["calm","wild"]}`, "wild", "STRING wild"},
		{`{"type":"fixed","name":"Pair","size":2}`, []byte{1, 2}, "BINARY 0102"},
		{`{"type":"array","items":["null","long"]}`, []any{nil, goavro.Union("long", 1)}, "STRING [null,1]"},
		{`{"type":"map","values":"boolean"}`, fields{"a": true}, `STRING {"a":true}`},
		{`{"type":"array","items":` + entry + `}`, []any{fields{"key": 3, "value": nil}}, `STRING {"3":null}`},
		{decimal(38, 0), number("9223372036854775808"), "DECIMAL(38,0) 9223372036854775808"},
		{decimal(38, 0), number("18446744073709551615"), "DECIMAL(38,0) 18446744073709551615"},
		{decimal(38, 20), number("-1.5"), "DECIMAL(38,20) -1.50000000000000000000"},
		{decimal(64, 2), number("1.5"), "DECIMAL(38,2) 1.50"},
		{`{"type":"fixed","name":"D","size":2,"logicalType":"decimal","precision":4,"scale":1}`, number("-1.5"), "DECIMAL(4,1) -1.5"},
		{`{"type":"int","logicalType":"date"}`, noon.Truncate(24 * time.Hour), "DATE 2024-01-02"},
		{`{"type":"long","logicalType":"time-micros"}`, time.Hour, "STRING 01:00:00.000000"},
		{`{"type":"long","logicalType":"timestamp-micros"}`, noon, "TIMESTAMP 2024-01-02T12:00:00.000005Z"},
		{`{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}`, 1, "TIMESTAMP_NTZ 1970-01-01T00:00:00.000001"},
		{
			`{"type":"long","logicalType":"timestamp-millis","connect.name":"org.apache.kafka.connect.data.Timestamp"}`,
			noon, "TIMESTAMP_NTZ 2024-01-02T12:00:00.000000",
		},
		{
			`{"type":"record","name":"io.debezium.data.VariableScaleDecimal","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`,
			fields{"scale": 3, "value": []byte{0xff}}, "DECIMAL(38,18) -0.001000000000000000",
		},
	} {
		t.Run(c.want, func(t *testing.T) {
			codec, err := goavro.NewCodec(avroColumn(c.typ))
			if err != nil {
				t.Fatal(err)
			}
			body, err := codec.BinaryFromNative(nil, fields{"v": c.value})
			if err != nil {
				t.Fatal(err)
			}
			change := decode(t, avroDecoder(t, avroColumn(c.typ)), record("", framed(1, string(body))))
			column := change.Shape.Columns[0]
			if got := column.Type.String() + " " + showCell(t, column, change.Row.Cells(nil)[0], column.Type); got != c.want {
				t.Errorf("got %s", got)
			}
		})
	}
}

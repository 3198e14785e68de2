package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

func avroColumn(typ string) string {
	return `{"type":"record","name":"Value","namespace":"shop","fields":[{"name":"v","type":` + typ + `}]}`
}

func avroDecoder(t *testing.T, text string) *schema.Decoder {
	t.Helper()
	return newDecoder(t, using(schema.Registry{URL: serve(t, registryOf(t, registered{Text: text}))}))
}

func TestAvroEdges(t *testing.T) {
	// Each type holds two of the one before, so the last stands for a billion fields.
	doubling := `{"type":"record","name":"T0","fields":[]}`
	for i := 1; i < 30; i++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":%s},{"name":"b","type":"T%d"}]}`, i, doubling, i-1)
	}
	for _, c := range []struct{ typ, body, want string }{
		{`{"type":"array","items":"int"}`, "\x03\x04\x02\x04" + "\x02\x06" + "\x00", "update row(v=[1,2,3])"},
		{`{"type":"bytes","logicalType":"decimal","precision":3,"scale":-2}`, "\x02\x07", "update row(v=700)"},
		{`{"type":"array","items":"null"}`, "\xfe\xff\xff\xff\x7f\x00", "error: ends too soon"},
		{`"string"`, "\x01", "error: ends too soon"},
		{`"string"`, "\x02\xff", "update row(v=\uFFFD)"},
		{`["null","int"]`, "\x04", "error: does not allow"},
		{`"boolean"`, "\x02", "error: does not allow"},
		{`["null","Value"]`, "\x00", "error: contains itself"},
		{doubling, "", "error: more than the limit"},
		{strings.Repeat(`{"type":"array","items":`, 200) + `"int"` + strings.Repeat("}", 200), "", "error: deeper than the limit"},
	} {
		check(t, outcome(t, avroDecoder(t, avroColumn(c.typ)), record("", framed(1, c.body))), c.want)
	}
}

package schema_test

import (
	"testing"

	"github.com/lakesink/lakesink/schema"
)

func TestStructKeys(t *testing.T) {
	const unsplit = "error: cannot be split"
	cases := []decoding{
		{"one column", record("Struct{id=k1}", ""), "tombstone key(id=k1)"},
		{"two", record("Struct{order_id=7,line=007}", ""), "tombstone key(order_id=7 line=007)"},
		{"commas and signs", record("Struct{name=Smith, J.,code=YQ==,e=}", ""), "tombstone key(name=Smith, J. code=YQ== e=)"},
		{"with its row", record("Struct{id=1}", `{"id":1}`), "update key(id=1) row(id=1)"},
		{"other text", record("Struct{id=1", ""), "tombstone key(=Struct{id=1)"},
		{"all null", record("Struct{}", ""), unsplit},
		{"a name twice", record("Struct{id=a,id=b}", ""), unsplit},
		{"no name", record("Struct{id=a, b=c}", ""), unsplit},
		{"bytes", record("Struct{id=[B@6d06d69c}", ""), "error: KEY_CONVERTER: cannot decode the key: it is the text Struct{…}"},
		{"a delete without a row", record("Struct{}", `{"op":"d","before":null,"after":null}`), unsplit},
		{"unclear, with a row", record("Struct{id=a,id=b}", `{"id":"a,id=b"}`), "update key(=Struct{id=a,id=b}) row(id=a,id=b)"},
		{"the row disagrees", record("Struct{id=a,b=c}", `{"id":"a,b=c"}`), "update key(=Struct{id=a,b=c}) row(id=a,b=c)"},
	}
	testDecodings(t, schema.Options{}, cases)
	testDecodings(t, schema.Options{Key: schema.Format{Converter: "StringConverter"}}, cases)
}

func TestStructKeysLearnFromRows(t *testing.T) {
	typed := func(typ, value string) string { return withSchema(structOf("id", typ), `{"id":`+value+`}`) }
	for _, c := range []struct {
		name        string
		first, next schema.Record
		want        string
	}{
		{"a comma that looks like a column", record("Struct{id=a}", `{"id":"a"}`), record("Struct{id=a,b=c}", ""), "error: has other columns"},
		{"a null", record("Struct{a=1,b=2}", `{"a":1,"b":2}`), record("Struct{a=1}", ""), "error: has other columns"},
		{"a time", record("Struct{id=5}", typed(named("int64", "time.MicroTime"), "5")), record("Struct{id=5}", ""), "error: such as a time"},
		{"a decimal", record("Struct{id=1.50}", typed(decimalOf(5, 2), unscaled("150"))), record("Struct{id=1.50}", ""), "tombstone key(id=1.50)"},
		{"a date", record("Struct{id=5}", typed(named("int32", "time.Date"), "5")), record("Struct{id=5}", ""), "tombstone key(id=5)"},
		{"after its delete", record("Struct{id=a,id=b}", `{"op":"d","before":{"id":"a,id=b"}}`), record("Struct{id=a,id=b}", ""), "ignore"},
	} {
		t.Run(c.name, func(t *testing.T) {
			d := newDecoder(t, schema.Options{})
			decode(t, d, c.first)
			check(t, outcome(t, d, c.next), c.want)
		})
	}
}

func TestStructKeysTakeTheTablesType(t *testing.T) {
	for _, c := range []struct{ value, target, want string }{
		{"-7", "INT", "-7"},
		{"007", "STRING", "007"},
		{"007", "INT", "error: leading zeros"},
		{"12.50", "DECIMAL(5,2)", "12.50"},
		{"19724", "DATE", "2024-01-02"},
		{"true", "BOOLEAN", "true"},
		{"1704164645000", "TIMESTAMP_NTZ", "error: unit"},
	} {
		change := decode(t, newDecoder(t, schema.Options{}), record("Struct{id="+c.value+"}", ""))
		check(t, showKeyCell(change, parseType(t, c.target)), c.want)
	}
}

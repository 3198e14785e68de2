package schema

import (
	"encoding/json"
	"errors"
	"testing"
	"unicode/utf8"

	"github.com/lakesink/lakesink/schema/internal/registry"
)

// convertAll converts a row to every kind of type, and checks the promises that hold for any value.
func convertAll(t *testing.T, shape *Shape, row Row) {
	t.Helper()
	if row == nil {
		return
	}
	cells := row.Cells(nil)
	if len(cells) != len(shape.Columns) {
		t.Fatalf("%d cells for %d columns", len(cells), len(shape.Columns))
	}
	for i, cell := range cells {
		for _, to := range everyType {
			convert, err := Converter(shape.Columns[i], to)
			if err != nil && to.Kind == String {
				t.Fatal(err)
			}
			if err != nil || cell.State != Present {
				continue
			}
			out, err := convert(nil, cell.Value)
			if err == nil && !wellFormed(out, to.Kind) {
				t.Fatalf("%q is not a %s", out, to)
			}
			if asKey, impossible := KeyConverter(shape.Columns[i], to); impossible == nil && to.Kind != String {
				if key, lossy := asKey(nil, cell.Value); lossy == nil && (err != nil || string(key) != string(out)) {
					t.Fatalf("as a %s it is %q in a key and %q, %v elsewhere", to, key, out, err)
				}
			}
		}
	}
}

func wellFormed(value []byte, k Kind) bool {
	switch {
	case k >= Variant:
		return json.Valid(value) && utf8.Valid(value)
	case k == String:
		return utf8.Valid(value)
	case k == Boolean:
		return len(value) == 1 && value[0] <= 1
	case k == Decimal:
		return len(value) == 16
	default:
		return k == Binary || len(value) == 8
	}
}

var everyType = func() (types []Type) {
	for k := Boolean; k <= Variant; k++ {
		types = append(types, Type{Kind: k, Precision: 20, Scale: 2})
	}
	for _, elem := range types {
		types = append(types, Type{Kind: Array, Elem: &elem}, Type{Kind: Struct, Fields: []Field{{Name: "a", Type: elem}}})
	}
	return append(types, Type{Kind: Map, Key: &Type{Kind: String}, Elem: &Type{Kind: Variant}}, Type{Kind: String, TimeOfDay: true})
}()

const fuzzConnectSchema = `{"type":"struct","fields":[{"type":"int32","name":"io.debezium.time.Date","field":"a"},` +
	`{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"},"field":"b"},` +
	`{"type":"array","items":{"type":"double"},"field":"c"},` +
	`{"type":"map","keys":{"type":"int16"},"values":{"type":"string","name":"io.debezium.time.ZonedTime"},"field":"d"},` +
	`{"type":"struct","name":"io.debezium.data.VariableScaleDecimal","fields":[{"type":"int32","field":"scale"},{"type":"bytes","field":"value"}],"field":"e"}]}`

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"id":1}`), []byte(`{"schema":`+fuzzConnectSchema+`,"payload":{"a":1,"b":"AQ==","c":[1e3,"NaN"],"d":[[1,"10:00Z"]],"e":{"scale":1,"value":"AQ=="}}}`))
	f.Add([]byte(`{"schema":{"type":"string"},"payload":"k"}`), []byte(`{"op":"u","before":{"a":[1.5]},"after":{"a":{"a":"2024-01-02"},"b":-1e2},`+
		`"source":{"sequence":"[null,\"1\"]","file":"b.1","commit_lsn":"00:a"}}`))
	f.Add([]byte("Struct{a=1,b=x,y}"), []byte(`{"a":1,"b":"x,y","data":{"value":1,"set":true}}`))
	f.Add([]byte("k"), []byte(`{"source":{"connector":"mysql","gtid":"a:1"},"ddl":"/*!1 RENAME TABLE 'a''b'.c TO d */ -- e"}`))
	f.Add([]byte("k"), []byte(`{"source":{"connector":"mysql"},"ddl":"ALTER TABLE t ADD (a INT, KEY (a)), CHANGE b c INT",`+
		`"tableChanges":[{"type":"ALTER","id":"\"s\".\"t\"","table":{"columns":[{"name":"a","typeName":"DEC(3,1)"}]}}]}`))
	f.Add([]byte("k"), []byte(`{"a":"{\"a\": [1]}","b":true,"__op":"d","__deleted":true}`))
	f.Fuzz(func(t *testing.T, key, value []byte) {
		decoders, err := NewDecoders(Options{})
		if err != nil {
			t.Fatal(err)
		}
		d, r := decoders.New(), Record{Key: key, Value: value}
		var first, second Change
		err, again := d.Decode(t.Context(), r, &first), d.Decode(t.Context(), r, &second)
		if _, blamed := errors.AsType[*DecodeError](err); blamed && again != nil {
			return
		}
		if err != nil || again != nil || first.Op != second.Op || string(first.Row) != string(second.Row) {
			t.Fatalf("decoded as %+v, %v and then as %+v, %v", first, err, second, again)
		}
		if value != nil && !json.Valid(value) {
			t.Fatal("invalid JSON was accepted")
		}
		convertAll(t, first.KeyShape, first.Key)
		convertAll(t, first.Shape, first.Row)
		convertAll(t, first.Shape, first.Before)
	})
}

// FuzzRegistered covers each schema language, and data read by the schema that comes of it.
func FuzzRegistered(f *testing.F) {
	f.Add([]byte(`{"type":"record","name":"a.R","fields":[{"name":"a","type":["null",{"type":"bytes","logicalType":"decimal","scale":1}]},`+
		`{"name":"b","type":{"type":"map","values":["int",{"type":"enum","name":"E","symbols":["x"]}]}},{"name":"c","type":"E"},`+
		`{"name":"d","type":{"type":"array","items":{"type":"fixed","name":"F","size":1}}},{"name":"e","type":"float"}]}`),
		[]byte("\x02\x02\x05"+"\x02\x02k\x02\x00\x00"+"\x00"+"\x02f\x00"+"\x00\x00\x80\x3f"))
	f.Add([]byte(`{"type":"object","properties":{"a":{"oneOf":[{"type":"null"},{"$ref":"#/d"}]},"b":{"type":["string"],"format":"date"},`+
		`"c":{"type":"object"}},"d":{"type":"array","items":{"type":"number","connect.type":"bytes"}}}`),
		[]byte(`{"a":["AQ=="],"b":"2024-01-02","c":{"a":1}}`))
	f.Add([]byte(fuzzConnectSchema), []byte(`{"e":{"value":"AQ==","scale":-1},"a":5}`))
	decoders, err := NewDecoders(Options{})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text, body []byte) {
		d := decoders.New()
		d.values.last = decoders.value.compile(registry.Schema{Text: text})
		read, err := d.values.readRegistered(t.Context(), d.values.lastID, body)
		if err != nil {
			return
		}
		if value, _ := d.values.Cell.Next(); value.State == Present {
			var c Change
			_ = d.opener.Open(read.plan, value.Value, d.values.Absent, &c) // a row must convert even if its op is refused
			convertAll(t, c.Shape, c.Row)
		}
	})
}

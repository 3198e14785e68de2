// These are the tests of package schema that need goavro or the recordings. They start no binary.
package schema_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/testenv/registry"
)

var stringType = schema.Type{Kind: schema.String}

// TestMain runs every test in a zone with daylight saving time, which must make no difference.
func TestMain(m *testing.M) {
	zone, err := time.LoadLocation("America/Chicago")
	if err != nil {
		panic(err)
	}
	time.Local = zone
	m.Run()
}

func newDecoder(t testing.TB, o schema.Options) *schema.Decoder {
	t.Helper()
	decoders, err := schema.NewDecoders(o)
	if err != nil {
		t.Fatal(err)
	}
	return decoders.New()
}

func parseType(t testing.TB, text string) schema.Type {
	t.Helper()
	typ, err := schema.ParseType(text)
	if err != nil {
		t.Fatal(err)
	}
	return typ
}

// record makes a record in which an empty string is Kafka's null. Headers are names and values in turn.
func record(key, value string, headers ...string) schema.Record {
	r := schema.Record{Time: time.UnixMilli(5000)}
	if key != "" {
		r.Key = []byte(key)
	}
	if value != "" {
		r.Value = []byte(value)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Headers = append(r.Headers, schema.Header{Key: headers[i], Value: []byte(headers[i+1])})
	}
	return r
}

func decode(t testing.TB, d *schema.Decoder, r schema.Record) schema.Change {
	t.Helper()
	var c schema.Change
	if err := d.Decode(t.Context(), r, &c); err != nil {
		t.Fatal(err)
	}
	return c
}

func showRow(t testing.TB, shape *schema.Shape, row schema.Row) string {
	t.Helper()
	cells := row.Cells(nil)
	if len(cells) != len(shape.Columns) {
		t.Fatalf("%d cells for %d columns", len(cells), len(shape.Columns))
	}
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = shape.Columns[i].Name + "=" + showCell(t, shape.Columns[i], cell, stringType)
	}
	return "(" + strings.Join(texts, " ") + ")"
}

// showCell converts a cell, and reads the result back with none of the package's code.
func showCell(t testing.TB, from schema.Column, cell schema.Cell, to schema.Type) string {
	t.Helper()
	convert, err := schema.Converter(from, to)
	if err != nil {
		return "error: impossible: " + err.Error()
	}
	if cell.State != schema.Present {
		return []string{"NULL", "UNCHANGED", "ABSENT"}[cell.State]
	}
	const earlier = "earlier cells"
	out, err := convert([]byte(earlier), cell.Value)
	if err != nil {
		return "error: " + err.Error()
	}
	value, kept := strings.CutPrefix(string(out), earlier)
	if !kept {
		t.Fatalf("the converter overwrote dst: %q", out)
	}
	return showValue([]byte(value), to)
}

func showValue(value []byte, typ schema.Type) string {
	number := func() int64 { return int64(binary.LittleEndian.Uint64(value)) }
	switch typ.Kind {
	case schema.Boolean:
		return strconv.FormatBool(value[0] == 1)
	case schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt:
		return strconv.FormatInt(number(), 10)
	case schema.Float, schema.Double:
		return fmt.Sprint(math.Float64frombits(uint64(number())))
	case schema.Decimal:
		n := new(big.Int).SetBytes(value)
		if value[0] >= 0x80 {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), 128))
		}
		return new(big.Rat).SetFrac(n, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(typ.Scale)), nil)).FloatString(typ.Scale)
	case schema.Binary:
		return hex.EncodeToString(value)
	case schema.Date:
		return time.Unix(number()*86400, 0).UTC().Format(time.DateOnly)
	case schema.Timestamp:
		return time.UnixMicro(number()).UTC().Format("2006-01-02T15:04:05.000000Z")
	case schema.TimestampNTZ:
		return time.UnixMicro(number()).UTC().Format("2006-01-02T15:04:05.000000")
	default:
		return string(value)
	}
}

func plain(wire string) string { return `"type":"` + wire + `","optional":true` }

// structOf takes names and types in turn.
func structOf(fields ...string) string {
	var each []string
	for i := 0; i < len(fields); i += 2 {
		each = append(each, `{`+fields[i+1]+`,"field":"`+fields[i]+`"}`)
	}
	return plain("struct") + `,"fields":[` + strings.Join(each, ",") + `]`
}

func withSchema(typ, payload string) string {
	return `{"schema":{` + typ + `},"payload":` + payload + `}`
}

func serve(t testing.TB, h http.Handler) string {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// registryOf gives the schemas the ids 1, 2 and so on, and the subjects s/1, s/2 and so on.
func registryOf(t testing.TB, schemas ...registry.Schema) *registry.Registry {
	t.Helper()
	r := registry.New()
	for i, s := range schemas {
		if _, err := r.Register(fmt.Sprint("s/", i+1), i+1, s); err != nil {
			t.Fatal(err)
		}
	}
	return r
}

func using(r schema.Registry) schema.Options {
	return schema.Options{Value: schema.Format{Registry: r}}
}

func framed(id uint32, body string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, id)) + body
}

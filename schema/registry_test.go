package schema_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakesink/lakesink/schema"
)

const (
	avroRow   = `{"type":"record","name":"Value","fields":[{"name":"id","type":"long"}]}`
	avroOuter = `{"type":"record","name":"Outer","fields":[{"name":"inner","type":"Value"}]}`
	avroID3   = "\x06" // a Value whose id is 3
)

func serve(t testing.TB, h http.Handler) string {
	t.Helper()
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL
}

// A registered is a schema as Confluent's API carries it.
type registered struct {
	Text       string      `json:"schema"`
	Type       string      `json:"schemaType,omitempty"`
	References []reference `json:"references,omitempty"`
}

type reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// registryOf gives the schemas the ids 1, 2 and so on, GUIDs that end in those, and the subjects s/1, s/2 and so on.
// Their versions have been soft-deleted.
func registryOf(t testing.TB, schemas ...registered) http.Handler {
	t.Helper()
	answers := map[string]registered{}
	for i, s := range schemas {
		answers[fmt.Sprint("/schemas/ids/", i+1)] = s
		answers[fmt.Sprintf("/schemas/guids/00000000-0000-0000-0000-%012x", i+1)] = s
		answers[fmt.Sprintf("/subjects/s%%2F%d/versions/1?deleted=true", i+1)] = s
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch s, ok := answers[r.RequestURI]; {
		case ok:
			_ = json.NewEncoder(w).Encode(s)
		case strings.HasPrefix(r.URL.Path, "/schemas/"):
			http.Error(w, `{"error_code":40403}`, http.StatusNotFound)
		default:
			http.NotFound(w, r)
		}
	})
}

func using(r schema.Registry) schema.Options {
	return schema.Options{Value: schema.Format{Registry: r}}
}

func framed(id uint32, body string) string {
	return string(binary.BigEndian.AppendUint32([]byte{0}, id)) + body
}

func TestConfluentFramings(t *testing.T) {
	row := registered{Text: avroRow}
	guid := [16]byte{15: 1}
	url := serve(t, registryOf(t,
		row,
		registered{Text: avroOuter, References: []reference{{Name: "Value", Subject: "s/1", Version: 1}}},
		registered{Text: `"string"`},
		registered{Text: `syntax = "proto3";`, Type: "PROTOBUF"},
		registered{Text: avroOuter},
	))
	testDecodings(t, using(schema.Registry{URL: url}), []decoding{
		{"prefix", record(framed(1, avroID3), framed(1, avroID3)), "update key(id=3) row(id=3)"},
		{"JSON key", record(`{"id":3}`, framed(1, avroID3)), "update key(id=3) row(id=3)"},
		{"primitive key", record(framed(3, "\x02k"), ""), "tombstone key(=k)"},
		{"GUID in a header", record("", avroID3, "__value_schema_id", "old", "__value_schema_id", "\x01"+string(guid[:])), "update row(id=3)"},
		{"id in a header", record("\x00", "", "__key_schema_id", framed(1, "")), "tombstone key(id=0)"},
		{"GUID in the prefix", record("", "\x01"+string(guid[:])+avroID3), "update row(id=3)"},
		{"reference", record("", framed(2, avroID3)), `update row(inner={"id":3})`},
		{"Protobuf", record("", framed(4, "\x00")), "error: Protobuf"},
		{"undefined type", record("", framed(5, avroID3)), `error: "Value" is not defined`},
		{"unknown id", record("", framed(99, avroID3)), "error: schema 99: the registry has no such schema"},
		{"short frame", record("", "\x00\x00"), "error: too short"},
		{"short data", record("", framed(1, "")), `error: column "id": the Avro data ends too soon`},
		{"long data", record("", framed(1, avroID3+avroID3)), "error: goes on past its schema"},
		{"Apicurio's id", record("", avroID3, "apicurio.value.globalId", "\x00\x00\x00\x00\x00\x00\x00\x01"), "error: set apicurio.registry.url"},
	})
}

func TestSchemasAreFetchedOnce(t *testing.T) {
	wider := strings.Replace(avroRow, `}]`, `},{"name":"more","type":"boolean"}]`, 1)
	schemas := registryOf(t, registered{Text: avroRow}, registered{Text: wider})
	var requests atomic.Int32
	decoders, err := schema.NewDecoders(using(schema.Registry{URL: serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		schemas.ServeHTTP(w, r)
	}))}))
	if err != nil {
		t.Fatal(err)
	}
	for range 3 {
		d := decoders.New()
		check(t, outcome(t, d, record("", framed(1, avroID3))), "update row(id=3)")
		check(t, outcome(t, d, record("", framed(2, avroID3+"\x01"))), "update row(id=3 more=true)")
	}
	if n := requests.Load(); n != 2 {
		t.Errorf("%d requests for 2 schemas", n)
	}
}

func apicurio(t *testing.T, version string) string {
	t.Helper()
	content := map[string]string{"v2": "", "v3": "/content"}[version]
	answers := map[string]string{
		"/ids/globalIds/7":             avroRow,
		"/ids/contentIds/8":            avroOuter,
		"/ids/contentIds/8/references": `[{"groupId":null,"artifactId":"Value","version":"1","name":"Value"}]`,
		"/ids/globalIds/9":             "{" + customer + "}",
		"/ids/globalIds/10":            `syntax = "proto3";`,
		"/ids/globalIds/11":            `{"type":"object","properties":{"id":{"type":"integer"}}}`,

		"/groups/default/artifacts/Value/versions/1" + content: avroRow,
	}
	base := "/apis/registry/" + version
	return serve(t, http.StripPrefix(base, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch answer, ok := answers[r.URL.Path]; {
		case ok:
			fmt.Fprint(w, answer)
		case strings.HasSuffix(r.URL.Path, "/references"):
			fmt.Fprint(w, "[]")
		default:
			http.Error(w, `{"status":404,"name":"ContentNotFoundException"}`, http.StatusNotFound)
		}
	}))) + base
}

func TestApicurioFramings(t *testing.T) {
	long := func(id uint64) string { return string(binary.BigEndian.AppendUint64(nil, id)) }
	const inner = `update row(inner={"id":3})`
	testDecodings(t, using(schema.Registry{ApicurioURL: apicurio(t, "v2")}), []decoding{
		{"v2 header", record(avroID3, avroID3, "apicurio.key.globalId", long(7), "apicurio.value.globalId", long(7)), "update key(id=3) row(id=3)"},
		{"v2 content id header", record("", avroID3, "apicurio.value.contentId", long(8)), inner},
		{"v2 prefix", record("", "\x00"+long(7)+avroID3), "update row(id=3)"},
		{"ExtJsonConverter", record("", `{"schemaId":9,"payload":{"id":1,"points":2}}`), "update row(id=1 points=2)"},
		{"Protobuf", record("", "\x00"+long(10)), "error: Protobuf"},
		{"JSON Schema", record("", "\x00"+long(11)+`{"id":3}`), "update row(id=3)"},
	})
	testDecodings(t, using(schema.Registry{ApicurioURL: apicurio(t, "v2"), ApicurioIDBytes: 4, ApicurioID: "contentId"}), []decoding{
		{"as-confluent", record("", framed(8, avroID3)), inner},
	})
	testDecodings(t, using(schema.Registry{ApicurioURL: apicurio(t, "v3")}), []decoding{
		{"v3 prefix", record("", framed(8, avroID3)), inner},
		{"v3 legacy prefix", record("", "\x00"+long(8)+avroID3), inner},
		{"unknown id", record("", framed(7, avroID3)), "error: no such schema"},
	})
}

func wantUnavailable(t *testing.T, d *schema.Decoder, part string) {
	t.Helper()
	err := d.Decode(t.Context(), record("", framed(1, avroID3)), &schema.Change{})
	_, blamed := errors.AsType[*schema.DecodeError](err)
	if !errors.Is(err, schema.ErrUnavailable) || blamed || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "hunter") {
		t.Errorf("got %v, want ErrUnavailable with %q", err, part)
	}
}

func TestRegistrySignIn(t *testing.T) {
	schemas := registryOf(t, registered{Text: avroRow})
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		known := user == "me" && password == "hunter2"
		switch {
		case known && r.URL.Path == "/token":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"access_token":"hunter2","token_type":"bearer"}`)
		case known, r.Header.Get("Authorization") == "Bearer hunter2" && r.Header.Get("Target-Sr-Cluster") == "lsrc-1":
			schemas.ServeHTTP(w, r)
		default:
			http.Error(w, "not "+password, http.StatusUnauthorized)
		}
	}))
	for name, with := range map[string]func(secret string) schema.Registry{
		"basic": func(s string) schema.Registry { return schema.Registry{URL: url, Username: "me", Password: s} },
		"URL": func(s string) schema.Registry {
			return schema.Registry{URL: strings.Replace(url, "//", "//me:"+s+"@", 1)}
		},
		"bearer": func(s string) schema.Registry { return schema.Registry{URL: url, Token: s, LogicalCluster: "lsrc-1"} },
		"OAuth": func(s string) schema.Registry {
			return schema.Registry{URL: url, TokenURL: url + "/token", ClientID: "me", ClientSecret: s, LogicalCluster: "lsrc-1"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			check(t, outcome(t, newDecoder(t, using(with("hunter2"))), record("", framed(1, avroID3))), "update row(id=3)")
			wantUnavailable(t, newDecoder(t, using(with("hunter3"))), "401 Unauthorized; check the")
		})
	}
}

func TestKeysAndValuesShareOneToken(t *testing.T) {
	schemas := registryOf(t, registered{Text: avroRow})
	var tokens atomic.Int32
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/token" {
			schemas.ServeHTTP(w, r)
			return
		}
		tokens.Add(1)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"t","token_type":"bearer"}`)
	}))
	d := newDecoder(t, using(schema.Registry{URL: url, TokenURL: url + "/token", ClientID: "me"}))
	check(t, outcome(t, d, record(framed(1, avroID3), framed(1, avroID3))), "update key(id=3) row(id=3)")
	if n := tokens.Load(); n != 1 {
		t.Errorf("%d tokens were fetched", n)
	}
}

func TestRegistryTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(registryOf(t, registered{Text: avroRow}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	wantUnavailable(t, newDecoder(t, using(schema.Registry{URL: server.URL})), "certificate")

	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	d := newDecoder(t, using(schema.Registry{URL: server.URL, TLS: &tls.Config{RootCAs: roots}}))
	check(t, outcome(t, d, record("", framed(1, avroID3))), "update row(id=3)")
}

func TestRegistryFaultsPass(t *testing.T) {
	schemas := registryOf(t, registered{Text: avroRow})
	var up atomic.Bool
	flaky := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if up.Load() {
			schemas.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	good, r := serve(t, schemas), record("", framed(1, avroID3))
	page := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") }))

	wantUnavailable(t, newDecoder(t, using(schema.Registry{URL: good + "/wrong"})), "check the URL")
	wantUnavailable(t, newDecoder(t, using(schema.Registry{URL: page})), "check the URL")
	check(t, outcome(t, newDecoder(t, using(schema.Registry{URL: flaky + ", " + good + "/"})), r), "update row(id=3)")

	d := newDecoder(t, using(schema.Registry{URL: flaky}))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := d.Decode(ctx, r, &schema.Change{})
	if _, blamed := errors.AsType[*schema.DecodeError](err); blamed || !errors.Is(err, context.Canceled) {
		t.Errorf("after cancelling, got %v", err)
	}
	wantUnavailable(t, d, "503")
	up.Store(true)
	for errors.Is(d.Decode(t.Context(), r, &schema.Change{}), schema.ErrUnavailable) {
		time.Sleep(50 * time.Millisecond)
	}
	check(t, outcome(t, d, r), "update row(id=3)")
}

func TestJSONSchema(t *testing.T) {
	const confluent = `{"type":"object","title":"shop.public.t.Envelope","properties":{
		"op":{"type":"string","connect.index":2},
		"before":{"connect.index":0,"oneOf":[{"type":"null"},{"$ref":"row.json#/definitions/Value"}]},
		"after":{"connect.index":1,"oneOf":[{"type":"null"},{"$ref":"row.json#/definitions/Value"}]}}}`
	const row = `{"definitions":{"Value":{"type":"object","properties":{
		"id":{"type":"integer","connect.index":0,"connect.type":"int32"},
		"total":{"connect.index":1,"oneOf":[{"type":"null"},{"type":"number","title":"org.apache.kafka.connect.data.Decimal",
			"connect.type":"bytes","connect.parameters":{"scale":"2","connect.decimal.precision":"9"}}]},
		"born":{"type":"integer","connect.index":2,"connect.type":"int32","title":"io.debezium.time.Date"},
		"attributes":{"type":"object","connect.index":3,"connect.type":"map","additionalProperties":{"type":"string"}}}}}}`
	const generic = `{"type":"object","required":["id"],"properties":{"id":{"type":"integer"},"any":{},"next":{"$ref":"#"},
		"at":{"type":["string","null"],"format":"date-time"},"tags":{"type":"array","items":{"type":"number"}}}}`
	d := newDecoder(t, using(schema.Registry{URL: serve(t, registryOf(t,
		registered{Type: "JSON", Text: row},
		registered{Type: "JSON", Text: confluent, References: []reference{{Name: "row.json", Subject: "s/1", Version: 1}}},
		registered{Type: "JSON", Text: generic},
	))}))

	r := record("", framed(2, `{"before":null,"after":{"id":1,"total":"BOI=","born":1,"attributes":{"a":"b"}},"op":"c"}`))
	check(t, outcome(t, d, r), `insert row(id=1 total=12.5 born=1970-01-02 attributes={"a":"b"})`)
	check(t, showShape(decode(t, d, r).Shape), "id INT, total DECIMAL(9,2), born DATE, attributes STRING")

	r = record("", framed(3, `{"id":1,"at":"2024-01-02T03:04:05+01:00","any":[true],"tags":[1.5]}`))
	check(t, outcome(t, d, r), "update row(any=[true] at=2024-01-02T02:04:05.000000Z id=1 next=ABSENT tags=[1.5])")
	check(t, showShape(decode(t, d, r).Shape), "any STRING, at TIMESTAMP, id BIGINT, next STRING, tags STRING")
}

func TestJSONSchemaNumbersKeepTheirDigits(t *testing.T) {
	const text = `{"type":"object","properties":{"v":{"type":"number"}}}`
	d := newDecoder(t, using(schema.Registry{URL: serve(t, registryOf(t, registered{Type: "JSON", Text: text}))}))
	c := decode(t, d, record("", framed(1, `{"v":9007199254740993}`)))
	column, cell := c.Shape.Columns[0], c.Row.Cells(nil)[0]
	check(t, showShape(c.Shape), "v DOUBLE")
	check(t, showCell(t, column, cell, column.Type), "error: would be rounded")
	check(t, showCell(t, column, cell, parseType(t, "DECIMAL(20,0)")), "9007199254740993")
}

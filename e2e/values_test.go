package e2e

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
)

// These tests run on both engines, since they depend on how SQL is read.

func decimalColumn(name, precision, scale string) debezium.Column {
	return debezium.Column{
		Name: name, Type: "bytes", Optional: true, Semantic: "org.apache.kafka.connect.data.Decimal",
		Parameters: map[string]string{"scale": scale, "connect.decimal.precision": precision},
	}
}

// unscaled is a positive decimal's digits as JsonConverter writes them.
func unscaled(digits string) string {
	n, _ := new(big.Int).SetString(digits, 10)
	return base64.StdEncoding.EncodeToString(append([]byte{0}, n.Bytes()...))
}

func TestNamesAndKeysFromATopicStayText(t *testing.T) {
	for _, route := range []string{"volume", "none"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("odd", 1, "a string, b string?, v string?, w int32?")
			s.Key = []string{"a", "b"}
			s.Columns[2].Name, s.Columns[3].Name = "x`; DROP TABLE t; --", "select"
			config := f.config(settings{"staging": route})
			keys := []row{
				{"a1", "2"}, {"a", "12"}, {"a,b", "c"}, {"a", "b,c"}, {"it's", nil}, {`end\`, ""}, {"${x}", "'); --"}, {"\x00\n", "é"},
				{strings.Repeat("é", 200), nil},
			}
			for i, key := range keys {
				s.Insert(key[0], key[1], "first", i)
			}
			f.sync(config, s)
			for i, key := range keys {
				s.Update(key[0], key[1], unchanged, 10+i)
			}
			s.Delete("it's", nil)
			f.sync(config, s)
			f.expect("SELECT hex(a), hex(b), `x``; DROP TABLE t; --`, `select` FROM $odd",
				"6131 | 32 | first | 10", "61 | 3132 | first | 11", "612C62 | 63 | first | 12", "61 | 622C63 | first | 13",
				"656E645C |  | first | 15", "247B787D | 27293B202D2D | first | 16", "000A | C3A9 | first | 17",
				strings.Repeat("C3A9", 200)+" | NULL | first | 18")
		})
	}
}

func TestKeysOfEveryTypeMatchTheirRows(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("keys", 1, "i int64, d int32 io.debezium.time.Date, n int64 io.debezium.time.MicroTimestamp, "+
		"z string io.debezium.time.ZonedTimestamp, b bytes, t boolean, x double, m bytes, v string?")
	s.Columns[7] = decimalColumn("m", "38", "2")
	s.Key = []string{"i", "d", "n", "z", "b", "t", "x", "m"}
	micros := func(text string) int64 {
		at, err := time.Parse(time.RFC3339, text)
		f.must(err)
		return at.UnixMicro()
	}
	low := row{9007199254740992, -719162, micros("0001-01-01T00:00:00Z"), "0001-01-01T00:00:00Z", "AA==", false, 0.0, "/w=="}
	high := row{9007199254740993, 2932896, micros("9999-12-31T23:59:59.999999Z"), "9999-12-31T23:59:59.999999Z", "/w==", true, "NaN",
		unscaled(strings.Repeat("9", 38))}
	config := f.config(nil)
	s.Snapshot(append(low, "old"), append(high, "old"))
	s.Update(append(low, "low")...)
	s.Update(append(high, "high")...)
	f.sync(config, s)
	f.expect("SELECT i, CAST(d AS STRING), CAST(n AS STRING), unix_micros(z), CAST(m AS STRING), v FROM $keys",
		"9007199254740992 | 0001-01-01 | 0001-01-01 00:00:00 | -62135596800000000 | -0.01 | low",
		"9007199254740993 | 9999-12-31 | 9999-12-31 23:59:59.999999 | 253402300799999999 | "+strings.Repeat("9", 36)+".99 | high")
}

func TestATableThatTheUserMadeTakesEveryAlternativeType(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("made", 1, "id int32, tiny int16, wide int32, big int64, f float, approx bytes, plain bytes, doc string io.debezium.data.Json, "+
		"raw bytes, day int32 io.debezium.time.Date, daytext int32 io.debezium.time.Date, wall int64 io.debezium.time.MicroTimestamp, "+
		"walltext int64 io.debezium.time.MicroTimestamp, at string io.debezium.time.ZonedTimestamp, list array, pairs string io.debezium.data.Json, point struct")
	s.Columns[5], s.Columns[6] = decimalColumn("approx", "10", "2"), decimalColumn("plain", "10", "2")
	s.Columns[14].Items, s.Columns[16].Fields = &debezium.Column{Type: "int32", Optional: true}, debezium.Columns("x int32, label string?")
	f.sql("CREATE TABLE $made (ID BIGINT NOT NULL, Tiny TINYINT, wide BIGINT, big DECIMAL(20,0), f DOUBLE, approx DOUBLE, plain STRING, doc VARIANT, "+
		"raw STRING, day TIMESTAMP_NTZ, daytext STRING, wall TIMESTAMP, walltext STRING, at STRING, list ARRAY<INT>, pairs MAP<STRING, STRING>, "+
		"point STRUCT<x: INT, label: STRING>, mine STRING) USING DELTA",
		"INSERT INTO $made (ID, mine) VALUES (1, 'kept'), (2, 'untouched')")
	s.Update(1, -128, 7, 9007199254740993, 1.5, unscaled("150"), unscaled("5"), `{"a":[1,2]}`, "AP8=", 1, 1, 1_000_001, 1_000_001,
		"2026-03-08T02:00:00.5-06:00", []any{1, nil}, `{"k":"v"}`, map[string]any{"x": 3, "label": "it's"})
	f.sync(f.config(nil), s)
	f.expect("SELECT ID, Tiny, wide, CAST(big AS STRING), f, approx, plain, to_json(doc), raw, CAST(day AS STRING), daytext, unix_micros(wall), "+
		"to_json(list), to_json(pairs), point.x, point.label, mine FROM $made WHERE ID = 1",
		`1 | -128 | 7 | 9007199254740993 | 1.5 | 1.5 | 0.05 | {"a":[1,2]} | AP8= | 1970-01-02 00:00:00 | 1970-01-02 | 1000001 | [1,null] | {"k":"v"} | 3 | it's | kept`)
	f.expect("SELECT walltext, `at`, mine FROM $made", "1970-01-01T00:00:01.000001 | 2026-03-08T08:00:00.500000Z | kept", "NULL | NULL | untouched")
	for _, alter := range f.statements("ALTER TABLE") {
		if strings.Contains(alter, "COLUMN") || strings.Contains(alter, "delta.") {
			t.Errorf("the user's table was changed: %s", alter)
		}
	}
}

func TestNewColumnsTurnOnTheDeltaFeaturesThatTheyNeed(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("grows", 1, "id int32, name string?, status string?")
	config := f.config(settings{"column.types": "doc:VARIANT", "table.cluster.by": "name", "table.properties.team": "o'brien"})
	s.Insert(1, "one", "new")
	f.sync(config, s)

	s.Columns = debezium.Columns("id int64, at int64? io.debezium.time.MicroTimestamp, name string?, status string?, doc string?, spaced string?")
	s.Columns[5].Name = "a b"
	s.Insert(1<<40, 0, "two", "paid", "[1]", "x")
	f.sync(config, s)
	f.expect("SELECT id, CAST(`at` AS STRING), name, status, to_json(doc), `a b` FROM $grows",
		"1 | NULL | one | new | NULL | NULL", "1099511627776 | 1970-01-01 00:00:00 | two | paid | [1] | x")
	f.mentions(strings.Join(f.query(f.expand("SHOW TBLPROPERTIES $grows")), "\n"), "team | o'brien")
}

func TestValuesThatDebeziumDisguises(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("odd", 1, "id int64, big int64, until int64, blob string")
	s.Columns[1].Parameters = map[string]string{"__debezium.source.column.type": "BIGINT UNSIGNED"}
	s.Columns[2].Semantic = "io.debezium.time.NanoTimestamp"
	config := f.config(nil)
	const wrapped = int64(-4852116231933722724)
	s.Insert(1, -1, wrapped, "00ff")
	f.sync(config, s)
	s.Update(1, -2, wrapped, hex.EncodeToString([]byte("__debezium_unavailable_value")))
	f.sync(config, s)
	f.expect("SELECT big, CAST(`until` AS STRING), `blob` FROM $odd", "18446744073709551614 | 9999-12-31 23:59:59.999999 | 00ff")
}

func TestYearsOutsideTheUsualAndBrokenText(t *testing.T) {
	for _, route := range []string{"volume", "none"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("years", 1, "z string io.debezium.time.ZonedTimestamp, d int32 io.debezium.time.Date, "+
				"n int64 io.debezium.time.MicroTimestamp, far string? io.debezium.time.ZonedTimestamp, v string?")
			s.Key = []string{"z", "d", "n"}
			config := f.config(settings{"staging": route})
			keys := []row{
				{"-4712-01-01T00:00:00Z", -2440550, -210863520000000000},
				{"0000-12-31T22:00:00Z", -719163, -62135604000000000},
				{"+20000-01-01T00:00:00Z", 2145042905, 568971820800000000},
			}
			for _, key := range keys {
				s.Insert(append(key, nil, "old")...)
			}
			f.sync(config, s)
			for _, key := range keys {
				s.Update(append(key, "+294276-12-31T23:59:59Z", json.RawMessage(`"cut \ud83d"`))...)
			}
			f.sync(config, s)
			const rest = " | 9223372035999999999 | cut \uFFFD"
			f.expect("SELECT unix_micros(z), unix_date(d), unix_micros(CAST(n AS TIMESTAMP)), unix_micros(far), v FROM $years",
				"-210863520000000000 | -2440550 | -210863520000000000"+rest, "-62135604000000000 | -719163 | -62135604000000000"+rest,
				"568971820800000000 | 2145042905 | 568971820800000000"+rest)
			f.start("diff", "-c", config, "--source", "kafka").expectExit(0)
		})
	}
}

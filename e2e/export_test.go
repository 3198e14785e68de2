package e2e

import (
	"strings"
	"testing"
)

// These tests run on both engines, since they depend on how one reads SQL.

func TestExportKeepsEveryType(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	o := f.outlet(env.Workspace,
		`CREATE TABLE $t (id BIGINT NOT NULL, tiny TINYINT, yes BOOLEAN, f FLOAT, d DOUBLE, wide DECIMAL(38,0), fine DECIMAL(38,20), price DECIMAL(9,2),
			s STRING, b BINARY, day DATE, at TIMESTAMP, local TIMESTAMP_NTZ, list ARRAY<DECIMAL(5,1)>, m MAP<STRING,INT>, st STRUCT<a:INT,b:ARRAY<STRING>>,
			v VARIANT, CONSTRAINT pk PRIMARY KEY (id))`,
		`INSERT INTO $t VALUES
			(9007199254740993, -128, true, 0.1, 0.36640625, `+strings.Repeat("9", 38)+`, -1.00000000000000000001, -0.05, 'é,"x"\n', unhex('00FF'),
				DATE '9999-12-31', TIMESTAMP '9999-12-31 23:59:59.999999', TIMESTAMP_NTZ '2026-03-08 02:00:00.000001', array(1.5, NULL), map('k', 1),
				named_struct('a', 1, 'b', array('x')), parse_json('{"n":9007199254740993}')),
			(2, 0, false, CAST('NaN' AS FLOAT), CAST('-Infinity' AS DOUBLE), -1, 0, 0, '', unhex(''),
				DATE '0001-01-01', TIMESTAMP '0001-01-01 00:00:00', TIMESTAMP_NTZ '1582-10-10 00:00:00', NULL, NULL, NULL, parse_json('"text"')),
			(3`+strings.Repeat(", NULL", 16)+`)`)

	o.equal(sortedLines(o.export("--table", "$t", "--to", "-", "--format", "jsonl").end(0, "3 rows")),
		`{"id":2,"tiny":0,"yes":false,"f":"NaN","d":"-Infinity","wide":"-1","fine":"0.00000000000000000000","price":"0.00","s":"","b":"",`+
			`"day":"0001-01-01","at":"0001-01-01T00:00:00.000000Z","local":"1582-10-10T00:00:00.000000","list":null,"m":null,"st":null,"v":"text"}`,
		`{"id":3,"tiny":null,"yes":null,"f":null,"d":null,"wide":null,"fine":null,"price":null,"s":null,"b":null,`+
			`"day":null,"at":null,"local":null,"list":null,"m":null,"st":null,"v":null}`,
		`{"id":9007199254740993,"tiny":-128,"yes":true,"f":0.1,"d":0.36640625,"wide":"`+strings.Repeat("9", 38)+`","fine":"-1.00000000000000000001",`+
			`"price":"-0.05","s":"é,\"x\"\n","b":"AP8=","day":"9999-12-31","at":"9999-12-31T23:59:59.999999Z","local":"2026-03-08T02:00:00.000001",`+
			`"list":["1.5",null],"m":{"k":1},"st":{"a":1,"b":["x"]},"v":{"n":9007199254740993}}`)

	const spelt = "SELECT id, tiny, yes, f, d, wide, fine, price, s, hex(b), unix_date(day), unix_micros(at), CAST(local AS STRING), to_json(list), to_json(m), to_json(st), "
	want := o.do(spelt + "to_json(v) FROM $t")
	o.export("--table", "$t", "--format", "parquet").end(0)
	o.equal(o.do(spelt+"v FROM "+o.asTable(o.files("$t")[0])), want...)

	o.begin("export", "--table", "$t", "--to", "kafka://"+f.prefix+"lake.back").end(0)
	f.runOnce(f.config(settings{"column.types": "list:ARRAY<DECIMAL(5,1)>,m:MAP<STRING,INT>,st:STRUCT<a:INT,b:ARRAY<STRING>>,v:VARIANT"}))
	o.equal(o.do(spelt+"to_json(v) FROM $back"), want...)

	far := "SELECT date_from_unix_date(6585322) AS day, timestamp_micros(568971820800000001) AS at"
	o.equal(sortedLines(o.export("--query", far, "--to", "-").end(0)), "+20000-01-01,+20000-01-01T00:00:00.000001Z", "day,at")
	o.export("--query", far, "--format", "parquet").end(0)
	o.equal(o.do("SELECT unix_date(day), unix_micros(at) FROM "+o.asTable(o.files("query")[0])), "6585322 | 568971820800000001")
}

func TestAWatermarkDeliversRowsThatWereCommittedLate(t *testing.T) {
	t.Parallel()
	o := newFixture(t).outlet(env.Workspace, "CREATE TABLE $t (id INT, at TIMESTAMP)",
		"INSERT INTO $t VALUES (1, TIMESTAMP '2026-01-01 09:00:00'), (2, TIMESTAMP '2026-01-01 10:00:00.000001'), (3, NULL)")
	args := []string{"--table", "$t", "--mode", "watermark", "--cursor", "at", "--columns", "id"}
	o.export(args...).end(0, "up to at 2026-01-01T10:00:00.000001Z")
	o.equal(o.take("$t"), "1", "2", "3")

	o.do("INSERT INTO $t VALUES (4, TIMESTAMP '2026-01-01 10:00:00.000001'), (5, TIMESTAMP '2026-01-01 09:59:59')")
	o.export(args...).end(0)
	o.equal(o.take("$t"), "4", "5")

	o.do("INSERT INTO $t VALUES (6, TIMESTAMP '2026-01-01 09:58:00'), (7, TIMESTAMP '2026-01-02 00:00:00')")
	o.export(args...).end(0, "up to at 2026-01-02T00:00:00.000000Z")
	o.equal(o.take("$t"), "6", "7")
	o.export(args...).end(0, ": 0 rows")
	o.equal(o.take("$t"))
}

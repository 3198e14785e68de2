package diff

import (
	"testing"
	"time"

	"github.com/lakesink/lakesink/schema"
)

func TestValuesAreEqualOnlyByValue(t *testing.T) {
	pg := func(base string) column { return pgColumn(Column{Type: base}, base, "") }
	lake := func(name string) column { return lakeColumn(Column{Type: name}) }
	for _, c := range []struct {
		source    column
		a         string // as the source's engine prints it
		target    column
		b         string
		tolerance Tolerance
		equal     bool
	}{
		{pg("numeric"), "1.500", lake("DECIMAL(38,18)"), "1.5", Tolerance{}, true},
		{pg("numeric"), "100", lake("DECIMAL(38,18)"), "1", Tolerance{}, false},
		{pg("numeric"), "1.0000000000000000001", lake("DECIMAL(38,18)"), "1", Tolerance{}, false},
		{pg("numeric"), "1500", lake("STRING"), "1.5E+3", Tolerance{}, true},
		{pg("numeric"), "0.1", lake("DOUBLE"), "0.1", Tolerance{}, true},
		{pg("numeric"), "NaN", lake("DECIMAL(9,0)"), "0", Tolerance{Absolute: 1}, false},
		{pg("numeric"), "1.00", lake("DECIMAL(9,2)"), "1.01", Tolerance{Absolute: 0.01}, true},
		{pg("numeric"), "1.00", lake("DECIMAL(9,2)"), "1.02", Tolerance{Absolute: 0.01}, false},
		{pg("numeric"), "-100", lake("DECIMAL(9,2)"), "-99", Tolerance{Relative: 0.01}, true},
		{pg("numeric"), "-100", lake("DECIMAL(9,2)"), "100", Tolerance{Relative: 0.5}, false},
		{pg("int8"), "9007199254740993", lake("DOUBLE"), "9007199254740992", Tolerance{}, false},
		{pg("float8"), "-0", lake("DOUBLE"), "0", Tolerance{}, true},
		{pg("float8"), "NaN", lake("DOUBLE"), "NaN", Tolerance{}, true},
		{pg("float4"), "0.1", lake("DOUBLE"), "0.10000000149011612", Tolerance{}, true},
		{pg("float8"), "0.1", lake("FLOAT"), "0.10000000149011612", Tolerance{}, false},
		{pg("bool"), "t", lake("TINYINT"), "1", Tolerance{}, true},
		{pg("bool"), "t", lake("TINYINT"), "2", Tolerance{}, false},
		{pg("text"), "1.0", lake("STRING"), "1", Tolerance{Absolute: 1}, false},
		{pg("text"), "7", lake("INT"), "7", Tolerance{}, true},
		{pg("text"), "-7.50", lake("DECIMAL(9,2)"), "-7.5", Tolerance{}, true},
		{pg("text"), "1.0E10", lake("DOUBLE"), "10000000000", Tolerance{}, true},
		{pg("text"), "true", lake("BOOLEAN"), "true", Tolerance{}, true},
		{pg("text"), "007", lake("INT"), "7", Tolerance{}, false},
		{pg("text"), "007", lake("INT"), "7", Tolerance{Absolute: 1}, false},
		{pg("text"), "+7", lake("BIGINT"), "7", Tolerance{}, false},
		{pg("text"), "7.0", lake("INT"), "7", Tolerance{}, false},
		{pg("text"), "7e0", lake("DECIMAL(20,0)"), "7", Tolerance{}, false},
		{pg("text"), "-0", lake("INT"), "0", Tolerance{}, false},
		{pg("text"), "true", lake("INT"), "1", Tolerance{}, false},
		{pg("text"), "01", lake("BOOLEAN"), "true", Tolerance{}, false},
		{pg("text"), "007.5", lake("DECIMAL(9,2)"), "7.5", Tolerance{}, false},
		{pg("text"), "007", lake("DOUBLE"), "7", Tolerance{}, false},
		{pg("text"), "0x1p3", lake("DOUBLE"), "8", Tolerance{}, false},
		{pg("jsonb"), `"007"`, lake("INT"), "7", Tolerance{}, false},
		{pg("int4"), "7", lake("STRING"), "007", Tolerance{}, false},
		{pg("text"), "é", lake("STRING"), "e\u0301", Tolerance{}, false},
		{pg("timestamptz"), "2026-06-01 06:15:00.1+00", lake("STRING"), "2026-06-01T08:15:00.1+02:00", Tolerance{}, true},
		{pg("timestamptz"), "infinity", lake("TIMESTAMP"), "9999-12-31T23:59:59.999999Z", Tolerance{}, true},
		{pg("timestamp"), "0001-01-01 00:00:00 BC", lake("TIMESTAMP_NTZ"), "0001-01-01T00:00:00.000000", Tolerance{}, false},
		{pg("timestamp"), "2026-01-01 00:00:00.0009", lake("TIMESTAMP_NTZ"), "2026-01-01T00:00:00.000000", Tolerance{Time: time.Millisecond}, true},
		{pg("timestamp"), "2026-01-01 00:00:00.0011", lake("TIMESTAMP_NTZ"), "2026-01-01T00:00:00.000000", Tolerance{Time: time.Millisecond}, false},
		{pg("date"), "2026-01-01", lake("TIMESTAMP_NTZ"), "2026-01-01T00:00:00.000000", Tolerance{}, true},
		{pg("jsonb"), `{"b": [1e2], "a": "\u00e9"}`, lake("STRING"), `{"a":"é","b":[100.0]}`, Tolerance{}, true},
		{pg("jsonb"), `{"a": null}`, lake("STRING"), `{}`, Tolerance{}, false},
		{pg("jsonb"), `{"A": 1, "b": null}`, lake("STRUCT<a: INT, b: INT>"), `{"a":1}`, Tolerance{}, true},
		{pg("json"), `"\ud800"`, lake("STRING"), `"\ud801"`, Tolerance{}, false},
		{pg("json"), `{"a": 1, "a": 2}`, lake("STRING"), `{"a": 3, "a": 2}`, Tolerance{}, false},
	} {
		p := pair{source: c.source, target: c.target, by: commonKind(c.source.kind, c.target.kind)}
		a := []byte(c.a)
		if c.source.parse != nil {
			a = c.source.parse(nil, a)
		}
		if p.equal(schema.Cell{State: schema.Present, Value: a}, schema.Cell{State: schema.Present, Value: []byte(c.b)}, c.tolerance) != c.equal {
			t.Errorf("%s %s and %s %s with %+v: equal should be %t", c.source.Type, c.a, c.target.Type, c.b, c.tolerance, c.equal)
		}
	}
}

func TestALongValueShowsWhereItDiffers(t *testing.T) {
	const same = "ää, then eighty more characters that the two values have in common before they part: "
	a, b := same+"left"+same, same+"right"+same
	if got, want := shown(&a, commonRunes(&a, &b)), `..."e in common before they part: leftää, then eighty more chara"...`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

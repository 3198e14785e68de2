package main

import (
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Connect's names for the types that are more than their wire type.
const (
	decimalType   = "org.apache.kafka.connect.data.Decimal" // 12 digits, 2 of them after the point
	instantType   = "io.debezium.time.ZonedTimestamp"
	timestampType = "io.debezium.time.MicroTimestamp"
	dateType      = "io.debezium.time.Date"
)

// field is a field of a Connect struct.
type field struct {
	name, wire, semantic string
	required             bool
}

// value is a field's value. A string is in text, and all else in n: a decimal in hundredths, a double in eighths.
// An instant has both.
type value struct {
	n    int64
	text []byte
	null bool
}

// columns are those of the source table. The first is its key.
var columns = []field{
	{"id", "int64", "", true},
	{"customer_id", "int32", "", false},
	{"status", "string", "", false},
	{"total", "bytes", decimalType, false},
	{"quantity", "int32", "", false},
	{"weight", "double", "", false},
	{"paid", "boolean", "", false},
	{"placed_at", "string", instantType, false},
	{"booked_at", "int64", timestampType, false},
	{"due", "int32", dateType, false},
	{"reference", "string", "io.debezium.data.Uuid", false},
	{"name", "string", "", false},
	{"city", "string", "", false},
	{"notes", "string", "", false},
	{"coupon", "string", "", false},
	{"details", "string", "io.debezium.data.Json", false},
}

var (
	statuses = strings.Fields("new paid packed shipped delivered returned")
	names    = strings.Fields("Zoë Ana Bjørn Chidi Dmitri Farah Haruki Inês O'Neil Okafor Silva Tanaka Müller Novak Haddad Lindqvist")
	cities   = strings.Fields("Lisbon Lagos Osaka Kraków Toronto Nairobi Santiago Auckland Tromsø Chennai Dublin Hanoi")
	words    = strings.Fields("leave it with the neighbour at number twelve ring twice before noon fragile gift wrap behind green gate please call")
)

// random is SplitMix64, which costs nothing to seed for each row.
type random uint64

func (r *random) below(n int) int {
	*r += 0x9e3779b97f4a7c15
	z := uint64(*r)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return int((z ^ z>>31) % uint64(n))
}

func (r *random) pick(dst []byte, choices []string) []byte {
	return append(dst, choices[r.below(len(choices))]...)
}

// row holds a value for each of columns.
type row [16]value

// fill makes one version of one row. It depends on nothing else, so nobody has to keep rows.
func (v *row) fill(id int, version int32) {
	r := random(uint64(id)<<32 | uint64(version))
	for i := range v {
		v[i] = value{text: v[i].text[:0]}
	}
	const year2024, yearMicros = 1_704_067_200_000_000, 365 * 86400 * 1_000_000
	v[0].n = int64(id)
	v[1].n = int64(r.below(500_000))
	v[2].text = r.pick(v[2].text, statuses)
	v[3].n = int64(1<<15 + r.below(8_000_000)) // three bytes
	v[4].n = int64(1 + r.below(20))
	v[5].n = int64(1 + 2*r.below(4000)) // never whole, so that it looks like a double without a schema
	v[6].n = int64(r.below(2))
	v[7].n = int64(year2024 + r.below(yearMicros))
	v[7].text = time.UnixMicro(v[7].n).UTC().AppendFormat(v[7].text, "2006-01-02T15:04:05.000000Z")
	v[8].n = int64(year2024 + r.below(yearMicros))
	v[9].n = int64(19_700 + r.below(700))
	for i := range 8 {
		if 2 <= i && i <= 5 {
			v[10].text = append(v[10].text, '-')
		}
		n := r.below(1 << 16)
		v[10].text = hex.AppendEncode(v[10].text, []byte{byte(n >> 8), byte(n)})
	}
	v[11].text = r.pick(append(r.pick(v[11].text, names), ' '), names)
	v[12].text = r.pick(v[12].text, cities)
	for range 3 + r.below(8) {
		v[13].text = append(r.pick(v[13].text, words), ' ')
	}
	v[13].text[len(v[13].text)-1] = '.'
	if v[14].null = r.below(4) > 0; !v[14].null {
		v[14].text = strconv.AppendInt(append(v[14].text, "SAVE"...), int64(r.below(1000)), 10)
	}
	v[15].text = append(strconv.AppendInt(append(v[15].text, `{"gift": true, "boxes": `...), int64(r.below(9)), 10), '}')
}

// isText reports whether the field's column holds strings. Without a schema, decimals and instants are strings too.
func (f field) isText(in format) bool {
	if in == schemaless {
		return f.wire == "string" || f.wire == "bytes"
	}
	return f.wire == "string" && f.semantic != instantType
}

// toNumber is the SQL that gives value.n back from the field's column.
func (f field) toNumber(in format) string {
	pattern := "CAST(%s AS BIGINT)"
	switch {
	case f.wire == "double":
		pattern = "CAST(%s * 8 AS BIGINT)"
	case in == schemaless:
	case f.semantic == decimalType:
		pattern = "CAST(%s * 100 AS BIGINT)"
	case f.semantic == instantType, f.semantic == timestampType:
		pattern = "unix_micros(CAST(%s AS TIMESTAMP))"
	case f.semantic == dateType:
		pattern = "unix_date(%s)"
	}
	return fmt.Sprintf(pattern, f.name)
}

// fromNumber is the reverse: the Spark SQL that turns value.n into the type that lakesink gives the column.
func (f field) fromNumber() string {
	pattern := map[string]string{
		"int64":       "%s",
		"int32":       "CAST(%s AS INT)",
		"double":      "%s / 8D",
		"boolean":     "%s = 1",
		decimalType:   "CAST(%s * 0.01 AS DECIMAL(12,2))",
		instantType:   "timestamp_micros(%s)",
		timestampType: "CAST(timestamp_micros(%s) AS TIMESTAMP_NTZ)",
		dateType:      "date_from_unix_date(CAST(%s AS INT))",
	}
	if f.semantic != "" {
		return fmt.Sprintf(pattern[f.semantic], f.name)
	}
	return fmt.Sprintf(pattern[f.wire], f.name)
}

package main

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"time"
)

// format is what a converter writes.
type format string

const (
	withSchemas format = "JSON with schemas"
	schemaless  format = "JSON without schemas"
	avro        format = "Avro"
)

var keyPrefix, valuePrefix = `{"schema":` + connectKeySchema() + `,"payload":`, `{"schema":` + connectValueSchema() + `,"payload":`

// encoder spells changes as Debezium does for PostgreSQL by default: an update has no old row, and a delete has
// only its key. It allocates nothing, as it has tens of gigabytes to write.
type encoder struct {
	format format
	row    row
	source [16]value
	tail   [4]value
}

func newEncoder(f format) *encoder {
	e := &encoder{format: f}
	for i, text := range map[int]string{0: "3.7.1.Final", 1: "postgresql", 2: "shop", 5: "shop", 9: "public", 10: "orders"} {
		e.source[i].text = []byte(text)
	}
	e.source[13].null, e.source[14].null, e.source[15].null = true, true, true
	return e
}

func (e *encoder) appendKey(dst []byte, c change) []byte {
	key := []value{{n: int64(c.id)}}
	switch e.format {
	case avro:
		return appendAvro(append(dst, 0, 0, 0, 0, avroKeyID), columns[:1], key)
	case withSchemas:
		return append(appendJSON(append(dst, keyPrefix...), '{', columns[:1], key), '}')
	default:
		return appendJSON(dst, '{', columns[:1], key)
	}
}

func (e *encoder) appendValue(dst []byte, c change, at time.Time) []byte {
	e.fill(c, at)
	if e.format == avro {
		const null, present = 0, 2 // the branches of a union
		if dst = append(dst, 0, 0, 0, 0, avroValueID); c.op == 'd' {
			dst = append(appendAvro(append(dst, present), columns, e.row[:]), null)
		} else {
			dst = appendAvro(append(dst, null, present), columns, e.row[:])
		}
		return appendAvro(append(appendAvro(dst, sourceFields, e.source[:]), null), tailFields, e.tail[:])
	}

	if e.format == withSchemas {
		dst = append(dst, valuePrefix...)
	}
	if c.op == 'd' {
		dst = append(appendJSON(append(dst, `{"before":`...), '{', columns, e.row[:]), `,"after":null`...)
	} else {
		dst = appendJSON(append(dst, `{"before":null,"after":`...), '{', columns, e.row[:])
	}
	dst = appendJSON(append(dst, `,"source":`...), '{', sourceFields, e.source[:])
	dst = appendJSON(append(dst, `,"transaction":null`...), ',', tailFields, e.tail[:])
	if e.format == withSchemas {
		dst = append(dst, '}')
	}
	return dst
}

func (e *encoder) fill(c change, at time.Time) {
	e.row.fill(c.id, c.version)
	if c.op == 'd' {
		for i := 1; i < len(e.row); i++ {
			e.row[i].null = true
		}
	}

	// Each change is a transaction of its own, and a snapshot is one.
	const step = 296
	lsn, s := 27_000_000+step*int64(c.version), &e.source
	s[3].n, s[7].n, s[8].n = at.UnixMilli(), at.UnixMicro(), at.UnixMicro()*1000
	s[4].text, s[4].null = append(s[4].text[:0], c.snapshot...), c.snapshot == ""
	sequence := strconv.AppendInt(append(s[6].text[:0], `["`...), lsn-step/2, 10)
	s[6].text = append(strconv.AppendInt(append(sequence, `","`...), lsn, 10), `"]`...)
	s[11].n, s[12].n = 1000+int64(c.version), lsn

	e.tail[0].text = append(e.tail[0].text[:0], c.op)
	e.tail[1].n, e.tail[2].n, e.tail[3].n = at.UnixMilli(), at.UnixMicro(), at.UnixNano()
}

// unscaled is a decimal's bytes. Those of row.fill all take three.
func unscaled(n int64) []byte { return []byte{byte(n >> 16), byte(n >> 8), byte(n)} }

// appendJSON appends fields as the last members of an object, with first before them.
func appendJSON(dst []byte, first byte, fields []field, values []value) []byte {
	for i := range fields {
		f, v := &fields[i], &values[i]
		dst, first = append(append(append(dst, first, '"'), f.name...), '"', ':'), ','
		switch {
		case v.null:
			dst = append(dst, "null"...)
		case f.wire == "string":
			dst = append(dst, '"')
			for _, b := range v.text {
				if b == '"' { // nothing else that needs escaping is ever generated
					dst = append(dst, '\\')
				}
				dst = append(dst, b)
			}
			dst = append(dst, '"')
		case f.wire == "bytes":
			dst = append(base64.StdEncoding.AppendEncode(append(dst, '"'), unscaled(v.n)), '"')
		case f.wire == "double":
			dst = strconv.AppendFloat(dst, float64(v.n)/8, 'f', -1, 64)
		case f.wire == "boolean":
			dst = strconv.AppendBool(dst, v.n == 1)
		default:
			dst = strconv.AppendInt(dst, v.n, 10)
		}
	}
	return append(dst, '}')
}

func appendAvro(dst []byte, fields []field, values []value) []byte {
	for i := range fields {
		f, v := &fields[i], &values[i]
		if v.null {
			dst = append(dst, 0)
			continue
		}
		if !f.required {
			dst = append(dst, 2)
		}
		switch f.wire {
		case "string":
			dst = append(binary.AppendVarint(dst, int64(len(v.text))), v.text...)
		case "bytes":
			b := unscaled(v.n)
			dst = append(binary.AppendVarint(dst, int64(len(b))), b...)
		case "double":
			dst = binary.LittleEndian.AppendUint64(dst, math.Float64bits(float64(v.n)/8))
		case "boolean":
			dst = append(dst, byte(v.n))
		default:
			dst = binary.AppendVarint(dst, v.n)
		}
	}
	return dst
}

package main

import (
	"fmt"
	"strings"
)

// The ids of the Avro schemas in the registry.
const avroKeyID, avroValueID = 1, 2

// sourceFields and tailFields are what Debezium's PostgreSQL connector puts in an envelope beside the rows.
var (
	sourceFields = []field{
		{"version", "string", "", true},
		{"connector", "string", "", true},
		{"name", "string", "", true},
		{"ts_ms", "int64", "", true},
		{"snapshot", "string", "io.debezium.data.Enum", false},
		{"db", "string", "", true},
		{"sequence", "string", "", false},
		{"ts_us", "int64", "", false},
		{"ts_ns", "int64", "", false},
		{"schema", "string", "", true},
		{"table", "string", "", true},
		{"txId", "int64", "", false},
		{"lsn", "int64", "", false},
		{"xmin", "int64", "", false},
		{"origin", "string", "", false},
		{"origin_lsn", "int64", "", false},
	}
	transactionFields = []field{{"id", "string", "", true}, {"total_order", "int64", "", true}, {"data_collection_order", "int64", "", true}}
	tailFields        = []field{{"op", "string", "", true}, {"ts_ms", "int64", "", false}, {"ts_us", "int64", "", false}, {"ts_ns", "int64", "", false}}
)

var parameters = map[string]string{
	decimalType:             `{"scale":"2","connect.decimal.precision":"12"}`,
	"io.debezium.data.Enum": `{"allowed":"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"}`,
}

func joinFields(fields []field, spell func(field) string) string {
	each := make([]string, len(fields))
	for i, f := range fields {
		each[i] = spell(f)
	}
	return strings.Join(each, ",")
}

func connectField(f field) string {
	text := fmt.Sprintf(`{"type":%q,"optional":%t`, f.wire, !f.required)
	if f.semantic != "" {
		text += fmt.Sprintf(`,"name":%q,"version":1`, f.semantic)
	}
	if p := parameters[f.semantic]; p != "" {
		text += `,"parameters":` + p
	}
	return text + fmt.Sprintf(`,"field":%q}`, f.name)
}

func connectKeySchema() string {
	return `{"type":"struct","fields":[` + connectField(columns[0]) + `],"optional":false,"name":"shop.public.orders.Key"}`
}

func connectValueSchema() string {
	inner := func(name, typeName string, fields []field) string {
		return fmt.Sprintf(`{"type":"struct","fields":[%s],"optional":%t,"name":%q,"field":%q},`, joinFields(fields, connectField), name != "source", typeName, name)
	}
	return `{"type":"struct","fields":[` +
		inner("before", "shop.public.orders.Value", columns) +
		inner("after", "shop.public.orders.Value", columns) +
		inner("source", "io.debezium.connector.postgresql.Source", sourceFields) +
		inner("transaction", "event.block", transactionFields) +
		joinFields(tailFields, connectField) + `],"optional":false,"name":"shop.public.orders.Envelope","version":2}`
}

func avroField(f field) string {
	wire := strings.NewReplacer("int32", "int", "int64", "long").Replace(f.wire)
	text := fmt.Sprintf("%q", wire)
	if p := parameters[f.semantic]; p != "" {
		text = fmt.Sprintf(`{"type":%q,"connect.name":%q,"connect.parameters":%s}`, wire, f.semantic, p)
	} else if f.semantic != "" {
		text = fmt.Sprintf(`{"type":%q,"connect.name":%q}`, wire, f.semantic)
	}
	if !f.required {
		text = `["null",` + text + `]`
	}
	return fmt.Sprintf(`{"name":%q,"type":%s}`, f.name, text)
}

func avroRecord(name, fields string) string {
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, fields)
}

func avroKeySchema() string { return avroRecord("shop.public.orders.Key", avroField(columns[0])) }

func avroValueSchema() string {
	return avroRecord("shop.public.orders.Envelope", fmt.Sprintf(
		`{"name":"before","type":["null",%s]},{"name":"after","type":["null","Value"]},{"name":"source","type":%s},{"name":"transaction","type":["null",%s]},%s`,
		avroRecord("Value", joinFields(columns, avroField)),
		avroRecord("io.debezium.connector.postgresql.Source", joinFields(sourceFields, avroField)),
		avroRecord("event.block", joinFields(transactionFields, avroField)),
		joinFields(tailFields, avroField)))
}

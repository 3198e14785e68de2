package batch

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

// addedField returns the field of a column that is filled from a record's metadata.
func addedField(topic *policy.Topic, a policy.Added) *field {
	f := &field{name: a.Column, natural: text, row: reader{at: -1}, key: reader{at: -1}}
	number := func(kind schema.Kind, of func(*Event) int64) {
		f.natural.Type.Kind = kind
		f.added = func(e *Event, dst []byte) []byte { return strconv.AppendInt(dst, of(e), 10) }
	}
	instant := func(of func(*Event) int64) {
		f.natural.Type.Kind = schema.Timestamp
		f.added = func(e *Event, dst []byte) []byte {
			return time.UnixMicro(of(e)).UTC().AppendFormat(dst, time.RFC3339Nano)
		}
	}
	switch a.Field {
	case "source.position":
		f.added = func(e *Event, dst []byte) []byte {
			if e.Position.IsZero() {
				return dst
			}
			return append(dst, e.Position.String()...)
		}
	case "source.transaction":
		f.added = func(e *Event, dst []byte) []byte { return append(dst, e.Transaction...) }
	case "op":
		f.added = func(e *Event, dst []byte) []byte { return append(dst, opLetters[e.Op]) }
	case "source.time":
		instant(func(e *Event) int64 { return e.SourceTime })
	case "timestamp":
		instant(func(e *Event) int64 { return e.Timestamp })
	case "source.ts_ms":
		number(schema.BigInt, func(e *Event) int64 { return time.UnixMicro(e.SourceTime).UnixMilli() })
	case "ts_ms":
		number(schema.BigInt, func(e *Event) int64 { return time.Unix(0, e.Emitted).UnixMilli() })
	case "partition":
		number(schema.Int, func(e *Event) int64 { return int64(e.Partition) })
	case "offset":
		number(schema.BigInt, func(e *Event) int64 { return e.Offset })
	default:
		f.added = func(e *Event, dst []byte) []byte {
			return append(dst, sourceConstant(topic, a, e.Source)...)
		}
	}
	return f
}

var opLetters = [...]byte{
	schema.Insert: 'c', schema.Update: 'u', schema.Delete: 'd', schema.Tombstone: 'd', schema.Read: 'r', schema.Truncate: 't',
}

// sourceConstant returns the value of an added column that is the same in every row of a source table.
func sourceConstant(topic *policy.Topic, a policy.Added, s *schema.Source) string {
	switch a.Field {
	case "topic":
		return topic.Name
	case "static":
		return a.Value
	default:
		return sourceField(s, a.Field)
	}
}

func sourceField(s *schema.Source, field string) string {
	switch field {
	case "source.name":
		return s.Name
	case "source.db":
		return s.Database
	case "source.schema":
		return s.Schema
	case "source.table":
		return s.Table
	default:
		return ""
	}
}

// unchangedColumn lists, in an append table, the columns that an event left out as unchanged. They are NULL in its row.
const unchangedColumn = "_unchanged"

// withUnchangedList adds the field for unchangedColumn, which holds a JSON array of names, or NULL.
func withUnchangedList(fields []*field) ([]*field, error) {
	if other := findField(fields, unchangedColumn); other != nil {
		return nil, fmt.Errorf("%s has the name of a column that append mode adds; use column.rename", other.origin())
	}
	list := &field{name: unchangedColumn, natural: text, row: reader{at: -1}, key: reader{at: -1}}
	var cells []schema.Cell
	list.added = func(e *Event, dst []byte) []byte {
		var names []string
		cells = e.Row.Cells(cells[:0])
		for _, f := range fields {
			if f.row.at >= 0 && f.row.at < len(cells) && cells[f.row.at].State == schema.Unchanged {
				names = append(names, f.name)
			}
		}
		if names == nil {
			return dst
		}
		list, _ := json.Marshal(names) // of text
		return append(dst, list...)
	}
	return append(slices.Clone(fields), list), nil
}

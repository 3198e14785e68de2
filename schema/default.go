package schema

import (
	"bytes"
	"encoding/json"

	"github.com/lakesink/lakesink/schema/internal/decimal"
)

// setDefault reads n's default from JsonConverter's form. One that is null or does not match n is no default:
// records are read without it, so it must not keep them from being read.
func (n *node) setDefault(text []byte) {
	if len(text) == 0 {
		return
	}
	var r jsonReader
	r.Reset(text)
	if row, err := r.cell(nil, n); err == nil && r.End() == nil {
		n.byDefault, _ = row.next()
	}
}

// setParsedDefault is setDefault for a value that parseDocument has read.
func (n *node) setParsedDefault(value any) {
	if text, err := json.Marshal(value); value != nil && err == nil {
		n.setDefault(text)
	}
}

// fromAvroDefault turns a default of an Avro schema into the form that JsonConverter would give it.
func (n *node) fromAvroDefault(value any) any {
	if n.avro.several && len(n.fields) > 0 && value != nil { // it belongs to the first branch
		branches := map[string]any{}
		for _, f := range n.fields {
			branches[f.name] = nil
		}
		branches[n.fields[0].name] = n.fields[0].fromAvroDefault(value)
		return branches
	}
	switch v := value.(type) {
	case string:
		if n.wire == wireBytes { // each character stands for a byte
			data := []byte{}
			for _, c := range v {
				data = append(data, byte(c))
			}
			return data
		}
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			switch entry := asObject(item); n.wire {
			case wireArray:
				items[i] = n.elem.fromAvroDefault(item)
			case wireMap:
				items[i] = []any{n.key.fromAvroDefault(entry[n.key.name]), n.elem.fromAvroDefault(entry[n.elem.name])}
			default:
			}
		}
		return items
	case map[string]any:
		members := map[string]any{}
		for name, member := range v {
			if f := n.field(name); f != nil {
				member = f.fromAvroDefault(member)
			} else if n.wire == wireMap {
				member = n.elem.fromAvroDefault(member)
			}
			members[name] = member
		}
		return members
	}
	return value
}

// DefaultIsZero reports whether the column's default is one that Debezium also gives in place of a function, such as
// now() or nextval(): 0, "", false, the epoch, midnight, the zero UUID or {}. Such a default does not say what a row holds.
func (c Column) DefaultIsZero() bool {
	n, err := c.node()
	return c.HasDefault && err == nil && n.isStandIn([]byte(c.Default))
}

func (n *node) isStandIn(value []byte) bool {
	switch {
	case len(value) == 0:
		return true
	case n.meaning >= meansDate:
		t, err := n.moment(value)
		return err == nil && t.Unix() == 0 && t.Nanosecond() == 0
	case n.meaning >= meansTime:
		text, err := n.appendTime(nil, value)
		return err == nil && bytes.HasPrefix(text, []byte("00:00:00.000000"))
	case n.wire == wireAny:
		return string(literalOf(value).text) == "false" || isStandInText(literalOf(value).text)
	case n.isDecimal(), n.wire == wireString:
		return isStandInText(value)
	case n.wire == wireStruct:
		for i, cell := range Row(value).Cells(nil) {
			if cell.State == Present && n.fields[i].name != "precision" && !n.fields[i].isStandIn(cell.Value) {
				return false
			}
		}
		return true
	default: // a boolean, a number or bytes
		return !n.nested() && len(bytes.Trim(value, "\x00")) == 0
	}
}

func isStandInText(text []byte) bool {
	switch string(text) {
	case "", "{}", "00000000-0000-0000-0000-000000000000", "P0Y0M0DT0H0M0S":
		return true
	case "CURRENT_USER", "CURRENT_ROLE", "CURRENT_SCHEMA", "CURRENT_CATALOG", "SESSION_USER", "SYSTEM_USER", "USER":
		return true // functions without brackets, which Debezium takes for text
	}
	n, err := decimal.Parse(text)
	return err == nil && n.Digits() == 0
}

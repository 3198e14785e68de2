package connect

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/schema/internal/packed"
)

// A Placeholder is what Debezium sends for a value that an update left alone and the log does not hold.
// It takes a form that suits each column's type.
type Placeholder []byte

func ParsePlaceholder(setting string) (Placeholder, error) {
	digits, isHex := strings.CutPrefix(setting, "hex:")
	if !isHex {
		return Placeholder(cmp.Or(setting, "__debezium_unavailable_value")), nil
	}
	p, err := hex.DecodeString(digits)
	if err != nil || len(p) == 0 {
		return nil, errors.New("unavailable.value.placeholder: hex: must be followed by pairs of hex digits")
	}
	return p, nil
}

// text is p as Java decodes it, with a replacement character for each byte that is not UTF-8.
func (p Placeholder) text() []byte { return []byte(string([]rune(string(p)))) }

// encoded is p under each binary.handling.mode that makes text of bytes. The connectors for Oracle, SQL Server and
// MySQL put p in a binary column first, and encode it afterwards. See convertBinary in OracleValueConverters.java, under
// https://github.com/debezium/debezium/tree/main/debezium-connector-oracle.
func (p Placeholder) encoded() [][]byte {
	return slices.CompactFunc([][]byte{
		base64.StdEncoding.AppendEncode(nil, p), base64.URLEncoding.AppendEncode(nil, p), hex.AppendEncode(nil, p),
	}, bytes.Equal)
}

// hstore is the map {p: p} as JSON.
func (p Placeholder) hstore() []byte {
	return fmt.Appendf(nil, "{%s:%[1]s}", packed.AppendQuoted(nil, p.text()))
}

// uuid is Java's UUID.nameUUIDFromBytes, which is defined by MD5.
func (p Placeholder) uuid() []byte {
	sum := md5.Sum(p)
	sum[6], sum[8] = sum[6]&0x0f|0x30, sum[8]&0x3f|0x80
	return fmt.Appendf(nil, "%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:])
}

// Values is a few values, the shortest first. Most that are held against them are shorter than all.
type Values [][]byte

func valuesOf(values [][]byte) Values {
	slices.SortFunc(values, func(a, b []byte) int { return len(a) - len(b) })
	return values
}

func (vs Values) Has(value []byte) bool {
	for _, v := range vs {
		if len(v) > len(value) {
			break
		}
		if string(v) == string(value) {
			return true
		}
	}
	return false
}

// CellsFor returns the values of a column that stand for p.
func (p Placeholder) CellsFor(n *Node) Values { return valuesOf(p.formsFor(n)) }

func (p Placeholder) formsFor(n *Node) [][]byte {
	var row packed.Row
	switch {
	case n.Meaning == MeansJSON:
		return [][]byte{p.text(), p.hstore()}
	case n.Wire == WireString && n.Semantic == "":
		return append(p.encoded(), p.text())
	case n.Wire == WireString:
		return [][]byte{p.text()}
	case n.Wire == WireBytes && !n.IsDecimal():
		return [][]byte{p}
	case n.Wire == WireAny:
		return p.Literals()
	case n.Wire == WireMap:
		return [][]byte{row.Append(p.text()).Append(p.text())}
	case n.Wire != WireArray:
		return nil
	case n.Elem.Wire == WireString:
		return [][]byte{row.Append(p.text()), row.Append(p.uuid())}
	case n.Elem.Wire == WireBytes:
		return [][]byte{row.Append(p)}
	case n.Elem.Wire == WireInt32 || n.Elem.Wire == WireInt64:
		for _, b := range p {
			row = row.Append(packed.AppendInt(nil, int64(int8(b))))
		}
		return [][]byte{row}
	default:
		return nil
	}
}

// Literals returns every form of p as the cell of a column without a schema.
func (p Placeholder) Literals() [][]byte {
	encoded := base64.StdEncoding.AppendEncode(nil, p)
	arrayOf := func(text []byte) []byte {
		return fmt.Appendf([]byte{packed.TagArray}, "[%s]", packed.AppendQuoted(nil, text))
	}
	numbers := make([]string, len(p))
	for i, b := range p {
		numbers[i] = strconv.Itoa(int(int8(b)))
	}
	literals := [][]byte{
		packed.Literal{Tag: packed.TagString, Text: p.text()}.Append(nil),
		packed.Literal{Tag: packed.TagString, Text: p.hstore()}.Append(nil),
		packed.Literal{Tag: packed.TagObject, Text: p.hstore()}.Append(nil),
		arrayOf(p.text()), arrayOf(encoded), arrayOf(p.uuid()),
		fmt.Appendf([]byte{packed.TagArray}, "[%s]", strings.Join(numbers, ",")),
	}
	for _, text := range p.encoded() {
		literals = append(literals, packed.Literal{Tag: packed.TagString, Text: text}.Append(nil))
	}
	return literals
}

package schema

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
)

// A placeholder is what Debezium sends for a value that an update left alone and the log does not hold.
// It takes a form that suits each column's type.
type placeholder []byte

func parsePlaceholder(setting string) (placeholder, error) {
	digits, isHex := strings.CutPrefix(setting, "hex:")
	if !isHex {
		return placeholder(cmp.Or(setting, "__debezium_unavailable_value")), nil
	}
	p, err := hex.DecodeString(digits)
	if err != nil || len(p) == 0 {
		return nil, errors.New("unavailable.value.placeholder: hex: must be followed by pairs of hex digits")
	}
	return p, nil
}

// text is p as Java decodes it, with a replacement character for each byte that is not UTF-8.
func (p placeholder) text() []byte { return []byte(string([]rune(string(p)))) }

// encoded is p under each binary.handling.mode that makes text of bytes. The connectors for Oracle, SQL Server and
// MySQL put p in a binary column first, and encode it afterwards.
func (p placeholder) encoded() [][]byte {
	return slices.CompactFunc([][]byte{
		base64.StdEncoding.AppendEncode(nil, p), base64.URLEncoding.AppendEncode(nil, p), hex.AppendEncode(nil, p),
	}, bytes.Equal)
}

// hstore is the map {p: p} as JSON.
func (p placeholder) hstore() []byte {
	return fmt.Appendf(nil, "{%s:%[1]s}", appendQuoted(nil, p.text()))
}

// uuid is Java's UUID.nameUUIDFromBytes, which is defined by MD5.
func (p placeholder) uuid() []byte {
	sum := md5.Sum(p)
	sum[6], sum[8] = sum[6]&0x0f|0x30, sum[8]&0x3f|0x80
	return fmt.Appendf(nil, "%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:])
}

// cellsFor returns the values of a column that stand for p.
func (p placeholder) cellsFor(n *node) [][]byte {
	var row Row
	switch {
	case n.meaning == meansJSON:
		return [][]byte{p.text(), p.hstore()}
	case n.wire == wireString && n.semantic == "":
		return append(p.encoded(), p.text())
	case n.wire == wireString:
		return [][]byte{p.text()}
	case n.wire == wireBytes && !n.isDecimal():
		return [][]byte{p}
	case n.wire == wireAny:
		return p.literals()
	case n.wire == wireMap:
		return [][]byte{row.Append(p.text()).Append(p.text())}
	case n.wire != wireArray:
		return nil
	case n.elem.wire == wireString:
		return [][]byte{row.Append(p.text()), row.Append(p.uuid())}
	case n.elem.wire == wireBytes:
		return [][]byte{row.Append(p)}
	case n.elem.wire == wireInt32 || n.elem.wire == wireInt64:
		for _, b := range p {
			row = row.Append(appendInt(nil, int64(int8(b))))
		}
		return [][]byte{row}
	default:
		return nil
	}
}

// literals returns every form of p as the cell of a column without a schema.
func (p placeholder) literals() [][]byte {
	encoded := base64.StdEncoding.AppendEncode(nil, p)
	arrayOf := func(text []byte) []byte { return fmt.Appendf([]byte{tagArray}, "[%s]", appendQuoted(nil, text)) }
	numbers := make([]string, len(p))
	for i, b := range p {
		numbers[i] = strconv.Itoa(int(int8(b)))
	}
	literals := [][]byte{
		literal{tagString, p.text()}.append(nil),
		literal{tagString, p.hstore()}.append(nil),
		literal{tagObject, p.hstore()}.append(nil),
		arrayOf(p.text()), arrayOf(encoded), arrayOf(p.uuid()),
		fmt.Appendf([]byte{tagArray}, "[%s]", strings.Join(numbers, ",")),
	}
	for _, text := range p.encoded() {
		literals = append(literals, literal{tagString, text}.append(nil))
	}
	return literals
}

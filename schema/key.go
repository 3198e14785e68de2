package schema

import (
	"bytes"
	"context"
	"fmt"
	"unicode/utf8"
)

func primitiveKey(n *node, inferred bool) *layout {
	column := columnOf(n)
	column.Inferred = inferred
	return &layout{root: n, shape: &Shape{Columns: []Column{column}}}
}

// The layouts of keys that are one bare value.
var (
	textKey     = primitiveKey(looseText, true)
	bytesKey    = primitiveKey(encodings[Binary], false)
	integerKeys = map[converter]struct {
		*layout
		size int
	}{
		shortConverter:   {primitiveKey(encodings[SmallInt], false), 2},
		integerConverter: {primitiveKey(encodings[Int], false), 4},
		longConverter:    {primitiveKey(encodings[BigInt], false), 8},
	}
)

// readKey is read for keys, which can also be bare text, bytes or integers. If the layout is nil, r.json is at an
// object or a null.
func (r *sideReader) readKey(ctx context.Context, ds *Decoders, data []byte, headers []Header) (*layout, error) {
	if len(data) > maxRecordBytes {
		return nil, errTooLarge
	}
	switch r.converter {
	case stringConverter:
		return r.readTextKey(data)
	case bytesConverter:
		r.cell = r.cell[:0].Append(data)
		return bytesKey, nil
	case shortConverter, integerConverter, longConverter:
		return r.readIntegerKey(data)
	case autoConverter:
		if len(data) == 0 && !r.hasIDHeader(headers) {
			r.json.Reset([]byte("null"))
			return nil, nil
		}
	default:
	}
	l, err := r.read(ctx, ds, data, headers)
	if l != nil || err != nil {
		return l, err
	}
	// A bare key is always text, even if it looks like a number: the next one may not, and 007 is not 7.
	switch next := r.json.Peek(); {
	case next == '{' || string(data) == "null":
		return nil, nil
	case r.converter == autoConverter && next != '"' && !bytes.HasPrefix(data, []byte("{")):
		return r.readTextKey(data)
	case r.json.Null():
		r.json.Reset([]byte("null"))
		return nil, nil
	default:
		key := r.json.literal()
		r.cell = r.cell[:0].Append(key.text)
		return textKey, r.json.End()
	}
}

func (r *sideReader) readTextKey(data []byte) (*layout, error) {
	if !utf8.Valid(data) {
		return nil, fmt.Errorf("it is not UTF-8 text; set %s to the converter that wrote it", r.setting)
	}
	r.cell = r.cell[:0].Append(data)
	return textKey, nil
}

func (r *sideReader) readIntegerKey(data []byte) (*layout, error) {
	key := integerKeys[r.converter]
	if len(data) != key.size {
		return nil, fmt.Errorf("it has %d bytes, not %d; set %s to the converter that wrote it", len(data), key.size, r.setting)
	}
	n := int64(int8(data[0]))
	for _, b := range data[1:] {
		n = n<<8 | int64(b)
	}
	r.cell = r.cell[:0].appendInt(n)
	return key.layout, nil
}

package schema

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/schema/internal/decimal"
)

// maxVariantBytes is the largest VARIANT that every Databricks runtime takes.
const maxVariantBytes = 16 << 20

var (
	errDuplicateKey = errors.New("an object has one key twice; STRING can hold it")
	errExtraField   = errors.New("an object has a field that the STRUCT lacks")
	errVariantSize  = fmt.Errorf("the value is larger than the %d MiB of a VARIANT; STRING can hold it", maxVariantBytes>>20)
	errVariantRound = errors.New("the value holds a number that VARIANT would round; STRING can hold it")
)

// toNested converts to JSON, and then rewrites that to suit the target, because Spark's from_json turns whatever
// does not suit into NULL without a word.
func (n *node) toNested(to Type) (convertFunc, error) {
	if err := n.checkNested(to); err != nil {
		return nil, err
	}
	conform, err := conformer(to)
	if err != nil {
		return nil, err
	}
	return func(dst, value []byte) ([]byte, error) {
		text, err := n.jsonText(value)
		if err != nil {
			return dst, err
		}
		var r jsonReader
		r.Reset(text)
		if r.Value(); r.End() != nil {
			return dst, r.Err()
		}
		r.Reset(text)
		out, err := conform(dst, &r)
		if err != nil {
			return dst, err
		}
		return out, nil
	}, nil
}

// jsonText returns a whole column's value as JSON. Text is taken to be JSON already.
func (n *node) jsonText(value []byte) ([]byte, error) {
	switch {
	case n.wire == wireAny:
		return literalOf(value).text, nil
	case n.holdsJSON():
		return value, nil
	default:
		return n.appendJSON(nil, value)
	}
}

func (n *node) holdsJSON() bool {
	return n.meaning == meansJSON || n.meaning == meansAnything || n.wire == wireString && n.semantic == ""
}

// checkNested finds what the schema alone shows not to fit.
func (n *node) checkNested(to Type) error {
	switch {
	case to.Kind == Variant || n.wire == wireAny || n.holdsJSON():
		return nil
	case !n.nested():
		return n.cannotBe(to)
	case n.wire == wireArray && to.Kind == Array, n.wire == wireMap && to.Kind == Map:
		_, err := n.elem.converter(*to.Elem)
		return err
	case n.wire == wireStruct && to.Kind == Struct:
		for _, f := range n.fields {
			i := fieldIndex(to.Fields, f.name)
			if i < 0 {
				return fmt.Errorf("the source column has a field %q, which %s lacks", f.name, to)
			}
			if _, err := f.converter(to.Fields[i].Type); err != nil {
				return f.blame(err)
			}
		}
		return nil
	default:
		return n.cannotBe(to)
	}
}

func fieldIndex(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.Name, name) })
}

// A conformFunc reads one value of valid JSON, and appends it in the form that from_json reads as some type.
type conformFunc func(dst []byte, r *jsonReader) ([]byte, error)

func conformer(to Type) (conformFunc, error) {
	switch to.Kind {
	case Variant:
		return conformVariant, nil
	case Struct:
		return structConformer(to)
	case Array, Map:
		if to.Kind == Map && to.Key.Kind != String {
			return nil, fmt.Errorf("the keys of %s must be STRING, since maps reach the warehouse as JSON", to)
		}
		elem, err := conformer(*to.Elem)
		open := byte('{')
		if to.Kind == Array {
			open = '['
		}
		return func(dst []byte, r *jsonReader) ([]byte, error) {
			if r.Peek() != open {
				return dst, cannotConform(r, to)
			}
			return conformItems(dst, r, orNull(elem))
		}, err
	default:
		return scalarConformer(to)
	}
}

func cannotConform(r *jsonReader, to Type) error {
	return fmt.Errorf("the value holds %s where the column has %s", describeTag(r.literal().tag), to)
}

func orNull(conform conformFunc) conformFunc {
	return func(dst []byte, r *jsonReader) ([]byte, error) {
		if r.Null() {
			return append(dst, "null"...), nil
		}
		return conform(dst, r)
	}
}

// conformItems conforms each element of an array, or each value of an object.
func conformItems(dst []byte, r *jsonReader, item conformFunc) (_ []byte, err error) {
	open, end := r.Peek(), byte(']')
	if r.Take(open); open == '{' {
		end = '}'
	}
	dst = append(dst, open)
	seen := map[string]bool{}
	for i := 0; err == nil && r.More(i, end); i++ {
		if i > 0 {
			dst = append(dst, ',')
		}
		if open == '{' {
			name := r.Name()
			if seen[string(name)] {
				return dst, errDuplicateKey
			}
			seen[string(name)] = true
			dst = append(appendQuoted(dst, name), ':')
		}
		dst, err = item(dst, r)
	}
	return append(dst, end), err
}

func structConformer(to Type) (conformFunc, error) {
	fields := make([]conformFunc, len(to.Fields))
	for i, f := range to.Fields {
		conform, err := conformer(f.Type)
		if err != nil {
			return nil, err
		}
		fields[i] = orNull(conform)
	}
	return func(dst []byte, r *jsonReader) (_ []byte, err error) {
		if !r.Take('{') {
			return dst, cannotConform(r, to)
		}
		// Fields are written in the type's order and case, so that equal values have equal text.
		values := make([][]byte, len(fields))
		for n := 0; r.More(n, '}'); n++ {
			switch i := fieldIndex(to.Fields, string(r.Name())); {
			case i < 0 && r.Null():
			case i < 0:
				return dst, errExtraField
			case values[i] != nil:
				return dst, errDuplicateKey
			default:
				name := append(appendQuoted(nil, []byte(to.Fields[i].Name)), ':')
				if values[i], err = fields[i](name, r); err != nil {
					return dst, fmt.Errorf("field %q: %w", to.Fields[i].Name, err)
				}
			}
		}
		values = slices.DeleteFunc(values, func(v []byte) bool { return v == nil })
		return fmt.Appendf(dst, "{%s}", bytes.Join(values, []byte(","))), nil
	}, nil
}

func scalarConformer(to Type) (conformFunc, error) {
	convert, err := untyped.converter(to)
	encoding := encodings[to.Kind]
	return func(dst []byte, r *jsonReader) ([]byte, error) {
		value, err := convert(nil, r.literal().append(nil))
		switch {
		case err != nil:
			return dst, err
		case to.Kind == Decimal:
			return decimal.AppendUnscaled(dst, value, int64(to.Scale))
		default:
			return encoding.appendJSON(dst, value)
		}
	}, err
}

func conformVariant(dst []byte, r *jsonReader) ([]byte, error) {
	start := len(dst)
	dst, err := conformAny(dst, r)
	if err == nil && len(dst)-start > maxVariantBytes {
		err = errVariantSize
	}
	return dst, err
}

func conformAny(dst []byte, r *jsonReader) ([]byte, error) {
	if next := r.Peek(); next == '[' || next == '{' {
		return conformItems(dst, r, conformAny)
	}
	l := r.literal()
	if l.tag != tagNumber || len(l.text) <= maxPrecision && !bytes.ContainsAny(l.text, "eE") {
		return l.appendJSON(dst), nil
	}
	// parse_json keeps plain notation of up to 38 digits exactly, and reads any other number as a double.
	n, f, err := nearestFloat(l.text, 64)
	switch {
	case err != nil:
		return dst, errVariantRound
	case n.Precision() <= maxPrecision:
		return n.Append(dst), nil
	case n.SurvivesIn(f, 64):
		return appendFloatText(dst, f, 64), nil
	default:
		return dst, errVariantRound
	}
}

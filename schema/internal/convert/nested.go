package convert

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/decimal"
	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/packed"
	"github.com/lakesink/lakesink/schema/internal/scan"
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
func toNested(n *connect.Node, to delta.Type, o Options) (Func, error) {
	if err := checkNested(n, to); err != nil {
		return nil, err
	}
	conform, err := conformer(to, o)
	if err != nil {
		return nil, err
	}
	return func(dst, value []byte) ([]byte, error) {
		text, err := jsonText(n, value)
		if err != nil {
			return dst, err
		}
		var r scan.Scanner
		r.Reset(text)
		r.Value()
		if r.End() != nil {
			return dst, r.Err()
		}
		r.Reset(text)
		out, err := conform(dst, &r)
		if err != nil {
			return dst, err
		}
		o.count(min(r.Replaced(), 1))
		return out, nil
	}, nil
}

// jsonText returns a whole column's value as JSON. Text is taken to be JSON already.
func jsonText(n *connect.Node, value []byte) ([]byte, error) {
	switch {
	case n.Wire == connect.WireAny:
		return packed.LiteralOf(value).Text, nil
	case holdsJSON(n):
		return value, nil
	default:
		return AppendJSON(nil, n, value)
	}
}

func holdsJSON(n *connect.Node) bool {
	return n.Meaning == connect.MeansJSON || n.Meaning == connect.MeansAnything || n.Wire == connect.WireString && n.Semantic == ""
}

// checkNested finds what the schema alone shows not to fit.
func checkNested(n *connect.Node, to delta.Type) error {
	switch {
	case to.Kind == delta.Variant || n.Wire == connect.WireAny || holdsJSON(n):
		return nil
	case !n.IsNested():
		return cannotConvert(n, to)
	case n.Wire == connect.WireArray && to.Kind == delta.Array, n.Wire == connect.WireMap && to.Kind == delta.Map:
		_, err := To(n.Elem, *to.Elem)
		return err
	case n.Wire == connect.WireStruct && to.Kind == delta.Struct:
		for _, f := range n.Fields {
			i := fieldIndex(to.Fields, f.Name)
			if i < 0 {
				return fmt.Errorf("the source column has a field %q, which %s lacks", f.Name, to)
			}
			if _, err := To(f, to.Fields[i].Type); err != nil {
				return f.WrapError(err)
			}
		}
		return nil
	default:
		return cannotConvert(n, to)
	}
}

func fieldIndex(fields []delta.Field, name string) int {
	return slices.IndexFunc(fields, func(f delta.Field) bool { return strings.EqualFold(f.Name, name) })
}

// A conformFunc reads one value of valid JSON, and appends it in the form that from_json reads as some type.
type conformFunc func(dst []byte, r *scan.Scanner) ([]byte, error)

func conformer(to delta.Type, o Options) (conformFunc, error) {
	switch to.Kind {
	case delta.Variant:
		return conformVariant, nil
	case delta.Struct:
		return structConformer(to, o)
	case delta.Array, delta.Map:
		if to.Kind == delta.Map && to.Key.Kind != delta.String {
			return nil, fmt.Errorf("the keys of %s must be STRING, since maps reach the warehouse as JSON", to)
		}
		elem, err := conformer(*to.Elem, o)
		open := byte('{')
		if to.Kind == delta.Array {
			open = '['
		}
		return func(dst []byte, r *scan.Scanner) ([]byte, error) {
			if r.Peek() != open {
				return dst, cannotConform(r, to)
			}
			return conformItems(dst, r, orNull(elem))
		}, err
	default:
		return scalarConformer(to, o)
	}
}

func cannotConform(r *scan.Scanner, to delta.Type) error {
	return fmt.Errorf("the value holds %s where the column has %s", describeTag(packed.ReadLiteral(r).Tag), to)
}

func orNull(conform conformFunc) conformFunc {
	return func(dst []byte, r *scan.Scanner) ([]byte, error) {
		if takeNull(r) {
			return append(dst, "null"...), nil
		}
		return conform(dst, r)
	}
}

// conformItems conforms each element of an array, or each value of an object.
func conformItems(dst []byte, r *scan.Scanner, item conformFunc) (_ []byte, err error) {
	open, end := r.Peek(), byte(']')
	r.Take(open)
	if open == '{' {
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
			dst = append(packed.AppendQuoted(dst, name), ':')
		}
		dst, err = item(dst, r)
	}
	return append(dst, end), err
}

func structConformer(to delta.Type, o Options) (conformFunc, error) {
	fields := make([]conformFunc, len(to.Fields))
	for i, f := range to.Fields {
		conform, err := conformer(f.Type, o)
		if err != nil {
			return nil, err
		}
		fields[i] = orNull(conform)
	}
	return func(dst []byte, r *scan.Scanner) (_ []byte, err error) {
		if !r.Take('{') {
			return dst, cannotConform(r, to)
		}
		// Fields are written in the type's order and case, so that equal values have equal text.
		values := make([][]byte, len(fields))
		for n := 0; r.More(n, '}'); n++ {
			switch i := fieldIndex(to.Fields, string(r.Name())); {
			case i < 0 && takeNull(r):
			case i < 0:
				return dst, errExtraField
			case values[i] != nil:
				return dst, errDuplicateKey
			default:
				name := append(packed.AppendQuoted(nil, []byte(to.Fields[i].Name)), ':')
				if values[i], err = fields[i](name, r); err != nil {
					return dst, fmt.Errorf("field %q: %w", to.Fields[i].Name, err)
				}
			}
		}
		values = slices.DeleteFunc(values, func(v []byte) bool { return v == nil })
		return fmt.Appendf(dst, "{%s}", bytes.Join(values, []byte(","))), nil
	}, nil
}

func scalarConformer(to delta.Type, o Options) (conformFunc, error) {
	convert, err := With(connect.Untyped, to, o)
	encoding := connect.Encodings[to.Kind]
	return func(dst []byte, r *scan.Scanner) ([]byte, error) {
		value, err := convert(nil, packed.ReadLiteral(r).Append(nil))
		switch {
		case err != nil:
			return dst, err
		case to.Kind == delta.Decimal:
			return decimal.AppendUnscaled(dst, value, int64(to.Scale))
		default:
			return AppendJSON(dst, encoding, value)
		}
	}, err
}

func conformVariant(dst []byte, r *scan.Scanner) ([]byte, error) {
	start := len(dst)
	dst, err := conformAny(dst, r)
	if err == nil && len(dst)-start > maxVariantBytes {
		err = errVariantSize
	}
	return dst, err
}

func conformAny(dst []byte, r *scan.Scanner) ([]byte, error) {
	if next := r.Peek(); next == '[' || next == '{' {
		return conformItems(dst, r, conformAny)
	}
	l := packed.ReadLiteral(r)
	if l.Tag != packed.TagNumber || len(l.Text) <= delta.MaxPrecision && !bytes.ContainsAny(l.Text, "eE") {
		return l.AppendJSON(dst), nil
	}
	// parse_json keeps plain notation of up to 38 digits exactly, and reads any other number as a double.
	n, f, err := nearestFloat(l.Text, 64)
	switch {
	case err != nil:
		return dst, errVariantRound
	case n.Precision() <= delta.MaxPrecision:
		return n.Append(dst), nil
	case n.SurvivesIn(f, 64):
		return appendFloatText(dst, f, 64), nil
	default:
		return dst, errVariantRound
	}
}

func takeNull(r *scan.Scanner) bool { return r.Peek() == 'n' && r.TakeNull() }

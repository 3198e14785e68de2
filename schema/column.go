package schema

import "fmt"

// Column is one column of a source table.
//
// A Column that is built by hand holds UTF-8 text if it is Inferred, and otherwise the encoding that Converter
// writes for its Type, which must be a scalar other than DECIMAL.
type Column struct {
	Name string
	// Type is the default Delta type. Its Kind is 0 for a column without a schema that has only been null.
	Type     Type
	Optional bool
	Inferred bool // from a record without a schema

	// Default is the default in the source's schema, if HasDefault, encoded as the Value of a Present cell.
	// Decoding never applies it.
	Default    string
	HasDefault bool

	source *node
}

func columnOf(n *node) Column {
	return Column{
		Name: n.name, Type: n.defaultType(), Optional: n.optional,
		Default: string(n.byDefault.Value), HasDefault: n.byDefault.State == Present, source: n,
	}
}

func (c Column) node() (*node, error) {
	switch {
	case c.source != nil:
		return c.source, nil
	case c.Inferred:
		return looseText, nil
	case encodings[c.Type.Kind] != nil:
		return encodings[c.Type.Kind], nil
	default:
		return nil, fmt.Errorf("a column of type %s must come from a Decoder", c.Type)
	}
}

var (
	// untyped is any JSON value.
	untyped = &node{wire: wireAny}
	// looseText is text that may stand for any type.
	looseText = &node{wire: wireString, meaning: meansAnything}

	// encodings describes what Converter writes for a kind, so that it can be read again.
	encodings = map[Kind]*node{
		Boolean:      {wire: wireBoolean},
		TinyInt:      {wire: wireInt16},
		SmallInt:     {wire: wireInt16},
		Int:          {wire: wireInt32},
		BigInt:       {wire: wireInt64},
		Float:        {wire: wireFloat32},
		Double:       {wire: wireFloat64},
		String:       {wire: wireString},
		Binary:       {wire: wireBytes},
		Date:         {wire: wireInt32, meaning: meansDate},
		Timestamp:    {wire: wireInt64, meaning: meansInstant, unit: micro},
		TimestampNTZ: {wire: wireInt64, meaning: meansTimestamp, unit: micro},
	}
)

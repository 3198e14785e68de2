package schema

// Column is one column of a source table.
type Column struct {
	Name string
	// Type is the default Delta type. Its Kind is 0 for a column without a schema that has only been null.
	Type     Type
	Optional bool
	Inferred bool // from a record without a schema
}

package lakehouse

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Name is a catalog's, schema's, table's or volume's full name: lower case,
// with dots between the parts, none of which can hold a dot.
type Name string

// Parts splits the name at its dots.
func (n Name) Parts() []string { return strings.Split(string(n), ".") }

// Parent drops the last part of the name.
func (n Name) Parent() Name { return n[:max(strings.LastIndexByte(string(n), '.'), 0)] }

// Base is the last part of the name.
func (n Name) Base() string { return string(n[strings.LastIndexByte(string(n), '.')+1:]) }

// InUnityCatalog is false for names in the legacy Hive metastore.
func (n Name) InUnityCatalog() bool { return n.Parts()[0] != "hive_metastore" }

// Physical is the engine's name for a schema or table. An engine has one
// catalog and takes only plain names, so main.shop.a-b is main__shop.a_x2d_b.
func (n Name) Physical() sqltree.Nodes {
	parts := n.Parts()
	parts = append([]string{parts[0] + "__" + parts[1]}, parts[2:]...)
	for i, part := range parts {
		var b strings.Builder
		for _, r := range part {
			if r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' {
				b.WriteRune(r)
			} else {
				fmt.Fprintf(&b, "_x%x_", r)
			}
		}
		parts[i] = b.String()
	}
	return sqltree.Name(parts...)
}

// Table describes a table or a view. Once it is in the catalog it never
// changes: an ALTER replaces it.
type Table struct {
	Name        Name
	ID          string
	View        bool
	Query       string // of a view
	Columns     []Column
	Properties  map[string]string
	ClusterBy   []string
	PartitionBy []string
	KeyName     string
	Key         []string // the informational primary key

	revision int // counts changes of columns and properties
}

// Column is a column of a Table.
type Column struct {
	Name    string
	Type    sqltree.Type
	NotNull bool
	Comment string
	Options sqltree.Nodes // DEFAULT, GENERATED and the like, as typed
}

// Index finds a column without regard to case, or returns -1.
func (t *Table) Index(column string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, column) })
}

func (t *Table) clone() *Table {
	c := *t
	c.Columns, c.Properties = slices.Clone(t.Columns), maps.Clone(t.Properties)
	c.ClusterBy, c.Key = slices.Clone(t.ClusterBy), slices.Clone(t.Key)
	return &c
}

// FeaturePrefix starts the name of the property that turns a table feature on.
const FeaturePrefix = "delta.feature."

// FeaturesOf lists the table features that a column's type needs.
func FeaturesOf(t sqltree.Type) []string {
	var features []string
	if t.Has("TIMESTAMP_NTZ") {
		features = append(features, "timestampNtz")
	}
	if t.Has("VARIANT") {
		features = append(features, "variantType")
	}
	return features
}

// CheckFeatures fails if t lacks a feature that a column of this type needs.
func (t *Table) CheckFeatures(column sqltree.Type) error {
	for _, feature := range FeaturesOf(column) {
		if t.Properties[FeaturePrefix+feature] == "" && t.Properties[FeaturePrefix+feature+"-preview"] == "" {
			return sqltree.Errorf("DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT", "The table's schema needs the table feature %s to be enabled first.", feature)
		}
	}
	return nil
}

// ReadColumn consumes a column's definition, and says whether it ends in PRIMARY KEY.
func ReadColumn(c *sqltree.Cursor) (col Column, key bool) {
	col = Column{Name: c.Ident(), Type: c.Type()}
	for !c.Done() && !c.Peek().Is(",") {
		switch {
		case c.Accept("NOT NULL"):
			col.NotNull = true
		case c.Accept("COMMENT"):
			col.Comment = c.Text()
		case c.Accept("PRIMARY KEY"):
			key = true
		default:
			col.Options = append(col.Options, c.Next())
		}
	}
	return col, key
}

// ReadProperties consumes the list after TBLPROPERTIES.
func ReadProperties(c *sqltree.Cursor) map[string]string {
	properties := map[string]string{}
	c.Each(func(c *sqltree.Cursor) {
		key := ReadPropertyKey(c)
		c.Accept("=")
		properties[key] = c.Next().Text
	})
	return properties
}

// ReadPropertyKey consumes a table property's name, quoted or not.
func ReadPropertyKey(c *sqltree.Cursor) string {
	if c.Peek().Kind == sqltree.String {
		return c.Text()
	}
	return strings.Join(c.Name(), ".")
}

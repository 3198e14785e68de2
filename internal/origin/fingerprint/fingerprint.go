// Package fingerprint is how a source table looks in its database's own catalog, and what a change of that means for
// its copy. It does no I/O.
package fingerprint

import (
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
)

// Fingerprint is one look at a source table. Its JSON is stored data, in the property lakesink.origin.
type Fingerprint struct {
	// Gone says that there was no such table. The rest is then how it last looked.
	Gone bool `json:"gone,omitempty"`
	// ID changes when the table is made again: its oid in PostgreSQL, and in MySQL the time at which it was created.
	ID string `json:"id,omitempty"`
	// Files has a digest of the files that hold its rows, for the table or each of its partitions.
	Files   []string `json:"files,omitempty"`
	Columns []Column `json:"columns,omitempty"`
	Key     []string `json:"key,omitempty"`
}

// Column is a column of a source table.
type Column struct {
	Name   string `json:"name"`
	Number int    `json:"n,omitempty"` // PostgreSQL's attnum, which a column keeps for life
	Type   string `json:"type"`        // in the database's words
	// Since is when it was first seen under this name, in microseconds by the database's clock. It is zero for a column
	// that has been there from the first look, or that the events have since shown or passed over.
	Since int64 `json:"since,omitempty"`
}

// Stored returns the fingerprint that a table keeps of its source, or nil.
func Stored(table *catalog.Table) *Fingerprint {
	f, _ := catalog.Decode[*Fingerprint](table, catalog.PropOrigin)
	return f
}

// Awaits reports whether a column may yet reach the table. That is not so for one which was there all along, and which
// the events therefore leave out on purpose. A nil Fingerprint awaits none.
func (f *Fingerprint) Awaits(name string) bool {
	if f == nil {
		return false
	}
	c := f.named(name)
	return c == nil || c.Since != 0
}

func (f *Fingerprint) named(name string) *Column {
	return f.find(func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

func (f *Fingerprint) find(match func(Column) bool) *Column {
	if i := slices.IndexFunc(f.Columns, match); i >= 0 {
		return &f.Columns[i]
	}
	return nil
}

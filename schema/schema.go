// Package schema turns the bytes of a Kafka record into a typed change, and maps source types to Delta types.
// It knows no Kafka client and builds no SQL statement.
//
// A record is read in two steps. Its format turns bytes into cells, and its envelope turns cells into a change.
// Each format and each envelope is an internal package, listed in register.go. The types that they share are defined
// and documented in internal packages too, and named here.
package schema

import (
	"github.com/lakesink/lakesink/schema/internal/change"
	"github.com/lakesink/lakesink/schema/internal/dbtype"
	"github.com/lakesink/lakesink/schema/internal/ddl"
	"github.com/lakesink/lakesink/schema/internal/delta"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

type (
	// Change is one decoded record. It shares no memory with the record.
	Change = change.Change
	// Op is what a record asks of its table.
	Op = change.Op
	// Marker is a Read's place in its snapshot.
	Marker = change.Marker
	// Source names the table that a change came from.
	Source = change.Source
	// Position is a place in a source's log.
	Position = change.Position
	// TableChange is what a schema change says of a table that it creates or alters.
	TableChange = change.TableChange
	// ColumnEdit is a clause of an ALTER TABLE that adds, drops or renames a column.
	ColumnEdit = ddl.Edit
	// DatabaseType is a column's type as its database declares it.
	DatabaseType = dbtype.Type
	// Shape lists the columns of a Row, in order. Work can be cached by its pointer.
	Shape = change.Shape
	// Column is one column of a source table.
	Column = change.Column
	// Row is a sequence of cells in one byte slice.
	Row = packed.Row
	// Cell is one column of a Row.
	Cell = packed.Cell
	// State says whether a cell holds a value, and if not, why.
	State = packed.State
	// Type is the type of a Delta column.
	Type = delta.Type
	// Kind is the family of a Type. The zero Kind is unknown.
	Kind = delta.Kind
	// Field is a member of a Struct.
	Field = delta.Field
)

// The operations.
const (
	Ignore    = change.Ignore
	Insert    = change.Insert
	Update    = change.Update
	Delete    = change.Delete
	Read      = change.Read
	Truncate  = change.Truncate
	Tombstone = change.Tombstone
)

// The markers.
const (
	Streamed      = change.Streamed
	SnapshotStart = change.SnapshotStart
	SnapshotRow   = change.SnapshotRow
	SnapshotEnd   = change.SnapshotEnd
	Incremental   = change.Incremental
)

// The states of a cell.
const (
	Null      = packed.Null
	Unchanged = packed.Unchanged
	Absent    = packed.Absent
	Present   = packed.Present
)

// The kinds of Delta column.
const (
	Boolean      = delta.Boolean
	TinyInt      = delta.TinyInt
	SmallInt     = delta.SmallInt
	Int          = delta.Int
	BigInt       = delta.BigInt
	Float        = delta.Float
	Double       = delta.Double
	Decimal      = delta.Decimal
	String       = delta.String
	Binary       = delta.Binary
	Date         = delta.Date
	Timestamp    = delta.Timestamp
	TimestampNTZ = delta.TimestampNTZ
	Variant      = delta.Variant
	Array        = delta.Array
	Map          = delta.Map
	Struct       = delta.Struct
)

// ParseType reads a type as Databricks prints it or a person writes it: in any case, with aliases and nesting.
func ParseType(text string) (Type, error) { return delta.ParseType(text) }

// DefaultType returns the type that a database's column gets when Debezium and lakesink both have their default
// settings. It is STRING for a type that it does not know.
func DefaultType(t DatabaseType) Type { return t.Delta() }

// Widens reports whether Delta can change a column to another, wider type without rewriting data.
func Widens(from, to Type) bool { return delta.Widens(from, to) }

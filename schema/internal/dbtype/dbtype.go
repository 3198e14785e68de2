// Package dbtype says which Delta type a database's column gets, when Debezium and lakesink both have their default settings.
package dbtype

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/delta"
)

// Type is a column's type as its database declares it.
type Type struct {
	// Engine is postgres, mysql, sqlserver or oracle. Debezium's names postgresql and mariadb work too.
	Engine string
	// Name is the type's name in any case. It may hold the sizes and UNSIGNED, as PostgreSQL's format_type and MySQL's
	// column_type do, and these then count in place of the fields below. For a domain, give its base type.
	Name string
	// Length is a number's precision or a bit string's length, and 0 if the type has none.
	Length int
	Scale  int
	// HasScale tells a Scale of 0 from none, which matters for MySQL's FLOAT and Oracle's NUMBER.
	HasScale bool
	Unsigned bool
}

var sizes = regexp.MustCompile(`\(\s*(\d+)\s*(?:,\s*(-?\d+)\s*)?\)`)

// Delta returns the Delta type of such a column, which is STRING for any that it does not know.
func (t Type) Delta() delta.Type {
	if m := sizes.FindStringSubmatch(t.Name); m != nil {
		t.Length, _ = strconv.Atoi(m[1])
		t.Scale, _ = strconv.Atoi(m[2]) // 0 if there is none
		t.HasScale = m[2] != ""
	}
	words := strings.Fields(strings.ToLower(sizes.ReplaceAllString(t.Name, " ")))
	if len(words) == 0 || strings.HasSuffix(t.Name, "]") {
		return delta.Type{Kind: delta.String}
	}
	t.Unsigned, t.HasScale = t.Unsigned || slices.Contains(words, "unsigned"), t.HasScale || t.Scale != 0
	switch t.Engine {
	case "postgres", "postgresql":
		return t.inPostgres(words)
	case "mysql", "mariadb":
		return t.inMySQL(words)
	case "sqlserver":
		return t.inSQLServer(words[0])
	case "oracle":
		return t.inOracle(words)
	default:
		return delta.Type{Kind: delta.String}
	}
}

// kinds lists the names of an engine's types that need no sizes.
type kinds map[delta.Kind][]string

func (k kinds) of(name string) delta.Type {
	for kind, names := range k {
		if slices.Contains(names, name) {
			return delta.Type{Kind: kind}
		}
	}
	return delta.Type{Kind: delta.String}
}

var (
	postgres = kinds{
		delta.Boolean: {"boolean", "bool"}, delta.SmallInt: {"smallint", "int2"}, delta.Int: {"integer", "int", "int4"},
		delta.BigInt: {"bigint", "int8", "oid", "interval"}, delta.Float: {"real", "float4"}, delta.Double: {"double", "float8"},
		delta.Binary: {"bytea"}, delta.Date: {"date"}, delta.TimestampNTZ: {"timestamp"}, delta.Timestamp: {"timestamptz"},
	}
	mysql = kinds{
		delta.Boolean: {"boolean", "bool"}, delta.SmallInt: {"tinyint", "int1", "smallint", "int2"},
		delta.Int: {"mediumint", "middleint", "int3", "int", "integer", "int4", "year"}, delta.BigInt: {"bigint", "int8", "serial"},
		delta.Float: {"real", "float4"}, delta.Double: {"double", "float8"},
		delta.Binary: {"binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob"},
		delta.Date:   {"date"}, delta.TimestampNTZ: {"datetime"}, delta.Timestamp: {"timestamp"},
	}
	mysqlUnsigned = kinds{delta.Int: {"smallint", "int2"}, delta.BigInt: {"int", "integer", "int4"}}
	sqlServer     = kinds{
		delta.Boolean: {"bit"}, delta.SmallInt: {"tinyint", "smallint"}, delta.Int: {"int"}, delta.BigInt: {"bigint"},
		delta.Float: {"real"}, delta.Double: {"float"}, delta.Binary: {"binary", "varbinary", "image", "timestamp", "rowversion"},
		delta.Date: {"date"}, delta.TimestampNTZ: {"smalldatetime", "datetime", "datetime2"}, delta.Timestamp: {"datetimeoffset"},
	}
	oracle = kinds{
		delta.Boolean: {"boolean"}, delta.BigInt: {"interval"}, delta.Float: {"binary_float"}, delta.Double: {"binary_double"},
		delta.Binary: {"raw", "blob"}, delta.TimestampNTZ: {"date", "timestamp"},
	}
)

var unsized = delta.Type{Kind: delta.Decimal, Precision: delta.MaxPrecision, Scale: connect.UnsizedScale}

func bits(length int) delta.Type {
	if length > 1 {
		return delta.Type{Kind: delta.Binary}
	}
	return delta.Type{Kind: delta.Boolean}
}

func (t Type) inPostgres(words []string) delta.Type {
	switch name := words[0]; {
	case (name == "numeric" || name == "decimal") && t.Length == 0:
		return unsized
	case name == "numeric" || name == "decimal":
		return connect.DecimalType(t.Length, t.Scale)
	case name == "money":
		return connect.DecimalType(0, 2)
	case (name == "varbit" || slices.Contains(words, "varying") && name == "bit") && t.Length == 0:
		return delta.Type{Kind: delta.Binary}
	case name == "bit" || name == "varbit":
		return bits(t.Length)
	case name == "timestamp" && slices.Contains(words, "with"):
		return delta.Type{Kind: delta.Timestamp}
	default:
		return postgres.of(name)
	}
}

func (t Type) inMySQL(words []string) delta.Type {
	switch name := words[0]; {
	case slices.Contains([]string{"decimal", "numeric", "dec", "fixed"}, name):
		if t.Length == 0 {
			t.Length = 10
		}
		return connect.DecimalType(t.Length, t.Scale)
	case name == "bit":
		return bits(t.Length)
	case name == "float" && !t.HasScale && t.Length <= 24:
		return delta.Type{Kind: delta.Float}
	case name == "float":
		return delta.Type{Kind: delta.Double}
	case slices.Contains(words, "varbinary") && name == "long":
		return delta.Type{Kind: delta.Binary}
	case t.Unsigned && mysqlUnsigned.of(name).Kind != delta.String:
		return mysqlUnsigned.of(name)
	default:
		return mysql.of(name)
	}
}

func (t Type) inSQLServer(name string) delta.Type {
	switch strings.TrimSuffix(name, "()") { // as in "decimal() identity"
	case "decimal", "numeric":
		return connect.DecimalType(t.Length, t.Scale)
	case "money":
		return connect.DecimalType(19, 4)
	case "smallmoney":
		return connect.DecimalType(10, 4)
	default:
		return sqlServer.of(name)
	}
}

func (t Type) inOracle(words []string) delta.Type {
	switch name, whole := words[0], t.Length-t.Scale; {
	case name == "float", name == "number" && (!t.HasScale || t.Length == 0):
		return unsized
	case name == "number" && (t.Scale > 0 || whole >= 19):
		return connect.DecimalType(t.Length, t.Scale)
	case name == "number" && whole >= 10:
		return delta.Type{Kind: delta.BigInt}
	case name == "number" && whole >= 5:
		return delta.Type{Kind: delta.Int}
	case name == "number":
		return delta.Type{Kind: delta.SmallInt}
	case name == "timestamp" && slices.Contains(words, "with"):
		return delta.Type{Kind: delta.Timestamp}
	default:
		return oracle.of(name)
	}
}

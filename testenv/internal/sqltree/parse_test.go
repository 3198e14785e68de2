package sqltree

import (
	"reflect"
	"testing"
)

// Spark gets a statement as String writes it, so that must mean what was parsed.
func FuzzParse(f *testing.F) {
	for _, sql := range []string{
		"MERGE INTO `a``b`.c AS t USING (SELECT * FROM parquet.`/x`) s ON t.k <=> s.k /* a /* b */ */ -- c",
		`SELECT 'a\'\\\u0000$\{x}\101\uD83D\uDE00', r'\n', "b" 'c', X'00', 1.5e-3D, .5, CAST(a AS MAP<INT, ARRAY<INT>>);`,
		"SELECT (((", "'", "`", "/*", `'\`,
	} {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		literal := Nodes{Literal(sql)}
		if got, err := Parse(literal.String()); err != nil || !reflect.DeepEqual(got, literal) {
			t.Fatalf("the literal %q came back as %q, %v", sql, got, err)
		}
		if ns, err := Parse(sql); err == nil {
			Walk(ns).Type()
		}
	})
}

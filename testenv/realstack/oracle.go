package realstack

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lakesink/lakesink/testenv/recording"
)

// kinds gives the kind of cell for a PostgreSQL type. Any other is a string.
var kinds = map[string]string{
	"smallint": "int", "integer": "int", "bigint": "int", "numeric": "decimal", "real": "float", "double precision": "float",
	"boolean": "bool", "bytea": "bytes", "json": "json", "jsonb": "json", "ARRAY": "array", "interval": "other", "money": "other",
	"date": "date", "time without time zone": "time", "timestamp without time zone": "timestamp", "timestamp with time zone": "instant",
}

// spellings are for the kinds whose text in PostgreSQL is not an oracle's.
var spellings = map[string]string{
	"bytes":   "encode(%s, 'hex')",
	"array":   "to_json(%s)::text",
	"time":    "to_char(%s, 'HH24:MI:SS.US')",
	"instant": "(%s AT TIME ZONE 'UTC')::text",
}

// Oracle reads tables of the schema public as they are now, for a target to be compared with.
func (p *Postgres) Oracle(ctx context.Context, tables ...string) (*recording.Recording, error) {
	conn, err := pgx.Connect(ctx, p.URL)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	oracle := &recording.Recording{}
	for _, name := range tables {
		t, err := readTable(ctx, conn, name)
		if err != nil {
			return nil, fmt.Errorf("read %s from PostgreSQL: %w", name, err)
		}
		oracle.Tables = append(oracle.Tables, t)
	}
	return oracle, nil
}

func readTable(ctx context.Context, conn *pgx.Conn, name string) (recording.Table, error) {
	t := recording.Table{Schema: "public", Name: name}
	var column recording.Column
	var isKey bool
	var expressions []string
	// pgx reports a failed query when its rows are read.
	rows, _ := conn.Query(ctx, `
		SELECT column_name, data_type, column_name IN (
			SELECT k.column_name FROM information_schema.key_column_usage k JOIN information_schema.table_constraints USING (constraint_name)
			WHERE k.table_name = $1 AND constraint_type = 'PRIMARY KEY')
		FROM information_schema.columns WHERE table_schema = 'public' AND table_name = $1 ORDER BY ordinal_position`, name)
	_, err := pgx.ForEachRow(rows, []any{&column.Name, &column.SourceType, &isKey}, func() error {
		column.Kind = cmp.Or(kinds[column.SourceType], "string")
		if t.Columns = append(t.Columns, column); isKey {
			t.Key = append(t.Key, column.Name)
		}
		expressions = append(expressions, fmt.Sprintf(cmp.Or(spellings[column.Kind], "%s::text"), pgx.Identifier{column.Name}.Sanitize()))
		return nil
	})
	if err != nil {
		return t, err
	}
	rows, _ = conn.Query(ctx, "SELECT ARRAY["+strings.Join(expressions, ", ")+"]::text[] FROM "+pgx.Identifier{name}.Sanitize())
	t.Rows, err = pgx.CollectRows(rows, pgx.RowTo[[]*string])
	return t, err
}

package realstack

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lakesink/lakesink/testenv/recording"
)

// A dialect is how an oracle is read from one kind of database.
type dialect struct {
	// kinds gives the kind of cell for a type. Any other is a string.
	kinds map[string]string
	// spellings give a kind's text as an oracle has it, or under "" that of any other kind.
	spellings map[string]string
	quote     func(name string) string
}

var postgresDialect = dialect{
	kinds: map[string]string{
		"smallint": "int", "integer": "int", "bigint": "int", "numeric": "decimal", "real": "float", "double precision": "float",
		"boolean": "bool", "bytea": "bytes", "json": "json", "jsonb": "json", "ARRAY": "array", "interval": "other", "money": "other",
		"date": "date", "time without time zone": "time", "timestamp without time zone": "timestamp", "timestamp with time zone": "instant",
	},
	spellings: map[string]string{
		"":        "%s::text",
		"string":  "CASE WHEN %[1]s IS NOT NULL THEN concat(%[1]s) END", // a cast would trim a char(n)
		"bytes":   "encode(%s, 'hex')",
		"array":   "to_json(%s)::text",
		"time":    "to_char(%s, 'HH24:MI:SS.US')",
		"instant": "(%s AT TIME ZONE 'UTC')::text",
	},
	quote: func(name string) string { return pgx.Identifier{name}.Sanitize() },
}

var mariaDBDialect = dialect{
	kinds: map[string]string{
		"tinyint": "int", "smallint": "int", "mediumint": "int", "int": "int", "bigint": "int", "year": "int", "decimal": "decimal",
		"real": "float", "double": "float", "bit(1)": "bool", "bit": "other", "date": "date", "time": "time", "datetime": "timestamp",
		"timestamp": "instant", "binary": "bytes", "varbinary": "bytes",
		"tinyblob": "bytes", "blob": "bytes", "mediumblob": "bytes", "longblob": "bytes",
	},
	spellings: map[string]string{
		"":      "CAST(%s AS CHAR)",
		"float": "CAST(CAST(%s AS DOUBLE) AS CHAR)", // a FLOAT's own text has six digits
		"bool":  "ELT(%s + 1, 'false', 'true')",
		"bytes": "lower(hex(%s))",
		"time":  "time_format(%s, '%%H:%%i:%%s.%%f')",
		"other": "hex(%s)",
	},
	quote: func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" },
}

// add gives t a column, and returns the expression for its cells.
func (d dialect) add(t *recording.Table, name, sourceType string, isKey bool) string {
	kind := cmp.Or(d.kinds[sourceType], "string")
	t.Columns = append(t.Columns, recording.Column{Name: name, SourceType: sourceType, Kind: kind})
	if isKey {
		t.Key = append(t.Key, name)
	}
	return fmt.Sprintf(cmp.Or(d.spellings[kind], d.spellings[""]), d.quote(name))
}

func readOracle(names []string, read func(name string) (recording.Table, error)) (*recording.Recording, error) {
	oracle := &recording.Recording{}
	for _, name := range names {
		t, err := read(name)
		if err != nil {
			return nil, fmt.Errorf("read %s from the source: %w", name, err)
		}
		oracle.Tables = append(oracle.Tables, t)
	}
	return oracle, nil
}

// Oracle reads tables of the schema public as they are now, for a target to be compared with. Names are exact, and not quoted.
func (p *Postgres) Oracle(ctx context.Context, tables ...string) (*recording.Recording, error) {
	conn, err := pgx.Connect(ctx, p.URL)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	return readOracle(tables, func(name string) (recording.Table, error) { return readPostgres(ctx, conn, name) })
}

func readPostgres(ctx context.Context, conn *pgx.Conn, name string) (recording.Table, error) {
	t, from := recording.Table{Schema: "public", Name: name}, pgx.Identifier{"public", name}.Sanitize()
	var column, sourceType string
	var isKey bool
	var expressions []string
	// pgx reports a failed query when its rows are read.
	rows, _ := conn.Query(ctx, `
		SELECT column_name, data_type, EXISTS (
			SELECT FROM pg_constraint WHERE conrelid = $2::text::regclass AND contype = 'p' AND ordinal_position::int2 = ANY (conkey))
		FROM information_schema.columns WHERE table_schema = 'public' AND table_name = $1 ORDER BY ordinal_position`, name, from)
	_, err := pgx.ForEachRow(rows, []any{&column, &sourceType, &isKey}, func() error {
		expressions = append(expressions, postgresDialect.add(&t, column, sourceType, isKey))
		return nil
	})
	if err != nil {
		return t, err
	}
	rows, _ = conn.Query(ctx, "SELECT ARRAY["+strings.Join(expressions, ", ")+"]::text[] FROM "+from)
	t.Rows, err = pgx.CollectRows(rows, pgx.RowTo[[]*string])
	return t, err
}

// Oracle is Postgres.Oracle for tables of the database shop.
func (m *MariaDB) Oracle(ctx context.Context, tables ...string) (*recording.Recording, error) {
	return readOracle(tables, func(name string) (recording.Table, error) { return readMariaDB(ctx, m.DB, name) })
}

func readMariaDB(ctx context.Context, db *sql.DB, name string) (recording.Table, error) {
	t := recording.Table{Schema: "shop", Name: name}
	// An oracle calls a float of 32 bits real.
	columns, err := queryTexts(ctx, db, 3, `
		SELECT column_name, CASE WHEN data_type = 'float' THEN 'real' WHEN column_type = 'bit(1)' THEN column_type ELSE data_type END, column_key
		FROM information_schema.columns WHERE table_schema = 'shop' AND BINARY table_name = ? ORDER BY ordinal_position`, name)
	if err != nil || len(columns) == 0 {
		return t, cmp.Or(err, sql.ErrNoRows)
	}
	var expressions []string
	for _, c := range columns {
		expressions = append(expressions, mariaDBDialect.add(&t, *c[0], *c[1], *c[2] == "PRI"))
	}
	t.Rows, err = queryTexts(ctx, db, len(columns), "SELECT "+strings.Join(expressions, ", ")+" FROM shop."+mariaDBDialect.quote(name))
	return t, err
}

func queryTexts(ctx context.Context, db *sql.DB, width int, query string, args ...any) (all [][]*string, err error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		cells, into := make([]*string, width), make([]any, width)
		for i := range cells {
			into[i] = &cells[i]
		}
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		all = append(all, cells)
	}
	return all, rows.Err()
}

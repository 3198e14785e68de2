package origin

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lakesink/lakesink/internal/diff"
	"github.com/lakesink/lakesink/internal/origin/fingerprint"
	"github.com/lakesink/lakesink/schema"
)

// postgres reads only the catalog's own tables to describe one, so that it takes no lock that DDL must wait for.
type postgres struct{ conn *diff.Connection }

func (p *postgres) tables(ctx context.Context, sql string) (tables []schema.Source, _ error) {
	rows, err := p.conn.Query(ctx, sql)
	for _, row := range rows {
		tables = append(tables, schema.Source{Database: row[0], Schema: row[1], Table: row[2]})
	}
	return tables, err
}

func (p *postgres) list(ctx context.Context) ([]schema.Source, error) {
	return p.tables(ctx, `SELECT current_database(), n.nspname, c.relname
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p') AND n.nspname !~ '^(pg_|information_schema$)' ORDER BY 2, 3`)
}

func (p *postgres) values(tables []schema.Source) string {
	var rows []string
	for _, t := range tables {
		rows = append(rows, fmt.Sprintf("(%s::name, %s::name)", p.conn.Literal(t.Schema), p.conn.Literal(t.Table)))
	}
	return "(VALUES " + strings.Join(rows, ", ") + ") AS wanted (nspname, relname)"
}

// pgDescribe has a row for each column. pg_get_expr would lock the table if it were given its oid.
const pgDescribe = `WITH RECURSIVE tables AS (
		SELECT c.oid, n.nspname, c.relname, c.relispartition, c.relkind FROM %s
		JOIN pg_catalog.pg_namespace n ON n.nspname = wanted.nspname
		JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.relname AND c.relkind IN ('r', 'p')
	), parts (root, oid) AS (
		SELECT oid, oid FROM tables
		UNION ALL SELECT parts.root, i.inhrelid FROM parts JOIN pg_catalog.pg_inherits i ON i.inhparent = parts.oid
	), files AS (
		SELECT root, string_agg(c.relfilenode::text, ' ' ORDER BY c.relfilenode) AS nodes, bool_or(c.relfilenode <> c.oid) AS rewritten
		FROM parts JOIN pg_catalog.pg_class c ON c.oid = parts.oid AND c.relfilenode <> 0 GROUP BY root
	)
	SELECT (date_part('epoch', clock_timestamp()) * 1e6)::int8, current_database(), t.nspname, t.relname, t.oid, t.relispartition,
		CASE WHEN a.attnum = min(a.attnum) OVER (PARTITION BY t.oid) THEN f.nodes END, f.rewritten,
		a.attname, a.attnum, format_type(a.atttypid, a.atttypmod),
		CASE WHEN y.typtype = 'd' THEN format_type(y.typbasetype, y.typtypmod) END, NOT a.attnotnull, a.attgenerated <> '',
		(SELECT place FROM unnest(k.conkey) WITH ORDINALITY AS u (number, place) WHERE number = a.attnum),
		CASE WHEN a.atthasmissing AND t.relkind = 'r' THEN '=' || array_to_string(a.attmissingval, '') END,
		CASE WHEN a.attgenerated = '' AND t.relkind = 'r' THEN pg_get_expr(d.adbin, 0) END
	FROM tables t JOIN pg_catalog.pg_attribute a ON a.attrelid = t.oid AND a.attnum > 0 AND NOT a.attisdropped
	JOIN pg_catalog.pg_type y ON y.oid = a.atttypid
	LEFT JOIN files f ON f.root = t.oid
	LEFT JOIN pg_catalog.pg_constraint k ON k.conrelid = t.oid AND k.contype = 'p'
	LEFT JOIN pg_catalog.pg_attrdef d ON d.adrelid = t.oid AND d.adnum = a.attnum
	ORDER BY t.oid, a.attnum`

func (p *postgres) describe(ctx context.Context, tables []schema.Source) (found looks, clock int64, _ error) {
	if len(tables) == 0 {
		return looks{}, 0, nil
	}
	rows, err := p.conn.Query(ctx, fmt.Sprintf(pgDescribe, p.values(tables)))
	found = looks{}
	for _, row := range rows {
		clock, _ = strconv.ParseInt(row[0], 10, 64) // the server wrote these numbers
		table := schema.Source{Database: row[1], Schema: row[2], Table: row[3]}
		if found[table] == nil {
			found[table] = &fingerprint.Look{
				Engine: "postgres", Source: table, ID: row[4], Partition: row[5] == "t", Files: numbers(row[6]), Rewritten: row[7] == "t",
			}
		}
		look, a := found[table], fingerprint.Attribute{Name: row[8], Type: row[10], Base: row[11], Optional: row[12] == "t"}
		a.Number, _ = strconv.Atoi(row[9])
		// With no default of today, the events leave it open what a NOT NULL column holds in older rows, and the sink marks that.
		a.Generated, a.Misleading = row[13] == "t", (a.Optional || row[16] != "") && !isDefault(row[15], row[16])
		look.Columns = append(look.Columns, a)
		look.Key = withKeyColumn(look.Key, row[14], a.Name)
	}
	return found, clock, err
}

// withKeyColumn puts a column at its place in a key. The place counts from 1, and is empty for a column outside the key.
func withKeyColumn(key []string, place, name string) []string {
	if n, err := strconv.Atoi(place); err == nil {
		key = append(key, make([]string, max(0, n-len(key)))...)
		key[n-1] = name
	}
	return key
}

var pgLiteral = regexp.MustCompile(`(?s)^'(.*)'::[^']+$`)

// isDefault reports whether the rows from before a column hold its default. held is their value after "=", or empty for NULL.
func isDefault(held, expression string) bool {
	if m := pgLiteral.FindStringSubmatch(expression); m != nil {
		return held == "="+strings.ReplaceAll(m[1], "''", "'")
	}
	switch value := strings.TrimPrefix(held, "="); {
	case expression == "" || strings.HasPrefix(expression, "NULL::"):
		return held == ""
	case expression == "true" || expression == "false":
		return value == expression[:1]
	default:
		trimmed := func(number string) string {
			if strings.Contains(number, ".") {
				return strings.TrimSuffix(strings.TrimRight(number, "0"), ".")
			}
			return number
		}
		return trimmed(value) == trimmed(expression)
	}
}

// captured goes by the publications, if there are any. A table that this user may not read cannot be known to be empty.
func (p *postgres) captured(ctx context.Context, tables []schema.Source) ([]schema.Source, error) {
	return p.tables(ctx, `SELECT current_database(), n.nspname, c.relname FROM `+p.values(tables)+`
		JOIN pg_catalog.pg_namespace n ON n.nspname = wanted.nspname
		JOIN pg_catalog.pg_class c ON c.relnamespace = n.oid AND c.relname = wanted.relname
		WHERE c.relpersistence = 'p' AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
		AND NOT row_security_active(c.oid) AND (NOT EXISTS (SELECT FROM pg_catalog.pg_publication)
			OR (n.nspname, c.relname) IN (SELECT schemaname, tablename FROM pg_catalog.pg_publication_tables))`)
}

func (p *postgres) areEmpty(ctx context.Context, files []uint64) (bool, error) {
	rows, err := p.conn.Query(ctx, fmt.Sprintf(
		"SELECT bool_and(pg_relation_size(oid) = 0) FROM pg_catalog.pg_class WHERE relfilenode = ANY ('{%s}')",
		strings.ReplaceAll(strings.Trim(fmt.Sprint(files), "[]"), " ", ",")))
	return err == nil && rows[0][0] == "t", err
}

// lacks needs only to know that this is the table's database, as every user sees the whole catalog.
func (p *postgres) lacks(ctx context.Context, name string) (bool, error) {
	rows, err := p.conn.Query(ctx, "SELECT current_database()")
	if err == nil && !slices.Contains(strings.Split(name, "."), rows[0][0]) {
		err = fmt.Errorf("it is database %s, which does not have %s", rows[0][0], name)
	}
	return err == nil, err
}

func (*postgres) words() int { return 4 }

func (*postgres) quote(t schema.Source) string { return pgx.Identifier{t.Schema, t.Table}.Sanitize() }
